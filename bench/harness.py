"""Timing, generated datasets and printing, for all the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .families import varied

_FILE_ROWS = 2_500_000
# A process of its own, since a child's peak memory starts from that of its parent.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def rows_of(count: int, groups: int, seed: int = 0, keys: Any = None) -> pa.Table:
    """Shuffled rows of `k` and `v`, from one varied mixture per group."""
    true, random = varied(np.random.default_rng(groups), groups), np.random.default_rng([1, seed])
    keys = random.integers(groups, size=count) if keys is None else keys
    z = random.standard_normal(count)
    is_first = random.random(count) < true.weight[keys]
    return pa.table(
        {"k": keys, "v": 10 + np.where(is_first, z, true.mean2[keys] + true.std2[keys] * z)}
    )


def with_text_keys(table: pa.Table, prefix: str = "sensor-") -> pa.Table:
    return table.set_column(
        0, "k", pc.binary_join_element_wise(prefix, table["k"].cast(pa.string()), "")
    )


class Bench(NamedTuple):
    folder: Path
    data: Path | None

    def dataset(self, rows: int, groups: int, keys: str = "shuffled") -> str:
        """A partitioned folder, as pyarrow writes it. Keys are shuffled, sorted or text."""
        folder = self.folder / f"{rows}-{groups}-{keys}"
        for part, start in enumerate(() if folder.exists() else range(0, rows, _FILE_ROWS)):
            positions = np.arange(start, min(start + _FILE_ROWS, rows))
            table = rows_of(
                len(positions),
                groups,
                part,
                positions * groups // rows if keys == "sorted" else None,
            )
            (folder / f"part={part}").mkdir(parents=True)
            pq.write_table(
                with_text_keys(table) if keys == "text" else table,
                folder / f"part={part}" / "rows.parquet",
            )
        return str(folder)


def race(*runners: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's best time. They take turns, so that noise falls on all alike, after a warm-up."""
    times = np.empty((rounds + 1, len(runners)))
    for turn, index in np.ndindex(times.shape):
        start = time.perf_counter()
        runners[index]()
        times[turn, index] = time.perf_counter() - start
    return times[1:].min(axis=0).tolist()


def run_python(*arguments: object, **options: Any) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of a Python process."""
    line = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    seconds, peak = subprocess.run(
        line, check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout.split()
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def agree(ours: Any, theirs: Any, rtol: float = 1e-6) -> None:
    np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=rtol, atol=rtol / 100)


def report(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print(f"\n### {title}\n")
    for rows_part in ([columns, ["---"] * len(columns)], rows):
        for row in rows_part:
            print("|", " | ".join(map(text, row)), "|", flush=True)


def prefer_packages_in(folder: Path) -> None:
    """Call this before batchmix is imported."""
    sys.path[:0] = [str(folder), str(folder / "kernels")]
