"""A vector of float64 lanes for numba, with the arithmetic and comparisons of a float.

LLVM maps a vector onto however many registers the CPU needs for it, so code written with these
types is SIMD on every target. A number beside a vector stands for that number in every lane.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
Mask: TypeAlias = Any
Pointer: TypeAlias = Any

_DOUBLE, _BIT, _INT32, _INT64 = ir.DoubleType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)


def _register_lanes() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


REGISTER_LANES = _register_lanes()


class _LanesType(types.Type):
    element: ir.Type

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(self.element, lanes)
        super().__init__(f"{type(self).__name__}{lanes}")


class VectorType(_LanesType):
    element = _DOUBLE


class MaskType(_LanesType):
    element = _BIT


@register_model(VectorType)
@register_model(MaskType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, numba_type.llvm)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(vector, vector, indices)


def _widen(context: Any, builder: Any, value: Any, given: Any, lanes: int) -> Any:
    if isinstance(given, _LanesType):
        return value
    if not isinstance(given, types.Boolean):
        value = context.cast(builder, value, given, types.float64)
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _INT32(0)), [0] * lanes)


def _lanewise(function: Any, emit: Callable[..., Any], arity: int, result: Any = None) -> None:
    """Make `function` work on lanes. The result has type `result`, or that of its operands."""

    def result_type(*operands: Any) -> Any:
        wide = [operand for operand in operands if isinstance(operand, _LanesType)]
        return (result or type(wide[-1]))(wide[-1].lanes) if wide else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = signature.return_type.lanes
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair, lanes) for pair in pairs))

    if arity == 1:
        type_callable(function)(lambda _: lambda a: result_type(a))
    else:
        type_callable(function)(lambda _: lambda a, b: result_type(a, b))
        for scalar in (types.Number, types.Boolean):
            lower_builtin(function, _LanesType, scalar)(lower)
            lower_builtin(function, scalar, _LanesType)(lower)
    lower_builtin(function, *[_LanesType] * arity)(lower)


def _instruction(name: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands, **options)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, *others: Any) -> Any:
        signature = ir.FunctionType(a.type, [a.type] * (1 + len(others)))
        full_name = f"llvm.{name}.v{a.type.count}f64"
        declared = cgutils.get_or_insert_function(builder.module, signature, full_name)
        return builder.call(declared, [a, *others])

    return emit


def _shifted_bits(shift: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        integers = ir.VectorType(_INT64, a.type.count)
        mantissa_bits = ir.Constant(integers, [52] * a.type.count)
        shifted = getattr(builder, shift)(builder.bitcast(a, integers), mantissa_bits)
        if shift == "shl":
            return builder.bitcast(shifted, a.type)
        narrow = builder.trunc(shifted, ir.VectorType(_INT32, a.type.count))
        return builder.sitofp(narrow, a.type)

    return emit


def _new_function(emit: Callable[..., Any], arity: int) -> Any:
    def compiled_only(*operands: Vector) -> Vector:
        raise NotImplementedError("vectors exist only in compiled code")

    _lanewise(compiled_only, emit, arity)
    return compiled_only


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _lanewise(getattr(operator, _prefix + _name), _instruction(_opcode, flags=["contract"]), 2)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _lanewise(getattr(operator, _name), _comparison(_symbol), 2, MaskType)
for _name, _opcode in {"and_": "and_", "iand": "and_", "or_": "or_", "ior": "or_"}.items():
    _lanewise(getattr(operator, _name), _instruction(_opcode), 2)
_lanewise(operator.invert, _instruction("not_"), 1)
_lanewise(operator.neg, _instruction("fneg"), 1)
_lanewise(abs, _llvm_function("fabs"), 1)
_lanewise(math.sqrt, _llvm_function("sqrt"), 1)
_lanewise(math.copysign, _llvm_function("copysign"), 2)

# Where either operand is NaN, these two give the second.
minimum = _new_function(_choice("<"), 2)
maximum = _new_function(_choice(">"), 2)
# The biased exponent of a positive float; and the float whose biased exponent is a's low bits.
exponent_field = _new_function(_shifted_bits("lshr"), 1)
from_exponent_field = _new_function(_shifted_bits("shl"), 1)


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
        return builder.select(*(_widen(context, builder, *pair, mask.lanes) for pair in operands))

    if is_plain and not is_tuple:
        return types.float64(mask, types.float64, types.float64), emit
    return (yes if is_tuple else VectorType(mask.lanes))(mask, yes, no), emit


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """The mask as an integer with one bit per lane: zero when no lane is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), _INT64)

    return types.int64(mask), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float64(vector, types.int64), emit


@intrinsic(prefer_literal=True)
def swap_lanes(_: Any, vector: Any, pattern: Any) -> Any:
    """Lane i takes the value of lane i ^ pattern, for a constant pattern."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = [i ^ pattern.literal_value for i in range(vector.lanes)]
        return _shuffle(builder, values[0], order)

    return vector(vector, pattern), emit


def _reduction(combine: Callable[..., Any]) -> Any:
    """A function of all the lanes, which are combined in the same order on every CPU."""

    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lanes, half = values[0], vector.lanes // 2
            while half:
                lower = _shuffle(builder, lanes, list(range(half)))
                upper = _shuffle(builder, lanes, list(range(half, 2 * half)))
                lanes, half = combine(builder, lower, upper), half // 2
            return builder.extract_element(lanes, _INT32(0))

        return types.float64(vector), emit

    return reduce


total, largest = _reduction(_instruction("fadd")), _reduction(_choice(">"))


@intrinsic
def running_total(_: Any, vector: Any) -> Any:
    """In each lane, the sum of the lanes up to it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, zero, shift = values[0], ir.Constant(vector.llvm, [0.0] * vector.lanes), 1
        while shift < vector.lanes:
            order = [i - shift if i >= shift else vector.lanes for i in range(vector.lanes)]
            indices = ir.Constant(ir.VectorType(_INT32, vector.lanes), order)
            sums, shift = builder.fadd(sums, builder.shuffle_vector(sums, zero, indices)), 2 * shift
        return sums

    return vector(vector), emit


def address(context: Any, builder: Any, memory_type: Any, memory: Any, index: Any) -> Any:
    """Emit the address of an element of a pointer, or of a contiguous array taken as flat."""
    if isinstance(memory_type, types.Array):
        memory = context.make_array(memory_type)(context, builder, memory).data
    return builder.gep(memory, [index])


@intrinsic
def store(_: Any, memory: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = address(context, builder, memory, *values[:2])
        builder.store(values[2], builder.bitcast(target, vector.llvm.as_pointer()), align=8)

    return types.void(memory, types.int64, vector), emit


def vectors_of(lanes: int) -> tuple[Any, Any, Any]:
    """`load(memory, index)`, `splat(number)` and `lane_numbers()` for vectors of this width."""
    vector = VectorType(lanes)

    @intrinsic
    def load(_: Any, memory: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            source = address(context, builder, memory, *values)
            return builder.load(builder.bitcast(source, vector.llvm.as_pointer()), align=8)

        return vector(memory, types.int64), emit

    @intrinsic
    def splat(_: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _widen(context, builder, values[0], number, lanes)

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
