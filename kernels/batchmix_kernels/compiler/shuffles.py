"""Operations that move values between the lanes of a vector, or combine its lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import (
    INT32,
    INT64,
    REGISTER_LANES,
    WIDE,
    address,
    choice,
    emit_bits,
    emit_call,
    instruction,
    shuffle,
    widen,
)


@intrinsic(prefer_literal=True)
def swap_lanes(_: Any, vector: Any, pattern: Any) -> Any:
    """Lane i takes the value of lane i ^ pattern, for a constant pattern."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = [i ^ pattern.literal_value for i in range(vector.lanes)]
        return shuffle(builder, values[0], order)

    return vector(vector, pattern), emit


@intrinsic(prefer_literal=True)
def order_pairs(_: Any, vector: Any, patterns: Any) -> Any:
    """For each hex digit of a constant text in turn, put lanes i and i ^ digit in order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, held = values[0], list(range(vector.lanes))
        for pattern in (int(digit, 16) for digit in patterns.literal_value):
            lower = [i for i in range(vector.lanes) if i < i ^ pattern]
            upper = [i ^ pattern for i in lower]
            a, b = (shuffle(builder, lanes, [*map(held.index, half)]) for half in (lower, upper))
            smaller, larger = choice("<")(builder, a, b), choice(">")(builder, a, b)
            lanes, held = shuffle(builder, smaller, range(vector.lanes), larger), lower + upper
        return shuffle(builder, lanes, [*map(held.index, range(vector.lanes))])

    return vector(vector, patterns), emit


@intrinsic(prefer_literal=True)
def shift_up(_: Any, vector: Any, places: Any, fill: Any) -> Any:
    """Move the lanes up by a constant number of places. Those left empty take `fill`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, filler = (
            vector.lanes - places.literal_value,
            widen(context, builder, values[2], fill, vector),
        )
        return shuffle(builder, filler, range(start, start + vector.lanes), values[0])

    return vector(vector, places, fill), emit


@intrinsic
def twice(_: Any, vector: Any) -> Any:
    """The lanes, and then the same again."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], range(2 * vector.lanes))

    return type(vector)(2 * vector.lanes)(vector), emit


@intrinsic
def add_halves(_: Any, vector: Any) -> Any:
    half = vector.lanes // 2

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(*(shuffle(builder, values[0], range(k, k + half)) for k in (0, half)))

    return type(vector)(half)(vector), emit


def _reduction(combine: Callable[..., Any]) -> Any:
    """A function of all the lanes, which are combined in the same order on every CPU."""

    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lanes, half = values[0], vector.lanes // 2
            while half:
                lower = shuffle(builder, lanes, list(range(half)))
                upper = shuffle(builder, lanes, list(range(half, 2 * half)))
                lanes, half = combine(builder, lower, upper), half // 2
            return builder.extract_element(lanes, INT32(0))

        return vector.number(vector), emit

    return reduce


total, largest = _reduction(instruction("fadd")), _reduction(choice(">"))


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """The total of each of up to `WIDE` vectors, in the lanes of one. They share the steps."""
    lanes = vectors.dtype.lanes

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts, width = cgutils.unpack_tuple(builder, values[0]), lanes
        parts += [ir.Constant(vectors.dtype.llvm, None)] * (WIDE - len(parts))
        while width := width // 2:
            halves = [[i for i in range(2 * lanes) if i & width == half] for half in (0, width)]
            parts = [
                builder.fadd(*(shuffle(builder, a, half, b) for half in halves))
                for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        return shuffle(builder, parts[0], range(WIDE), parts[-1])

    return type(vectors.dtype)(WIDE)(vectors), emit


@intrinsic
def running_total(_: Any, vector: Any) -> Any:
    """In each lane, the sum of the lanes up to it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, zero, shift = values[0], ir.Constant(vector.llvm, [0.0] * vector.lanes), 1
        while shift < vector.lanes:
            order = [i - shift if i >= shift else vector.lanes for i in range(vector.lanes)]
            sums, shift = builder.fadd(sums, shuffle(builder, sums, order, zero)), 2 * shift
        return sums

    return vector(vector), emit


def _store_chosen_one_by_one(builder: Any, vector: Any, target: Any, mask: Any) -> None:
    """Only AVX-512 has an instruction for it, and elsewhere LLVM would branch on each lane."""
    bits = emit_bits(builder, mask)
    # Each lane is stored, and the next writes over one that is not chosen.
    end = builder.gep(target, [builder.ctpop(bits)])
    after = builder.load(end)
    for k in range(vector.type.count):
        builder.store(builder.extract_element(vector, INT32(k)), target)
        target = builder.gep(target, [builder.and_(builder.lshr(bits, INT64(k)), INT64(1))])
    builder.store(after, end)


@intrinsic
def store_chosen(_: Any, memory: Any, index: Any, vector: Any, mask: Any) -> Any:
    """Store those of eight doubles that a mask chooses side by side. The next must be writable."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes, target, chosen = values[2], address(context, builder, memory, *values[:2]), values[3]
        if REGISTER_LANES < 8:
            _store_chosen_one_by_one(builder, lanes, target, chosen)
            return
        # Zen 4 is very slow to compress straight to memory.
        packed = emit_call(
            builder, "x86.avx512.mask.compress.v8f64", vector.llvm, lanes, lanes, chosen
        )
        count = builder.ctpop(emit_bits(builder, chosen))
        first = builder.trunc(builder.sub(builder.shl(INT64(1), count), INT64(1)), ir.IntType(8))
        target, first = (
            builder.bitcast(target, vector.llvm.as_pointer()),
            builder.bitcast(first, mask.llvm),
        )
        emit_call(builder, "masked.store.v8f64.p0", ir.VoidType(), packed, target, INT32(8), first)

    return types.void(memory, types.int64, vector, mask), emit
