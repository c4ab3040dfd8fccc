"""Adding values to a sketch's occupied cells by hashing, which is quicker than sorting."""

from ..compiler.jit import helper, inlined
from ..compiler.memory import as_ids, as_integers, as_shorts, at, bit_length, float_bits, prefetch
from ..compiler.simd import LANES, Pointer, store, vectors_of, where
from ..grouping.hashing import GOLDEN_RATIO_BITS
from .cells import MAGNITUDE, Cells, ordered
from .grids import EXACT_AT_EACH_END, LARGEST_SQUARES, edge_of, settle

MOST_CELLS_HASHED = 2**15
_SLOTS_PER_CELL = 8
_NO_KEY = MAGNITUDE
# A cell's sums lie together, so that one instruction adds a value to all of them.
_COUNT, _DEVIATION, _SQUARES, _, _SUMS = range(5)
load, splat, lane_numbers = vectors_of(_SUMS)


def absorb_room(max_size: int, max_count: int) -> int:
    """The floats of scratch that `absorb` needs."""
    # Sums and a key for each cell, up to twice its slots, and a key and a slot for each row.
    return (_SUMS + 1 + _SLOTS_PER_CELL // 2) * max_size + 2 * max_count + 2 * LANES


@inlined
def _cell_key(value: float, low: int, high: int, uniform: int, relative: int) -> int:
    """Names a value's cell. The values up to `low` and from `high` have exact cells."""
    inner = min(max(edge_of(float_bits(value), uniform, relative), low + 1), high - 1)
    return inner if (low < ordered(value)) & (ordered(value) < high) else ordered(value)


@helper
def absorb(
    cells: Cells,
    size: int,
    uniform: int,
    relative: int,
    values: Pointer,
    weights: Pointer,
    count: int,
    spare: Cells,
    scratch: Pointer,
    upcoming: Pointer,
) -> int:
    """Add the values that fall in occupied cells, by hashing. Keep the others, and count them.

    Meanwhile as many `upcoming` values are brought into the cache.
    """
    low = ordered(cells.means[min(EXACT_AT_EACH_END, size) - 1])
    high = ordered(cells.means[max(size - EXACT_AT_EACH_END, 0)])
    slot_bits = bit_length(_SLOTS_PER_CELL * size - 1)
    last_slot = (1 << slot_bits) - 1
    keys = as_integers(at(scratch, _SUMS * size + 1))
    keys[-1] = _NO_KEY  # For a free slot.
    row_keys, row_slots = at(keys, size), as_ids(at(keys, size + count))
    slots = as_shorts(at(keys, size + 2 * count))

    for slot in range(last_slot + 1):
        slots[slot] = -1
    for index in range(size):
        keys[index] = _cell_key(cells.means[index], low, high, uniform, relative)
    for index in range(size):
        store(scratch, _SUMS * index, splat(0.0))
        slot = _slot_of(keys[index], slot_bits)
        while slots[slot] >= 0:
            slot = (slot + 1) & last_slot
        slots[slot] = index
    for row in range(count):
        row_keys[row] = key = _cell_key(values[row], low, high, uniform, relative)
        row_slots[row] = _slot_of(key, slot_bits)

    left, field = 0, lane_numbers()
    has_one, has_two = (
        where((field == _DEVIATION) | (field == _SQUARES), 1.0, 0.0),
        where(field == _SQUARES, 1.0, 0.0),
    )
    lacks_one, lacks_two = where(field == _COUNT, 1.0, 0.0), where(field < _SQUARES, 1.0, 0.0)
    for row in range(count):
        prefetch(upcoming, row)
        index = slots[row_slots[row]]
        if keys[index] != row_keys[row]:
            index = _probe(slots, last_slot, keys, row_keys[row], row_slots[row])
            if index < 0:
                values[left], weights[left] = values[row], weights[row]
                left += 1
                continue
        sums, deviation = at(scratch, _SUMS * index), splat(values[row] - cells.means[index])
        powers = (deviation * has_one + lacks_one) * (deviation * has_two + lacks_two)
        store(sums, 0, load(sums, 0) + powers * weights[row])

    for index in range(size):
        sums = at(scratch, _SUMS * index)
        cells.counts[index] += sums[_COUNT]
        cells.squares[index] += min(sums[_SQUARES], LARGEST_SQUARES)
        spare.means[index], spare.counts[index] = cells.means[index], sums[_DEVIATION]
    settle(cells, size, spare.means, spare.counts, uniform, relative)
    return left


@inlined
def _probe(slots: Pointer, last_slot: int, keys: Pointer, key: int, slot: int) -> int:
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = (slot + 1) & last_slot
    return slots[slot]


@inlined
def _slot_of(key: int, slot_bits: int) -> int:
    """Edges are evenly spaced, so a bare product spreads them with hardly a collision."""
    return (key * GOLDEN_RATIO_BITS >> (64 - slot_bits)) & ((1 << slot_bits) - 1)
