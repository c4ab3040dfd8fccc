"""A bitonic sorting network on vectors: no branch depends on the data."""

import numpy as np

from .jit import helper, inlined
from .simd import (
    LANES,
    Mask,
    Pointer,
    Vector,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    swap_lanes,
    where,
)


@inlined
def _exchange(v: Vector, partner: Vector, keeps_lower: Mask) -> Vector:
    return where(keeps_lower, minimum(v, partner), maximum(v, partner))


@helper
def sort(values: Pointer, count: int) -> None:
    """Sort values that are not NaN. The buffer needs a vector's room after `count`."""
    store(values, count, splat(np.inf))
    number = lane_numbers()
    low_of_8 = number < 4
    low_of_4 = (number < 2) | (abs(number - 4.5) < 1)
    low_of_2 = number < swap_lanes(number, 1)
    for i in range(0, count, LANES):
        v = load(values, i)
        v = _exchange(v, swap_lanes(v, 1), low_of_2)
        v = _exchange(v, swap_lanes(v, 3), low_of_4)
        v = _exchange(v, swap_lanes(v, 1), low_of_2)
        v = _exchange(v, swap_lanes(v, 7), low_of_8)
        v = _exchange(v, swap_lanes(v, 2), low_of_4)
        store(values, i, _exchange(v, swap_lanes(v, 1), low_of_2))

    # Every exchange puts the smaller value first, so those with absent partners can be skipped.
    half = LANES
    while half < count:
        i = half
        while i < count:
            mirror = i ^ (2 * half - LANES)
            a, b = load(values, mirror), swap_lanes(load(values, i), 7)
            store(values, mirror, minimum(a, b))
            store(values, i, swap_lanes(maximum(a, b), 7))
            i = (i + LANES) | half
        gap = half >> 1
        while gap >= LANES:
            i = gap
            while i < count:
                a, b = load(values, i - gap), load(values, i)
                store(values, i - gap, minimum(a, b))
                store(values, i, maximum(a, b))
                i = (i + LANES) | gap
            gap >>= 1
        for i in range(0, count, LANES):
            v = load(values, i)
            v = _exchange(v, swap_lanes(v, 4), low_of_8)
            v = _exchange(v, swap_lanes(v, 2), low_of_4)
            store(values, i, _exchange(v, swap_lanes(v, 1), low_of_2))
        half *= 2
