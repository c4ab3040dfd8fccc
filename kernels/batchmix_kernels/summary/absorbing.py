"""Adding values to a sketch's occupied cells by hashing, which is quicker than sorting."""

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.memory import (
    as_integers,
    as_shorts,
    at,
    bit_length,
    bits_as_float,
    float_bits,
    prefetch,
    stack,
)
from ..compiler.simd import LANES, Pointer, store
from ..grouping.hashing import GOLDEN_RATIO_BITS
from .cell_sums import SUMS, load, powers_of, splat, sums_of
from .cells import Cells
from .grids import EXACT_AT_EACH_END, cell_of, cells_per_unit, is_within, settle

MOST_CELLS_HASHED = 2**15
_SLOTS_PER_CELL = 8
# So many rows' numbers stay in the first cache, beside the table.
_NUMBERED = 256
# With the stride of the sums, so that one offset serves both.
_NEAR, _SPAN, _ORIGIN, _, _BOUNDS = range(SUMS + 1)


def room_for_sums(most_cells: int) -> int:
    """In floats: each cell's sums and, if it is hashed, its bounds and up to twice its slots."""
    hashed = min(most_cells, MOST_CELLS_HASHED)
    return SUMS * most_cells + (_BOUNDS + _SLOTS_PER_CELL // 2) * hashed + 2 * LANES


@inlined
def _shifted_down(bits: int, places: int) -> int:
    """Without the sign, which would take more instructions."""
    return np.int64(np.uint64(bits) >> np.uint64(places))  # type: ignore[return-value]


@helper
def _number(values: Pointer, count: int, per_unit: float, relative: int, numbers: Pointer) -> None:
    """Count the edges of both grids between zero and each value, the two sides by turns."""
    for i in range(count):
        size = abs(values[i])
        on_uniform = float_bits(np.trunc(size * per_unit) + 2.0**52)
        on_relative = _shifted_down(float_bits(size), relative)
        numbers[i] = 2 * (on_uniform + on_relative) + (values[i] < 0)


@inlined
def _slot_of(number: int, slot_bits: int) -> int:
    """Fibonacci hashing, under which a run of numbers has no collision."""
    return _shifted_down(number * GOLDEN_RATIO_BITS, 64 - slot_bits)


@inlined
def _holds(bounds: Pointer, index: int, value: float) -> bool:
    return is_within(value, bounds[_BOUNDS * index + _NEAR], bounds[_BOUNDS * index + _SPAN])


@inlined
def _add(sums: Pointer, bounds: Pointer, index: int, value: float, weight: float) -> None:
    own, origin = at(sums, SUMS * index), bits_as_float(bounds[_BOUNDS * index + _ORIGIN])
    store(own, 0, load(own, 0) + powers_of(splat(value - origin)) * weight)


@inlined
def _set_bounds(cells: Cells, size: int, uniform: int, relative: int, bounds: Pointer) -> None:
    bounds[_NEAR - _BOUNDS], bounds[_SPAN - _BOUNDS] = -1, 0  # A NaN, for a free slot.
    for index in range(size):
        own = at(bounds, _BOUNDS * index)
        own[_NEAR] = own[_ORIGIN] = float_bits(cells.means[index])
        own[_SPAN] = 0
    for index in range(EXACT_AT_EACH_END, size - EXACT_AT_EACH_END if uniform else 0):
        near, far = cell_of(cells.means[index], uniform, relative)
        for end in (EXACT_AT_EACH_END - 1, size - EXACT_AT_EACH_END):  # A cell stops short of them.
            if is_within(cells.means[end], near, far - near):
                bits = float_bits(cells.means[end])
                is_nearer = bits < float_bits(cells.means[index])
                near, far = (bits + 1, far) if is_nearer else (near, bits - 1)
        bounds[_BOUNDS * index + _NEAR], bounds[_BOUNDS * index + _SPAN] = near, far - near


@helper
def absorb(
    cells: Cells,
    size: int,
    uniform: int,
    relative: int,
    rows: Cells,
    count: int,
    sums: Pointer,
    spare: Pointer,
    upcoming: Pointer,
) -> int:
    """Add the rows that fall in occupied cells. Keep the others, and count them.

    Meanwhile as many `upcoming` values are brought into the cache.
    """
    slot_bits, per_unit = bit_length(_SLOTS_PER_CELL * size - 1), cells_per_unit(uniform)
    last_slot, bounds = (1 << slot_bits) - 1, as_integers(at(sums, SUMS * size + _BOUNDS))
    slots, numbers = as_shorts(at(bounds, _BOUNDS * size)), as_integers(spare)
    for slot in range(last_slot + 1):
        slots[slot] = -1
    _set_bounds(cells, size, uniform, relative, bounds)
    _number(cells.means, size, per_unit, relative, numbers)
    for turn in range(size):
        index = turn - 1 if turn else size - 1  # A cap has many rows, so it gets its first choice.
        store(sums, SUMS * index, sums_of(splat(0.0), cells.counts[index], cells.squares[index]))
        slot = _slot_of(numbers[index], slot_bits)
        while slots[slot] >= 0:
            slot = (slot + 1) & last_slot
        slots[slot] = index

    left, numbers = 0, as_integers(stack(_NUMBERED))
    for first in range(0, count, _NUMBERED):
        values, weights = at(rows.means, first), at(rows.counts, first)
        row, stop = 0, min(_NUMBERED, count - first)
        _number(values, stop, per_unit, relative, numbers)
        while True:
            while row < stop:  # Nearly all rows are in their first slot, so this loop is kept lean.
                index = slots[_slot_of(numbers[row], slot_bits)]
                if not _holds(bounds, index, values[row]):
                    break
                prefetch(at(upcoming, first), row)
                _add(sums, bounds, index, values[row], weights[row])
                row += 1
            if row == stop:
                break
            index = _probe(slots, last_slot, bounds, values[row], _slot_of(numbers[row], slot_bits))
            if index < 0:
                rows.means[left], rows.counts[left] = values[row], weights[row]
                left += 1
            else:
                _add(sums, bounds, index, values[row], weights[row])
            row += 1
    settle(cells, size, sums, uniform, relative)
    return left


@inlined
def _probe(slots: Pointer, last_slot: int, bounds: Pointer, value: float, slot: int) -> int:
    while slots[slot] >= 0 and not _holds(bounds, slots[slot], value):
        slot = (slot + 1) & last_slot
    return slots[slot]
