"""What every kind of input is turned into."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from ..columnar.arrow import common_type, convert, decoded_type, is_text
from ..spec.options import Options

BATCH_ROWS, BATCH_BYTES = 2**17, 2**24
_MOST_SEPARABLE, _MOST_SETS = 8, 32
Reader = Iterable[pa.RecordBatch]


class Selection(NamedTuple):
    """What to read."""

    columns: Sequence[str] = ()  # Every part of the input must have these.
    options: Options = Options()  # Its filter and threads, and how text is written.
    numbers: Sequence[str] = ()  # Columns that will become floats anyway, and so may be rounded.
    others: bool = False  # Whether to read all the other columns too.
    asked: Sequence[str] = ()  # Columns to read if they exist, even from folders above the data.
    separable: Sequence[str] = ()  # Columns that may come a few at a time, each time with the rest.
    typed: bool = False  # Whether keys in text files need their types before any row is read.

    @property
    def filter(self) -> object:
        return self.options.filter

    def column_sets(self, names: Sequence[str]) -> list[list[str]]:
        """The columns of each batch, so that a wide table is never held whole."""
        separable = set(self.separable)
        shared, values = (
            [n for n in names if n not in separable],
            [n for n in names if n in separable],
        )
        if len(values) <= _MOST_SEPARABLE:
            return [list(names)]
        # Opening a file takes time for each of its columns, so the sets must be few.
        step = max(_MOST_SEPARABLE, len(values) // _MOST_SETS)
        return [shared + values[k : k + step] for k in range(0, len(values), step)]

    def among(self, names: Sequence[str]) -> list[str]:
        """The columns to read from an input that has these."""
        return list(dict.fromkeys([*(names if self.others else ()), *self.columns]))


@dataclass(frozen=True)
class Source:
    """Batches with the columns of `schema`. A column may come dictionary-encoded or not."""

    schema: pa.Schema
    readers: Callable[[], Iterable[Reader]]  # In order. Different threads may read them at once.
    rows: int | None = None  # At most.
    repeatable: bool = True
    untyped: Collection[str] = ()  # Keys read as text, which may turn out to be numbers or dates.
    spellings: Mapping[str, Collection[str]] = dataclasses.field(
        default_factory=dict
    )  # Of text partitions.

    def batches(self) -> Iterator[pa.RecordBatch]:
        return itertools.chain.from_iterable(self.readers())

    def peek(self) -> "tuple[pa.RecordBatch | None, Source]":
        """The first row, if any, and a source that still has it."""
        rest = filter(len, self.batches())
        if (first := next(rest, None)) is None:
            return None, self
        if self.repeatable:
            return first.slice(0, 1), self
        return first.slice(0, 1), replace(self, readers=lambda: [itertools.chain([first], rest)])


def batch_rows(rows: int, nbytes: int) -> int:
    """How many rows make a batch, if so many take so many bytes."""
    return min(BATCH_ROWS, max(BATCH_BYTES * rows // max(nbytes, 1), 256))


def sliced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, len(batch), BATCH_ROWS):
            yield batch.slice(start, BATCH_ROWS)


def of_stream(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Source:
    return Source(schema, lambda: [sliced(batches)], repeatable=False)


def union_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    kinds: dict[str, list[pa.DataType]] = {}
    for column in itertools.chain.from_iterable(schemas):
        kinds.setdefault(column.name, []).append(column.type)
    return pa.schema((name, common_type(name, found)) for name, found in kinds.items())


def conformed(
    columns: dict[str, pa.Array], rows: int, schema: pa.Schema, numbers: Collection[str] = ()
) -> pa.RecordBatch:
    """A batch for a source with this schema. An absent column is null."""
    arrays, numbers = [], set(numbers)
    for field in schema:
        array = columns[field.name] if field.name in columns else pa.nulls(rows, field.type)
        if field.name in numbers and field.type == pa.float64():
            array = array.cast(field.type, safe=False)
        elif not (pa.types.is_dictionary(array.type) and array.type.value_type == field.type):
            try:
                array = convert(array, field.type)
            except pa.ArrowException as error:
                raise ValueError(
                    f"the column {field.name!r} does not fit in {field.type}: {error}"
                ) from None
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, schema.names)


def still_untyped(parts: Iterable[tuple[pa.Schema, Collection[str]]]) -> set[str]:
    """The columns that are untyped in some of the parts, and real text in none."""
    untyped, texts = set[str](), set[str]()
    for schema, names in parts:
        untyped.update(names)
        texts.update(
            f.name for f in schema if is_text(decoded_type(f.type)) and f.name not in names
        )
    return untyped - texts


def concatenated(sources: Sequence[Source], selection: Selection) -> Source:
    schema, separable = union_schema([s.schema for s in sources]), set(selection.separable)

    def read(readers: Iterable[Reader]) -> Reader:
        for batch in itertools.chain.from_iterable(readers):
            absent = separable.difference(batch.schema.names)
            yield from conforming(pa.schema(f for f in schema if f.name not in absent), [batch])

    def readers() -> Iterator[Reader]:
        if not repeatable:  # Streams may share a connection, which serves one at a time.
            return iter([read(reader for source in sources for reader in source.readers())])
        return (read([reader]) for source in sources for reader in source.readers())

    repeatable = all(source.repeatable for source in sources)
    untyped = still_untyped((source.schema, source.untyped) for source in sources)
    return Source(schema, readers, None, repeatable, untyped)


def conforming(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Reader:
    for batch in batches:
        yield conformed(
            dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch), schema
        )
