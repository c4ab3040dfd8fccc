"""The weighted points that stand for a sketch: fine ones to polish on, coarse ones to search on.

A set of points is its values followed by its weights.
"""

import math

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.memory import at, copy, stack
from ..compiler.simd import LANES, Pointer, lane_numbers, load, splat, store, total, where
from ..summary.cells import Cells

_MAX_BINS = 48
_BINS_PER_ROOT_N = 0.65
# How much finer the bins are in the tails: 0 would be even quantiles.
_TAIL_BIAS = 0.8
_ROOM = _MAX_BINS + 2 * LANES
_BIN_TABLE = 5 * _ROOM
MAX_COARSE_FLOATS = 4 * _ROOM


@helper
def fine_points(cells: Cells, size: int, exact: bool, points: Pointer) -> int:
    """An exact cell is one point. Any other is two, at its mean ± its standard deviation.

    Returns their number, which is padded to whole vectors.
    """
    used = size
    if not exact:
        for i in range(size):
            used += cells.squares[i] > 0
    length = (used + LANES - 1) // LANES * LANES
    weights = at(points, length)
    store(points, length - LANES, splat(cells.means[0]))
    store(weights, length - LANES, splat(0.0))
    copy(cells.means, points, size)
    copy(cells.counts, weights, size)
    extra = size
    for i in range(0 if exact else size):
        if cells.squares[i] > 0:
            std = math.sqrt(cells.squares[i] / cells.counts[i])
            points[i], points[extra] = cells.means[i] - std, cells.means[i] + std
            weights[i] = weights[extra] = 0.5 * cells.counts[i]
            extra += 1
    return length


@helper
def coarse_points(
    cells: Cells, size: int, n: float, fewest: int, cuts: tuple[int, int, int], points: Pointer
) -> tuple[int, tuple[float, float, float]]:
    """Bin the cells by quantile, with an edge before each of `cuts`, and make each bin two points.

    Returns the number of points, which are in rising order, and the weight below each cut.
    """
    bins = int(min(max(_BINS_PER_ROOT_N * math.sqrt(n), fewest), _MAX_BINS))
    table, one_row_each, share = stack(_BIN_TABLE), True, 1 / bins
    for i in range(size):
        one_row_each &= cells.counts[i] == 1
    count = i = edge = 0
    below = wanted = first = second = third = 0.0
    while i < size:
        while wanted <= below and edge < bins:
            edge += 1
            t = edge * share
            wanted = n * (t + _TAIL_BIAS * t * (1 - t) * (2 * t - 1)) if edge < bins else np.inf
        # A bin of two values is exact. The first and last are such bins, for the sake of outliers.
        stop = i + 2 if i == 0 or size <= 2 * bins or i >= size - 2 else size - 2
        for cut in cuts + (size,):
            stop = cut if i < cut < stop else stop
        end, least = i, min(i + 2, stop)
        if one_row_each:
            end = max(least, math.ceil(min(wanted, stop)))
            below = float(end)
        while not one_row_each and end < stop and (below < wanted or end < least):
            end, below = end + 1, below + cells.counts[end]
        _sum_bin(cells, i, end, at(table, count))
        i, count = end, count + 1
        first = below if i == cuts[0] else first
        second = below if i == cuts[1] else second
        third = below if i == cuts[2] else third

    for k in range(0, count, LANES):
        _two_point_rule(at(table, k))
    weights = at(points, 2 * count)
    for k in range(count):
        points[2 * k], points[2 * k + 1] = table[k], table[_ROOM + k]
        weights[2 * k], weights[2 * k + 1] = table[2 * _ROOM + k], table[3 * _ROOM + k]
    return 2 * count, (first, second, third)


@inlined
def _sum_bin(cells: Cells, start: int, stop: int, column: Pointer) -> None:
    """Table a bin's first mean, and its sums of powers 0 to 3 about that."""
    origin, zero = cells.means[start], splat(0.0)
    s0 = s1 = s2 = s3 = zero
    for i in range(start, stop, LANES):
        loaded = load(cells.means, i) - origin, load(cells.counts, i), load(cells.squares, i)
        d, weight, squares = where(lane_numbers() < stop - i, loaded, (zero, zero, zero))
        second = weight * d * d + squares
        s0 = s0 + weight
        s1 = s1 + weight * d
        s2 = s2 + second
        s3 = s3 + (second + 2.0 * squares) * d
    column[0], column[_ROOM], column[2 * _ROOM] = origin, total(s0), total(s1)
    column[3 * _ROOM], column[4 * _ROOM] = total(s2), total(s3)


@helper
def _two_point_rule(bins: Pointer) -> None:
    """Replace each bin's sums by the two points and weights that share its first three moments."""
    weight = load(bins, _ROOM)
    over = 1.0 / weight
    mean = load(bins, 2 * _ROOM) * over
    variance = load(bins, 3 * _ROOM) * over - mean * mean
    tilt = 0.5 * (load(bins, 4 * _ROOM) * over - mean * (3.0 * variance + mean * mean)) / variance
    reach = math.sqrt(tilt * tilt + variance)
    share = 0.5 + 0.5 * tilt / reach
    spread = (variance > 0.0) & (share > 0.0) & (share < 1.0)
    centre = load(bins, 0) + mean
    store(bins, 0, centre + where(spread, tilt - reach, 0.0))
    store(bins, _ROOM, centre + where(spread, tilt + reach, 0.0))
    store(bins, 2 * _ROOM, weight * where(spread, share, 1.0))
    store(bins, 3 * _ROOM, weight * where(spread, 1.0 - share, 0.0))
