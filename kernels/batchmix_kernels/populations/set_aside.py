"""The rows that no population should have to explain: point masses, and wild values."""

import math

import numpy as np

from ..compiler.jit import FloatsOut, Ints, MatrixOut, helper, inlined, kernel
from ..compiler.memory import at, bit_length
from ..compiler.shuffles import largest
from ..compiler.simd import (
    LANES,
    Pointer,
    lane_bits,
    lane_numbers,
    load,
    maximum,
    splat,
    store,
    where,
)
from ..grouping.ragged import Ragged
from ..inference.one_normal import MOST_WEIGHT, is_too_few
from ..model.mixture import MIN_ROWS
from ..summary.cells import Cells, gap_after
from ..summary.digest import keep_cells, sketch_of
from ..summary.moments import WEIGHT
from ..summary.ranges import PART, Part, part_of, pooled
from .wild_values import tame_range

# What is noted of each group that loses rows: how many; the whole group and the wild values, each
# as a `Part`; and the two largest point masses, which may yet turn out to be populations. The
# spread of one is that of its cell. Last come any censored rows, as parts at their limits.
ROWS, WHOLE, WILD, MASS, NEXT_MASS, BELOW, ABOVE, ASIDE = (0, *(1 + k * PART for k in range(7)))

# A point mass has this many times the rows of each value near it. Fill values and limits lie at
# the ends of the range, where less will do.
_TIMES_ITS_NEIGHBOURS, _TIMES_AT_AN_END, _NEIGHBOURS = 10.0, 5.0, 3
# A value stands alone if the gap to it is this many times the steps beyond that gap.
_ALONE = 5.0
# Where another value holds this share of the rest, the rounding is too coarse to tell a tie by,
# unless it stands alone or, at an end, has next to it less than this share of that value's rows.
_COARSE, _BARE = 0.2, 0.05


def set_aside(digests: Ragged, min_count: float) -> MatrixOut:
    """Take those rows out of the digests, in place. Returns the (G, ASIDE) notes."""
    aside = np.zeros((len(digests.offsets) - 1, ASIDE))
    _set_aside(*digests, min_count, np.empty(digests.lengths.max(initial=0) + LANES), aside)
    return aside


@kernel
def _set_aside(
    offsets: Ints, digests: FloatsOut, min_count: float, excess: FloatsOut, aside: MatrixOut
) -> None:
    for group in range(len(aside)):
        digest, notes = at(digests, offsets[group]), at(aside, group * ASIDE)
        (cells, size), n = sketch_of(digest), digest[WEIGHT]
        if size < 3 or is_too_few(n, min_count) or not n < MOST_WEIGHT:
            continue
        if _find_point_masses(cells, size, n, at(excess, 0)):
            note(notes, WHOLE, part_of(cells, 0, size))
            _remove_point_masses(cells, size, at(excess, 0), notes)
            keep_cells(digest, 0, size)
            cells, size = sketch_of(digest)
        start, stop = tame_range(cells, 0, size, digest[WEIGHT])
        if stop - start < size:
            if notes[ROWS] == 0:
                note(notes, WHOLE, part_of(cells, 0, size))
            note(notes, WILD, pooled(part_of(cells, 0, start), part_of(cells, stop, size)))
            notes[ROWS] += noted(notes, WILD).rows
            keep_cells(digest, start, stop)


@inlined
def note(notes: Pointer, field: int, part: Part) -> None:
    notes[field], notes[field + 1], notes[field + 2] = part


@inlined
def noted(notes: Pointer, field: int) -> Part:
    return Part(notes[field], notes[field + 1], notes[field + 2])


@helper
def _stands_alone(cells: Cells, size: int, index: int) -> bool:
    """Whether there is empty space on both sides of a cell. Comparisons with NaN are false."""
    before, after = gap_after(cells, size, index - 1), gap_after(cells, size, index)
    steps = gap_after(cells, size, index - 2), gap_after(cells, size, index + 1)
    step = steps[1] if math.isnan(steps[0]) or steps[1] < steps[0] else steps[0]
    return step == step and not (before < _ALONE * step or after < _ALONE * step)


@helper
def _excess(cells: Cells, size: int, index: int) -> float:
    """The rows of a cell that are a point mass, or 0."""
    count, at_an_end = cells.counts[index], index == 0 or index == size - 1
    if count < MIN_ROWS:
        return 0.0
    if at_an_end and _stands_alone(cells, size, index):
        return count
    usual, times = 0.0, _TIMES_AT_AN_END if at_an_end else _TIMES_ITS_NEIGHBOURS
    for near in range(max(index - _NEIGHBOURS, 0), min(index + _NEIGHBOURS + 1, size)):
        usual = max(usual, cells.counts[near]) if near != index else usual
    if count < times * usual:
        return 0.0
    if cells.squares[index] == 0:
        return count if at_an_end or _stands_alone(cells, size, index) else count - usual
    # A tie that shares its cell has no more spread than its companions can give it.
    width = min(gap_after(cells, size, index - 1), gap_after(cells, size, index))
    return count - usual if cells.squares[index] < usual * width * width else 0.0


@helper
def _find_point_masses(cells: Cells, size: int, n: float, excess: Pointer) -> bool:
    """Fill in each cell's excess, if there is any."""
    found = _excess(cells, size, 0) + _excess(cells, size, size - 1)
    for first in range(1, size - 1, LANES):
        count, before = load(cells.counts, first), load(cells.counts, first - 1)
        may_tower = (count >= _TIMES_ITS_NEIGHBOURS * before) & (count >= MIN_ROWS)
        for i in range(first, min(first + bit_length(lane_bits(may_tower)), size - 1)):
            found += _excess(cells, size, i)
    if found == 0:
        return False
    most = splat(0.0)
    for first in range(0, size, LANES):
        count, used = load(cells.counts, first), lane_numbers() < size - first
        store(excess, first, splat(0.0))
        for i in range(first, first + bit_length(lane_bits(used & (count >= MIN_ROWS)))):
            excess[i] = _excess(cells, size, i)
        most = where(used, maximum(count - load(excess, first), most), most)
    commonest = largest(most)
    if commonest >= max(_COARSE * (n - found), MIN_ROWS):
        found = 0.0
        for i in range(size):
            inner = cells.counts[1 if i == 0 else size - 2] if i in (0, size - 1) else np.inf
            is_clear = excess[i] > 0 and (
                inner < _BARE * commonest or _stands_alone(cells, size, i)
            )
            excess[i] = excess[i] if is_clear else 0.0
            found += excess[i]
    return found > 0 and commonest > 0


@helper
def _remove_point_masses(cells: Cells, size: int, excess: Pointer, notes: Pointer) -> None:
    for first in range(0, size, LANES):
        for i in range(first, first + bit_length(lane_bits(load(excess, first) > 0.0))):
            if excess[i] > noted(notes, NEXT_MASS).rows:
                mass = Part(
                    excess[i], cells.means[i], math.sqrt(cells.squares[i] / cells.counts[i])
                )
                is_largest = mass.rows > noted(notes, MASS).rows
                note(notes, NEXT_MASS, noted(notes, MASS) if is_largest else mass)
                note(notes, MASS, mass if is_largest else noted(notes, MASS))
            cells.counts[i] -= excess[i]
            notes[ROWS] += excess[i]
