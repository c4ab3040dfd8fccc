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

from ...compiler.jit import Floats, FloatsOut, Ints, IntsOut, MatrixOut, helper, kernel
from ...compiler.memory import Scratch, at
from ...compiler.shuffles import total
from ...compiler.simd import LANES, WIDE, lane_numbers, load, splat, where
from ...grouping.ragged import Ragged
from ...inference.one_normal import one_normal_log_likelihood
from ...inference.posterior import threshold_beside_point_mass
from ...model import columns as c
from ...model.method import Model
from ...model.mixture import (
    ISOLATED,
    LEAST_STD,
    MOST_STD,
    PARAMETERS_OF_A_NORMAL,
    mixture_of,
    parameters,
    read_mixture,
    write_mixture,
)
from ...summary.cells import Cells
from ...summary.digest import UNIFORM_LEVEL, prefetch_means, sketch_of
from ...summary.ranges import part_of
from ..point_masses import (
    STEPS_IN_FLOOR,
    beside_the_rest,
    isolated_value,
    point_mass,
    step_near,
    tie_under,
)
from ..points import MAX_COARSE_FLOATS
from .climbers import (
    CONVERGED,
    LOG_LIKELIHOOD,
    ONE_ROW_EACH,
    OUTCOME,
    WIDEST_GAP,
    climber,
    room_for_climbers,
)
from .optimum import best_optima
from .preparation import prepare

# A cell's variance over that of a component two cells wide.
_BLURRED = 1 / 48
# Blur is the sum over rows of that ratio squared. A tenth of it is lost from the log-likelihood.
_BLUR_THAT_MATTERS = 20.0
_SCRATCH = Scratch()


class Findings(NamedTuple):
    """What a fit learns that is not a result column. Each is NaN where there is none."""

    statistics: FloatsOut  # Twice the log-likelihood ratio against one normal.
    unresolved_at: FloatsOut


def fit_by_likelihood(digests: Ragged, fits: MatrixOut, model: Model) -> Findings:
    """Replace the moment solutions in `fits` with the maximum of each likelihood."""
    count, equal_variance, recentred = fits.shape[1], model.equal_variance, model.recentred
    groups, floors = np.arange(count), np.zeros(count)
    floats = 2 * int(digests.offsets[-1] - digests.offsets[0]) + count * (
        MAX_COARSE_FLOATS + 3 * WIDE
    )
    points, rough_points, searchers, optima, polishers = _SCRATCH.arrays(
        floats, floats // 2 + WIDE, *map(room_for_climbers, ((count + 2) * LANES, count, count))
    )
    room = polishers, np.empty(count, np.int64)
    findings = Findings(np.empty(count), np.empty(count))
    for found in findings:
        found.fill(np.nan)
    count = _screen(*digests, equal_variance, recentred, groups, fits)
    while count:
        searched = prepare(
            *digests,
            groups[:count],
            floors,
            equal_variance,
            fits,
            points,
            rough_points,
            searchers,
            optima,
        )
        best_optima(searchers, optima, count, searched, points, rough_points, equal_variance, *room)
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
            _, fits[c.MEAN, group], fits[c.STD, group] = part_of(cells, 0, size)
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
        prefetch_means(digests, offsets, groups[min(row + 1, len(groups) - 1)])
        m, log_likelihood, floor = mixture_of(optimum), optimum[LOG_LIKELIHOOD], floors[row]
        n, std = fits[c.TOTAL_WEIGHT, group], fits[c.STD, group]
        if floor == 0 and not equal_variance:
            single, single_log_likelihood = isolated_value(cells, size, n, std)
            if not single_log_likelihood > log_likelihood:
                single = -1 if optimum[ONE_ROW_EACH] else tie_under(cells, size, n, m, recentred)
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
            added = parameters(2, equal_variance) - PARAMETERS_OF_A_NORMAL
            fits[c.DELTA_BIC, group] = 2 * gain - added * math.log(n)
            if optimum[OUTCOME] != CONVERGED:
                fits[c.STATUS, group] = c.APPROXIMATE
        # The test always has the floor, even where the fit itself is regular without it.
        is_clear = log_likelihood > -np.inf and m.std1 > STEPS_IN_FLOOR * optimum[WIDEST_GAP]
        needed = 0.0 if is_clear else STEPS_IN_FLOOR * step_near(cells, size, m.mean1)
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
