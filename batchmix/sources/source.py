"""What every kind of input is turned into."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from ..columnar.arrow import common_type, convert

BATCH_ROWS = 2**17
Reader = Iterable[pa.RecordBatch]


class Selection(NamedTuple):
    """What to read."""

    columns: Sequence[str] = ()  # Every part of the input must have these.
    filter: object = None
    threads: int = 1
    numbers: Sequence[str] = ()  # Columns that will become floats anyway, and so may be rounded.
    others: bool = False  # Whether to read all the other columns too.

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


def sliced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, len(batch), BATCH_ROWS):
            yield batch.slice(start, BATCH_ROWS)


def of_stream(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Source:
    return Source(schema, lambda: [sliced(batches)], repeatable=False)


def union_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    kinds: dict[str, list[pa.DataType]] = {}
    for field in itertools.chain.from_iterable(schemas):
        kinds.setdefault(field.name, []).append(field.type)
    return pa.schema((name, common_type(name, found)) for name, found in kinds.items())


def conformed(
    columns: dict[str, pa.Array], rows: int, schema: pa.Schema, numbers: Sequence[str] = ()
) -> pa.RecordBatch:
    """A batch for a source with this schema. An absent column is null."""
    arrays = []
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


def concatenated(sources: Sequence[Source]) -> Source:
    schema = union_schema([source.schema for source in sources])

    def readers() -> Iterator[Reader]:
        return (conforming(schema, reader) for source in sources for reader in source.readers())

    return Source(schema, readers, repeatable=all(source.repeatable for source in sources))


def conforming(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Reader:
    for batch in batches:
        yield conformed(
            dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch), schema
        )
