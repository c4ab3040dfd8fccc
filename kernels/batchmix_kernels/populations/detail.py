"""A finer histogram where rows are sparse, since bins by quantile blur the places of valleys.

A bin much sparser than those near it is cut into pieces of equal width, and a gap that is most of
a piece gets an empty bin of its own.
"""

import math

from ..compiler.jit import helper, inlined
from ..compiler.memory import at, stack
from ..compiler.shuffles import largest
from ..compiler.simd import LANES, lane_numbers, load, maximum, splat, store, where
from ..summary.cells import Cells, gap_after
from ..summary.ranges import first_above, reach, rows_in
from .bins import MAX_BINS, ROOM, Histogram, edge_before

_MOST_PIECES, _ROWS_PER_PIECE = 8, 4.0
# A gap counts if the densest of so many bins on each side would have put so many rows in it.
_NEAR, _ROWS_IN_A_GAP = 2, 4.0


@helper
def in_detail(cells: Cells, size: int, bins: Histogram, count: int, detail: Histogram) -> int:
    """Counts the bins of `detail`."""
    densities = at(stack(ROOM), _NEAR)
    store(densities, -_NEAR, splat(0.0))
    for k in range(0, count, LANES):
        rows = load(bins.below, k + 1) - load(bins.below, k)
        store(densities, k, rows / (load(bins.edges, k + 1) - load(bins.edges, k)))
    store(densities, count, splat(0.0))

    used = _add_edge(detail, 0, bins.edges[0], 0.0, 0)
    for k in range(count):
        first, stop, below = int(bins.cells[k]), int(bins.cells[k + 1]), bins.below[k]
        near = largest(where(lane_numbers() <= 2 * _NEAR, load(densities, k - _NEAR), 0.0))
        wanted = min(0.5 * near / densities[k], (bins.below[k + 1] - below) / _ROWS_PER_PIECE)
        has_room = used + 4 * _MOST_PIECES + count - k < 2 * MAX_BINS
        pieces = math.floor(min(wanted, _MOST_PIECES)) if wanted >= 2 and has_room else 1
        least_gap, edge = _ROWS_IN_A_GAP / near if has_room else math.inf, bins.edges[k]
        for piece in range(1, pieces + 1):
            end, start = stop, edge
            if piece < pieces:
                place = bins.edges[k] + (bins.edges[k + 1] - bins.edges[k]) * (piece / pieces)
                end = first_above(cells, first, stop, place)
            if end == first:
                continue
            edge = bins.edges[k + 1] if end == stop else edge_before(cells, end)
            gap = _widest_gap(cells, first, end - 1)
            if gap > max(0.5 * (edge - start), least_gap):
                after = first
                while gap_after(cells, size, after) < gap:
                    after += 1
                used = _add_gap(
                    cells, size, after, below + rows_in(cells, first, after + 1), detail, used
                )
            below = bins.below[k + 1] if end == stop else below + rows_in(cells, first, end)
            # The gap between two bins belongs to both.
            gap = gap_after(cells, size, end - 1)
            both = max(near, densities[k + _NEAR + 1]) if end == stop else near
            if gap * both > _ROWS_IN_A_GAP and has_room:
                used = _add_gap(cells, size, end - 1, below, detail, used)
            if detail.cells[used - 1] < end:
                used = _add_edge(detail, used, edge, below, end)
            first = end
    return used - 1


@inlined
def _add_edge(detail: Histogram, used: int, edge: float, below: float, cell: int) -> int:
    detail.edges[used], detail.below[used], detail.cells[used] = edge, below, cell
    return used + 1


@inlined
def _widest_gap(cells: Cells, start: int, stop: int) -> float:
    """After any of a range of cells."""
    widest = splat(0.0)
    for i in range(start, stop, LANES):
        gaps = load(cells.means, i + 1) - load(cells.means, i)
        widest = where(lane_numbers() < stop - i, maximum(gaps, widest), widest)
    return largest(widest)


@helper
def _add_gap(
    cells: Cells, size: int, after: int, below: float, detail: Histogram, used: int
) -> int:
    start = cells.means[after] + reach(cells, size, after, 1)
    stop = cells.means[after + 1] - reach(cells, size, after + 1, -1)
    if not (stop - start > 0.25 * gap_after(cells, size, after) and start > detail.edges[used - 1]):
        return used
    return _add_edge(
        detail, _add_edge(detail, used, start, below, after + 1), stop, below, after + 1
    )
