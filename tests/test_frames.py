"""Each kind of frame, in and out."""

import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import batchmix as bm

from .support import assert_same, grouped

FRAMES = {
    "batch": (lambda t: t.to_batches()[0], pa.Table),
    "stream": (lambda t: t.to_reader(100), pa.Table),
    "dataset": (ds.dataset, pa.Table),
    "filtered dataset": (lambda t: ds.dataset(t).filter(pc.field("k") < 99), pa.Table),
    "duckdb": (lambda t: duckdb.connect().from_arrow(t), pa.Table),
    "pandas": (lambda t: t.to_pandas(), pd.DataFrame),
    "polars": (pl.DataFrame, pl.DataFrame),
    "lazy polars": (lambda t: pl.DataFrame(t).lazy(), pl.DataFrame),
}


@pytest.mark.parametrize("name", FRAMES)
def test_every_kind_of_frame(random, name):
    table, (make, kind) = grouped(random), FRAMES[name]
    expected, fits = bm.fit(table, "v", "k"), bm.fit(make(table), "v", "k")
    assert isinstance(fits, kind)
    assert_same(pa.table(fits), expected)
    for wanted in (
        [("k", "in", [1, 3])],
        (pc.field("k") == 1) | (pc.field("k") == 3),
        [[("k", "=", "1")], [("k", "==", 3)]],
    ):
        assert_same(
            pa.table(bm.fit(make(table), "v", filter=wanted)),
            bm.fit(table.filter(pc.field("k").isin([1, 3])), "v"),
        )
    labelled = bm.predict(make(table), fits, "v", "k")
    assert isinstance(labelled, kind)
    assert_same(pa.table(labelled), bm.predict(table, expected, "v", "k"))


@pytest.mark.parametrize(
    "keys",
    [
        pd.array([2**53 + 1, 2**53 + 2, None], "Int64"),
        pd.array([1, 2, None], "int32[pyarrow]"),
        pd.Categorical(["a", "b", None], ["z", "b", "a"]),
        pd.Categorical(["b", "a", None], ["z", "b", "a"], ordered=True),
        pd.cut([5, 15, 99], [2, 10, 20]),
        pd.to_datetime(["2026-10-25 00:30Z", "2026-10-25 01:30Z", None]).tz_convert("Europe/Paris"),
        pd.PeriodIndex(["2026-01", "2026-02", None], freq="M"),
        pd.array(["a", "b", None], "string"),
        pd.Series(["a", "b", None], dtype=object),
        pd.Series([dt.date(2026, 1, 1), dt.date(2026, 1, 2), None]),
        pd.array([False, True, None], "boolean"),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_pandas_keeps_its_key_types(keys):
    frame = pd.DataFrame({"k": keys, "v": [0, 1, 2], "unused": [object()] * 3}).iloc[[2, 1, 0, 1]]
    fits = bm.fit(frame, "v", "k")
    pd.testing.assert_series_equal(fits["k"], pd.Series(keys, name="k"))
    labelled = bm.predict(frame, fits, "v", "k", include="mean")
    assert labelled["mean"].to_dict() == frame["v"].to_dict()
    assert list(frame) == ["k", "v", "unused"]


def test_a_pandas_key_in_the_index(random):
    frame = grouped(random).to_pandas()
    pd.testing.assert_frame_equal(bm.fit(frame.set_index("k"), "v", "k"), bm.fit(frame, "v", "k"))


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["c", "a", "b"])], ids=str)
def test_polars_keeps_its_key_types(kind):
    frame = pl.DataFrame({"^k$": pl.Series(["b", None, "a", "b"], dtype=kind), "v": [1, 2, 3, 1]})
    fits = bm.fit(frame, "v", "^k$")
    assert (fits.schema["^k$"], fits.to_series().to_list(), fits["mean"].to_list()) == (
        kind,
        ["a", "b", None],
        [3, 1, 2],
    )


@pytest.mark.parametrize(
    "column", [np.ones(3), pd.Series([1.0]), pl.Series([1.0]), pa.chunked_array([[1.0]])]
)
def test_a_single_column_is_sent_to_fit_array(column):
    with pytest.raises(TypeError, match="use fit_array"):
        bm.fit(column, "v")
