"""What one call works with: its threads, its memory, its temporary folder and its progress bar."""

import contextlib
import itertools
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from ...spec.options import Options
from .workers import Workers

_SECONDS_BEFORE_BAR = 0.5


class Workspace(contextlib.ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.workers, self.memory = Workers(options.thread_count), options.memory_bytes
        self._shows_progress = options.progress
        self._folder: Path | None = None
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def spill(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> str:
        """Write an Arrow file that lasts until the call ends."""
        with self._lock:
            if self._folder is None:
                self._folder = Path(
                    self.enter_context(tempfile.TemporaryDirectory(prefix="batchmix-"))
                )
            path = str(self._folder / f"{next(self._numbers)}.arrow")
        try:
            with pa.OSFile(path, "wb") as file, pa.ipc.new_file(file, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        except OSError as error:
            cure = "free some space, point TMPDIR elsewhere or raise memory_limit"
            raise OSError(f"cannot write to {self._folder}: {error}; {cure}") from error
        return path

    @contextlib.contextmanager
    def progress(
        self, step: str, total: int | None, unit: str
    ) -> Iterator[Callable[[int], object]]:
        """Yields a function that any thread can call with the amount that it has done."""
        shown = self._shows_progress
        if not (shown if shown is not None else _someone_is_watching()):
            yield lambda done: None
            return
        from tqdm.auto import tqdm

        delay = 0 if shown else _SECONDS_BEFORE_BAR
        with tqdm(
            desc=step, total=total, unit=unit, unit_scale=True, delay=delay, leave=False
        ) as bar:

            def advance(done: int) -> None:
                with self._lock:
                    bar.update(done)

            yield advance


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def read_spilled(path: str, index: int, start: int = 0, stop: int | None = None) -> pa.RecordBatch:
    """Some rows of one batch. They are copied, since Windows cannot remove a mapped file."""
    with pa.memory_map(path) as file:
        rows = pa.ipc.open_file(file).get_batch(index)[start:stop]
        return pa.concat_batches([rows, rows[:0]])
