from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import batchmix as bm

from .support import assert_same, grouped

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def table(random):
    table = grouped(random)
    return table.append_column(
        "region", pa.array(random.choice(["eu", "us"], len(table)))
    ).append_column("w", pa.repeat(2, len(table)))


def test_rolling_up(table):
    summaries = bm.summarize(table, "v", ["k", "region"], transform="asinh")
    for by in ["k", "region"], ["region"], []:
        assert_same(bm.fit_summaries(summaries, by), bm.fit(table, "v", by, transform="asinh"))
    assert_same(
        bm.fit_summaries(summaries, "k", method="moments"),
        bm.fit(table, "v", "k", transform="asinh", method="moments"),
    )


def test_rolling_up_keeps_variables_apart(table):
    assert_same(
        bm.fit_summaries(bm.summarize(table, ["v", "k"], "region"), []), bm.fit(table, ["v", "k"])
    )


def test_a_range_of_stored_days(table, tmp_path):
    for day in range(3):
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(
            bm.summarize(table.slice(1000 * day, 1000), "v", "k"),
            tmp_path / f"day={day}" / "s.parquet",
        )
    expected = bm.fit(table[1000:3000], "v", "k")
    assert_same(bm.fit_summaries(tmp_path, "k", filter=[("day", ">=", 1)]), expected)
    assert_same(bm.fit_summaries([tmp_path / "day=1", pq.read_table(tmp_path / "day=2")]), expected)
    assert bm.fit_summaries(tmp_path).column_names[:2] == ["k", "day"]


@pytest.mark.parametrize(
    "store",
    [
        lambda path: (
            pd.read_parquet(path)
            .iloc[::-1]
            .sample(frac=1, random_state=0)
            .to_parquet(path.with_name("copy"))
        ),
        lambda path: pl.read_parquet(path).write_parquet(path.with_name("copy")),
        lambda path: (
            pytest.importorskip("dask.dataframe")
            .read_parquet(path)
            .repartition(npartitions=2)
            .to_parquet(path.with_name("copy"))
        ),
    ],
    ids=["pandas", "polars", "dask"],
)
def test_summaries_survive_other_libraries(table, tmp_path, store):
    table = table.set_column(1, "v", pa.array(np.r_[1e300, np.nan, table["v"][2:]]))
    pq.write_table(bm.summarize(table, "v", "k", weight="w"), tmp_path / "original")
    store(tmp_path / "original")
    assert_same(bm.fit_summaries(tmp_path / "copy"), bm.fit(table, "v", "k", weight="w"))


def test_frames_and_streams_of_summaries(table):
    frame = table.to_pandas()
    pd.testing.assert_frame_equal(
        bm.fit_summaries(bm.summarize(frame, "v", "k")), bm.fit(frame, "v", "k")
    )
    assert_same(
        bm.fit_summaries(bm.summarize(table, "v", "k").to_reader(2)), bm.fit(table, "v", "k")
    )
    assert_same(bm.fit_summaries(bm.summarize(table[:0], "v", "k")), bm.fit(table[:0], "v", "k"))


def test_a_key_that_is_text_on_one_side_merges_by_its_text(table):
    as_text = table.set_column(0, "k", table["k"].cast(pa.string()))
    summaries = [bm.summarize(table[:900], "v", "k"), bm.summarize(as_text[900:], "v", "k")]
    assert_same(bm.fit_summaries(summaries), bm.fit(as_text, "v", "k"))


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("k", {"cells": 64}, "differ in cells"),
        ("k", {"method": "moments"}, "differ in cells"),
        ("k", {"transform": "asinh"}, "differ in transform"),
        ("k", {"weight": "w"}, "with a weight"),
        ("region", {}, "differ in keys"),
    ],
)
def test_incompatible_summaries_are_refused(table, by, options, message):
    with pytest.raises(ValueError, match=message):
        bm.fit_summaries([bm.summarize(table, "v", "k"), bm.summarize(table, "v", by, **options)])


def test_rolling_up_needs_the_key_in_every_summary(table):
    with pytest.raises(ValueError, match=r'differ in keys: \["k", "region"\] and \["k"\]'):
        bm.fit_summaries(
            [bm.summarize(table, "v", ["k", "region"]), bm.summarize(table, "v", "k")], "region"
        )


def test_other_refusals(table):
    summaries = bm.summarize(table, "v", "k")

    def changed(name, column):
        return summaries.set_column(summaries.column_names.index(name), name, column)

    sketch = summaries["summary_sketch"]
    for given, options, message in [
        (changed("summary_version", pa.repeat(3, 5)), {}, "version 3.*upgrade"),
        (changed("summary_sketch", pc.utf8_slice_codeunits(sketch, 0, 64)), {}, "damaged"),
        (changed("summary_sketch", pc.utf8_reverse(sketch)), {}, "damaged"),
        (changed("summary_sketch", pc.replace_substring(sketch, "A", "!")), {}, "damaged"),
        (summaries.drop_columns("k"), {}, "no column 'k'"),
        (table, {}, "not summaries"),
        (summaries, {"transform": "log"}, "cannot be changed"),
        (summaries, {"by": "j"}, "no column 'j'"),
        (bm.summarize(table, "v", "k", method="moments"), {}, "method='moments'"),
    ]:
        with pytest.raises(ValueError, match=message):
            bm.fit_summaries(given, **options)
    with pytest.raises(ValueError, match="'min_count' has no meaning for summarize"):
        bm.summarize(table, "v", min_count=3)


def test_what_version_1_stored_still_opens():
    """Never regenerate these files: they stand for what users have kept."""
    rows, fits = STORED / "rows.parquet", pq.read_table(STORED / "fits-1.parquet")
    assert_same(
        bm.fit_summaries(STORED / "summaries-1.parquet", method="likelihood").drop_columns(
            "p_value"
        ),
        fits.drop_columns("p_value"),
        rtol=1e-4,
    )
    fresh = bm.summarize(rows, "v", "k", weight="w", transform="log1p", cells=32)
    # Another machine's log1p may differ in its last digit, which the verdict would see as ties.
    doubled = bm.fit_summaries([STORED / "summaries-1.parquet", fresh], method="likelihood")
    assert_same(bm.fit_summaries(STORED / "summaries-1.parquet"), bm.fit_summaries(fresh), 1e-4)
    assert_same(doubled, bm.fit_summaries([fresh, fresh], method="likelihood"))
    labelled = bm.predict(rows, STORED / "fits-1.parquet", "v", "k", include="threshold")
    assert labelled["is_high"] == pc.greater(labelled["v"], labelled["threshold"])
    assert 0 < pc.mean(labelled["is_high"]).as_py() < 1


def test_what_version_2_stored_still_opens():
    rows = STORED / "rows.parquet"
    options = {"transform": "asinh", "cofactor": 5, "cells": 32}
    stored = STORED / "summaries-2.parquet"
    assert set(pq.read_table(stored)["summary_version"].to_pylist()) == {2}
    assert_same(bm.fit_summaries(stored), bm.fit(rows, "v", "k", **options), 1e-4)
    labelled = bm.predict(rows, STORED / "fits-2.parquet", "v", "k", include="threshold")
    assert labelled["is_high"] == pc.greater(labelled["v"], labelled["threshold"])
    assert 0 < pc.mean(labelled["is_high"]).as_py() < 1
