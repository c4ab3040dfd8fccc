"""A bitonic sorting network on vectors: no branch depends on the data."""

import numpy as np

from .jit import helper
from .shuffles import order_pairs, swap_lanes
from .simd import WIDE, Pointer, maximum, minimum, store
from .simd import load_wide as load
from .simd import splat_wide as splat

_REVERSED = WIDE - 1


@helper
def sort(values: Pointer, count: int) -> None:
    """Sort values that are not NaN. The buffer needs room for `WIDE` more."""
    store(values, count, splat(np.inf))
    for i in range(0, count, WIDE):
        store(values, i, order_pairs(load(values, i), "131721f421"))

    # Every exchange puts the smaller value first, so those with absent partners can be skipped.
    half = WIDE
    while half < count:
        i = half
        while i < count:
            mirror = i ^ (2 * half - WIDE)
            a, b = load(values, mirror), swap_lanes(load(values, i), _REVERSED)
            store(values, mirror, minimum(a, b))
            store(values, i, swap_lanes(maximum(a, b), _REVERSED))
            i = (i + WIDE) | half
        gap = half >> 1
        while gap >= WIDE:
            i = gap
            while i < count:
                a, b = load(values, i - gap), load(values, i)
                store(values, i - gap, minimum(a, b))
                store(values, i, maximum(a, b))
                i = (i + WIDE) | gap
            gap >>= 1
        for i in range(0, count, WIDE):
            store(values, i, order_pairs(load(values, i), "8421"))
        half *= 2
