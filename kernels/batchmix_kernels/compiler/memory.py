"""Pointers and bit patterns for kernels, which allocate nothing on the heap."""

import ctypes
import itertools
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from .jit import inlined
from .simd import INT32, INT64, Pointer, Vector, address, by_precision, load, load_wide

CACHE_LINE = 64
_MOST_KEPT_BYTES = 2**25
_BYTES = ir.IntType(8).as_pointer()


def aligned_empty(count: int) -> NDArray[np.float64]:
    """Floats that start on a cache line, so that no vector straddles two."""
    padded = np.empty(count + CACHE_LINE // 8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(padded.data)) % CACHE_LINE // 8
    return padded[start : start + count]


class Scratch(threading.local):
    """Room that each thread uses again for its next block, since fresh pages are slow to get."""

    _floats = np.empty(0)

    def arrays(self, *counts: int) -> list[NDArray[np.float64]]:
        """Each starts on a cache line, and lasts until this thread's next call."""
        lines = (count + -count % (CACHE_LINE // 8) for count in counts)
        starts, floats = [0, *itertools.accumulate(lines)], self._floats
        if starts[-1] > len(floats):
            floats = aligned_empty(starts[-1] + starts[-1] // 8)
            self._floats = floats if floats.nbytes <= _MOST_KEPT_BYTES else self._floats
        return [floats[start : start + count] for start, count in zip(starts, counts, strict=False)]

    def copy_of(self, floats: NDArray[np.float64]) -> NDArray[np.float64]:
        (room,) = self.arrays(len(floats))
        room[:] = floats
        return room


@intrinsic(prefer_literal=True)
def stack(_: Any, count: Any) -> Any:
    """Room for a constant number of floats, until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.DoubleType(), size=count.literal_value)
        room.align = CACHE_LINE
        return room

    return types.CPointer(types.float64)(count), emit


@intrinsic
def at(_: Any, memory: Any, index: Any) -> Any:
    """A pointer to an element: a slice that has no length and costs nothing to pass."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return address(context, builder, memory, *values)

    return types.CPointer(memory.dtype)(memory, types.int64), emit


@intrinsic
def copy(_: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy `count` elements between two pointers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.raw_memmove(builder, values[1], values[0], values[2], source.dtype.bitwidth // 8)

    return types.void(source, target, types.int64), emit


@intrinsic
def prefetch(_: Any, memory: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        target = builder.bitcast(address(context, builder, memory, *values), _BYTES)
        for_reading, every_cache_level, as_data = INT32(0), INT32(3), INT32(1)
        builder.call(function, [target, for_reading, every_cache_level, as_data])

    return types.void(memory, types.int64), emit


@intrinsic
def load_word(_: Any, memory: Any, index: Any) -> Any:
    """The eight bytes that start at an element, as an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = address(context, builder, memory, *values)
        return builder.load(builder.bitcast(source, INT64.as_pointer()), align=1)

    return types.int64(memory, types.int64), emit


@intrinsic
def float_bits(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], INT64)

    return types.int64(types.float64), emit


@intrinsic
def bits_as_float(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.DoubleType())

    return types.float64(types.int64), emit


@intrinsic
def bit_length(_: Any, number: Any) -> Any:
    """Of an integer that is not negative."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(INT64(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), emit


def _viewed_as(element: Any) -> Any:
    @intrinsic
    def view(_: Any, pointer: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.bitcast(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(pointer), emit

    return view


# The same memory, holding another type.
as_integers, as_shorts, as_singles = map(_viewed_as, (types.int64, types.int16, types.float32))


@inlined
def in_precision_of(example: Pointer, room: Pointer) -> Pointer:
    return by_precision(example, room, as_singles(room))


@inlined
def load_line(memory: Pointer, index: int) -> Vector:
    """As many lanes as fill a cache line."""
    return by_precision(memory, load(memory, index), load_wide(memory, index))


@intrinsic
def opaque(_: Any, number: Any) -> Any:
    """The same integer or flag, hidden from the optimiser.

    Otherwise it turns arithmetic on a flag back into a branch, and a strided copy into a scatter.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integer = context.cast(builder, values[0], number, types.int64)
        return builder.asm(
            ir.FunctionType(INT64, [INT64]), "", "=r,0", [integer], side_effect=False
        )

    return types.int64(number), emit
