"""From key columns of any type to dense group ids, and to hashes that every worker agrees on."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from batchmix_kernels.compiler.jit import Ids, Ints
from batchmix_kernels.grouping.hashing import ABSENT, TextTable, WordTable, example_rows, hash_text

from .arrow import (
    booleans,
    bytes_of,
    convert,
    from_numpy,
    plain_type,
    validity,
    view,
    workable_type,
)

BUCKETS = 4096
_LONG_RUN, _SAMPLE_ROWS = 24, 1024
_ODD_MULTIPLIER = np.int64(0x2545_F491_4F6C_DD1D)


def _is_word(kind: pa.DataType) -> bool:
    return pa.types.is_null(kind) or (pa.types.is_primitive(kind) and kind.bit_width <= 64)


def _normalised(array: pa.Array) -> pa.Array:
    """With one zero and one NaN."""
    if not pa.types.is_floating(array.type):
        return array
    values = view(array, f"f{array.type.byte_width}")
    with np.errstate(invalid="ignore"):
        values = np.where(np.isnan(values), np.nan, values + 0.0)
    return from_numpy(values, validity(array) if array.null_count else None)


def _words(array: pa.Array) -> Ints:
    if pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
        array = array.cast(pa.int8())
    letter = "u" if pa.types.is_unsigned_integer(array.type) else "i"
    return view(_normalised(array), f"{letter}{array.type.byte_width}").astype(np.int64, copy=False)


def _as_bytes(array: pa.Array) -> pa.Array:
    return (
        array.view(pa.binary(array.type.byte_width)) if pa.types.is_decimal(array.type) else array
    )


class _ColumnIndex:
    """Numbers the distinct values of one column, null among them."""

    def __init__(self, kind: pa.DataType) -> None:
        self._type = kind
        self.table = WordTable() if _is_word(kind) else TextTable()
        self._null_id = ABSENT

    def ids(self, array: pa.Array, insert: bool) -> Ids:
        if array.null_count:
            if insert and self._null_id == ABSENT:
                self._null_id = self.table.count
                self.table.count += 1
            ids = np.full(len(array), self._null_id, np.int32)
            if array.null_count < len(array):
                ids[validity(array)] = self.ids(array.drop_null(), insert)
            return ids
        if pa.types.is_dictionary(array.type):
            if len(array.dictionary) <= len(array):
                return self._ids_by_dictionary(array, insert)
            return self.ids(convert(array, self._type), insert)
        if isinstance(self.table, WordTable):
            return self.table.ids(_words(array), insert=insert)
        return self.table.ids(*bytes_of(_as_bytes(array)), insert=insert)

    def _ids_by_dictionary(self, array: pa.Array, insert: bool) -> Ids:
        """Hash each entry once. Unused entries must not become groups."""
        indices = _words(array.indices)
        used = np.zeros(len(array.dictionary), np.bool_)
        used[indices] = True
        entry_ids = np.empty(len(used), np.int32)
        entry_ids[used] = self.ids(
            convert(array.dictionary, self._type).filter(from_numpy(used)), insert
        )
        return entry_ids.take(indices)


class KeyIndex:
    """Numbers the distinct rows of some key columns from zero up, and remembers them."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = plain_schema(schema)
        self._columns = [_ColumnIndex(field.type) for field in self.schema]
        self._pairs = [WordTable() for _ in self._columns[1:]]
        self._keys: list[pa.RecordBatch] = []
        self._key_bytes = 0

    def __len__(self) -> int:
        return self._pairs[-1].count if self._pairs else self._columns[0].table.count

    @property
    def nbytes(self) -> int:
        tables = *self._pairs, *(column.table for column in self._columns)
        return self._key_bytes + sum(table.nbytes for table in tables)

    def add(self, columns: Sequence[pa.Array], rows: Ints | None = None) -> Ids:
        """The id of each row, or of the given rows."""
        known, columns = len(self), self._selectable(columns)
        if rows is not None:
            columns = [column.take(from_numpy(rows)) for column in columns]
        ids = self._ids(columns, insert=True)
        if len(self) > known:
            examples = from_numpy(example_rows(ids, known, len(self)))
            pairs = zip(columns, self.schema.types, strict=True)
            new = [_normalised(convert(column.take(examples), kind)) for column, kind in pairs]
            self._keys.append(pa.RecordBatch.from_arrays(new, schema=self.schema))
            self._key_bytes += self._keys[-1].nbytes
        return ids

    def find(self, columns: Sequence[pa.Array]) -> Ids:
        """Each row's id, or -1. Threads may call this at once."""
        return self._ids(self._selectable(columns), insert=False)

    def keys(self) -> pa.RecordBatch:
        """One row for each id."""
        if not self._keys:
            return pa.RecordBatch.from_arrays(
                [pa.nulls(0, f.type) for f in self.schema], schema=self.schema
            )
        return pa.concat_batches(self._keys)

    def _selectable(self, columns: Sequence[pa.Array]) -> list[pa.Array]:
        """In the index's types, except for two that are quicker to hash as they are."""
        return [
            column
            if pa.types.is_dictionary(column.type)
            or (column.type, kind) == (pa.string(), pa.large_string())
            else convert(column, kind)
            for column, kind in zip(columns, self.schema.types, strict=True)
        ]

    def _ids(self, columns: Sequence[pa.Array], *, insert: bool) -> Ids:
        ids = self._columns[0].ids(columns[0], insert)
        for index, pairs, column in zip(self._columns[1:], self._pairs, columns[1:], strict=True):
            # An absent id in either half makes the word negative, which no stored word is.
            ids = pairs.ids(ids.astype(np.int64) << 32 | index.ids(column, insert), insert=insert)
        return ids


def run_offsets(columns: Sequence[pa.Array]) -> Ints | None:
    """The offsets of runs that each have one key, if the rows come in long runs."""
    for rows in (_SAMPLE_ROWS, None):
        changes = functools.reduce(np.logical_or, (_changes(column[:rows]) for column in columns))
        if np.count_nonzero(changes) > len(changes) // _LONG_RUN:
            return None
    return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(changes) + 1]])


def _changes(column: pa.Array) -> NDArray[np.bool_]:
    """Where a row may differ from the one before."""
    if pa.types.is_null(column.type):
        return np.zeros(len(column) - 1, np.bool_)
    column = column.indices if pa.types.is_dictionary(column.type) else column
    if _is_word(column.type) and column.type != pa.bool_():
        words = view(column, f"i{column.type.byte_width}")
        changes = words[1:] != words[:-1]
    else:
        column = convert(column, workable_type(column.type))
        changes = booleans(pc.not_equal(column[1:], column[:-1]))
    return changes | np.diff(validity(column)) if column.null_count else changes


def plain_schema(keys: pa.Schema) -> pa.Schema:
    for field in keys:
        if pa.types.is_nested(plain_type(field.type)):
            raise ValueError(
                f"the key {field.name!r} is a {field.type}; group by its parts instead"
            )
    return pa.schema((field.name, plain_type(field.type)) for field in keys)


def held_schema(keys: pa.Schema) -> pa.Schema:
    """The keys as an index holds them. With no key, a column of nulls makes all rows one group."""
    return plain_schema(keys) if len(keys) else pa.schema([("", pa.null())])


def key_columns(batch: pa.RecordBatch, names: Sequence[str]) -> list[pa.Array]:
    """The columns that go with `held_schema`."""
    return [batch.column(name) for name in names] or [pa.nulls(len(batch))]


def buckets_of(keys: pa.RecordBatch) -> Ints:
    """For each key a number below `BUCKETS`, which depends on nothing else."""
    mixed = np.zeros(keys.num_rows, np.int64)
    for column in keys.columns:
        hashes = (
            _words(column) if _is_word(column.type) else hash_text(*bytes_of(_as_bytes(column)))
        )
        mixed ^= hashes * validity(column) if column.null_count else hashes
        mixed ^= mixed >> 29
        mixed *= _ODD_MULTIPLIER
    return (mixed >> 52) & (BUCKETS - 1)
