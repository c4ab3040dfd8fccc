"""Between Arrow arrays and the plain arrays that kernels take, without copying where possible."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from batchmix_kernels.compiler.jit import Bytes, Floats, Ints
from batchmix_kernels.grouping.ragged import Ragged, offsets_of

_FEW_VALUES = 1024
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_arrow_type = functools.cache(pa.from_numpy_dtype)


def from_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """A flat array over the same memory. Unlike `pa.array`, this never imports pandas."""
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind = _arrow_type(values.dtype)
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values.ravel()
    return pa.Array.from_buffers(kind, values.size, [bitmap, pa.py_buffer(data)])


@functools.lru_cache
def text_array(texts: tuple[str, ...]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = offsets_of(np.array([len(text) for text in encoded], np.int64)).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def view(array: pa.Array, dtype: Any, extra: int = 0) -> NDArray[Any]:
    """An array's fixed-width values, or with one `extra` its offsets. Nulls hold anything."""
    if len(array) == 0:
        return np.zeros(extra, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + extra)[
        array.offset :
    ]


def booleans(array: pa.Array) -> NDArray[np.bool_]:
    return view(array.cast(pa.uint8()), np.bool_)


def validity(array: pa.Array) -> NDArray[np.bool_]:
    return booleans(array.is_valid())


def bytes_of(array: pa.Array) -> tuple[Ints, Bytes]:
    """The offsets and the bytes of an array of text or binary."""
    narrow = array.type in (pa.string(), pa.binary())
    if not narrow:
        array = array.cast(pa.large_binary())
    offsets = view(array, np.int32 if narrow else np.int64, extra=1).astype(np.int64, copy=False)
    return offsets, np.frombuffer(array.buffers()[2] or b"", np.uint8)


def from_ragged(ragged: Ragged) -> pa.Array:
    offsets = ragged.offsets - ragged.offsets[0]
    return pa.LargeListArray.from_arrays(from_numpy(offsets), from_numpy(ragged.flat))


def to_ragged(array: pa.Array) -> Ragged:
    return Ragged(view(array, np.int64, extra=1), view(array.values, np.float64))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_utc(zone: str) -> bool:
    return zone.removeprefix("Etc/") in ("UTC", "GMT", "Z", "+00:00")


def decoded_type(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    return (
        kind.value_type
        if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
        else kind
    )


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type in which keys are held: one that Arrow can take, sort and join without limit."""
    kind = decoded_type(kind)
    if is_text(kind):
        return pa.large_string()
    if kind in (pa.binary(), pa.binary_view()):
        return pa.large_binary()
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return pa.float32() if kind == pa.float16() else kind


def workable_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Arrow can filter and take from."""
    return kind if kind == pa.string() else plain_type(kind)


def convert(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """A cast that loses nothing, and that also goes into and out of every encoding."""
    import pyarrow.compute as pc

    if array.type == kind:
        return array
    if pa.types.is_dictionary(array.type):
        values = array.dictionary.cast(plain_type(array.type)).take(array.indices)
        return convert(values, kind)
    if pa.types.is_run_end_encoded(array.type):
        return convert(pc.run_end_decode(array), kind)
    if pa.types.is_dictionary(kind):
        return convert(array, plain_type(kind)).dictionary_encode().cast(kind)
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_encode(convert(array, kind.value_type), run_end_type=kind.run_end_type)
    return array.cast(kind)


def convert_all(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema == schema:
        return batch
    columns = [
        convert(column, field.type) for column, field in zip(batch.columns, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def one_batch(table: pa.Table) -> pa.RecordBatch:
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def common_type(name: str, kinds: Sequence[pa.DataType]) -> pa.DataType:
    """One type for a column from several places. If it is text in one, it is text in all."""
    distinct = list(dict.fromkeys(kind for kind in kinds if kind != pa.null())) or [pa.null()]
    if len(distinct) == 1:
        return distinct[0]
    plain = [plain_type(kind) for kind in distinct]
    if pa.large_string() in plain:
        return pa.large_string() if pa.large_string() in distinct else pa.string()
    zones = [kind.tz for kind in plain if kind.tz] if all(map(pa.types.is_timestamp, plain)) else []
    # A time without a zone can be taken as UTC, since then both readings of it agree.
    if zones and (len(zones) == len(plain) or all(map(is_utc, zones))):
        plain = [pa.timestamp(kind.unit, zones[0]) for kind in plain]
    if naive := [kind for kind in plain if pa.types.is_timestamp(kind) and not kind.tz]:
        plain = [
            naive[0] if pa.types.is_date(kind) else kind for kind in plain
        ]  # As pandas has dates.
    try:
        schemas = [pa.schema([(name, kind)]) for kind in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        found = " and ".join(map(str, distinct))
        raise ValueError(
            f"the column {name!r} is {found} in different places; cast it to one type"
        ) from None


def require_number(field: pa.Field) -> None:
    kind, test = decoded_type(field.type), pa.types
    tests = (
        test.is_integer,
        test.is_floating,
        test.is_decimal,
        test.is_duration,
        test.is_boolean,
        test.is_null,
    )
    if not any(is_kind(kind) for is_kind in tests):
        found = "text" if is_text(kind) else kind
        raise ValueError(
            f"the column {field.name!r} holds {found}, not numbers; cast it, or name another"
        )


def floats_of(array: pa.Array) -> Floats:
    """Numbers as float64, with NaN for null. Durations become seconds, whatever their unit."""
    array = convert(array, decoded_type(array.type))
    if pa.types.is_duration(array.type):
        return floats_of(array.cast(pa.int64())) / _PER_SECOND[array.type.unit]
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    values = view(array, np.float64)
    return np.where(validity(array), values, np.nan) if array.null_count else values


def repeated(value: pa.Array, count: int) -> pa.Array:
    """An array of one value, `count` times over."""
    return pa.DictionaryArray.from_arrays(from_numpy(np.zeros(count, np.int8)), value, safe=False)


def constant(value: str | float, count: int) -> pa.Array:
    one = text_array((value,)) if isinstance(value, str) else from_numpy(np.array([value]))
    return pa.repeat(one[0], count)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array of plain values."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return convert(array, plain_type(array.type))


def rows_as_arrays(values: NDArray[Any], valid: NDArray[np.bool_]) -> list[pa.Array]:
    """Each row of a matrix, over the same memory."""
    if values.size <= _FEW_VALUES:  # Slices are quicker to make, but each pickles all the rows.
        part, count = from_numpy(values, valid.ravel()).slice, values.shape[1]
        return [part(k * count, count) for k in range(len(values))]
    kind, bitmaps = _arrow_type(values.dtype), np.packbits(valid, axis=1, bitorder="little")
    count, row_bytes, bitmap_bytes = values.shape[1], values[0].nbytes, bitmaps.shape[1]
    data, bits = pa.py_buffer(values).slice, pa.py_buffer(bitmaps).slice
    return [
        pa.Array.from_buffers(
            kind, count, [bits(k * bitmap_bytes, bitmap_bytes), data(k * row_bytes, row_bytes)]
        )
        for k in range(len(values))
    ]


def decoded_bytes(batch: pa.RecordBatch) -> int:
    """About what a batch takes without its dictionaries."""
    entries = (column.dictionary for column in batch.columns if pa.types.is_dictionary(column.type))
    return batch.nbytes + len(batch) * sum(one.nbytes // max(len(one), 1) for one in entries)
