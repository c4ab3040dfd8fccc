"""A group's sketch: the mean, count and sum of squared deviations of each occupied cell."""

import math
from typing import NamedTuple

from ..compiler.jit import helper, inlined
from ..compiler.memory import as_integers, at, copy, float_bits, opaque
from ..compiler.shuffles import store_chosen
from ..compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    count_lanes,
    lane_bits,
    lane_numbers,
    load,
    load_wide,
    minimum,
    splat,
    store,
    where,
    wide_lane_numbers,
)

# A gap this many times the one beside it is empty space, and not a step of the rounding.
WIDER_THAN_A_STEP = 2.5
MAGNITUDE = 2**63 - 1


class Cells(NamedTuple):
    """Three columns, in rising order of mean."""

    means: Pointer
    counts: Pointer
    squares: Pointer


CELL = len(Cells._fields)


@inlined
def cells_at(memory: Pointer, capacity: int) -> Cells:
    return Cells(memory, at(memory, capacity), at(memory, 2 * capacity))


@inlined
def cells_from(cells: Cells, start: int) -> Cells:
    return Cells(at(cells.means, start), at(cells.counts, start), at(cells.squares, start))


@inlined
def copy_cells(source: Cells, start: int, target: Cells, place: int, count: int) -> None:
    copy(at(source.means, start), at(target.means, place), count)
    copy(at(source.counts, start), at(target.counts, place), count)
    copy(at(source.squares, start), at(target.squares, place), count)


@inlined
def _put(cells: Cells, index: int, mean: float, count: float, squares: float) -> None:
    cells.means[index], cells.counts[index], cells.squares[index] = mean, count, squares


@inlined
def ordered(value: float) -> int:
    """An integer that rises with the value, and is quicker to compare."""
    bits = float_bits(value)
    return bits ^ ((bits >> 63) & MAGNITUDE)


@helper
def interleave(cells: Cells, size: int, other: Cells, other_size: int, merged: Cells) -> int:
    """Write the cells of two sketches in order, pooling those with equal means."""
    i = j = kept = 0
    while i < size and j < other_size:
        one, two = ordered(cells.means[i]), ordered(other.means[j])
        mine, theirs = opaque(one <= two), opaque(two <= one)
        count = mine * cells.counts[i] + theirs * other.counts[j]
        squares = mine * cells.squares[i] + theirs * other.squares[j]
        _put(merged, kept, cells.means[i] if one <= two else other.means[j], count, squares)
        i, j, kept = i + mine, j + theirs, kept + 1
    rest, start, left = (cells, i, size - i) if i < size else (other, j, other_size - j)
    copy_cells(rest, start, merged, kept, left)
    return kept + left


@helper
def occupied(cells: Cells, size: int, target: Cells) -> int:
    """Copy the cells that have rows, perhaps onto themselves, and count them."""
    kept = 0
    for i in range(0, size, LANES):
        stays = (load(cells.counts, i) > 0.0) & (lane_numbers() < size - i)
        store_chosen(target.means, kept, load(cells.means, i), stays)
        store_chosen(target.counts, kept, load(cells.counts, i), stays)
        store_chosen(target.squares, kept, load(cells.squares, i), stays)
        kept += count_lanes(stays)
    return kept


@helper
def count_sorted(cells: Cells, count: int) -> int:
    """Turn `count` sorted values in the column of means into one cell per distinct value."""
    ties = 0
    for row in range(0, count, LANES):
        ties |= lane_bits(
            (load(cells.means, row) == load(cells.means, row + 1))
            & (lane_numbers() < count - 1 - row)
        )
        store(cells.counts, row, splat(1.0))
        store(cells.squares, row, splat(0.0))
    if not ties:
        return count
    index, first_row, previous = 0, 0, cells.means[0]
    for row in range(count):
        value = cells.means[row]
        index += value != previous
        first_row = row if value != previous else first_row
        _put(cells, index, value, row - first_row + 1.0, 0.0)
        previous = value
    return index + 1


@inlined
def gap_after(cells: Cells, size: int, index: int) -> float:
    """The distance from a cell to the next, or NaN if either is past an end."""
    return cells.means[index + 1] - cells.means[index] if 0 <= index < size - 1 else math.nan


@helper
def has_one_row_each(cells: Cells, size: int, n: float) -> bool:
    if n != size:
        return False
    least = where(
        wide_lane_numbers() < size % WIDE, load_wide(cells.counts, size - size % WIDE), 1.0
    )
    for i in range(0, size - size % WIDE, WIDE):
        least = minimum(least, load_wide(cells.counts, i))
    return not lane_bits(least < 1.0)


@helper
def weigh(cells: Cells, size: int, rows: Cells, count: int) -> None:
    """Replace the counts of exact cells with the total weight of their rows."""
    values, weights, places = rows.means, rows.counts, as_integers(rows.squares)
    for index in range(size):
        cells.counts[index] = 0.0
    for row in range(count):
        places[row] = 0
    while size > 1:  # All the rows take each step of the search together, so that none waits.
        half = size >> 1
        for row in range(count):
            places[row] += half * opaque(cells.means[places[row] + half - 1] < values[row])
        size -= half
    for row in range(count):
        cells.counts[places[row]] += weights[row]
