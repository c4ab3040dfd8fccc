"""An Arrow IPC file or stream, also known as Feather."""

import contextlib
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ..filters import Filter
from ..source import Reader, Selection, sliced
from .listing import File
from .parquet import blaming

_FILE_MAGIC = b"ARROW1"


class IpcPart:
    is_empty = False

    def __init__(self, file: File, selection: Selection) -> None:
        self.file = file
        with self._opened() as reader:
            self.schema = reader.schema.remove_metadata()

    @contextlib.contextmanager
    def _opened(self, names: Sequence[str] = ()) -> Iterator[pa.RecordBatchReader]:
        with (
            blaming(self.file, "Arrow IPC"),
            self.file.system.open_input_file(self.file.path) as stream,
        ):
            options = pa.ipc.IpcReadOptions(
                included_fields=[self.schema.get_field_index(n) for n in names]
            )
            if stream.read_at(len(_FILE_MAGIC), 0) != _FILE_MAGIC:
                stream.seek(0)
                yield pa.ipc.open_stream(stream, options=options)
                return
            file = pa.ipc.open_file(stream, options=options)
            batches = map(file.get_batch, range(file.num_record_batches))
            yield pa.RecordBatchReader.from_batches(file.schema, batches)

    def pieces(self, bound: Filter | None, schema: pa.Schema) -> dict[int, int | None]:
        return {0: None}

    def read(self, piece: int, names: Sequence[str], use_threads: bool) -> Reader:
        with self._opened(names) as reader:
            yield from sliced(reader)
