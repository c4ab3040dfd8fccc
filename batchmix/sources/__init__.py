"""Every kind of local input, opened as a `Source`."""

import dataclasses
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ..errors import require_columns
from . import filters, frames
from .listing import are_paths
from .source import BATCH_ROWS, Reader, Selection, Source, concatenated, of_stream, sliced


def open_source(data: Any, selection: Selection) -> Source:
    if are_paths(data):
        from .parquet import open_parquet

        return open_parquet(data, selection)
    if isinstance(data, list | tuple):
        return concatenated([open_source(one, selection) for one in data])
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pa.Table):
        return _selected(data.column_names, selection, lambda names: _of_table(data.select(names)))
    if frames.library_of(data) == "pandas":
        return _selected(
            frames.pandas_names(data),
            selection,
            lambda names: _of_table(frames.from_pandas(data, names)),
        )
    if frames.library_of(data) == "polars":
        return _selected(
            frames.polars_names(data),
            selection,
            lambda names: _of_polars(frames.polars_select(data, names)),
        )
    if "pyarrow.dataset" in sys.modules and isinstance(
        data, sys.modules["pyarrow.dataset"].Dataset
    ):
        return _of_dataset(data, selection)
    is_column = hasattr(data, "dtype") or isinstance(data, pa.ChunkedArray)
    if hasattr(data, "__arrow_c_stream__") and not (is_column or frames.library_of(data)):
        stream = (
            data
            if isinstance(data, pa.RecordBatchReader)
            else pa.RecordBatchReader.from_stream(data)
        )
        return _selected(stream.schema.names, selection, lambda names: _of_stream(stream, names))
    kinds = "a parquet path, Arrow data, or a pandas, polars, Spark or Dask frame"
    raise TypeError(f"data must be {kinds}, not {type(data).__name__}; for an array, use fit_array")


def _selected(
    names: Sequence[str], selection: Selection, open_columns: Callable[[list[str]], Source]
) -> Source:
    """Open the wanted columns and those that the filter needs, and apply it."""
    columns = selection.among(names)
    require_columns(columns, names)
    source = open_columns(
        list(dict.fromkeys([*columns, *filters.columns_of(selection.filter, names)]))
    )
    if selection.filter is None:
        return source
    expression = filters.bind(selection.filter, source.schema)

    def read(reader: Reader) -> Reader:
        return (part for batch in reader for part in filters.kept(batch, expression, columns))

    schema = pa.schema(map(source.schema.field, columns))
    return dataclasses.replace(source, schema=schema, readers=lambda: map(read, source.readers()))


def _of_table(table: pa.Table) -> Source:
    def readers() -> Iterator[Reader]:
        return ([batch] for batch in table.to_batches(BATCH_ROWS))

    return Source(table.schema, readers, len(table))


def _of_stream(stream: pa.RecordBatchReader, names: list[str]) -> Source:
    return of_stream(
        pa.schema(map(stream.schema.field, names)), (batch.select(names) for batch in stream)
    )


def _of_polars(frame: Any) -> Source:
    if not frames.is_lazy(frame):
        return _of_table(frames.from_polars(frame))

    def read() -> Reader:
        for part in frame.collect_batches(chunk_size=BATCH_ROWS):
            yield from sliced(frames.from_polars(part).to_batches())

    return Source(frames.from_polars(frame.collect_schema().to_frame()).schema, lambda: [read()])


def _of_dataset(dataset: Any, selection: Selection) -> Source:
    columns = selection.among(dataset.schema.names)
    require_columns(
        [*columns, *filters.columns_of(selection.filter, dataset.schema.names)],
        dataset.schema.names,
    )
    expression = (
        None if selection.filter is None else filters.bind(selection.filter, dataset.schema)
    )
    options = {
        "columns": columns,
        "filter": expression,
        "batch_size": BATCH_ROWS,
        "batch_readahead": 1,
    }

    def read(fragment: Any) -> Reader:
        yield from fragment.to_batches(schema=dataset.schema, use_threads=False, **options)

    def readers() -> Iterator[Reader]:
        # File by file, since a scan of the whole dataset reads a gigabyte ahead.
        try:
            return map(read, dataset.get_fragments(expression))
        except ValueError:  # A dataset that has a filter of its own does not give its fragments.
            return iter([dataset.to_batches(fragment_readahead=1, **options)])

    return Source(pa.schema(map(dataset.schema.field, columns)), readers)
