"""A fit from CSV beside DuckDB's own GROUP BY, and an AnnData beside its bare matrix."""

import functools
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import anndata
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

import batchmix as bm

from .harness import Bench, race, report, rows_of, run_python, with_text_keys
from .tables import POWER_SUMS, check

_ROWS = 10_000_000


def _csv(bench: Bench, groups: int, copies: int = 1, text: bool = False) -> Path:
    path = bench.folder / f"{groups}-{copies}-{text}.csv"
    if not path.exists():
        table = with_text_keys(rows_of(_ROWS, groups)) if text else rows_of(_ROWS, groups)
        pyarrow.csv.write_csv(pa.concat_tables([table] * copies), path)
    return path


def _small_files(bench: Bench) -> Path:
    (folder := bench.folder / "small").mkdir(exist_ok=True)
    table = rows_of(100_000, 100)
    for k in range(1000):
        pyarrow.csv.write_csv(table.slice(100 * k, 100), folder / f"{k}.csv")
    return folder / "*.csv"


def _text(bench: Bench) -> Iterator[tuple[object, ...]]:
    paths = {
        "10 million rows, 1,000 groups": _csv(bench, 1000),
        "The same with text keys": _csv(bench, 1000, text=True),
        "10 million rows, 100,000 groups": _csv(bench, 100_000),
        "1,000 files of 100 rows": _small_files(bench),
    }
    for name, path in paths.items():
        query = f"SELECT k, count(v) AS n, {POWER_SUMS} FROM read_csv(?) GROUP BY k ORDER BY k"

        def sums(query: str = query, path: Path = path) -> pa.Table:
            return pa.table(duckdb.sql(query, params=[str(path)]))

        check(bm.fit(path, "v", "k"), sums())
        ours, theirs = race(functools.partial(bm.fit, path, "v", "k"), sums, rounds=3)
        yield name, ours, theirs, ours / theirs


def _peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _cells() -> Iterator[tuple[object, ...]]:
    random, shape = np.random.default_rng(0), (200_000, 2000)
    x = sparse.random_array(shape, density=0.05, format="csr", dtype=np.float32, rng=random)
    x.data = 1 + random.poisson(random.lognormal(0, 1, shape[1])[x.indices]).astype(np.float32)
    obs = pd.DataFrame(
        {"sample": pd.Categorical(random.integers(20, size=shape[0]))}, map(str, range(shape[0]))
    )
    works = (
        functools.partial(bm.fit, anndata.AnnData(x, obs), by="sample"),
        functools.partial(bm.fit_array, x, axis=0),
    )
    for name, seconds, work in zip(
        ("`fit` of the AnnData, by sample", "`fit_array`"),
        race(*works, rounds=3),
        works,
        strict=True,
    ):
        yield name, seconds, _peak_megabytes(work)


def main(bench: Bench) -> None:
    report("CSV", ("Input", "batchmix s", "DuckDB s", "Ratio"), _text(bench))
    runs = (
        (
            _ROWS * copies,
            *run_python("-m", "batchmix", "fit", _csv(bench, 1000, copies), "--value=v", "--by=k"),
        )
        for copies in (1, 10)
    )
    report("`batchmix fit` from CSV, 1,000 groups", ("Rows", "s", "Peak MB"), runs)
    report(
        "200,000 cells by 2,000 genes, 5% stored, in 20 samples",
        ("Call", "s", "Peak MB allocated"),
        _cells(),
    )
