"""Ten times the summaries, spilled rows or value columns; and the memory of awkward files."""

import functools
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import batchmix as bm

from .harness import Bench, race, report, rows_of, run_python

_LIMIT = "50MB"


def _wide(columns: int, rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    values = {f"v{k}": random.normal(5.0 * random.integers(2, size=rows)) for k in range(columns)}
    return pa.table({"k": random.integers(20, size=rows)} | values)


def _summaries(count: int) -> pa.Table:
    return bm.summarize(rows_of(2000 * count, count), "v", "k", cells=None)


def _work(bench: Bench, scale: int) -> dict[str, Callable[[], object]]:
    wide = _wide(50 * scale, 65_536)
    names, rows = wide.column_names[1:], 2_000_000 * scale
    pq.write_table(widest := _wide(500 * scale, 4096), path := bench.folder / f"wide-{scale}")

    def spilled(size: int) -> Callable[[], object]:
        data = bench.dataset(rows, rows // size)
        return functools.partial(bm.fit, data, "v", "k", method="moments", memory_limit=_LIMIT)

    return {
        "800 summaries with `cells=None`, pooled": functools.partial(
            bm.fit_summaries, _summaries(800 * scale), []
        ),
        f"2 million rows in groups of 4, by moments within {_LIMIT}": spilled(4),
        "The same in groups of 20": spilled(20),
        "500 value columns of parquet, `fit`": functools.partial(
            bm.fit, path, widest.column_names[1:], "k"
        ),
        "50 value columns, `fit`": functools.partial(bm.fit, wide, names, "k"),
        "50 value columns, `predict`": functools.partial(
            bm.predict, wide, bm.fit(wide, names, "k"), names, "k"
        ),
    }


def _seconds_to_stop(line: list[object], after: float) -> float:
    with subprocess.Popen(
        [sys.executable, *map(str, line)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        time.sleep(after)
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
    return time.perf_counter() - start


def _commands(bench: Bench) -> Iterator[tuple[object, ...]]:
    def written(name: str, table: pa.Table) -> Path:
        pq.write_table(table, bench.folder / name, store_schema=False)
        return bench.folder / name

    wide, long = _wide(500, 262_144), rows_of(1_000_000, 100)
    keys = pa.DictionaryArray.from_arrays(
        long["k"].combine_chunks(), [f"{k:04096}" for k in range(100)]
    )
    cases: dict[str, list[object]] = {
        "500 value columns of 262,144 rows": [
            written("wide", wide),
            "--by=k",
            *(f"--value={name}" for name in wide.column_names[1:]),
        ],
        "A million rows with 4 KB keys, and `--where`": [
            written("long", long.set_column(0, "k", keys)),
            "--by=k",
            "--value=v",
            "--where=v > 9 and k != x",
        ],
        "20 million rows in groups of 4, by moments": [
            bench.dataset(20_000_000, 5_000_000),
            "--by=k",
            "--value=v",
            "--method=moments",
        ],
        "800 summaries with `cells=None`, pooled": [
            written("summaries", _summaries(800).set_column(0, "k", [[0] * 800]))
        ],
    }
    for name, flags in cases.items():
        line: list[object] = [
            "-m",
            "batchmix",
            "fit",
            *flags,
            f"--memory-limit={_LIMIT}",
            "-o",
            bench.folder / "a",
        ]
        seconds, peak = run_python(*line)
        yield (
            name,
            seconds,
            peak,
            max(_seconds_to_stop(line, share * seconds) for share in (0.5, 0.75)),
        )


def main(bench: Bench) -> None:
    small, large = _work(bench, 1), _work(bench, 10)
    times = {name: race(small[name], large[name], rounds=2) for name in small}
    report(
        "Ten times the input",
        ("Work", "s", "Ten times, s", "Ratio"),
        ((name, once, tenfold, tenfold / once) for name, (once, tenfold) in times.items()),
    )
    del small, large
    report(
        f"`batchmix fit` within {_LIMIT}",
        ("Input", "s", "Peak MB", "Seconds to obey Ctrl-C"),
        _commands(bench),
    )
