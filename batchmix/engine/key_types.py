"""From keys as summaries hold them to keys as the caller gets them, by way of their order."""

import dataclasses
import graphlib
import itertools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ..columnar.arrow import convert, plain_type, whole
from ..columnar.spelling import TEXT, Reading, reading_of_keys
from ..sources.source import Reader, Source
from .exchange import Exchange
from .job import Job


class KeyTypes:
    """Ordered categories, and the types of keys from text files, show only as the data is read."""

    def __init__(self, source: Source, job: Job) -> None:
        self._source, self._job, self._kinds = source, job, list(job.keys.types)
        ordered = (k for k, kind in enumerate(self._kinds) if getattr(kind, "ordered", False))
        self._seen: dict[int, list[pa.Array]] = {position: [] for position in ordered}
        self._categories: dict[int, pa.Array] = {}
        self._readings: dict[int, Reading] = {}
        self._untyped = [k for k, name in enumerate(job.sources) if name in source.untyped]

    def watched(self) -> Source:
        def read(reader: Reader) -> Iterator[pa.RecordBatch]:
            for batch in reader:
                for position, seen in self._seen.items():
                    found = getattr(batch.column(self._job.sources[position]), "dictionary", None)
                    if found is not None and not any(map(found.equals, seen[-8:])):
                        seen.append(found)
                yield batch

        readers = self._source.readers
        return (
            dataclasses.replace(self._source, readers=lambda: map(read, readers()))
            if self._seen
            else self._source
        )

    def settle(self, exchange: Exchange) -> None:
        """Call this when all has been read."""
        for position in self._untyped:
            reading = reading_of_keys(list(exchange.keys(position)), self._job.options.style)
            self._readings[position], self._kinds[position] = reading, reading.kind
        for position, seen in self._seen.items():
            if seen and not self._job.options.every:
                self._categories[position] = _in_one_order(self._job.sources[position], seen)

    def sortable(self, table: pa.Table) -> pa.Table:
        for position in (*self._untyped, *self._categories):
            keys = table[position].combine_chunks()
            if position in self._categories:
                keys = pc.index_in(keys, self._categories[position], skip_nulls=True)
            else:
                keys = self._readings.get(position, TEXT).of(keys, self._job.options.style)
            table = table.set_column(position, table.column_names[position], keys)
        return table

    def final(self, table: pa.Table, groups: int) -> pa.Table:
        for position, kind in enumerate(self._kinds):
            keys, categories = table[position].combine_chunks(), self._categories.get(position)
            kind = _with_room_for(groups if categories is None else len(categories), kind)
            if categories is not None and len(keys):
                keys = pa.DictionaryArray.from_arrays(keys, categories, ordered=True).cast(kind)
            table = table.set_column(
                position,
                table.column_names[position],
                convert(keys, kind) if len(keys) else pa.nulls(0, kind),
            )
        return table


def _in_one_order(name: str, dictionaries: list[pa.Array]) -> pa.Array:
    if len(dictionaries) == 1:
        return whole(dictionaries[0])
    order: graphlib.TopologicalSorter[object] = graphlib.TopologicalSorter()
    for values in map(pa.Array.to_pylist, dictionaries):
        for value in values:
            order.add(value)
        for before, after in itertools.pairwise(values):
            order.add(after, before)
    try:
        return pa.array(order.static_order(), plain_type(dictionaries[0].type))
    except graphlib.CycleError:
        raise ValueError(
            f"the categories of {name!r} are in different orders in different places"
        ) from None


def _with_room_for(entries: int, kind: pa.DataType) -> pa.DataType:
    """Many small dictionaries can add up to more entries than their index type can count."""
    if pa.types.is_dictionary(kind) and entries >= 2 ** (kind.index_type.bit_width - 1):
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    return kind
