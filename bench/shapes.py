"""Awkward shapes of table, and the calls that the other benchmarks leave out."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

import batchmix as bm

from .families import varied
from .harness import Bench, race, report, rows_of, run_python, with_text_keys
from .tables import check, power_sums

ROWS = 10_000_000


def _tables() -> Iterator[tuple[str, pa.Table, dict[str, Any]]]:
    random, plain = np.random.default_rng(5), rows_of(ROWS, 20_000)

    def with_values(values: Any) -> pa.Table:
        return plain.set_column(1, "v", pa.array(values))

    yield "Groups of 500", plain, {}
    yield "Groups of 12", rows_of(ROWS, ROWS // 12), {}
    yield "One group", rows_of(ROWS, 1), {}
    yield "Zipf keys", rows_of(ROWS, 100_000, keys=random.zipf(1.2, ROWS) % 100_000), {}
    yield (
        "Scattered 64-bit keys",
        plain.set_column(0, "k", pa.array(random.integers(2**62, size=20_000)).take(plain["k"])),
        {},
    )
    yield (
        "70-byte text keys",
        with_text_keys(plain, "/api/v2/customers/accounts/transactions/by-reference/identifier/"),
        {},
    )
    regions = pa.array(["eu", "us", "asia"]).take(random.integers(3, size=ROWS))
    yield "Integer and text keys", plain.append_column("j", regions), {"by": ["k", "j"]}
    yield "Tied values", with_values(plain["v"].to_numpy().round()), {}
    yield "Cauchy values", with_values(random.standard_cauchy(ROWS)), {}
    yield (
        "Weights",
        plain.append_column("w", pa.array(random.integers(1, 5, ROWS))),
        {"weight": "w"},
    )
    yield "10,000 files", plain, {"files": 10_000}
    yield "One row group", plain, {"files": 1}


def awkward_datasets(bench: Bench) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each table's name, its folder of parquet, and the options that it is fitted with."""
    for number, (name, table, options) in enumerate(_tables()):
        folder, size = bench.folder / f"shape-{number}", ROWS // options.pop("files", 10)
        for start in () if folder.exists() else range(0, ROWS, size):
            folder.mkdir(exist_ok=True)
            pq.write_table(
                table.slice(start, size), folder / f"{start}.parquet", row_group_size=size
            )
        yield name, str(folder), {"by": ["k"]} | options


def _table_row(name: str, folder: str, options: dict[str, Any]) -> tuple[object, ...]:
    peer = functools.partial(power_sums, folder, ", ".join(options["by"]))
    check(bm.fit(folder, "v", options["by"]), peer())
    fit = functools.partial(bm.fit, folder, "v", **options)
    sums, moments, default = race(peer, lambda: fit(method="moments"), fit, rounds=2)
    return name, sums, moments / sums, default / sums


def _calls(bench: Bench) -> Iterator[tuple[object, ...]]:
    random, table = np.random.default_rng(6), rows_of(ROWS, 50_000)
    x, moments = varied(random, 50_000).sample(random, 200), varied(random, 50_000).moments()
    by_column, small = np.ascontiguousarray(x.T), rows_of(200, 1)
    matrix = sparse.random_array((50_000, 20_000), density=0.01, format="csr", rng=random)
    summaries = bm.summarize(table, "v", "k")
    fits = bm.fit(table, "v", "k")
    limits = tuple(np.quantile(table["v"], [0.05, 0.95]).tolist())
    by_row = bm.fit_array(x)
    small_frame = small.to_pandas()
    folder = bench.dataset(ROWS, 50_000)
    kept = bench.folder / "fits.parquet"
    output = bench.folder / "out.parquet"
    pq.write_table(fits, kept)

    def command(name: str, *flags: object) -> Callable[[], object]:
        return lambda: run_python("-m", "batchmix", name, folder, "--value=v", "--by=k", *flags)

    calls: dict[str, Callable[[], object]] = {
        "`fit`, Arrow table": lambda: bm.fit(table, "v", "k"),
        "`fit`, `std_errors`": lambda: bm.fit(table, "v", "k", std_errors=True),
        "`fit`, `equal_variance`": lambda: bm.fit(table, "v", "k", equal_variance=True),
        "`fit`, `transform`": lambda: bm.fit(table, "v", "k", transform="asinh"),
        "`fit`, `components=3`": lambda: bm.fit(table, "v", "k", components=3),
        "`fit`, `components=range(1, 5)`": lambda: bm.fit(table, "v", "k", components=range(1, 5)),
        '`fit`, `components="auto"`': lambda: bm.fit(table, "v", "k", components="auto"),
        "`fit`, `limits`": lambda: bm.fit(table, "v", "k", limits=limits),
        "`fit`, likelihood": lambda: bm.fit(table, "v", "k", method="likelihood"),
        "`fit`, moments": lambda: bm.fit(table, "v", "k", method="moments"),
        "`fit_array`": lambda: bm.fit_array(x),
        "`fit_array`, moments": lambda: bm.fit_array(x, method="moments"),
        "`fit_array`, `axis=0`": lambda: bm.fit_array(by_column, axis=0),
        "`fit_array`, sparse, 99% zeros": lambda: bm.fit_array(matrix),
        "`predict_array`": lambda: bm.predict_array(x, by_row),
        "`fit_moments`": lambda: bm.fit_moments(moments, 200),
        "`solutions`": lambda: bm.solutions(moments),
        "`summarize`": lambda: bm.summarize(table, "v", "k"),
        "`fit_summaries`": lambda: bm.fit_summaries(summaries),
        "`plot`": lambda: bm.plot(table, fits, "v", "k"),
        "`batchmix fit`": command("fit", "-o", output),
        "`batchmix summarize`": command("summarize", "-o", output),
        "`batchmix predict`": command("predict", "--fits", kept, "-o", output),
        "`batchmix plot`": command("plot", "--fits", kept, "-o", output.with_suffix(".png")),
        "`batchmix demo` (its own 2 million rows)": lambda: run_python("-m", "batchmix", "demo"),
        "`fit`, Arrow table of 200 rows": lambda: bm.fit(small, "v", "k"),
        "`fit`, pandas frame of 200 rows": lambda: bm.fit(small_frame, "v", "k"),
    }
    for name, call in calls.items():
        yield name, 1e3 * race(call, rounds=2)[0]


def main(bench: Bench) -> None:
    columns = "10 million rows of parquet", "DuckDB s", "Moment fit ratio", "Default fit ratio"
    report("Awkward tables", columns, (_table_row(*case) for case in awkward_datasets(bench)))
    report("Every call", ("10 million values in 50,000 groups", "ms"), _calls(bench))
