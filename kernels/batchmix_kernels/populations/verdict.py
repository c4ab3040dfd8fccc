"""Weighing the evidence for each group: two normals against the rival, and then the valleys."""

import math

import numpy as np

from ..compiler.elementary import log
from ..compiler.jit import Floats, Ints, Matrix, MatrixOut, helper, kernel
from ..compiler.memory import at, copy, stack
from ..compiler.simd import LANES, Pointer, load, maximum, store
from ..inference.describe import SIGNIFICANCE
from ..inference.posterior import threshold
from ..model import columns as c
from ..model.mixture import MIN_SHARE, Mixture, read_mixture
from ..summary.cells import Cells
from ..summary.digest import sketch_of
from ..summary.ranges import cell_past, first_above, rows_in
from .bins import HISTOGRAM, ROOM, Histogram, histogram_at, make_bins, with_piles
from .blocks import pool
from .detail import in_detail
from .rival import (
    mixture_deviance,
    mixture_freedom,
    p_of_contest,
    past_chance,
    rival_deviance,
    rival_freedom,
)
from .set_aside import ABOVE, ASIDE, BELOW, noted
from .valleys import MAX_CUTS, find_valleys, is_comb
from .wild_values import within_fences

# What is noted of each group: its p-value; whether the two normals describe it; whether its cuts
# were found on another scale; the offset of the log scale and the range of the bulk's cells, where
# those deserve a look; and the cuts, in rising order, with their depths.
P_SPLIT, DESCRIBED, RESCALED, LOG_OFFSET, BULK_START, BULK_STOP, COUNT, CUTS = range(8)
DEPTHS = CUTS + MAX_CUTS
VERDICT = DEPTHS + MAX_CUTS

# Two normals whose means are within so many standard errors describe tails, not two populations.
_LEAST_SEPARATION = 5.0
# In standard deviations past chance: a rival that might be beaten; two normals that need no check;
# and two normals that are still worth reporting once the check agrees.
_BEATABLE, _FITS, _DESCRIBES = 1.0, 3.0, 6.0
# Positive data with a long right tail may be logged, if its middle spans this factor.
_WORTH_LOGS = 2.5
# The bulk ends this many widths from the core, and has at least this share of the rows.
_BULK_WIDTHS, _BULK_SHARE = 0.4, 0.85
_CLEAR_VALLEY = 0.25
# With fewer bins the rival can bend to anything.
_FEWEST_BINS, _ROWS_PER_COARSE_CELL = 10, 4.0


@helper
def contest(bins: Histogram, count: int, fits: Matrix, group: int) -> tuple[float, float, float]:
    """The p-value of two normals against the rival, and how badly each fits."""
    m, rival = read_mixture(fits, group), rival_deviance(bins, count, bins.edges)
    has_threshold = threshold(m) == fits[c.THRESHOLD, group]
    if not fits[c.LOG_LIKELIHOOD, group] < np.inf:
        return 1.0, past_chance(rival, rival_freedom(count)), np.inf
    beyond = m  # A component with a likelihood but no spread lies beyond a limit.
    if m.std1 == 0 or m.std2 == 0:
        low = (m.weight1, -np.inf, 1.0) if m.std1 == 0 else (m.weight1, m.mean1, m.std1)
        high = (m.weight2, np.inf, 1.0) if m.std2 == 0 else (m.weight2, m.mean2, m.std2)
        beyond, has_threshold = Mixture(*(low + high)), fits[c.THRESHOLD, group] < np.inf
    mixture = mixture_deviance(bins, count, beyond)
    error = math.hypot(m.std1 / math.sqrt(m.weight1), m.std2 / math.sqrt(m.weight2))
    distance = (m.mean2 - m.mean1) * math.sqrt(bins.below[count]) / error
    are_apart = distance > _LEAST_SEPARATION and has_threshold
    p = max(p_of_contest(rival, mixture, count), fits[c.P_VALUE, group]) if are_apart else 1.0
    return p, past_chance(rival, rival_freedom(count)), past_chance(mixture, mixture_freedom(count))


@helper
def add_cut(verdict: Pointer, cut: float, depth: float) -> None:
    k = int(verdict[COUNT])
    if k == MAX_CUTS:
        return
    while k and verdict[CUTS + k - 1] > cut:
        verdict[CUTS + k], verdict[DEPTHS + k] = verdict[CUTS + k - 1], verdict[DEPTHS + k - 1]
        k -= 1
    verdict[CUTS + k], verdict[DEPTHS + k] = cut, depth
    verdict[COUNT] += 1


@kernel
def judge(
    offsets: Ints, digests: Floats, asides: Matrix, fits: Matrix, verdicts: MatrixOut
) -> None:
    bins, piled, logs = histogram_at(stack(HISTOGRAM)), histogram_at(stack(HISTOGRAM)), stack(ROOM)
    for group in range(len(verdicts)):
        verdict = at(verdicts, group * VERDICT)
        for field in range(CUTS):
            verdict[field] = 0.0
        verdict[P_SPLIT], verdict[LOG_OFFSET] = 1.0, np.nan
        (cells, size), n = sketch_of(at(digests, offsets[group])), fits[c.TOTAL_WEIGHT, group]
        if size < 3 or fits[c.STATUS, group] in (c.INVALID, c.TOO_FEW, c.ONE_NORMAL):
            continue
        count = make_bins(cells, size, n, bins)
        below, above = (
            noted(at(asides, group * ASIDE), BELOW),
            noted(at(asides, group * ASIDE), ABOVE),
        )
        is_censored = below.rows + above.rows > 0
        if is_censored:
            p, rival, normals = contest(
                piled, with_piles(bins, count, below, above, piled), fits, group
            )
        else:
            p, rival, normals = contest(bins, count, fits, group)
        verdict[P_SPLIT], verdict[DESCRIBED] = p, normals < _DESCRIBES or is_censored
        if not (p < SIGNIFICANCE and normals < _FITS):
            offset, on_logs = _log_offset(cells, size, bins, count, fits, group), False
            if offset >= 0 and not is_censored:
                _take_logs(bins.edges, count, cells, offset, logs)
                on_logs = (
                    past_chance(rival_deviance(bins, count, logs), rival_freedom(count)) > _BEATABLE
                )
            # A rival that fits leaves no valley to find, unless few bins hold most of the rows.
            is_coarse = count < _FEWEST_BINS or n > _ROWS_PER_COARSE_CELL * size
            on_own = is_coarse or rival > _BEATABLE
            if on_own or on_logs:
                wanted = offset if on_logs or is_coarse else np.nan
                _look_for_valleys(cells, size, bins, count, on_own, wanted, verdict)
            if on_logs and verdict[COUNT] == 0 and p >= SIGNIFICANCE:
                verdict[LOG_OFFSET] = offset
        if verdict[COUNT] == 0 and p < SIGNIFICANCE:
            add_cut(verdict, fits[c.THRESHOLD, group], fits[c.VALLEY_DEPTH, group])
            verdict[DESCRIBED] = 1.0
        if not verdict[DESCRIBED] and rival > _BEATABLE:
            _find_bulk(cells, size, n, verdict)


@helper
def _log_offset(
    cells: Cells, size: int, bins: Histogram, count: int, fits: Matrix, group: int
) -> float:
    """What to add before taking logs: 0, or the step if there are zeros. NaN for no logs."""
    least, mean = cells.means[0], fits[c.MEAN, group]
    is_skewed = cells.means[size - 1] - mean > 2 * (mean - least)
    is_wide = bins.edges[count - count // 5] > _WORTH_LOGS * bins.edges[count // 5]
    if least < 0 or not (is_skewed and is_wide):
        return np.nan
    return 0.0 if least > 0 else cells.means[1]


@helper
def _take_logs(edges: Pointer, count: int, cells: Cells, offset: float, logs: Pointer) -> None:
    least = max(0.5 * (cells.means[0] + offset), 1e-300)
    for k in range(0, count + 1, LANES):
        store(logs, k, log(maximum(load(edges, k) + offset, least)))


@helper
def _look_for_valleys(
    cells: Cells,
    size: int,
    bins: Histogram,
    count: int,
    on_own: bool,
    offset: float,
    verdict: Pointer,
) -> None:
    """On the data's own scale and, with an offset, on the log scale, which wins if it has more."""
    own, logged = histogram_at(stack(HISTOGRAM)), histogram_at(stack(HISTOGRAM))
    cuts, depths, count = stack(MAX_CUTS), stack(MAX_CUTS), in_detail(cells, size, bins, count, own)
    if offset >= 0:
        _take_logs(own.edges, count, cells, offset, logged.edges)
        copy(own.below, logged.below, count + 1)
        copy(own.cells, logged.cells, count + 1)
    found, p = 0, 1.0
    if on_own:
        found, p = find_valleys(
            own, pool(own, count), count, at(verdict, CUTS), at(verdict, DEPTHS)
        )
    if offset >= 0:
        blocks = pool(logged, count)
        on_logs, p_on_logs = find_valleys(logged, blocks, count, cuts, depths)
        if on_logs > found and not (found and is_comb(logged, blocks)):
            found, p, verdict[RESCALED] = on_logs, min(p, p_on_logs), 1.0
            for k in range(found):
                verdict[CUTS + k], verdict[DEPTHS + k] = math.exp(cuts[k]) - offset, depths[k]
    verdict[COUNT], verdict[P_SPLIT] = found, min(verdict[P_SPLIT], p)


@helper
def _find_bulk(cells: Cells, size: int, n: float, verdict: Pointer) -> None:
    """A tail or a small population can draw one of the normals away from a split in the bulk."""
    start, stop = 0, size
    median = cells.means[cell_past(cells, 0, size - 1, 0.5 * n)]
    for k in range(int(verdict[COUNT])):
        place = first_above(cells, 0, size, verdict[CUTS + k])
        start, stop = (place, stop) if verdict[CUTS + k] < median else (start, min(stop, place))
    rows = rows_in(cells, start, stop)
    if rows >= _BULK_SHARE * n:
        start, stop = within_fences(cells, start, stop, rows, _BULK_WIDTHS)
        if 3 <= stop - start < size:
            verdict[BULK_START], verdict[BULK_STOP] = start, stop


@kernel
def judge_again(
    offsets: Ints, digests: Floats, fits: Matrix, groups: Ints, is_bulk: bool, verdicts: MatrixOut
) -> None:
    """The contest alone, on the bulks of some groups or on their logs. A win adds a cut."""
    bins = histogram_at(stack(HISTOGRAM))
    for row, group in enumerate(groups):
        (cells, size), verdict = sketch_of(at(digests, offsets[row])), at(verdicts, group * VERDICT)
        cut, depth = fits[c.THRESHOLD, row], fits[c.VALLEY_DEPTH, row]
        if math.isnan(cut):
            continue
        count = make_bins(cells, size, fits[c.TOTAL_WEIGHT, row], bins)
        p, _, normals = contest(bins, count, fits, row)
        # A tail that is cut short can pass for a second normal, but not for one behind a valley.
        # Beside a small population, a large shoulder will do.
        is_large = min(fits[c.WEIGHT_LOW, row], fits[c.WEIGHT_HIGH, row]) > MIN_SHARE
        if not is_bulk and depth == 0:  # Logs of skewed data can be flat enough for two normals.
            continue
        if is_bulk and not (
            (normals < _FITS and depth > _CLEAR_VALLEY) or (verdict[COUNT] > 0 and is_large)
        ):
            continue
        verdict[P_SPLIT] = min(verdict[P_SPLIT], p)
        if p < SIGNIFICANCE:
            add_cut(verdict, cut if is_bulk else math.exp(cut) - verdict[LOG_OFFSET], depth)
            verdict[RESCALED], verdict[BULK_STOP] = 1.0, 0.0
