"""The weighted points that stand for a sketch: fine ones to polish on, coarse ones to search on.

A set of points is its values followed by its weights.
"""

import math

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.memory import as_integers, at, stack
from ..compiler.shuffles import store_chosen, total
from ..compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    count_lanes,
    lane_numbers,
    load,
    splat,
    splat_wide,
    store,
    where,
)
from ..summary.cells import Cells, has_one_row_each
from ..summary.ranges import take_rows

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
    length = (used + WIDE - 1) // WIDE * WIDE
    weights = at(points, length)
    store(points, length - WIDE, splat_wide(cells.means[0]))
    store(weights, length - WIDE, splat_wide(0.0))
    extra = size
    for i in range(0, size, LANES):
        inside, means = lane_numbers() < size - i, load(cells.means, i)
        store(points, i, where(inside, means, cells.means[0]))
        store(weights, i, where(inside, load(cells.counts, i), 0.0))
    for i in range(0, 0 if exact else size, LANES):
        means, counts, squares = load(cells.means, i), load(cells.counts, i), load(cells.squares, i)
        is_spread = (squares > 0.0) & (lane_numbers() < size - i)
        std = math.sqrt(squares / counts)
        store(points, i, where(is_spread, means - std, load(points, i)))
        store(weights, i, where(is_spread, 0.5 * counts, load(weights, i)))
        store_chosen(points, extra, means + std, is_spread)
        store_chosen(weights, extra, 0.5 * counts, is_spread)
        extra += count_lanes(is_spread)
    return length


@inlined
def in_singles(points: Pointer, length: int, origin: float, unit: float, rough: Pointer) -> None:
    over = 1 / unit
    for i in range(0, length, LANES):
        store(rough, i, (load(points, i) - origin) * over)
    for i in range(length, 2 * length, LANES):
        store(rough, i, load(points, i))


@helper
def coarse_points(
    cells: Cells, size: int, n: float, fewest: int, cuts: tuple[int, int, int], points: Pointer
) -> tuple[int, tuple[float, float, float]]:
    """Bin the cells by quantile, with an edge before each of `cuts`, and make each bin two points.

    Returns the number of points, which are in rising order, and the weight below each cut.
    """
    bins = int(min(max(_BINS_PER_ROOT_N * math.sqrt(n), fewest), _MAX_BINS))
    table, wanted, ends = stack(_BIN_TABLE), stack(_ROOM), as_integers(stack(_ROOM))
    for k in range(0, bins, LANES):
        t = (lane_numbers() + (k + 1)) * (1 / bins)
        store(wanted, k, n * (t + _TAIL_BIAS * t * (1.0 - t) * (2.0 * t - 1.0)))
    wanted[bins - 1] = np.inf
    one_row_each = has_one_row_each(cells, size, n)
    count = i = edge = 0
    below = first = second = third = 0.0
    while i < size:
        while wanted[edge] <= below and edge < bins - 1:
            edge += 1
        # A bin of two values is exact. The first and last are such bins, for the sake of outliers.
        stop = i + 2 if i == 0 or size <= 2 * bins or i >= size - 2 else size - 2
        for cut in cuts + (size,):
            stop = cut if i < cut < stop else stop
        least = min(i + 2, stop)
        if one_row_each:
            i = max(least, min(math.ceil(min(wanted[edge], n)), stop))
            below = float(i)
        else:
            below += cells.counts[i] + (cells.counts[i + 1] if least > i + 1 else 0.0)
            i, rows = take_rows(cells, least, stop, wanted[edge] - below)
            below += rows
        ends[count], count = i, count + 1
        first = below if i == cuts[0] else first
        second = below if i == cuts[1] else second
        third = below if i == cuts[2] else third

    for k in range(count):
        _sum_bin(cells, ends[k - 1] if k else 0, ends[k], at(table, k))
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
