"""A group's sketch: the mean, count and sum of squared deviations of each occupied cell.

Two nested grids set the cells, each at the finest level on which the values occupy at most `limit`
cells: a uniform grid, and a relative one made of a float's leading bits. A value's cell is the
narrower of its two. The levels depend only on the set of values, so sketches merge in any order.
At level 0 each distinct value is a cell. The two smallest and two largest values always are.
"""

import math
from typing import NamedTuple

from ..compiler.jit import helper, inlined
from ..compiler.memory import as_integers, at, bit_length, copy, float_bits, opaque, prefetch
from ..compiler.simd import LANES, Pointer, lane_bits, lane_numbers, load, splat, store
from ..grouping.hashing import GOLDEN_RATIO_BITS

EXACT_AT_EACH_END = 2
# A gap this many times the one beside it is empty space, and not a step of the rounding.
WIDER_THAN_A_STEP = 2.5
_MAGNITUDE = 2**63 - 1
_MANTISSA_BITS = 52
# Keeps the squares of wild values finite, so that multiplying by zero clears them.
_LARGEST = 1e290
_SLOTS_PER_CELL = 8
COARSEST_UNIFORM, COARSEST_RELATIVE = 2047 + _MANTISSA_BITS + 1, 62
_NEVER = COARSEST_UNIFORM + 1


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
def copy_cells(source: Cells, start: int, target: Cells, place: int, count: int) -> None:
    copy(at(source.means, start), at(target.means, place), count)
    copy(at(source.counts, start), at(target.counts, place), count)
    copy(at(source.squares, start), at(target.squares, place), count)


@inlined
def _edge(bits: int, uniform: int, relative: int) -> int:
    """The edge nearest zero of a value's cell, as an integer that rises with the value."""
    magnitude = bits & _MAGNITUDE
    dropped = max(uniform - (magnitude >> _MANTISSA_BITS), 0)
    dropped = min(dropped if dropped <= _MANTISSA_BITS else 63, relative)
    edge = magnitude >> dropped << dropped
    # Only zero has the edge 0 on the relative grid, which gives it a cell of its own.
    edge = max(edge, min(magnitude, 1 if relative < 63 else 0))
    return ~edge if bits < 0 else edge


@helper
def _joining_levels(bits: Pointer, size: int, uniform: Pointer, relative: Pointer) -> None:
    """On each grid, the level from which a mean shares a cell with the one before it."""
    for i in range(1, size):
        one, other = bits[i - 1] & _MAGNITUDE, bits[i] & _MAGNITUDE
        unlike, is_across_zero = bit_length(one ^ other), (bits[i - 1] ^ bits[i]) < 0
        on_uniform = (max(one, other) >> _MANTISSA_BITS) + min(unlike, _MANTISSA_BITS + 1)
        uniform[i] = _NEVER if is_across_zero else on_uniform
        relative[i] = _NEVER if is_across_zero | (min(one, other) == 0) else unlike


@helper
def _finest_level(joining: Pointer, size: int, limit: int, level: int, coarsest: int) -> int:
    """The first level, from `level` up, at which one grid has at most `limit` occupied cells."""
    trial = level  # Most often the level stays.
    while level < coarsest:
        occupied = 1
        for i in range(1, size):
            occupied += joining[i] > trial
        if occupied <= limit:
            coarsest = trial
        else:
            level = trial + 1
        trial = (level + coarsest) >> 1
    return level


@inlined
def _put(cells: Cells, index: int, mean: float, count: float, squares: float) -> None:
    cells.means[index], cells.counts[index], cells.squares[index] = mean, count, squares


@helper
def coarsen(
    cells: Cells, size: int, limit: int, uniform: int, relative: int, scratch: Cells
) -> tuple[int, int, int]:
    """Raise the levels as far as the limit demands, and pool. Returns the size and both levels."""
    opens, deviations, origins = as_integers(scratch.means), scratch.counts, scratch.squares
    on_uniform, on_relative = as_integers(deviations), as_integers(origins)
    _joining_levels(as_integers(cells.means), size, on_uniform, on_relative)
    uniform = _finest_level(on_uniform, size, limit, uniform, COARSEST_UNIFORM)
    relative = _finest_level(on_relative, size, limit, relative, COARSEST_RELATIVE)
    for i in range(1, size):
        at_an_end = (i <= EXACT_AT_EACH_END) | (i >= size - EXACT_AT_EACH_END)
        opens[i] = at_an_end | (on_uniform[i] > uniform) | (on_relative[i] > relative)
    opens[0] = 1

    # Sum about each cell's first mean. Flags are multiplied in, as no branch could be predicted.
    kept, first = -1, 0
    count = deviation = squares = 0.0
    for i in range(size):
        kept, first = kept + opens[i], max(first, i * opens[i])
        d, carried = cells.means[i] - cells.means[first], 1.0 - opens[i]
        count = carried * count + cells.counts[i]
        deviation = carried * deviation + cells.counts[i] * d
        squares = carried * squares + min(cells.counts[i] * d * d + cells.squares[i], _LARGEST)
        origins[kept], deviations[kept] = cells.means[first], deviation
        cells.counts[kept], cells.squares[kept] = count, squares
    _settle(cells, kept + 1, origins, deviations, uniform, relative)
    return kept + 1, uniform, relative


@helper
def _settle(
    cells: Cells, size: int, origins: Pointer, deviations: Pointer, uniform: int, relative: int
) -> None:
    """Turn sums about an origin in each cell into means, and squares about those."""
    for i in range(size):
        step = deviations[i] / cells.counts[i]
        cells.squares[i] = max(cells.squares[i] - step * deviations[i], 0.0)
        mean = origins[i] + step
        edge = _edge(float_bits(origins[i]), uniform, relative)
        cells.means[i] = mean if _edge(float_bits(mean), uniform, relative) == edge else origins[i]


@helper
def interleave(cells: Cells, size: int, other: Cells, other_size: int, merged: Cells) -> int:
    """Write the cells of two sketches in order, pooling those with equal means."""
    i = j = kept = 0
    while i < size and j < other_size:
        mean = min(cells.means[i], other.means[j])
        mine = opaque(not cells.means[i] > other.means[j])
        theirs = opaque(not other.means[j] > cells.means[i])
        count = mine * cells.counts[i] + theirs * other.counts[j]
        squares = mine * cells.squares[i] + theirs * other.squares[j]
        _put(merged, kept, mean, count, squares)
        i, j, kept = i + mine, j + theirs, kept + 1
    rest, start, left = (cells, i, size - i) if i < size else (other, j, other_size - j)
    copy_cells(rest, start, merged, kept, left)
    return kept + left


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
def first_at_least(means: Pointer, size: int, value: float) -> int:
    """The index of the first mean that is not below `value`, or the last index."""
    index = 0
    while size > 1:
        half = size >> 1
        index += half * opaque(means[index + half - 1] < value)
        size -= half
    return index


@inlined
def gap_after(cells: Cells, size: int, index: int) -> float:
    """The distance from a cell to the next, or NaN if either is past an end."""
    return cells.means[index + 1] - cells.means[index] if 0 <= index < size - 1 else math.nan


@helper
def has_one_row_each(cells: Cells, size: int) -> bool:
    others = 0
    for i in range(0, size, LANES):
        others |= lane_bits(~(load(cells.counts, i) == 1.0) & (lane_numbers() < size - i))
    return others == 0


@helper
def weigh(cells: Cells, size: int, values: Pointer, weights: Pointer, count: int) -> None:
    """Replace the counts of exact cells with the total weight of their values."""
    for index in range(size):
        cells.counts[index] = 0.0
    for row in range(count):
        cells.counts[first_at_least(cells.means, size, values[row])] += weights[row]


def absorb_room(max_size: int, max_count: int) -> int:
    """The floats of scratch that `absorb` needs."""
    # A deviation, a key and an old mean for each cell; the slots, rounded up to a power of two;
    # and a key for each row.
    return (3 + 2 * _SLOTS_PER_CELL) * max_size + max_count


@inlined
def _ordered(value: float) -> int:
    bits = float_bits(value)
    return bits ^ _MAGNITUDE if bits < 0 else bits


@inlined
def _cell_key(value: float, low: int, high: int, uniform: int, relative: int) -> int:
    """Names a value's cell. The values up to `low` and from `high` have exact cells."""
    inner = min(max(_edge(float_bits(value), uniform, relative), low + 1), high - 1)
    return inner if (low < _ordered(value)) & (_ordered(value) < high) else _ordered(value)


@helper
def absorb(
    cells: Cells,
    size: int,
    uniform: int,
    relative: int,
    values: Pointer,
    weights: Pointer,
    count: int,
    scratch: Pointer,
    upcoming: Pointer,
) -> int:
    """Add the values that fall in occupied cells, by hashing. Keep the others, and count them.

    Meanwhile as many `upcoming` values are brought into the cache.
    """
    low = _ordered(cells.means[min(EXACT_AT_EACH_END, size) - 1])
    high = _ordered(cells.means[max(size - EXACT_AT_EACH_END, 0)])
    slot_bits = 3
    while 1 << slot_bits < _SLOTS_PER_CELL * size:
        slot_bits += 1
    last_slot = (1 << slot_bits) - 1
    deviations, keys = scratch, as_integers(at(scratch, size))
    old_means, slots = at(scratch, 2 * size), at(keys, 2 * size)
    row_keys = at(slots, last_slot + 1)

    for slot in range(last_slot + 1):
        slots[slot] = -1
    for index in range(size):
        deviations[index], old_means[index] = 0.0, cells.means[index]
        keys[index] = _cell_key(cells.means[index], low, high, uniform, relative)
    for index in range(size):
        slot = _slot_of(keys[index], slot_bits)
        while slots[slot] >= 0:
            slot = (slot + 1) & last_slot
        slots[slot] = index
    for row in range(count):
        row_keys[row] = _cell_key(values[row], low, high, uniform, relative)

    left = 0
    for row in range(count):
        prefetch(upcoming, row)
        slot = _slot_of(row_keys[row], slot_bits)
        while slots[slot] >= 0 and keys[slots[slot]] != row_keys[row]:
            slot = (slot + 1) & last_slot
        index, value, weight = slots[slot], values[row], weights[row]
        if index < 0:
            values[left], weights[left] = value, weight
            left += 1
        else:
            deviation = value - old_means[index]
            cells.counts[index] += weight
            deviations[index] += weight * deviation
            cells.squares[index] += min(weight * deviation * deviation, _LARGEST)

    _settle(cells, size, old_means, deviations, uniform, relative)
    return left


@inlined
def _slot_of(key: int, slot_bits: int) -> int:
    """Edges are evenly spaced, so a bare product spreads them with hardly a collision."""
    return (key * GOLDEN_RATIO_BITS >> (64 - slot_bits)) & ((1 << slot_bits) - 1)
