"""Time and peak memory of the command line, as rows grow and under a memory limit."""

import functools
from collections.abc import Iterator

import pyarrow.parquet as pq

import batchmix as bm

from .harness import Bench, agree, race, report, run_python


def _fit(bench: Bench, folder: str, name: str, *flags: str) -> tuple[float, float]:
    line = "-m", "batchmix", "fit", folder, "--value=v", "--by=k", "-o", bench.folder / name, *flags
    return min(run_python(*line) for _ in range(2))


def _rows(bench: Bench) -> Iterator[tuple[object, ...]]:
    for groups, method in (1000, "moments"), (200_000, "moments"), (1000, "likelihood"):
        folders = [bench.dataset(rows, groups) for rows in (20_000_000, 200_000_000)]
        # Timed in this process, since start-up would flatter the ratio.
        small, large = race(
            *(functools.partial(bm.fit, f, "v", "k", method=method) for f in folders), rounds=3
        )
        peaks = [_fit(bench, folder, "a", f"--method={method}")[1] for folder in folders]
        yield (
            f"{groups:,} groups, {method}: 20 against 200 million rows",
            small,
            peaks[0],
            large,
            peaks[1],
            large / small,
        )
    folder = bench.dataset(60_000_000, 3_000_000)
    free, limited = _fit(bench, folder, "a"), _fit(bench, folder, "b", "--memory-limit=500MB")
    for name in "k", "n", "threshold":
        agree(*(pq.read_table(bench.folder / output, columns=[name])[name] for output in "ab"))
    yield (
        "60 million rows, 3 million groups: no limit against 500MB",
        *free,
        *limited,
        limited[0] / free[0],
    )


def main(bench: Bench) -> None:
    report(
        "Memory",
        ("Runs", "First s", "First MB", "Second s", "Second MB", "Time ratio"),
        _rows(bench),
    )
