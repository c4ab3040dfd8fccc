"""Parquet files as a source, in which each row group is a reader.

Arrow's own scanner is not used, because it reads a gigabyte ahead.
"""

from collections.abc import Sequence

import pyarrow as pa

from ..columnar.arrow import is_text, repeated, workable_type
from . import catalog, filters, hive
from .catalog import Part
from .listing import PathLike, list_files
from .source import BATCH_ROWS, Reader, Selection, Source, conformed

_READING = {"buffer_size": 2**20, "pre_buffer": False, "page_checksum_verification": True}
# A text column that is stored in fewer bytes per row than this is read as its dictionary.
_DICTIONARY_BYTES_PER_ROW = 2.5


def column_names(paths: PathLike | Sequence[PathLike]) -> list[str]:
    return catalog.sample_schema(list_files(paths)).names


def open_parquet(paths: PathLike | Sequence[PathLike], selection: Selection) -> Source:
    parts, schema, kept = catalog.survey(list_files(paths), selection)
    expression = None if selection.filter is None else filters.bind(selection.filter, schema)
    groups = [
        (part, index) for part in parts for index in catalog.row_groups(part, schema, expression)
    ]
    # With too few row groups to go round, Arrow's threads share out the columns.
    use_threads = len(groups) < selection.threads

    def read(part: Part, index: int) -> Reader:
        for batch in _read(part, index, schema, selection.numbers, use_threads):
            yield from [batch] if expression is None else filters.kept(batch, expression, kept)

    rows = sum(part.metadata.row_group(index).num_rows for part, index in groups)
    return Source(
        pa.schema(map(schema.field, kept)), lambda: (read(*group) for group in groups), rows
    )


def _worth_a_dictionary(part: Part, index: int, names: Sequence[str]) -> list[str]:
    texts = {name for name in names if is_text(part.schema.field(name).type)}
    group = part.metadata.row_group(index)
    chunks = map(group.column, range(group.num_columns if texts else 0))
    small = _DICTIONARY_BYTES_PER_ROW * group.num_rows
    return [
        c.path_in_schema
        for c in chunks
        if c.path_in_schema in texts and c.total_uncompressed_size < small
    ]


def _read(
    part: Part, index: int, schema: pa.Schema, numbers: Sequence[str], use_threads: bool
) -> Reader:
    stored = [name for name in schema.names if name in part.schema.names]
    in_path = {
        n: text
        for n, text in hive.partition(part.file.path).items()
        if n in schema.names and n not in stored
    }
    options = {
        "metadata": part.metadata,
        "read_dictionary": _worth_a_dictionary(part, index, stored),
    }
    with catalog.opened(part.file, **options, **_READING) as parquet:
        for batch in parquet.iter_batches(BATCH_ROWS, [index], stored, use_threads=use_threads):
            try:
                columns = {name: batch.column(name) for name in stored}
                for name, text in in_path.items():
                    value = hive.value(text, workable_type(schema.field(name).type))
                    columns[name] = repeated(value, len(batch))
                batch = conformed(columns, len(batch), schema, numbers)
            except ValueError as error:
                raise ValueError(f"in {part.file.path}, {error}") from None
            yield batch
