"""The maximum-likelihood fit of each group's sketch, and the order of decisions that it takes.

The likelihood has no bound where a component shrinks onto one value. So:

1. A value far commoner than its neighbours is a component.
2. Otherwise take the best regular optimum, unless an extreme value far from the rest beats it,
   or one of its components has closed in on a tie.
3. With neither, fit again with a floor under both standard deviations.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, IntsOut, MatrixOut, helper, kernel
from ..compiler.memory import aligned_empty, at
from ..compiler.simd import LANES, lane_numbers, load, splat, store, total, where
from ..grouping.ragged import Ragged
from ..inference.one_normal import one_normal_log_likelihood
from ..inference.posterior import threshold_beside_point_mass
from ..model import columns as c
from ..model.method import Model
from ..model.mixture import (
    ISOLATED,
    LEAST_STD,
    MOST_STD,
    Mixture,
    mixture_of,
    read_mixture,
    store_mixtures,
    write_mixture,
)
from ..summary.cells import Cells
from ..summary.digest import UNIFORM_LEVEL, sketch_of
from .climb import (
    CONVERGED,
    FLOOR,
    LENGTH,
    LOG_LIKELIHOOD,
    OUTCOME,
    PASSES,
    START,
    climber,
    new_climbers,
)
from .landmarks import after_widest_gap, spike
from .optimum import best_optima
from .point_masses import (
    STEPS_IN_FLOOR,
    beside_the_rest,
    describe_without,
    isolated_value,
    point_mass,
    step_near,
    tie_under,
)
from .points import MAX_COARSE_FLOATS, coarse_points, fine_points
from .starts import starts

# A large group's polish costs more, so its search goes further.
_SEARCH_PASSES, _LONG_SEARCH_PASSES, _LARGE_GROUP = 4.0, 8.0, 256
_FEWEST_BINS = 8
# A cell's variance over that of a component two cells wide.
_BLURRED = 1 / 48
# Blur is the sum over rows of that ratio squared. A tenth of it is lost from the log-likelihood.
_BLUR_THAT_MATTERS = 20.0


class Findings(NamedTuple):
    """What a fit learns that is not a result column. Each is NaN where there is none."""

    statistics: FloatsOut  # Twice the log-likelihood ratio against one normal.
    unresolved_at: FloatsOut


def fit_by_likelihood(digests: Ragged, fits: MatrixOut, model: Model) -> Findings:
    """Replace the moment solutions in `fits` with the maximum of each likelihood."""
    count, equal_variance, recentred = fits.shape[1], model.equal_variance, model.recentred
    groups, floors, sizes = np.arange(count), np.zeros(count), np.empty(count)
    floats = digests.offsets[-1] - digests.offsets[0]
    points = aligned_empty(2 * floats + count * (MAX_COARSE_FLOATS + 2 * LANES))
    searchers, optima = new_climbers(count * LANES), new_climbers(count)
    findings = Findings(*np.full((2, count), np.nan))
    count = _screen(*digests, equal_variance, recentred, groups, fits)
    while count:
        _prepare(
            *digests, groups[:count], floors, equal_variance, fits, points, searchers, optima, sizes
        )
        best_optima(searchers, optima, sizes[:count], points, equal_variance)
        count = _decide(
            *digests, groups[:count], floors, equal_variance, recentred, optima, fits, *findings
        )
    return findings


@helper
def _write_point_mass(cells: Cells, size: int, index: int, fits: MatrixOut, group: int) -> None:
    write_mixture(fits, group, beside_the_rest(cells, size, index))
    if index == 0 or index == size - 1:
        gap = abs(cells.means[1 if index == 0 else size - 2] - cells.means[index])
        fits[c.THRESHOLD, group] = threshold_beside_point_mass(read_mixture(fits, group), gap)


@kernel
def _screen(
    offsets: Ints,
    digests: Floats,
    equal_variance: bool,
    recentred: bool,
    groups: IntsOut,
    fits: MatrixOut,
) -> int:
    """Settle the groups that need no climb. List the others in `groups`, and count them."""
    left = 0
    for group in range(len(groups)):
        cells, size = sketch_of(at(digests, offsets[group]))
        if size > 1 and not LEAST_STD < fits[c.STD, group] < MOST_STD:
            _, fits[c.MEAN, group], fits[c.STD, group] = describe_without(cells, size, -1)
        if fits[c.STATUS, group] in (c.TOO_FEW, c.INVALID):
            continue
        fits[c.STATUS, group] = c.CONSTANT if size == 1 else c.OK
        single = 0 if size == 2 else -1
        if size > 2 and not equal_variance:
            single = point_mass(cells, size, fits[c.TOTAL_WEIGHT, group], recentred)
        if single >= 0:
            _write_point_mass(cells, size, single, fits, group)
        elif size > 1:
            groups[left] = group
            left += 1
    return left


@kernel
def _prepare(
    offsets: Ints,
    digests: Floats,
    groups: Ints,
    floors: Floats,
    equal_variance: bool,
    fits: MatrixOut,
    points: FloatsOut,
    searchers: FloatsOut,
    optima: FloatsOut,
    sizes: FloatsOut,
) -> None:
    """Lay out each group's coarse and fine points, and its eight starts."""
    used = 0
    for row, group in enumerate(groups):
        digest = at(digests, offsets[group])
        cells, size = sketch_of(digest)
        n, mean, std = fits[c.TOTAL_WEIGHT, group], fits[c.MEAN, group], fits[c.STD, group]
        coarse, exact = at(points, used), digest[UNIFORM_LEVEL] == 0
        cuts = (after_widest_gap(cells, size),) + (
            (0, 0) if n <= _LARGE_GROUP else spike(cells, size, coarse)
        )
        length, landmarks = coarse_points(cells, size, n, _FEWEST_BINS, cuts, coarse)
        m = starts(coarse, length, n, mean, std, landmarks, read_mixture(fits, group))
        if equal_variance:
            pooled = math.sqrt(m.weight1 * m.std1 * m.std1 + m.weight2 * m.std2 * m.std2)
            m = Mixture(m.weight1, m.mean1, pooled, m.weight2, m.mean2, pooled)
        eight = climber(searchers, row * LANES)
        store_mixtures(eight, m)
        eight[START], eight[LENGTH], sizes[row] = used, length, n
        store(eight, FLOOR, splat(floors[row]))
        store(eight, PASSES, splat(_SEARCH_PASSES if n <= _LARGE_GROUP else _LONG_SEARCH_PASSES))
        used += (2 * length + LANES - 1) // LANES * LANES

        length = fine_points(cells, size, exact, at(points, used))
        optimum = climber(optima, row)
        optimum[START], optimum[LENGTH] = used, length
        used += 2 * length


@helper
def _is_blurred(cells: Cells, size: int, mean: float, std: float) -> bool:
    """Whether a component is under two cells wide, over enough rows to move the likelihood."""
    rows = blur = splat(0.0)
    for i in range(0, size, LANES):
        count, distance = load(cells.counts, i), (load(cells.means, i) - mean) * (1 / std)
        ratio = load(cells.squares, i) / (count * (std * std))
        near = (distance * distance < 6.0 * (1.0 + ratio)) & (lane_numbers() < size - i)
        rows, blur = where(near, (rows + count, blur + count * ratio * ratio), (rows, blur))
    return total(blur) > max(total(rows) * _BLURRED * _BLURRED, _BLUR_THAT_MATTERS)


@kernel
def _decide(
    offsets: Ints,
    digests: Floats,
    groups: IntsOut,
    floors: FloatsOut,
    equal_variance: bool,
    recentred: bool,
    optima: FloatsOut,
    fits: MatrixOut,
    statistics: FloatsOut,
    unresolved_at: FloatsOut,
) -> int:
    """Write each group's fit. Keep in `groups`, and count, those to fit again with a floor."""
    left = 0
    for row, group in enumerate(groups):
        digest, optimum = at(digests, offsets[group]), climber(optima, row)
        cells, size = sketch_of(digest)
        m, log_likelihood, floor = mixture_of(optimum), optimum[LOG_LIKELIHOOD], floors[row]
        n, std = fits[c.TOTAL_WEIGHT, group], fits[c.STD, group]
        if floor == 0 and not equal_variance:
            single, single_log_likelihood = isolated_value(cells, size, n, std)
            if not single_log_likelihood > log_likelihood:
                single = tie_under(cells, size, n, m, recentred)
            if single >= 0:
                _write_point_mass(cells, size, single, fits, group)
                continue
        if not LEAST_STD < std < MOST_STD:
            fits[c.STATUS, group] = c.INVALID
            continue
        if digest[UNIFORM_LEVEL] > 0 and _is_blurred(cells, size, m.mean1, m.std1):
            unresolved_at[group], fits[c.STATUS, group] = m.mean1, c.APPROXIMATE
        if log_likelihood > -np.inf and math.isnan(fits[c.LOG_LIKELIHOOD, group]):
            write_mixture(fits, group, m)
            gain = log_likelihood - one_normal_log_likelihood(n, std, 0.0)
            fits[c.LOG_LIKELIHOOD, group] = log_likelihood
            fits[c.DELTA_BIC, group] = 2 * gain - (2 if equal_variance else 3) * math.log(n)
            if optimum[OUTCOME] != CONVERGED:
                fits[c.STATUS, group] = c.APPROXIMATE
        # The test always has the floor, even where the fit itself is regular without it.
        needed = STEPS_IN_FLOOR * step_near(cells, size, m.mean1)
        if equal_variance and needed > ISOLATED * m.std1:  # A gap, and not a step.
            needed = min(needed, STEPS_IN_FLOOR * step_near(cells, size, m.mean2))
        if floor == 0 and needed > 0 and (log_likelihood == -np.inf or m.std1 < needed):
            groups[left], floors[left] = group, needed
            left += 1
        elif log_likelihood > -np.inf:
            statistics[group] = 2 * (log_likelihood - one_normal_log_likelihood(n, std, floor))
        else:
            fits[c.STATUS, group] = c.INVALID
    return left
