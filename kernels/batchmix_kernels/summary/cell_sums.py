"""A cell's sums about an origin inside it. They lie together, so one instruction adds to all."""

from ..compiler.jit import inlined
from ..compiler.simd import Vector, vectors_of, where

COUNT, DEVIATION, SQUARES, _, SUMS = range(5)
load, splat, lane_numbers = vectors_of(SUMS)


@inlined
def powers_of(deviation: Vector) -> Vector:
    """What one row adds."""
    field = lane_numbers()
    first = deviation * where((field == DEVIATION) | (field == SQUARES), 1.0, 0.0)
    second = deviation * where(field == SQUARES, 1.0, 0.0)
    return (first + where(field == COUNT, 1.0, 0.0)) * (second + where(field < SQUARES, 1.0, 0.0))


@inlined
def sums_of(deviation: Vector, count: float, squares: float) -> Vector:
    """What a cell adds, whose mean lies so far from the origin."""
    return powers_of(deviation) * count + where(lane_numbers() == SQUARES, squares, 0.0)
