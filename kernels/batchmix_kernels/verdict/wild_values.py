"""Wild values: rows far beyond the outer populations."""

import math

from ..compiler.jit import helper
from ..compiler.memory import copy
from ..compiler.simd import Pointer
from ..summary.cells import Cells
from ..summary.ranges import cell_past, first_above, rows_in
from .constants import CORE_TAIL, FAR_HUMP_SKEW, LEAST_FAR_HUMP, RARE, WILD_WIDTHS
from .records import OwnCuts, Verdict, cells_of_population, members_of, remove_cut

_FEWEST_CORE_VALUES = 5


@helper
def _fence(cells: Cells, start: int, stop: int, side: int, farthest: float) -> float:
    """Six widths of the core beyond it, and more if that is its longer side.

    Any fence beyond `farthest` will do.
    """
    x, rows, last = cells.means, rows_in(cells, start, stop), stop - 1
    low = cell_past(cells, start, last, CORE_TAIL * rows)
    high = cell_past(cells, last, start, CORE_TAIL * rows)
    if side * (farthest - x[high if side > 0 else low]) <= WILD_WIDTHS * (x[high] - x[low]):
        return side * math.inf
    middle = cell_past(cells, start, last, 0.5 * rows)
    # One value, or a few steps of the rounding, are no width to judge the other rows by.
    if cells.counts[middle] > 0.5 * rows:
        tail = CORE_TAIL * (rows - cells.counts[middle])
        low, high = cell_past(cells, start, last, tail), cell_past(cells, last, start, tail)
    if high - low + 1 < _FEWEST_CORE_VALUES:
        low, high = max(low - 1, start), min(high + 1, last)
    near, far = (x[high], x[low]) if side > 0 else (x[low], x[high])
    skew = (near - x[middle]) / (x[middle] - far) if low < middle < high else 1.0
    return near + WILD_WIDTHS * (near - far) * max(skew, 1.0)


@helper
def _is_a_scatter(cells: Cells, size: int, cut: float, side: int, rows: float) -> bool:
    """Whether the rows beyond a cut are rare, and wild beside the others."""
    place = first_above(cells, 0, size, cut)
    (start, stop), far = ((0, place), (place, size)) if side > 0 else ((place, size), (0, place))
    few, others = rows_in(cells, *far), rows_in(cells, start, stop)
    if not (0 < few < RARE * rows and others > 0):
        return False
    # Beside one value, as for counts that are mostly zero, any hump would be wild.
    if cells.counts[cell_past(cells, start, stop - 1, 0.5 * others)] >= 0.5 * others:
        return False
    first, last = (far[0], far[1] - 1) if side > 0 else (far[1] - 1, far[0])
    median = cells.means[cell_past(cells, first, last, 0.5 * few)]
    inner = abs(median - cells.means[cell_past(cells, first, last, 0.1 * few)])
    outer = abs(cells.means[cell_past(cells, first, last, 0.9 * few)] - median)
    if few >= LEAST_FAR_HUMP and outer > FAR_HUMP_SKEW * inner:
        return False
    return side * median > side * _fence(cells, start, stop, side, median)


@helper
def set_wild_values_aside(
    whole: Cells,
    count: int,
    rows: float,
    members: Pointer,
    room: Cells,
    verdict: Verdict,
    cuts: OwnCuts,
) -> None:
    """Logs make a hump of any wide scatter, so one that only they show is no population."""
    if not (verdict.has_ties or verdict.cuts):  # The usual case needs no count of the rows.
        tail, x = int(CORE_TAIL * count), whole.means
        low, high = x[tail], x[count - 1 - tail]
        if max(low - x[0], x[count - 1] - high) <= WILD_WIDTHS * (high - low):
            return
    for side in (1, -1):
        cells, size = members_of(whole, count, members, verdict, room)
        while verdict.cuts:
            k = verdict.cuts - 1 if side > 0 else 0
            if not (cuts[k].needs_logs and _is_a_scatter(cells, size, cuts[k].place, side, rows)):
                break
            remove_cut(verdict, cuts, k)
        start, stop = cells_of_population(cells, size, verdict, cuts, verdict.cuts * (side > 0))
        if stop - start >= 3:
            fence = _fence(cells, start, stop, side, cells.means[stop - 1 if side > 0 else start])
            i = count - 1 if side > 0 else 0
            while 0 <= i < count and side * whole.means[i] > side * fence:
                if verdict.set_aside == 0:
                    copy(whole.counts, members, count)
                verdict.wild += members[i]
                verdict.set_aside += members[i]
                members[i], i = 0.0, i - side
