"""Each kind of frame beside an Arrow table, `predict` beside polars, and the use of all cores."""

import functools
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds

import batchmix as bm

from .harness import Bench, agree, race, report, rows_of, with_text_keys

ROWS, GROUPS = 10_000_000, 50_000


def _kinds(label: str, table: pa.Table) -> tuple[object, ...]:
    polars = pl.DataFrame(table)
    frames = table, table.to_pandas(), polars, polars.lazy(), ds.dataset(table)
    for frame in frames:
        agree(bm.fit(frame, "v", "k")["mean"], bm.fit(table, "v", "k")["mean"])
    runners = [functools.partial(bm.fit, frame, "v", "k") for frame in frames]
    arrow, *others = race(*runners, lambda: bm.fit(table.to_reader(), "v", "k"), rounds=3)
    return label, arrow, *(seconds / arrow for seconds in others)


def _predict(label: str, table: pa.Table) -> tuple[object, ...]:
    rows = pl.DataFrame(table)
    fits = bm.fit(rows, "v", "k")

    def log_density(side: str) -> pl.Expr:
        z = (pl.col("v") - pl.col(f"mean_{side}")) / pl.col(f"std_{side}")
        return pl.col(f"peak_{side}") - 0.5 * z * z

    def in_polars() -> pl.DataFrame:
        peaks = (
            (pl.col(f"weight_{s}") / pl.col(f"std_{s}")).log().alias(f"peak_{s}")
            for s in ("low", "high")
        )
        joined = rows.lazy().join(
            fits.lazy().with_columns(peaks), "k", "left", maintain_order="left"
        )
        p_high = 1 / (1 + (log_density("low") - log_density("high")).exp())
        return joined.select(
            "k", "v", p_high=p_high, is_high=pl.col("v") > pl.col("threshold")
        ).collect()

    ours, theirs = bm.predict(rows, fits, "v", "k"), in_polars()
    assert ours["is_high"].equals(theirs["is_high"])
    assert np.nanmedian(abs(ours["p_high"] - theirs["p_high"])) < 1e-12
    seconds, peer = race(lambda: bm.predict(rows, fits, "v", "k"), in_polars)
    return label, seconds, peer, seconds / peer


def _cores() -> Iterator[tuple[object, ...]]:
    random = np.random.default_rng(0)
    skewed = random.integers(1, 10_000, 20_000_000) * (random.random(20_000_000) < 0.5)
    for label, table, by in (
        (
            "One group of 100 million rows",
            pa.concat_tables(rows_of(10_000_000, 1, seed) for seed in range(10)),
            None,
        ),
        ("One key holds half of 20 million rows", rows_of(len(skewed), 10_000, keys=skewed), "k"),
    ):
        one, every = race(
            *(functools.partial(bm.fit, table, "v", by, threads=t) for t in (1, None)), rounds=3
        )
        yield label, one, every, one / every


def main(_: Bench) -> None:
    table = rows_of(ROWS, GROUPS)
    tables = ("Integer keys", table), ("Text keys", with_text_keys(table))
    columns = (
        "10 million rows, 50,000 groups",
        "Arrow table s",
        "pandas",
        "polars",
        "Lazy polars",
        "Dataset",
        "Stream",
    )
    report(
        "Kinds of frame, as ratios to the Arrow table", columns, (_kinds(*one) for one in tables)
    )
    report(
        "predict",
        ("10 million rows", "batchmix s", "polars s", "Ratio"),
        (_predict(*one) for one in tables),
    )
    report("Use of all cores", ("Table", "One thread s", "All cores s", "Scaling"), _cores())
