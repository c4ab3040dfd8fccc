"""Parquet files as a source: each one's own schema is checked, and each row group is a reader.

`pyarrow.dataset` only prunes. Its scanner reads a gigabyte ahead, and takes the first file's
schema for all of them.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..arrow import common_type, is_text, repeated
from ..errors import require_columns
from . import filters, hive
from .listing import File, PathLike, list_files
from .source import BATCH_ROWS, Reader, Selection, Source, conformed, union_schema

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".csv.gz", ".tsv.gz", ".xlsx")
_BUFFER_BYTES = 2**20
# A text column that is stored in fewer bytes per row than this is read as its dictionary.
_DICTIONARY_BYTES_PER_ROW = 2.5


class _Part(NamedTuple):
    file: File
    partition: dict[str, str | None]
    metadata: pq.FileMetaData
    schema: pa.Schema


@contextlib.contextmanager
def _blaming(file: File) -> Iterator[None]:
    try:
        yield
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except (OSError, pa.ArrowException) as error:
        if file.path.lower().endswith(_TEXT_SUFFIXES):
            cure = "read a CSV or similar file with pandas, polars or DuckDB, and pass the frame"
            raise ValueError(f"{file.path} is not parquet; {cure}") from None
        reason = " ".join(str(error).split())
        raise ValueError(f"{file.path} is damaged or is not parquet: {reason}") from None


@contextlib.contextmanager
def _opened(file: File, **options: Any) -> Iterator[pq.ParquetFile]:
    with _blaming(file), file.system.open_input_file(file.path) as stream:
        # INT96 timestamps overflow as nanoseconds.
        yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)


def _part(file: File, partition: dict[str, str | None]) -> _Part:
    with _opened(file) as parquet:
        return _Part(file, partition, parquet.metadata, parquet.schema_arrow.remove_metadata())


def _sample_schema(files: Sequence[File]) -> pa.Schema:
    """The schema of the first file that has rows. A bad file matters only if no filter skips it."""
    found = []
    for file in files:
        with contextlib.suppress(ValueError):
            found.append(_part(file, {}))
            if found[-1].metadata.num_rows:
                break
    return (found[-1] if found else _part(files[0], {})).schema


def column_names(paths: PathLike | Sequence[PathLike]) -> list[str]:
    return _sample_schema(list_files(paths)).names


def open_parquet(paths: PathLike | Sequence[PathLike], selection: Selection) -> Source:
    files = list_files(paths)
    sample = _sample_schema(files)
    in_paths = hive.partition_names(files, below_root=False)
    filtered_by = filters.columns_of(
        selection.filter, list(dict.fromkeys([*sample.names, *in_paths]))
    )
    asked = (
        hive.partition_names(files, below_root=True)
        if selection.columns is None
        else selection.columns
    )
    partitions = hive.partitions(files, {*asked, *filtered_by})
    inferred = {
        name: hive.inferred_type([partition.get(name) for partition in partitions])
        for name in in_paths
        if name in (*asked, *filtered_by) and name not in sample.names
    }
    chosen = list(zip(files, partitions, strict=True))
    known = pa.schema([*sample, *inferred.items()])
    if selection.filter is not None and inferred.keys() & filtered_by:
        chosen = _in_wanted_partitions(
            chosen, known, inferred, filters.bind(selection.filter, known)
        )

    parts = [
        part for file, partition in chosen if (part := _part(file, partition)).metadata.num_rows
    ]
    stored = list({id(s): s for s in _distinct_schemas(parts)}.values()) or [sample]
    if selection.columns is None:
        columns = [*dict.fromkeys(name for schema in stored for name in schema.names)]
        columns += [name for name in inferred if name in asked and name not in columns]
    else:
        columns = list(selection.columns)
        require_columns(
            columns, list(dict.fromkeys([*(n for s in stored for n in s.names), *in_paths]))
        )
    needed = list(dict.fromkeys([*columns, *filtered_by]))
    for part in parts:
        present = [
            *part.schema.names,
            *(name for name in part.partition if name not in part.schema.names),
        ]
        require_columns(
            filtered_by if selection.columns is None else needed, present, part.file.path
        )
    kinds = union_schema(
        [pa.schema(field for field in schema if field.name in needed) for schema in stored]
    )
    schema = pa.schema(
        (
            name,
            common_type(
                name, [kinds.field(name).type] if name in kinds.names else [inferred[name]]
            ),
        )
        for name in needed
    )
    expression = None if selection.filter is None else filters.bind(selection.filter, schema)
    groups = [(part, index) for part in parts for index in _row_groups(part, schema, expression)]
    in_parallel = len(groups) < selection.threads

    def read(part: _Part, index: int) -> Reader:
        for batch in _read(part, index, schema, selection.numbers, in_parallel):
            yield from [batch] if expression is None else filters.kept(batch, expression, columns)

    rows = sum(part.metadata.row_group(index).num_rows for part, index in groups)
    return Source(
        pa.schema(map(schema.field, columns)), lambda: (read(*group) for group in groups), rows
    )


def _distinct_schemas(parts: Sequence[_Part]) -> Iterator[pa.Schema]:
    previous = None
    for part in parts:
        if previous is None or part.schema != previous:
            yield (previous := part.schema)


@functools.lru_cache(maxsize=4096)
def _partition_value(text: str | None, kind: pa.DataType) -> pa.Array:
    return pa.array([text], pa.string()).cast(kind)


def _in_wanted_partitions(
    chosen: list[tuple[File, dict[str, str | None]]],
    schema: pa.Schema,
    inferred: dict[str, pa.DataType],
    expression: Any,
) -> list[tuple[File, dict[str, str | None]]]:
    import pyarrow.dataset as ds

    def guarantee(partition: dict[str, str | None]) -> Any:
        known = ds.scalar(True)
        for name in inferred.keys() & partition.keys():
            value, column = _partition_value(partition[name], inferred[name])[0], ds.field(name)
            known &= column == value if value.is_valid else column.is_null()
        return known

    guarantees = [guarantee(partition) for _, partition in chosen]
    # The dataset opens nothing, so each path can be its position.
    positions = list(map(str, range(len(chosen))))
    dataset = ds.FileSystemDataset.from_paths(
        positions,
        filters.comparable(schema),
        ds.ParquetFileFormat(),
        chosen[0][0].system,
        guarantees,
    )
    return [chosen[int(fragment.path)] for fragment in dataset.get_fragments(expression)]


def _row_groups(part: _Part, schema: pa.Schema, expression: Any) -> Sequence[int]:
    """Those that may hold wanted rows, going by their statistics."""
    everything = range(part.metadata.num_row_groups)
    if expression is None or not filters.can_trust_statistics(expression, part.schema, schema):
        return everything
    import pyarrow.dataset as ds

    with _blaming(part.file):
        fragment = ds.ParquetFileFormat().make_fragment(part.file.path, part.file.system)
        return [
            group.id for group in fragment.subset(expression, filters.comparable(schema)).row_groups
        ]


def _read(
    part: _Part, index: int, schema: pa.Schema, numbers: Sequence[str], in_parallel: bool
) -> Reader:
    names = [name for name in schema.names if name in part.schema.names]
    group = part.metadata.row_group(index)
    texts = {name for name in names if is_text(part.schema.field(name).type)}
    chunks = map(group.column, range(group.num_columns if texts else 0))
    small = _DICTIONARY_BYTES_PER_ROW * group.num_rows
    encoded = [
        c.path_in_schema
        for c in chunks
        if c.path_in_schema in texts and c.total_uncompressed_size < small
    ]
    from_path = {
        name: _partition_value(text, filters.comparable(schema).field(name).type)
        for name, text in part.partition.items()
        if name not in names
    }
    options = {
        "buffer_size": _BUFFER_BYTES,
        "pre_buffer": False,
        "page_checksum_verification": True,
    }
    with _opened(part.file, metadata=part.metadata, read_dictionary=encoded, **options) as parquet:
        for batch in parquet.iter_batches(BATCH_ROWS, [index], names, use_threads=in_parallel):
            columns = {name: batch.column(name) for name in names}
            columns |= {name: repeated(value, len(batch)) for name, value in from_path.items()}
            try:
                batch = conformed(columns, len(batch), schema, numbers)
            except ValueError as error:
                raise ValueError(f"in {part.file.path}, {error}") from None
            yield batch
