"""Eight starts, one in each lane, and a few steps of EM for them all on coarse points."""

import math

import numpy as np

from ...compiler.elementary import LN2, exp2, log
from ...compiler.jit import helper, inlined
from ...compiler.memory import as_singles, at, stack
from ...compiler.shuffles import add_halves, twice
from ...compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    Vector,
    doubles,
    load,
    load_wide,
    maximum,
    minimum,
    singles,
    splat,
    splat_wide,
    store,
    where,
)
from ...model.method import MAX_COMPONENTS
from ...model.mixture import NEGLIGIBLE_LOG_ODDS
from ...summary.cells import Cells
from ...summary.ranges import cell_past, first_above, part_of
from ..censoring import Piles
from ..points import MAX_COARSE_FLOATS, coarse_points
from .normals import COUNT, MEANS, STDS, UPPERS, WEIGHTS, component

# A table of starts is a row of normals with a vector in each place.
STARTS = UPPERS * LANES
# Censored rows stand in as so many points, which mirror the rows next to the limit.
_STAND_INS = 3
POINTS = MAX_COARSE_FLOATS // 2 + 2 * _STAND_INS
COARSE = 2 * POINTS
_STEPS, _BINS_PER_COMPONENT = 10, 4
_PER_POINT = (POINTS + 2) * LANES
_SHARES = MAX_COMPONENTS * _PER_POINT // 2  # Two singles to a float.
_WILDEST = 1e15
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
    shares, scores = as_singles(stack(_SHARES)), as_singles(stack(_SHARES))
    tops, sums = as_singles(stack(_PER_POINT)), as_singles(stack(_PER_POINT))
    x, weights, n = stack(_PER_POINT), as_singles(stack(_PER_POINT)), 0.0
    for i in range(length):
        n += coarse[POINTS + i]
    # A wide vector holds two points for each start.
    for i in range(length + 1):
        store(x, i * LANES, splat(coarse[min(i, length - 1)]))
        store(weights, i * LANES, splat(coarse[POINTS + i] / n if i < length else 0.0))
    zero, used = singles(splat_wide(0.0)), length * LANES
    log_likelihood, unit = zero, starts[STDS * LANES]
    for step in range(_STEPS + 1):
        if equal_variance:
            pooled = splat(0.0)
            for k in range(count):
                std = load(starts, (STDS + k) * LANES)
                pooled += load(starts, (WEIGHTS + k) * LANES) * std * std
            for k in range(count):
                store(starts, (STDS + k) * LANES, math.sqrt(pooled))
        if step == _STEPS:
            break
        for i in range(0, used, WIDE):
            store(tops, i, zero - np.inf)
            store(sums, i, zero)
        for k in range(count):
            own, own_scores = at(shares, k * _PER_POINT), at(scores, k * _PER_POINT)
            over = 1.0 / load(starts, (STDS + k) * LANES)
            mean, precision = twice(load(starts, (MEANS + k) * LANES)), twice(over)
            peak = twice(singles(log(load(starts, (WEIGHTS + k) * LANES) * over * unit)))
            for i in range(0, used, WIDE):
                z = minimum(
                    maximum(singles((load_wide(x, i) - mean) * precision), -_WILDEST), _WILDEST
                )
                store(own_scores, i, z)
                store(own, i, peak - 0.5 * z * z)
                store(tops, i, maximum(peak - 0.5 * z * z, load_wide(tops, i)))
        for k in range(count):
            own = at(shares, k * _PER_POINT)
            for i in range(0, used, WIDE):
                gap = load_wide(tops, i) - load_wide(own, i)
                odds = where(gap < NEGLIGIBLE_LOG_ODDS, exp2(gap * (-1 / LN2)), 0.0)
                store(own, i, odds)
                store(sums, i, load_wide(sums, i) + odds)
        for i in range(0, used, WIDE):
            weight, density = load_wide(weights, i), load_wide(sums, i)
            store(sums, i, weight / density)
            if step == _STEPS - 1:
                log_likelihood += weight * (load_wide(tops, i) + log(density))
        for k in range(count):
            _update(starts, k, at(shares, k * _PER_POINT), sums, at(scores, k * _PER_POINT), used)
    reached = n * _both_points(log_likelihood)
    return where(reached < np.inf, reached, -np.inf)


@inlined
def _both_points(sums: Vector) -> Vector:
    return doubles(add_halves(sums))


@inlined
def _update(
    starts: Pointer, k: int, odds: Pointer, scales: Pointer, scores: Pointer, used: int
) -> None:
    mean, std = load(starts, (MEANS + k) * LANES), load(starts, (STDS + k) * LANES)
    s0 = s1 = s2 = r_squared = singles(splat_wide(0.0))
    for i in range(0, used, WIDE):
        r, z = load_wide(odds, i) * load_wide(scales, i), load_wide(scores, i)
        s0, s1, s2, r_squared = s0 + r, s1 + r * z, s2 + r * z * z, r_squared + r * r
    share = _both_points(s0)
    shift, second = _both_points(s1) / share, _both_points(s2) / share
    # Singles cannot show a spread that is a far smaller part of the shift.
    spread = std * math.sqrt(maximum(second - shift * shift, 1e-6 * second))
    is_resolved = share * share > _RESOLVED_POINTS * _both_points(r_squared)
    store(starts, (WEIGHTS + k) * LANES, share)
    store(starts, (MEANS + k) * LANES, mean + std * shift)
    store(starts, (STDS + k) * LANES, where(is_resolved, spread, maximum(spread, std)))
