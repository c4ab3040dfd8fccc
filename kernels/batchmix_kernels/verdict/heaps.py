"""Heaps: values at like distances to which some of the rows were rounded."""

import math

from ..compiler.jit import helper, inlined
from ..compiler.memory import bit_length
from ..compiler.simd import (
    LANES,
    Mask,
    Pointer,
    lane_bits,
    lane_numbers,
    load,
    minimum,
    splat,
    store,
    where,
)
from ..summary.cells import Cells
from ..summary.ranges import first_above, rows_in
from .constants import (
    HEAP_ERRORS,
    HEAP_EVENNESS,
    HEAP_FLOOR,
    HEAP_PEER,
    LEAST_POOLED_TIE,
    LEAST_SIDE,
)
from .records import NONE


@inlined
def may_be_a_tie(cells: Cells, first: int) -> Mask:
    """For eight cells, whether they have too many rows for chance."""
    least = where(load(cells.squares, first) > 0.0, LEAST_POOLED_TIE, LEAST_SIDE)
    return load(cells.counts, first) >= least


@helper
def find_heaps(cells: Cells, size: int, widths: Pointer) -> bool:
    """For each value, write the distance between its heaps or 0. Says whether there are any."""
    found = False
    for i in range(0, size, LANES):
        store(widths, i, splat(0.0))
    for first in range(1, size - 1, LANES):
        rows = load(cells.counts, first)
        lower = minimum(load(cells.counts, first - 1), load(cells.counts, first + 1))
        is_inside = lane_numbers() < size - 1 - first
        left = lane_bits((lower < HEAP_PEER * rows) & may_be_a_tie(cells, first) & is_inside)
        while left:
            i, left = first + bit_length(left & -left) - 1, left & (left - 1)
            width = _distance_to_heaps(cells, size, i)
            if width > (1 + HEAP_EVENNESS) * widths[i]:
                widths[i], found = width, True
                for side in (-1, 1):
                    j = _next_heap(cells, size, cells.means[i] + side * width, width)
                    while j != NONE:
                        widths[j] = max(widths[j], width)
                        beyond = _next_heap(cells, size, cells.means[j] + side * width, width)
                        j = beyond if side * beyond > side * j else NONE
    return found


@helper
def _distance_to_heaps(cells: Cells, size: int, i: int) -> float:
    """If a value and its nearest peers stand evenly, on a level floor; otherwise 0."""
    x, n, a, b = cells.means, cells.counts, i - 1, i + 1
    while a >= 0 and n[a] < HEAP_PEER * n[i]:
        a -= 1
    while b < size and n[b] < HEAP_PEER * n[i]:
        b += 1
    if a < 0 or b == size:
        return 0.0
    width, between, in_the_middle = 0.5 * (x[b] - x[a]), 0.0, 0.0
    if not abs(x[b] - x[i] - (x[i] - x[a])) < HEAP_EVENNESS * width:
        return 0.0
    for j in range(a + 1, b):
        between += n[j] if j != i else 0.0
        in_the_middle += n[j] if abs(abs(x[j] - x[i]) / width - 0.5) < 0.26 else 0.0
    heap, floor = (n[a] + n[i] + n[b]) / 3, max(between / (b - a - 2), 1.0)
    error = math.sqrt(heap / 3 + floor / (b - a - 2))
    error *= 2 if cells.squares[i] > 0 else 1  # A sketch has many cells, and few are ties.
    are_strays = between < HEAP_FLOOR * heap and cells.squares[i] == 0
    is_level = are_strays or (a + 1 < i < b - 1 and in_the_middle >= HEAP_FLOOR * between)
    return width if is_level and heap >= floor + HEAP_ERRORS * error else 0.0


@helper
def _next_heap(cells: Cells, size: int, place: float, width: float) -> int:
    """The commonest value near a place, if it stands out from its stretch and its neighbours."""
    slack, found = 1.5 * HEAP_EVENNESS * width, NONE
    start = first_above(cells, 0, size, place - slack)
    for i in range(start, first_above(cells, start, size, place + slack)):
        found = i if found == NONE or cells.counts[i] > cells.counts[found] else found
    if found == NONE:
        return NONE
    x, rows = cells.means[found], cells.counts[found]
    for j in (found - 1, found + 1):
        if 0 <= j < size and abs(cells.means[j] - x) < 0.6 * width and cells.counts[j] > rows:
            return NONE
    start = first_above(cells, 0, size, x - 0.5 * width)
    stretch = rows_in(cells, start, first_above(cells, start, size, x + 0.5 * width))
    return found if rows >= 0.5 * HEAP_FLOOR * stretch else NONE
