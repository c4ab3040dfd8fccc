"""Reading the ties: which values are codes, heaps, piles at a limit, or spikes inside the range."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.memory import at, bit_length, copy
from ..compiler.shuffles import largest, total
from ..compiler.simd import (
    LANES,
    Pointer,
    lane_bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    where,
)
from ..likelihood.point_masses import towers, usual_rows
from ..summary.cells import WIDER_THAN_A_STEP, Cells, cells_from
from ..summary.ranges import cell_past, first_above, rows_in
from .constants import (
    APART_STEPS,
    COARSE,
    COMMON,
    FALLS_AWAY,
    LEAST_SIDE,
    MOST_CODES,
    RARE,
    SPIKE,
)
from .heaps import find_heaps, may_be_a_tie
from .records import NONE

_STEPS_AVERAGED = 4


class Ties(NamedTuple):
    start: int  # The range of cells between the codes.
    stop: int
    searched: Cells  # Those cells, with each spike inside cut down to its usual rows.
    widths: Pointer  # For each of them, the distance between its heaps, if there are any.
    has_heaps: bool
    piles: tuple[bool, bool]  # Whether each end is a spike.
    spikes: int  # How many lie inside.
    has_masses: bool
    narrow: int  # A point mass that has some spread, or NONE.


@helper
def lies_apart(value: float, cells: Cells, first: int, last: int) -> bool:
    """Whether a value is set apart from the cells that run away from it, from first to last."""
    steps, x = min(abs(last - first), _STEPS_AVERAGED), cells.means
    beyond = first + (steps if last > first else -steps)
    return steps == 0 or abs(x[first] - value) > APART_STEPS * abs(x[beyond] - x[first]) / steps


@helper
def falls_away(value: float, cells: Cells, first: int, last: int) -> bool:
    """Whether a population thins out towards a value. One that is clipped there does not."""
    rows = rows_in(cells, min(first, last), max(first, last) + 1)
    quartile = cells.means[cell_past(cells, first, last, 0.25 * rows)]
    median = cells.means[cell_past(cells, first, last, 0.5 * rows)]
    return abs(quartile - value) > FALLS_AWAY * abs(median - quartile)


@helper
def _finest_step(cells: Cells, size: int) -> float:
    finest = splat(np.inf)
    for i in range(0, size - 1, LANES):
        gaps = load(cells.means, i + 1) - load(cells.means, i)
        finest = where(lane_numbers() < size - 1 - i, minimum(gaps, finest), finest)
    return -largest(-finest)


@helper
def _count_codes(cells: Cells, size: int, widths: Pointer, first: int, last: int) -> int:
    """How many values, from `first` on, are ties that lie apart and are no steps of rounding."""
    side, found, rows, closest = 1 if last > first else -1, 0, 0.0, np.inf
    for count in range(1, min(MOST_CODES, abs(last - first) - 1) + 1):
        i = first + side * (count - 1)
        if cells.squares[i] > 0 or widths[i] > 0:
            break
        gap, rows = (
            abs(cells.means[i] - cells.means[i - side]) if count > 1 else np.inf,
            rows + cells.counts[i],
        )
        closest = min(closest, gap)
        if rows >= 2 * count and lies_apart(cells.means[i], cells, i + side, last):
            is_a_step = count > 1 and closest <= WIDER_THAN_A_STEP * _finest_step(cells, size)
            found = found if is_a_step else count
    return found


@helper
def _rows_beside(cells: Cells, size: int, i: int, width: float) -> float:
    """The usual rows of a cell; for a heap, those of the heaps next to it."""
    usual = usual_rows(cells, size, i)
    if width > 0:
        start = first_above(cells, 0, size, cells.means[i] - 1.5 * width)
        for j in range(start, first_above(cells, start, size, cells.means[i] + 1.5 * width)):
            usual = max(usual, cells.counts[j]) if j != i else usual
    return usual


@helper
def _is_coarse(counts: Pointer, start: int, stop: int) -> bool:
    most = rows = splat(0.0)
    for i in range(start, stop, LANES):
        own = where(lane_numbers() < stop - i, load(counts, i), 0.0)
        most, rows = maximum(most, own), rows + own
    return largest(most) >= max(COARSE * total(rows), LEAST_SIDE)


@helper
def read_ties(
    whole: Cells, size: int, recentred: bool, members: Pointer, clipped: Pointer, widths: Pointer
) -> Ties:
    """`members` come in as the counts, and lose the codes and the point masses."""
    has_heaps = find_heaps(whole, size, widths)
    start = _count_codes(whole, size, widths, 0, size - 1)
    stop = size - _count_codes(whole, size, widths, size - 1, start)
    for i in range(start):
        members[i] = 0.0
    for i in range(stop, size):
        members[i] = 0.0
    has_codes, cells, size = stop - start < size, cells_from(whole, start), stop - start
    members, widths, rows = at(members, start), at(widths, start), rows_in(cells, 0, size)

    copy(cells.counts, clipped, size)
    narrow, spikes, has_masses, low_pile, high_pile = NONE, 0, False, False, False
    for first in range(0, size if size > 2 else 0, LANES):
        place = lane_numbers() + first
        before = where(place > 0.0, load(cells.counts, first - 1), np.inf)
        lower = minimum(where(place < size - 1, load(cells.counts, first + 1), np.inf), before)
        left = lane_bits(
            (load(cells.counts, first) >= SPIKE * lower)
            & may_be_a_tie(cells, first)
            & (place < size)
        )
        while left:
            i, left = first + bit_length(left & -left) - 1, left & (left - 1)
            count, beside = cells.counts[i], _rows_beside(cells, size, i, widths[i])
            is_mass, is_unsure = towers(count, beside), cells.squares[i] > 0 and not recentred
            narrow = start + i if is_mass and is_unsure and count >= RARE * rows else narrow
            if count < SPIKE * beside or (is_unsure and count >= COMMON * rows):
                continue
            if 0 < i < size - 1:
                clipped[i], spikes = usual_rows(cells, size, i), spikes + 1
            low_pile, high_pile = low_pile or i == 0, high_pile or i == size - 1
            if is_mass:
                members[i], has_masses = clipped[i] if 0 < i < size - 1 else 0.0, True
    if (spikes or low_pile or high_pile) and _is_coarse(clipped, int(low_pile), size - high_pile):
        copy(cells.counts, clipped, size)
        copy(cells.counts, members, size)
        spikes, has_masses, low_pile, high_pile = 0, False, False, False
    searched, piles = Cells(cells.means, clipped, cells.squares), (low_pile, high_pile)
    return Ties(
        start, stop, searched, widths, has_heaps, piles, spikes, has_masses or has_codes, narrow
    )


@inlined
def no_ties(cells: Cells, size: int) -> Ties:
    return Ties(0, size, cells, cells.means, False, (False, False), 0, False, NONE)


@helper
def two_states(cells: Cells, size: int, is_whole: bool) -> tuple[float, float, float]:
    """Two values that hold all the rows but one, and the chance that rare counts would look so.

    Rare counts are also two values until a third turns up, as Poisson's law says that it soon will.
    """
    stray, n, x = 0, cells.counts, cells.means
    for i in range(size):
        stray = i if n[i] <= n[stray] else stray
    low, high, others = (0, 1, 0.0) if size == 2 else (int(stray == 0), 2 - (stray == 2), n[stray])
    common, rare, spread = max(n[low], n[high]), min(n[low], n[high]), 0.0
    for i in range(size):
        spread += cells.squares[i]
    if spread > 0 or others > 1 or rare < max(RARE * (common + rare + others), LEAST_SIDE):
        return x[low], x[high], 1.0
    may_be_counts = others > 0 or not is_whole or (x[low] == 0 and x[high] == 1)
    third = 0.5 * rare * (rare / common)
    return x[low], x[high], math.exp(-third) * (1 + others * third) if may_be_counts else 0.0
