"""Eight starts, one in each lane, and a few steps of EM for them all on coarse points."""

import math

import numpy as np

from ..compiler.elementary import LN2, exp2, log
from ..compiler.jit import helper, inlined
from ..compiler.memory import at, stack
from ..compiler.simd import LANES, Pointer, Vector, load, maximum, splat, store, where
from ..likelihood.points import MAX_COARSE_FLOATS, coarse_points
from ..model.method import MAX_COMPONENTS
from ..model.mixture import NEGLIGIBLE_LOG_ODDS
from ..summary.cells import Cells
from ..summary.ranges import cell_past, first_above, part_of
from .censoring import Piles
from .normals import COUNT, MEANS, STDS, UPPERS, WEIGHTS, component

# A table of starts is a row of normals with a vector in each place.
STARTS = UPPERS * LANES
# Censored rows stand in as so many points, which mirror the rows next to the limit.
_STAND_INS = 3
POINTS = MAX_COARSE_FLOATS // 2 + 2 * _STAND_INS
COARSE = 2 * POINTS
_STEPS, _BINS_PER_COMPONENT = 10, 4
_SHARES = MAX_COMPONENTS * POINTS * LANES
_PER_POINT = POINTS * LANES
# Coarse points cannot show how narrow a component on fewer of them is.
_RESOLVED_POINTS = 2.5
# Ways to split a component: the share of the lower part, then each part's mean and spread.
_SPLITS = (
    (0.5, -0.8, 0.6, 0.8, 0.6),
    (0.8, -0.35, 0.75, 1.4, 0.5),
    (0.2, -1.4, 0.5, 0.35, 0.75),
    (0.4, 0.0, 0.4, 0.0, 1.25),
)


@helper
def stand_ins(cells: Cells, size: int, n: float, piles: Piles, count: int, coarse: Pointer) -> int:
    """Coarse points for a search with up to `count` components. Their weights start at `POINTS`."""
    plain = stack(MAX_COARSE_FLOATS)
    length, _ = coarse_points(cells, size, n, _BINS_PER_COMPONENT * (count + 1), (0, 0, 0), plain)
    for i in range(length):
        coarse[i], coarse[POINTS + i] = plain[i], plain[length + i]
    for rows, limit, first in ((piles.below, piles.low, 0), (piles.above, piles.high, size - 1)):
        for k in range(_STAND_INS if rows else 0):
            inside = min(rows, 0.5 * n) * (k + 0.5) / _STAND_INS
            mirrored = cells.means[cell_past(cells, first, size - 1 - first, inside)]
            coarse[length], coarse[POINTS + length] = 2 * limit - mirrored, rows / _STAND_INS
            length += 1
    return length


@inlined
def _put(starts: Pointer, lane: int, k: int, weight: float, mean: float, std: float) -> None:
    starts[(WEIGHTS + k) * LANES + lane] = weight
    starts[(MEANS + k) * LANES + lane], starts[(STDS + k) * LANES + lane] = mean, std


@helper
def _from_cuts(
    starts: Pointer, lane: int, cells: Cells, size: int, n: float, cuts: Pointer, count: int
) -> None:
    start, fallback = 0, (cells.means[size - 1] - cells.means[0]) / (4 * count)
    for k in range(count):
        stop = first_above(cells, start, size, cuts[k]) if k < count - 1 else size
        stop = min(max(stop, start + 1), size - (count - 1 - k))
        rows, mean, std = part_of(cells, start, stop)
        _put(starts, lane, k, rows / n, mean, std if std > 0 else fallback)
        start = stop


@helper
def lay_starts(
    starts: Pointer, cells: Cells, size: int, n: float, fewer: Pointer, valleys: Pointer
) -> None:
    """From the valleys, or else even quantiles; from even widths; and by splitting `fewer`."""
    count, cuts = int(fewer[COUNT]) + 1, stack(MAX_COMPONENTS)
    for lane in range(2):
        for k in range(count - 1):
            share = (k + 1) / count
            if lane:
                cuts[k] = (1 - share) * cells.means[min(1, size - 1)] + share * cells.means[
                    max(size - 2, 0)
                ]
            elif math.isnan(valleys[count - 2]):
                cuts[k] = cells.means[cell_past(cells, 0, size - 1, share * n)]
            else:  # The deepest come first.
                j = k
                while j and cuts[j - 1] > valleys[k]:
                    cuts[j], j = cuts[j - 1], j - 1
                cuts[j] = valleys[k]
        _from_cuts(starts, lane, cells, size, n, cuts, count)
    for turn in range(max(LANES - 2, count - 1)):
        lane, split = LANES - 1 - turn, turn % (count - 1)
        for k in range(count - 1):
            _put(starts, lane, k, *component(fewer, k)[:])
        weight, mean, std = component(fewer, split)
        share, mean1, std1, mean2, std2 = _SPLITS[turn // (count - 1) % len(_SPLITS)]
        _put(starts, lane, split, share * weight, mean + mean1 * std, std1 * std)
        _put(starts, lane, count - 1, (1 - share) * weight, mean + mean2 * std, std2 * std)


@helper
def search(
    starts: Pointer, count: int, coarse: Pointer, length: int, equal_variance: bool
) -> Vector:
    """Returns each lane's log-likelihood before the last step, less a constant."""
    shares, tops, sums = stack(_SHARES), stack(_PER_POINT), stack(_PER_POINT)
    zero, n, log_likelihood = splat(0.0), 0.0, splat(0.0)
    for i in range(length):
        n += coarse[POINTS + i]
    for step in range(_STEPS + 1):
        if equal_variance:
            pooled = zero
            for k in range(count):
                std = load(starts, (STDS + k) * LANES)
                pooled += load(starts, (WEIGHTS + k) * LANES) * std * std
            for k in range(count):
                store(starts, (STDS + k) * LANES, math.sqrt(pooled))
        if step == _STEPS:
            break
        for i in range(length):
            store(tops, i * LANES, splat(-np.inf))
            store(sums, i * LANES, zero)
        for k in range(count):
            own, mean = at(shares, k * _PER_POINT), load(starts, (MEANS + k) * LANES)
            precision = 1.0 / load(starts, (STDS + k) * LANES)
            peak = log(load(starts, (WEIGHTS + k) * LANES) * precision)
            for i in range(length):
                z = (coarse[i] - mean) * precision
                store(own, i * LANES, peak - 0.5 * z * z)
                store(tops, i * LANES, maximum(peak - 0.5 * z * z, load(tops, i * LANES)))
        for k in range(count):
            own = at(shares, k * _PER_POINT)
            for i in range(0, length * LANES, LANES):
                gap = load(tops, i) - load(own, i)
                odds = where(gap < NEGLIGIBLE_LOG_ODDS, exp2(gap * (-1 / LN2)), 0.0)
                store(own, i, odds)
                store(sums, i, load(sums, i) + odds)
        for i in range(length):
            weight, density = coarse[POINTS + i], load(sums, i * LANES)
            store(sums, i * LANES, weight / density)
            if step == _STEPS - 1:
                log_likelihood += weight * (load(tops, i * LANES) + log(density))
        for k in range(count):
            _update(starts, k, at(shares, k * _PER_POINT), sums, coarse, length, n)
    return where(log_likelihood < np.inf, log_likelihood, -np.inf)


@inlined
def _update(
    starts: Pointer, k: int, odds: Pointer, scales: Pointer, x: Pointer, length: int, n: float
) -> None:
    mean, std = load(starts, (MEANS + k) * LANES), load(starts, (STDS + k) * LANES)
    rows = first = second = squares = splat(0.0)
    for i in range(length):
        r, d = load(odds, i * LANES) * load(scales, i * LANES), x[i] - mean
        rows, first, second, squares = rows + r, first + r * d, second + r * d * d, squares + r * r
    shift = first / rows
    spread = math.sqrt(maximum(second / rows - shift * shift, 0.0))
    is_resolved = rows * rows > _RESOLVED_POINTS * squares
    store(starts, (WEIGHTS + k) * LANES, rows * (1 / n))
    store(starts, (MEANS + k) * LANES, mean + shift)
    store(starts, (STDS + k) * LANES, where(is_resolved, spread, maximum(spread, std)))
