"""A group's histogram: bins by quantile, finer in the tails, with edges midway between values."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.memory import at, copy
from ..compiler.simd import (
    LANES,
    Pointer,
    splat,
    store,
)
from ..summary.cells import Cells, has_one_row_each
from ..summary.ranges import Part, reach, take_rows

# Enough for the bins of any group, with an empty one in each, and a vector to spare.
MAX_BINS = 160
ROOM = 2 * MAX_BINS + 2 * LANES
HISTOGRAM = 3 * ROOM
_FEWEST_ROWS, _FEWEST_BINS = 2.0, 20
# In large groups, bins grow by this share of the rows before them, up to a share of all the rows.
_GROWTH, _LARGEST_SHARE, _SMALLEST_SHARE = 0.3, 1 / 40, 1e-6
_FAR_FROM_THE_MIDDLE = 0.4


class Histogram(NamedTuple):
    """For each edge, from the first to one past the last bin."""

    edges: Pointer
    below: Pointer  # The rows below it.
    cells: Pointer  # The first cell above it.


@inlined
def histogram_at(memory: Pointer) -> Histogram:
    return Histogram(memory, at(memory, ROOM), at(memory, 2 * ROOM))


@inlined
def _rows_wanted(outside: float, n: float) -> float:
    """The size of a bin that has so many rows between it and the nearer end."""
    rows = n / _FEWEST_BINS
    if 4 * outside < rows * rows:  # Otherwise the next bin need not wait for a root.
        rows = min(max(2 * math.sqrt(outside), min(_GROWTH * outside, _LARGEST_SHARE * n)), rows)
    return max(rows, max(_FEWEST_ROWS, _SMALLEST_SHARE * n))


@inlined
def _next_edge(
    cells: Cells, edge: int, outside: float, stop: int, side: int, n: float, one_each: bool
) -> tuple[int, float]:
    """The edge, and the rows outside it, one bin further in from an end."""
    if one_each:
        rows = np.ceil(_rows_wanted(outside, n))
        return edge + side * int(rows), outside + rows
    edge, rows = take_rows(cells, edge, stop, _rows_wanted(outside, n))
    return edge, outside + rows


@helper
def make_bins(cells: Cells, size: int, n: float, bins: Histogram) -> int:
    """Bins are laid from both ends, so that a change of sign only mirrors them. Counts them."""
    one_each = has_one_row_each(cells, size, n)
    below = above = 0.0
    first, last = 1, 2 * MAX_BINS - 1
    low, to_low = _next_edge(cells, 0, 0.0, size, 1, n, one_each)
    high, to_high = _next_edge(cells, size, 0.0, 0, -1, n, one_each)
    start, stop = 0, size
    while first + 2 * MAX_BINS - last < MAX_BINS:
        # The end with fewer rows behind it moves on. Both do if they are level, or far apart.
        are_far = max(to_low, to_high) < _FAR_FROM_THE_MIDDLE * n
        moves_low, moves_high = are_far | (to_low <= to_high), are_far | (to_high <= to_low)
        rows = (to_low - below) if moves_low else (to_high - above)
        start, below = (low, to_low) if moves_low else (start, below)
        stop, above = (high, to_high) if moves_high else (stop, above)
        if not are_far and (
            start >= stop
            or n - below - above < 0.5 * min(rows, _rows_wanted(min(to_low, to_high), n))
        ):
            break
        if moves_low:
            bins.cells[first], bins.below[first], first = start, below, first + 1
            low, to_low = _next_edge(cells, start, below, size, 1, n, one_each)
        if moves_high:
            bins.cells[last], bins.below[last], last = stop, n - above, last - 1
            high, to_high = _next_edge(cells, stop, above, 0, -1, n, one_each)
    count = first + 2 * MAX_BINS - 1 - last
    copy(at(bins.cells, last + 1), at(bins.cells, first), count - first)
    copy(at(bins.below, last + 1), at(bins.below, first), count - first)
    for k in range(1, count):
        bins.edges[k] = edge_before(cells, int(bins.cells[k]))
    bins.cells[0], bins.below[0], bins.cells[count] = 0.0, 0.0, size
    bins.edges[0] = cells.means[0] - reach(cells, size, 0, -1)
    store(bins.edges, count, splat(cells.means[size - 1] + reach(cells, size, size - 1, 1)))
    store(bins.below, count, splat(n))
    return count


@inlined
def edge_before(cells: Cells, index: int) -> float:
    """Midway between the highest value of one cell and the lowest of the next."""
    middle = 0.5 * cells.means[index - 1] + 0.5 * cells.means[index]
    if cells.squares[index - 1] == 0 and cells.squares[index] == 0:
        return middle
    before = _half_width(cells, index - 1) - _half_width(cells, index)
    most = 0.45 * (cells.means[index] - cells.means[index - 1])
    return middle + min(max(0.5 * before, -most), most)


@inlined
def _half_width(cells: Cells, index: int) -> float:
    return math.sqrt(3 * cells.squares[index] / cells.counts[index])


@helper
def with_piles(bins: Histogram, count: int, below: Part, above: Part, piled: Histogram) -> int:
    """With the censored rows as open bins at the ends. Counts the bins of `piled`."""
    first, last = int(below.rows > 0), count + (below.rows > 0)
    piled.edges[0], piled.below[0] = below.mean, 0.0
    for k in range(count + 1):
        piled.edges[first + k], piled.below[first + k] = bins.edges[k], bins.below[k] + below.rows
    piled.edges[first] = below.mean if first else piled.edges[first]
    piled.edges[last] = above.mean if above.rows else piled.edges[last]
    store(piled.edges, last + 1, splat(piled.edges[last]))
    store(piled.below, last + 1, splat(piled.below[last] + above.rows))
    return last + (above.rows > 0)
