"""Vectors of doubles or singles for numba, with the arithmetic and comparisons of a float.

LLVM maps a vector onto however many registers the CPU needs for it, so code written with these
types is SIMD on every target. A number beside a vector stands for that number in every lane.
A vector has the precision of the memory that it was loaded from, and the two do not mix.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .numba_internals import host_cpu_features

Vector: TypeAlias = Any
Mask: TypeAlias = Any
Pointer: TypeAlias = Any

_DOUBLE, _BIT, INT32, INT64 = ir.DoubleType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)


def _register_lanes() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = host_cpu_features()
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


REGISTER_LANES = _register_lanes()


class _LanesType(types.Type):
    element: ir.Type

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(self.element, lanes)
        super().__init__(f"{type(self).__name__}{lanes}")


class VectorType(_LanesType):
    element, number, bits, mantissa_bits = _DOUBLE, types.float64, 64, 52


class SinglesType(VectorType):
    element, number, bits, mantissa_bits = ir.FloatType(), types.float32, 32, 23


def _vector_in(memory: Any) -> type[VectorType]:
    return SinglesType if memory.dtype == types.float32 else VectorType


class MaskType(_LanesType):
    element = _BIT


@register_model(VectorType)
@register_model(SinglesType)
@register_model(MaskType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, numba_type.llvm)


def shuffle(builder: Any, vector: Any, order: Sequence[int], more: Any = None) -> Any:
    indices = ir.Constant(ir.VectorType(INT32, len(order)), list(order))
    return builder.shuffle_vector(vector, more or vector, indices)


def emit_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), INT64)


def widen(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, _LanesType):
        return value
    if isinstance(wanted, VectorType):
        value = context.cast(builder, value, given, wanted.number)
    empty = ir.Constant(wanted.llvm, ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, value, INT32(0)), [0] * wanted.lanes)


def _common(*operands: Any) -> Any:
    """The one type of those operands that have lanes, or None."""
    wide = {operand for operand in operands if isinstance(operand, _LanesType)}
    return wide.pop() if len(wide) == 1 else None


def _lanewise(function: Any, emit: Callable[..., Any], arity: int, result: Any = None) -> None:
    """Make `function` work on lanes. The result has type `result`, or that of its operands."""

    def result_type(*operands: Any) -> Any:
        common = _common(*operands)
        return result(common.lanes) if common and result else common

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common, pairs = _common(*signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(widen(context, builder, *pair, common) for pair in pairs))

    if arity == 1:
        type_callable(function)(lambda _: lambda a: result_type(a))
    else:
        type_callable(function)(lambda _: lambda a, b: result_type(a, b))
        for scalar in (types.Number, types.Boolean):
            lower_builtin(function, _LanesType, scalar)(lower)
            lower_builtin(function, scalar, _LanesType)(lower)
    lower_builtin(function, *[_LanesType] * arity)(lower)


def instruction(name: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands, **options)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _kind_of(value: Any) -> type[VectorType]:
    return VectorType if value.type.element == _DOUBLE else SinglesType


def emit_call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands
    )


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, *others: Any) -> Any:
        return emit_call(builder, f"{name}.v{a.type.count}f{_kind_of(a).bits}", a.type, a, *others)

    return emit


def _shifted_bits(shift: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        integers = ir.VectorType(ir.IntType(_kind_of(a).bits), a.type.count)
        mantissa_bits = ir.Constant(integers, [_kind_of(a).mantissa_bits] * a.type.count)
        shifted = getattr(builder, shift)(builder.bitcast(a, integers), mantissa_bits)
        if shift == "shl":
            return builder.bitcast(shifted, a.type)
        narrow = builder.trunc(shifted, ir.VectorType(INT32, a.type.count))
        return builder.sitofp(narrow, a.type)

    return emit


def _converted(builder: Any, a: Any, element: Any) -> Any:
    convert = builder.fpext if element == _DOUBLE else builder.fptrunc
    return convert(a, ir.VectorType(element, a.type.count))


def _new_function(emit: Callable[..., Any], arity: int, result: Any = None) -> Any:
    def compiled_only(*operands: Vector) -> Vector:
        raise NotImplementedError("vectors exist only in compiled code")

    _lanewise(compiled_only, emit, arity, result)
    return compiled_only


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _lanewise(getattr(operator, _prefix + _name), instruction(_opcode, flags=["contract"]), 2)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _lanewise(getattr(operator, _name), _comparison(_symbol), 2, MaskType)
for _name, _opcode in {"and_": "and_", "iand": "and_", "or_": "or_", "ior": "or_"}.items():
    _lanewise(getattr(operator, _name), instruction(_opcode), 2)
_lanewise(operator.invert, instruction("not_"), 1)
_lanewise(operator.neg, instruction("fneg"), 1)
_lanewise(abs, _llvm_function("fabs"), 1)
_lanewise(math.sqrt, _llvm_function("sqrt"), 1)
_lanewise(math.copysign, _llvm_function("copysign"), 2)

# Where either operand is NaN, these two give the second.
minimum = _new_function(choice("<"), 2)
maximum = _new_function(choice(">"), 2)
# The biased exponent of a positive float; and the float whose biased exponent is a's low bits.
exponent_field = _new_function(_shifted_bits("lshr"), 1)
from_exponent_field = _new_function(_shifted_bits("shl"), 1)
doubles, singles = (
    _new_function(functools.partial(_converted, element=kind.element), 1, kind)
    for kind in (VectorType, SinglesType)
)
_fence = _llvm_function("arithmetic.fence")
# The same vector, hidden from the optimiser.
fenced = _new_function(_fence, 1)
# The second operand, as a vector of the first one's type.
like = _new_function(lambda builder, example, number: number, 2)


@intrinsic
def by_precision(_: Any, example: Any, for_doubles: Any, for_singles: Any) -> Any:
    """One of two values, by the precision of a vector or of memory."""
    kind = type(example) if isinstance(example, VectorType) else _vector_in(example)
    place = 2 if kind is SinglesType else 1
    result = (for_doubles, for_singles)[place - 1]
    return result(example, for_doubles, for_singles), lambda _, __, ___, values: values[place]


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane between vectors, numbers, or two tuples of vectors.

    A plain condition chooses between plain numbers, so one function can serve for both.
    """
    is_tuple, is_plain = isinstance(yes, types.BaseTuple), isinstance(mask, types.Boolean)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if is_tuple:
            pairs = zip(*(cgutils.unpack_tuple(builder, v) for v in values[1:]), strict=True)
            chosen = [builder.select(values[0], *pair) for pair in pairs]
            return context.make_tuple(builder, yes, chosen)
        if is_plain:
            return builder.select(*values)
        operands = zip(values, signature.args, strict=True)
        wanted = signature.return_type
        return builder.select(*(widen(context, builder, *pair, wanted) for pair in operands))

    if is_plain and not is_tuple:
        return types.float64(mask, types.float64, types.float64), emit
    return (yes if is_tuple else _common(yes, no) or VectorType(mask.lanes))(mask, yes, no), emit


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """The mask as an integer with one bit per lane: zero when no lane is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_bits(builder, values[0])

    return types.int64(mask), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.number(vector, types.int64), emit


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(emit_bits(builder, values[0]))

    return types.int64(mask), emit


def address(context: Any, builder: Any, memory_type: Any, memory: Any, index: Any) -> Any:
    """Emit the address of an element of a pointer, or of a contiguous array taken as flat."""
    if isinstance(memory_type, types.Array):
        memory = context.make_array(memory_type)(context, builder, memory).data
    return builder.gep(memory, [index])


@intrinsic
def store(_: Any, memory: Any, index: Any, vector: Any) -> Any:
    """In the memory's precision."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = address(context, builder, memory, *values[:2])
        lanes = _converted(builder, values[2], _vector_in(memory).element)
        # Else LLVM makes a masked store of a choice with the old value, which is slow on AMD.
        lanes = _fence(builder, lanes)
        builder.store(lanes, builder.bitcast(target, lanes.type.as_pointer()), align=4)

    return types.void(memory, types.int64, vector), emit


def vectors_of(lanes: int) -> tuple[Any, Any, Any]:
    """`load(memory, index)`, `splat(number)` and `lane_numbers()` for vectors of this width."""
    vector = VectorType(lanes)

    @intrinsic
    def load(_: Any, memory: Any, index: Any) -> Any:
        loaded = _vector_in(memory)(lanes)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            source = address(context, builder, memory, *values)
            return builder.load(builder.bitcast(source, loaded.llvm.as_pointer()), align=4)

        return loaded(memory, types.int64), emit

    @intrinsic
    def splat(_: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return widen(context, builder, values[0], number, vector)

        return vector(number), emit

    @intrinsic
    def lane_numbers(_: Any) -> Any:
        return vector(), lambda *_: ir.Constant(vector.llvm, [float(i) for i in range(lanes)])

    return load, splat, lane_numbers


# Where lanes have a meaning (eight starts, eight sums), their number cannot follow the CPU.
LANES = 8
load, splat, lane_numbers = vectors_of(LANES)
# Long chains of dependent steps go faster with two vectors in flight.
WIDE = 2 * LANES
load_wide, splat_wide, wide_lane_numbers = vectors_of(WIDE)
