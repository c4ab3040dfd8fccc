"""A parquet file, whose pieces are its row groups.

Arrow's own scanner is not used, because it reads a gigabyte ahead.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...columnar.arrow import is_text
from ..filters import Filter, skipping
from ..source import Reader, Selection, batch_rows
from .listing import File

# A larger page is read without a copy. A remote file needs few requests instead.
_LOCAL_BUFFER, _REMOTE_BUFFER = 2**16, 2**20
_READING = {"pre_buffer": False, "page_checksum_verification": True}
# Text is read as its dictionary if it takes at most so many bytes a row, besides one such page.
_DICTIONARY_BYTES_PER_ROW, _DICTIONARY_PAGE = 2.5, 2**21
_SHORT_TEXT_BYTES = 64


@contextlib.contextmanager
def blaming(file: File, expected: str) -> Iterator[None]:
    try:
        yield
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except (OSError, pa.ArrowException) as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"{file.path} is damaged or is not {expected}: {reason}") from None


class ParquetPart:
    def __init__(self, file: File, selection: Selection) -> None:
        self.file = file
        with self._opened() as parquet:
            self.metadata, self.schema = parquet.metadata, parquet.schema_arrow.remove_metadata()
        # INT96 values are instants, though pyarrow gives them no zone.
        for place, field in enumerate(self.schema):
            if field.type == pa.timestamp("us") and field.name in self._int96_columns():
                self.schema = self.schema.set(place, field.with_type(pa.timestamp("us", "UTC")))

    def _int96_columns(self) -> list[str]:
        return [column.path for column in self.metadata.schema if column.physical_type == "INT96"]

    @contextlib.contextmanager
    def _opened(self, **options: Any) -> Iterator[pq.ParquetFile]:
        with (
            blaming(self.file, "parquet"),
            self.file.system.open_input_file(self.file.path) as stream,
        ):
            # INT96 timestamps overflow as nanoseconds.
            yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)

    @property
    def is_empty(self) -> bool:
        return not self.metadata.num_rows

    def pieces(self, bound: Filter | None, schema: pa.Schema) -> dict[int, int | None]:
        groups = skipping.row_groups(bound, self.metadata, self.schema, schema)
        return {index: self.metadata.row_group(index).num_rows for index in groups}

    def read(self, piece: int, names: Sequence[str], use_threads: bool) -> Reader:
        group = self.metadata.row_group(piece)
        texts = {name for name in names if is_text(self.schema.field(name).type)}
        chunks = map(group.column, range(group.num_columns if texts else 0))
        sizes = {c.path_in_schema: c for c in chunks if c.path_in_schema in texts}
        encoded = [name for name, chunk in sizes.items() if _is_worth_a_dictionary(chunk)]
        nbytes = 8 * len(names) * group.num_rows + sum(
            c.total_uncompressed_size for c in sizes.values()
        )
        buffer = _LOCAL_BUFFER if self.file.system.type_name == "local" else _REMOTE_BUFFER
        options = _READING | {"buffer_size": buffer, "read_dictionary": encoded}
        with self._opened(metadata=self.metadata, **options) as parquet:
            rows = batch_rows(group.num_rows, nbytes)
            yield from parquet.iter_batches(rows, [piece], names, use_threads=use_threads)


def _is_worth_a_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """If it has few entries; or if they may be long, so that decoding could multiply its size."""
    spare = chunk.total_uncompressed_size - _DICTIONARY_BYTES_PER_ROW * chunk.num_values
    if spare < 0 or spare > _DICTIONARY_PAGE or not chunk.has_dictionary_page:
        return spare < 0
    statistics = chunk.statistics
    return not (
        statistics and statistics.has_min_max and len(statistics.max_raw) < _SHORT_TEXT_BYTES
    )
