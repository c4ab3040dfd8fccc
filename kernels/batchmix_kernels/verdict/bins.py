"""Bins by quantile, finer in the tails, on which two normals and one population are compared."""

import math
from typing import NamedTuple

from ..compiler.elementary import nearest_whole
from ..compiler.jit import helper, inlined
from ..compiler.memory import at
from ..compiler.simd import LANES, Pointer, lane_numbers, splat, store
from ..summary.cells import Cells
from .constants import BINS_PER_ROOT

FEWEST_BINS, MOST_BINS = 20, 64
ROOM = MOST_BINS + 3 * LANES
HISTOGRAM = 2 * ROOM


class Histogram(NamedTuple):
    """For each edge, from the first to one past the last bin. The outermost bins are open."""

    edges: Pointer
    below: Pointer  # The rows below it.


@inlined
def histogram_at(memory: Pointer) -> Histogram:
    return Histogram(memory, at(memory, ROOM))


@helper
def make_bins(cells: Cells, size: int, rows: float, has_ties: bool, bins: Histogram) -> int:
    """Counts them. Each has two rows, and the other rows are shared out along a smooth step."""
    count = wanted = int(
        min(max(BINS_PER_ROOT * math.sqrt(rows), FEWEST_BINS), MOST_BINS, 0.5 * rows)
    )
    for k in range(0, wanted, LANES):
        u = (lane_numbers() + k) * (1 / wanted)
        ranks = 2.0 * wanted * u + (rows - 2 * wanted) * u * u * (3.0 - 2.0 * u)
        store(bins.below, k, ranks if has_ties else nearest_whole(ranks))
    bins.edges[0], bins.below[0] = cells.means[0], 0.0
    if has_ties or wanted < 2:
        count, after, below = 1, 0, 0.0
        for k in range(1, wanted):
            while after < size and below + 0.5 * cells.counts[after] < bins.below[k]:
                after, below = after + 1, below + cells.counts[after]
            if below > bins.below[count - 1] and after < size:
                bins.edges[count], bins.below[count] = _edge_before(cells, after), below
                count += 1
    else:
        for k in range(1, wanted):
            after = int(bins.below[k])
            bins.edges[k] = 0.5 * cells.means[after - 1] + 0.5 * cells.means[after]
    store(bins.edges, count, splat(cells.means[size - 1]))
    store(bins.below, count, splat(rows))
    return count


@inlined
def _edge_before(cells: Cells, index: int) -> float:
    """Midway between the highest value of one cell and the lowest of the next."""
    middle = 0.5 * cells.means[index - 1] + 0.5 * cells.means[index]
    if cells.squares[index - 1] + cells.squares[index] == 0:
        return middle
    before = _half_width(cells, index - 1) - _half_width(cells, index)
    most = 0.45 * (cells.means[index] - cells.means[index - 1])
    return middle + min(max(0.5 * before, -most), most)


@inlined
def _half_width(cells: Cells, index: int) -> float:
    return math.sqrt(3 * cells.squares[index] / cells.counts[index])
