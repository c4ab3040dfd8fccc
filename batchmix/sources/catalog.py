"""Which parquet files and row groups to read, and the one schema that they add up to.

`pyarrow.dataset` only prunes here, because it would take the first file's schema for all of them.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import require_columns
from . import filters, hive
from .listing import File
from .source import Selection, union_schema

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".csv.gz", ".tsv.gz", ".xlsx")


class Part(NamedTuple):
    file: File
    metadata: pq.FileMetaData
    schema: pa.Schema

    @property
    def names(self) -> list[str]:
        """Its own columns, and those that only its path gives."""
        own = self.schema.names
        return [*own, *(name for name in hive.partition(self.file.path) if name not in own)]


@contextlib.contextmanager
def blaming(file: File) -> Iterator[None]:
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
def opened(file: File, **options: Any) -> Iterator[pq.ParquetFile]:
    with blaming(file), file.system.open_input_file(file.path) as stream:
        # INT96 timestamps overflow as nanoseconds.
        yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)


def _part(file: File) -> Part:
    with opened(file) as parquet:
        return Part(file, parquet.metadata, parquet.schema_arrow.remove_metadata())


def sample_schema(files: Sequence[File]) -> pa.Schema:
    """That of the first file with rows. A bad file is passed over, since a filter may skip it."""
    part = None
    for file in files:
        with contextlib.suppress(ValueError):
            if (part := _part(file)).metadata.num_rows:
                break
    return (part or _part(files[0])).schema


def survey(files: Sequence[File], selection: Selection) -> tuple[list[Part], pa.Schema, list[str]]:
    """The files to read; the schema of what to read from them; and the columns to keep of that."""
    sample, in_paths = sample_schema(files), hive.schema_of(files)
    only_in_paths = pa.schema(field for field in in_paths if field.name not in sample.names)
    filtered_by = filters.columns_of(selection.filter, [*sample.names, *only_in_paths.names])
    if set(filtered_by).intersection(only_in_paths.names):
        files = _in_wanted_partitions(files, sample, only_in_paths, selection.filter)

    parts = [part for part in map(_part, files) if part.metadata.num_rows]
    schemas = [schema for schema, _ in itertools.groupby(part.schema for part in parts)] or [sample]
    stored = list(dict.fromkeys(name for schema in schemas for name in schema.names))
    require_columns(selection.columns, list(dict.fromkeys([*stored, *in_paths.names])))
    for part in parts:
        require_columns([*selection.columns, *filtered_by], part.names, part.file.path)

    kept = selection.among([*stored, *hive.names_below_root(files)])
    needed = list(dict.fromkeys([*kept, *filtered_by]))
    types = union_schema([pa.schema(f for f in schema if f.name in needed) for schema in schemas])
    return (
        parts,
        pa.schema((types if name in stored else in_paths).field(name) for name in needed),
        kept,
    )


def _in_wanted_partitions(
    files: Sequence[File], stored: pa.Schema, in_paths: pa.Schema, given: object
) -> list[File]:
    import pyarrow.dataset as ds

    def guarantee(file: File) -> pc.Expression:
        known = pc.scalar(True)
        for name, text in hive.partition(file.path).items():
            if name in in_paths.names:
                value, column = hive.value(text, in_paths.field(name).type)[0], pc.field(name)
                known &= column == value if value.is_valid else column.is_null()
        return known

    schema = filters.comparable(pa.schema([*stored, *in_paths]))
    # The dataset opens nothing, so each path can be its position.
    positions, guarantees = list(map(str, range(len(files)))), list(map(guarantee, files))
    dataset = ds.FileSystemDataset.from_paths(
        positions, schema, ds.ParquetFileFormat(), files[0].system, guarantees
    )
    return [
        files[int(fragment.path)] for fragment in dataset.get_fragments(filters.bind(given, schema))
    ]


def row_groups(part: Part, schema: pa.Schema, expression: pc.Expression | None) -> Sequence[int]:
    """Those that may hold wanted rows, going by their statistics."""
    if expression is None or not filters.can_trust_statistics(expression, part.schema, schema):
        return range(part.metadata.num_row_groups)
    import pyarrow.dataset as ds

    with blaming(part.file):
        fragment = ds.ParquetFileFormat().make_fragment(part.file.path, part.file.system)
        return [
            group.id for group in fragment.subset(expression, filters.comparable(schema)).row_groups
        ]
