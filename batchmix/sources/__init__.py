"""Every kind of local input, opened as a `Source`."""

import dataclasses
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ..errors import require_columns, warn
from . import filters, frames
from .files import open_files
from .files.listing import are_paths
from .filters import skipping
from .source import (
    BATCH_ROWS,
    Reader,
    Selection,
    Source,
    batch_rows,
    concatenated,
    of_stream,
    sliced,
)

_USED_STREAMS = weakref.WeakSet[pa.RecordBatchReader]()
Opener = Callable[[list[str]], Source]


def open_source(data: Any, selection: Selection) -> Source:
    if are_paths(data):
        return open_files(data, selection)
    if isinstance(data, list | tuple):
        return concatenated([open_source(one, selection) for one in data], selection)
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pa.Table):
        return _selected(data.column_names, selection, lambda names: _of_table(data.select(names)))
    if frames.library_of(data) == "pandas":
        names = frames.pandas_names(data)
        return _selected(
            names, selection, lambda names: _of_table(frames.from_pandas(data, names)), data
        )
    if frames.library_of(data) == "polars":
        return _selected(
            frames.polars_names(data),
            selection,
            lambda names: _of_polars(frames.polars_select(data, names)),
        )
    if _is_a(data, "pyarrow.dataset", "Dataset"):
        return _selected(
            data.schema.names, selection, lambda names: _of_dataset(data, names, selection)
        )
    if _is_a(data, "duckdb", "DuckDBPyRelation"):
        return _selected(data.columns, selection, lambda names: _of_relation(data, names))
    is_column = hasattr(data, "dtype") or isinstance(data, pa.ChunkedArray)
    if hasattr(data, "__arrow_c_stream__") and not (is_column or frames.library_of(data)):
        is_reader = isinstance(data, pa.RecordBatchReader)
        stream = data if is_reader else pa.RecordBatchReader.from_stream(data)
        return _selected(stream.schema.names, selection, lambda names: _of_stream(stream, names))
    kinds = "a path, Arrow data, or a pandas, polars, Spark or Dask frame"
    raise TypeError(f"data must be {kinds}, not {type(data).__name__}; for an array, use fit_array")


def _is_a(data: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _selected(
    names: Sequence[str], selection: Selection, open_columns: Opener, frame: Any = None
) -> Source:
    """Open the wanted columns and those that the filter needs, and apply it."""
    columns = selection.among(names)
    require_columns(columns, names)
    tested = filters.columns_of(
        selection.filter,
        names,
        lambda: open_columns(list(names)).schema if frame is None else frames.pandas_schema(frame),
    )
    source = open_columns(list(dict.fromkeys([*columns, *tested])))
    bound, sets = (
        filters.bind(selection.filter, source.schema, tested),
        selection.column_sets(columns),
    )
    if not bound and len(sets) == 1:
        return source

    def read(reader: Reader) -> Reader:
        for batch in reader:
            step = batch_rows(1, 8 * len(columns)) if bound else len(batch)
            parts = (batch.slice(start, step) for start in range(0, len(batch), max(step, 1)))
            for part in (bound.keep(part, columns) for part in parts) if bound else parts:
                yield from map(part.select, sets)

    schema, rows = (
        pa.schema(map(source.schema.field, columns)),
        source.rows and source.rows * len(sets),
    )
    return dataclasses.replace(
        source, schema=schema, readers=lambda: map(read, source.readers()), rows=rows
    )


def _of_table(table: pa.Table) -> Source:
    def readers() -> Iterator[Reader]:
        return ([batch] for batch in table.to_batches(BATCH_ROWS))

    return Source(table.schema, readers, len(table))


def _of_stream(stream: pa.RecordBatchReader, names: list[str]) -> Source:
    def batches() -> Reader:
        if stream in _USED_STREAMS:
            raise ValueError(
                "this stream has been read already; open it again, or read it into a table"
            )
        _USED_STREAMS.add(stream)
        count = 0
        for count, batch in enumerate(stream, 1):  # noqa: B007
            yield batch.select(names)
        if not count:
            warn("the stream gave no rows; if it was read before, open it again")

    return of_stream(pa.schema(map(stream.schema.field, names)), batches())


def _of_relation(relation: Any, names: list[str]) -> Source:
    """A connection serves one result at a time, so the query runs only when it is read."""
    chosen = relation.select(", ".join('"{}"'.format(name.replace('"', '""')) for name in names))

    def batches() -> Reader:
        yield from pa.RecordBatchReader.from_stream(chosen)

    return of_stream(pa.table(chosen.limit(0)).schema, batches())


def _of_polars(frame: Any) -> Source:
    if not hasattr(frame, "collect_batches"):
        return _of_table(frames.from_polars(frame.lazy().collect()))

    def read() -> Reader:
        for part in frame.collect_batches(chunk_size=BATCH_ROWS):
            yield from sliced(frames.from_polars(part).to_batches())

    return Source(frames.from_polars(frame.collect_schema().to_frame()).schema, lambda: [read()])


def _of_dataset(dataset: Any, names: list[str], selection: Selection) -> Source:
    """Arrow is not given the filter, since it would skip row groups that hold wanted rows."""
    schema = dataset.schema
    options = {"columns": names, "batch_size": batch_rows(1, 8 * len(names)), "batch_readahead": 1}

    def read(fragment: Any, bound: filters.Filter | None) -> Reader:
        if bound and hasattr(fragment, "row_groups"):
            groups = skipping.row_groups(bound, fragment.metadata, fragment.physical_schema, schema)
            own = {group.id for group in fragment.row_groups}
            fragment = fragment.subset(row_group_ids=[index for index in groups if index in own])
        yield from fragment.to_batches(schema=schema, use_threads=False, **options)

    def readers() -> Iterator[Reader]:
        tested = filters.columns_of(selection.filter, schema.names, lambda: schema)
        bound = filters.bind(selection.filter, schema, tested)
        # File by file, since a scan of the whole dataset reads a gigabyte ahead.
        try:
            fragments = list(dataset.get_fragments())
        except ValueError:  # A dataset that has a filter of its own does not give its fragments.
            return iter([dataset.to_batches(fragment_readahead=1, **options)])
        if bound:
            known = [fragment.partition_expression for fragment in fragments]
            fragments = [fragments[k] for k in skipping.possible(bound.expression, schema, known)]
        return (read(fragment, bound) for fragment in fragments)

    return Source(pa.schema(map(schema.field, names)), readers)
