"""Where a command's tables go: to a file that appears only when complete, or to the terminal."""

import collections
import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from batchmix_kernels.model.columns import STATUSES, TABLE

from ..sources.listing import would_change
from ..tasks import summary_format
from .text import aligned

SHOWN_ROWS = 10
_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 2**20, 2**25
_NOT_KEYS = {*(column.name for column in TABLE), *summary_format.COLUMNS}
_MAIN_RESULTS = (
    "n",
    "status",
    "populations",
    "threshold",
    "weight_high",
    "mean_low",
    "mean_high",
    "valley_depth",
    "p_split",
)


def check_target(target: Path, inputs: Sequence[str]) -> None:
    if target.parts[:1] and target.parts[0].endswith(":"):
        raise ValueError(f"-o takes a local path, not {target}")
    if target.exists() and not target.is_file():
        raise ValueError(f"the output {target} is a folder or a device; name a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"no such folder for the output: {target.parent}")
    if inputs and would_change(inputs, target):
        raise ValueError(
            f"the output {target} would overwrite or join the input; write it elsewhere"
        )


def check_parquet_name(target: Path) -> None:
    if target.suffix.lower() in (".csv", ".tsv", ".json", ".xlsx", ".txt"):
        raise ValueError(f"-o writes parquet, so name the output {target.with_suffix('.parquet')}")


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes `target` if the block ends well."""
    target = target.resolve()
    with tempfile.TemporaryDirectory(prefix=".batchmix-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
        draft.replace(target)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        waiting.append(table)
        size += table.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def write_parquet(tables: Iterable[pa.Table], target: Path) -> int:
    """Returns the number of rows. There must be at least one table, even if it is empty."""
    rows = 0
    with replacing(target) as draft, contextlib.ExitStack() as stack:
        writer = None
        for table in _row_groups(tables):
            if writer is None:
                # Floats seldom repeat, and looking for repeats is most of the cost of writing.
                repeating = [
                    f.name
                    for f in table.schema
                    if not pa.types.is_floating(f.type) and f.name != "summary_sketch"
                ]
                writer = pq.ParquetWriter(draft, table.schema, use_dictionary=repeating)
                stack.enter_context(writer)
            writer.write_table(table, _ROW_GROUP_ROWS)
            rows += len(table)
    return rows


class Preview:
    """The first rows of the tables that pass through, and a count of each status."""

    def __init__(self) -> None:
        self._first: list[pa.Table] = []
        self._statuses: collections.Counter[str] = collections.Counter()
        self.rows = 0

    def watch(self, tables: Iterable[pa.Table], *, has_status: bool) -> Iterator[pa.Table]:
        for table in tables:
            if self.rows < SHOWN_ROWS:
                self._first.append(table.slice(0, SHOWN_ROWS - self.rows))
            self.rows += len(table)
            if has_status:
                self._statuses.update(
                    dict(pair.values() for pair in pc.value_counts(table["status"]).to_pylist())
                )
            yield table

    def table(self, *, is_result: bool) -> str:
        first = pa.concat_tables(self._first)
        names = first.column_names
        if is_result:
            keys = [name for name in names if name not in _NOT_KEYS]
            names = [*keys, *(name for name in _MAIN_RESULTS if name in names)]
        more = f"\n... and {self.rows - len(first):,} more" if self.rows > len(first) else ""
        return aligned({name: first[name].to_pylist() for name in names}) + more

    def statuses(self) -> str:
        return ", ".join(
            f"{self._statuses[s]:,} {s}" for s in reversed(STATUSES) if self._statuses[s]
        )
