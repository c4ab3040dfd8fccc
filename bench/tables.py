"""Whole fits from parquet, beside DuckDB's power sums and beside merely decoding the files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

import batchmix as bm

from .harness import Bench, agree, race, report

ROWS = 20_000_000
CASES = {
    "1,000 groups": (1000, "shuffled"),
    "200,000 groups": (200_000, "shuffled"),
    "200,000 groups, text keys": (200_000, "text"),
    "200,000 groups, sorted keys": (200_000, "sorted"),
}
POWER_SUMS = ", ".join(f"sum({'*'.join('v' * k)}) AS s{k}" for k in range(1, 7))


def power_sums(folder: str, keys: str = "k") -> pa.Table:
    query = f"SELECT {keys}, count(v) AS n, {POWER_SUMS} FROM read_parquet(?)"
    query += f" GROUP BY {keys} ORDER BY {keys}"
    return pa.table(duckdb.sql(query, params=[f"{folder}/**/*.parquet"]))


def _decode(folder: str) -> None:
    def read(path: Path) -> int:
        return sum(
            map(len, pq.ParquetFile(path, pre_buffer=False).iter_batches(2**17, use_threads=False))
        )

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(read, Path(folder).rglob("*.parquet")))


def check(fits: pa.Table, sums: pa.Table) -> None:
    agree(fits["n"], sums["n"])
    agree(fits["mean"], sums["s1"].to_numpy() / sums["n"].to_numpy())


def _row(name: str, folder: str) -> tuple[object, ...]:
    for method in "moments", "robust":
        check(bm.fit(folder, "v", "k", method=method), power_sums(folder))
    decoding, peer, moments, default = race(
        lambda: _decode(folder),
        lambda: power_sums(folder),
        lambda: bm.fit(folder, "v", "k", method="moments"),
        lambda: bm.fit(folder, "v", "k"),
    )
    return name, decoding, peer, moments, moments / peer, default, default / peer


def main(bench: Bench) -> None:
    columns = (
        "20 million rows",
        "Decoding s",
        "DuckDB s",
        "Moment fit s",
        "Ratio",
        "Default fit s",
        "Ratio",
    )
    report(
        "Parquet", columns, (_row(name, bench.dataset(ROWS, *case)) for name, case in CASES.items())
    )
