"""Where the cells of a sketch lie, and pooling them when there are too many.

Two nested grids set the cells, each at the finest level on which the values occupy at most `limit`
cells: a uniform grid, and a relative one made of a float's leading bits. A value's cell is the
narrower of its two. The levels depend only on the set of values, so sketches merge in any order.
At level 0 each distinct value is a cell. The two smallest and two largest values always are.
"""

import numpy as np

from ..compiler.elementary import EXPONENT_BIAS
from ..compiler.jit import helper, inlined
from ..compiler.memory import (
    as_integers,
    as_singles,
    at,
    bit_length,
    bits_as_float,
    float_bits,
)
from ..compiler.simd import WIDE, Pointer, count_lanes, lane, load_wide, splat_wide, store, where
from .cell_sums import COUNT, DEVIATION, SQUARES, SUMS, splat, sums_of
from .cells import MAGNITUDE, Cells

EXACT_AT_EACH_END = 2
_MANTISSA_BITS, _INFINITE = 52, 2047
# Keeps the squares of wild values finite.
_LARGEST_SQUARES = 1e290
COARSEST_UNIFORM, COARSEST_RELATIVE = _INFINITE + _MANTISSA_BITS + 1, 62
_NEVER = COARSEST_UNIFORM + 1


@inlined
def cell_of(value: float, uniform: int, relative: int) -> tuple[int, int]:
    """The bits of the floats nearest to zero and farthest from it, in a value's cell."""
    magnitude = float_bits(value) & MAGNITUDE
    dropped = max(uniform - (magnitude >> _MANTISSA_BITS), 0)
    is_in_first = dropped > _MANTISSA_BITS  # The uniform cell that reaches down to zero.
    kept = -1 << (relative if is_in_first else min(dropped, relative))
    near, far = max(magnitude & kept, 1), magnitude | ~kept
    if is_in_first:
        far = min(far, ((min(uniform - _MANTISSA_BITS, _INFINITE)) << _MANTISSA_BITS) - 1)
    sign = float_bits(value) & ~MAGNITUDE
    return (sign | near, sign | far) if magnitude else (0, 0)  # Zero has a cell of its own.


@inlined
def is_within(value: float, near: int, span: int) -> bool:
    return bool(np.uint64(float_bits(value) - near) <= np.uint64(span))


@inlined
def cells_per_unit(uniform: int) -> float:
    """On the uniform grid; or 0 where they are too many to count."""
    exponent = 2 * EXPONENT_BIAS + _MANTISSA_BITS - uniform
    return bits_as_float(exponent << _MANTISSA_BITS) if 0 < exponent < _INFINITE else 0.0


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


@helper
def coarsen(
    cells: Cells, size: int, limit: int, uniform: int, relative: int, spare: Cells, sums: Pointer
) -> tuple[int, int, int]:
    """Raise the levels as far as the limit demands, and pool. Returns the size and both levels."""
    on_uniform, on_relative, opens = (
        as_singles(spare.means),
        as_singles(spare.counts),
        spare.squares,
    )
    _joining_levels(as_integers(cells.means), size, on_uniform, on_relative)
    uniform = _finest_level(on_uniform, size, limit, uniform, COARSEST_UNIFORM)
    relative = _finest_level(on_relative, size, limit, relative, COARSEST_RELATIVE)
    for i in range(0, size, WIDE):
        is_apart = (load_wide(on_uniform, i) > uniform) | (load_wide(on_relative, i) > relative)
        store(opens, i, where(is_apart, 1.0, 0.0))
    for i in range(EXACT_AT_EACH_END):
        opens[i + 1] = opens[size - 1 - i] = 1.0

    last, origin, running = -1, splat(0.0), splat(0.0)
    for i in range(size):
        mean, follows = splat(cells.means[i]), splat(opens[i]) == 0.0
        last, origin = last + (float_bits(opens[i]) != 0), where(follows, origin, mean)
        added = sums_of(mean - origin, cells.counts[i], cells.squares[i])
        running = where(follows, running, 0.0) + added
        store(sums, SUMS * last, running)
        cells.means[last] = lane(origin, 0)
    settle(cells, last + 1, sums, uniform, relative)
    return last + 1, uniform, relative


@helper
def settle(cells: Cells, size: int, sums: Pointer, uniform: int, relative: int) -> None:
    """Turn sums about the origins in `cells.means` into means, and squares about those."""
    for i in range(size):
        origin, own = cells.means[i], at(sums, SUMS * i)
        step = own[DEVIATION] / own[COUNT]
        cells.counts[i] = own[COUNT]
        cells.squares[i] = max(min(own[SQUARES], _LARGEST_SQUARES) - step * own[DEVIATION], 0.0)
        near, far = cell_of(origin, uniform, relative)
        cells.means[i] = origin + step if is_within(origin + step, near, far - near) else origin
