"""Where the cells of a sketch lie, and pooling them when there are too many.

Two nested grids set the cells, each at the finest level on which the values occupy at most `limit`
cells: a uniform grid, and a relative one made of a float's leading bits. A value's cell is the
narrower of its two. The levels depend only on the set of values, so sketches merge in any order.
At level 0 each distinct value is a cell. The two smallest and two largest values always are.
"""

from ..compiler.jit import helper, inlined
from ..compiler.memory import as_integers, as_singles, bit_length, float_bits
from ..compiler.shuffles import shift_up, store_chosen
from ..compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    Vector,
    count_lanes,
    lane,
    lane_bits,
    load,
    load_wide,
    mask_of,
    minimum,
    singles,
    splat,
    splat_wide,
    store,
    where,
    wide_lane_numbers,
)
from .cells import MAGNITUDE, Cells

EXACT_AT_EACH_END = 2
_MANTISSA_BITS = 52
# Keeps the squares of wild values finite.
LARGEST_SQUARES = 1e290
COARSEST_UNIFORM, COARSEST_RELATIVE = 2047 + _MANTISSA_BITS + 1, 62
_NEVER = COARSEST_UNIFORM + 1


@inlined
def edge_of(bits: int, uniform: int, relative: int) -> int:
    """The edge nearest zero of a value's cell, as an integer that rises with the value."""
    magnitude = bits & MAGNITUDE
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
        one, other = bits[i - 1] & MAGNITUDE, bits[i] & MAGNITUDE
        unlike, is_across_zero = bit_length(one ^ other), (bits[i - 1] ^ bits[i]) < 0
        on_uniform = (max(one, other) >> _MANTISSA_BITS) + min(unlike, _MANTISSA_BITS + 1)
        uniform[i] = _NEVER if is_across_zero else on_uniform
        relative[i] = _NEVER if is_across_zero | (min(one, other) == 0) else unlike


@helper
def _finest_level(joining: Pointer, size: int, limit: int, level: int, coarsest: int) -> int:
    """The first level, from `level` up, at which one grid has at most `limit` occupied cells."""
    joining[0], trial = _NEVER, level  # Most often the level stays.
    store(joining, size, splat_wide(0.0))
    while level < coarsest:
        occupied = 0
        for i in range(0, size, WIDE):
            occupied += count_lanes(load_wide(joining, i) > trial)
        if occupied <= limit:
            coarsest = trial
        else:
            level = trial + 1
        trial = (level + coarsest) >> 1
    return level


@inlined
def _running_in_cell(v: Vector, opens: int, before: Vector) -> Vector:
    """Running totals that go on from the last lane of `before`, and restart where a bit is set."""
    follows = ~opens
    v = where(mask_of(follows), v + shift_up(v, 1, 0.0), v)
    follows &= follows << 1
    v = where(mask_of(follows), v + shift_up(v, 2, 0.0), v)
    follows &= follows << 2
    v = where(mask_of(follows), v + shift_up(v, 4, 0.0), v)
    return where(mask_of((opens & -opens) - 1), v + lane(before, LANES - 1), v)


@helper
def coarsen(
    cells: Cells, size: int, limit: int, uniform: int, relative: int, scratch: Cells
) -> tuple[int, int, int]:
    """Raise the levels as far as the limit demands, and pool. Returns the size and both levels."""
    opens, deviations, origins = as_integers(scratch.means), scratch.counts, scratch.squares
    on_uniform, on_relative = as_singles(deviations), as_singles(origins)
    _joining_levels(as_integers(cells.means), size, on_uniform, on_relative)
    uniform = _finest_level(on_uniform, size, limit, uniform, COARSEST_UNIFORM)
    relative = _finest_level(on_relative, size, limit, relative, COARSEST_RELATIVE)
    for i in range(0, size + 1, WIDE):
        index = singles(wide_lane_numbers())
        at_an_end = (index <= EXACT_AT_EACH_END - i) | (index >= size - EXACT_AT_EACH_END - i)
        is_apart = (load_wide(on_uniform, i) > uniform) | (load_wide(on_relative, i) > relative)
        bits = lane_bits(at_an_end | is_apart)
        opens[i // LANES], opens[i // LANES + 1] = bits & 255, bits >> LANES

    # Sum about each cell's first mean, and keep the sums that its last member has.
    origin = count = deviation = squares = splat(0.0)
    for i in range(0, size, LANES):
        bits = opens[i // LANES]
        origin = _running_in_cell(where(mask_of(bits), load(cells.means, i), 0.0), bits, origin)
        store(origins, i, origin)
    kept = 0
    for i in range(0, size, LANES):
        origin, counts, bits = load(origins, i), load(cells.counts, i), opens[i // LANES]
        d = load(cells.means, i) - origin
        own = minimum(counts * d * d + load(cells.squares, i), LARGEST_SQUARES)
        count, deviation = (
            _running_in_cell(counts, bits, count),
            _running_in_cell(counts * d, bits, deviation),
        )
        squares = _running_in_cell(own, bits, squares)
        closing = (bits >> 1 | opens[i // LANES + 1] << (LANES - 1)) & (
            (1 << min(size - i, LANES)) - 1
        )
        closes = mask_of(closing)
        store_chosen(origins, kept, origin, closes)
        store_chosen(deviations, kept, deviation, closes)
        store_chosen(cells.counts, kept, count, closes)
        store_chosen(cells.squares, kept, squares, closes)
        kept += count_lanes(closes)
    settle(cells, kept, origins, deviations, uniform, relative)
    return kept, uniform, relative


@helper
def settle(
    cells: Cells, size: int, origins: Pointer, deviations: Pointer, uniform: int, relative: int
) -> None:
    """Turn sums about an origin in each cell into means, and squares about those."""
    for i in range(size):
        step = deviations[i] / cells.counts[i]
        cells.squares[i] = max(cells.squares[i] - step * deviations[i], 0.0)
        mean = origins[i] + step
        edge = edge_of(float_bits(origins[i]), uniform, relative)
        cells.means[i] = (
            mean if edge_of(float_bits(mean), uniform, relative) == edge else origins[i]
        )
