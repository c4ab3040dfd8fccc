"""Rows are labelled by their own fit or not at all; and keys as people have them."""

import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batchmix as bm

from .support import assert_same, command, grouped, mixture


def keyed(keys):
    """Each key has a cut of its own, so a label shows whose fit made it."""
    rows = np.repeat(np.arange(len(keys)), 20)
    return pa.table({"k": keys.take(rows), "v": 100.0 * rows + np.tile([0, 10], 10 * len(keys))})


def cuts(data, fits, by="k"):
    return bm.predict(data, fits, "v", by, include="threshold")["threshold"].to_pylist()[::20]


NIGHT = pa.array(
    [dt.datetime(2026, 10, 25, h, tzinfo=dt.UTC) for h in (0, 1)],
    pa.timestamp("us", "Europe/Paris"),
)


@pytest.mark.parametrize(
    ("in_fits", "in_data", "expected"),
    [
        (pa.array([0.1, 0.7]), pa.array([0.1, 0.7], pa.float32()), [5, 105]),
        (pa.array([0.1, 0.7], pa.float32()), pa.array([0.1, 0.7]), [5, 105]),
        (pa.array(["01", "x"]), pa.array([1, None]), [5, None]),
        (pa.array(["007", "7"]), pa.array([7, 8]), [105, None]),
        (pa.array([7, None]), pa.array(["007", None]), [None, 105]),
        (pa.array([1.0, 2.5]), pa.array([1, 2]), [5, None]),
        (pa.array([-1, 3]), pa.array([2**64 - 1, 3], pa.uint64()), [None, 105]),
        (pa.array(["2026-10-25 02:00:00+02:00", "2026-10-25 02:00:00+01:00"]), NIGHT, [5, 105]),
        (NIGHT.cast(pa.timestamp("ns", "UTC")), NIGHT, [5, 105]),
        (pa.array(["True", "False"]), pa.array([False, True]), [105, 5]),
    ],
)
def test_keys_meet_across_types(in_fits, in_data, expected):
    assert cuts(keyed(in_data), bm.fit(keyed(in_fits), "v", "k")) == expected


def test_fits_that_cannot_be_meant_are_refused_and_no_match_is_told():
    rows = keyed(NIGHT)
    with pytest.raises(ValueError, match="cast it to one type"):
        cuts(rows, bm.fit(keyed(NIGHT.cast(pa.timestamp("us"))), "v", "k"))
    with pytest.warns(UserWarning, match="no row has a key of the fits") as caught:
        cuts(keyed(pa.array(["a"])), bm.fit(keyed(pa.array(["b"])), "v", "k"))
    assert [warning.filename for warning in caught] == [__file__]
    rows = rows.append_column("u", rows["v"])
    with pytest.raises(ValueError, match="the fallback came from one column"):
        bm.predict(rows, bm.fit(rows, ["v", "u"], "k"), ["v", "u"], "k", fallback=bm.fit(rows, "v"))


def test_each_fit_has_its_own_transform(random):
    parts = [pa.table({"k": [k] * 400, "v": np.exp(mixture(random, 400) / 4)}) for k in range(3)]
    options = {}, {"transform": "log"}, {"transform": "asinh", "cofactor": 5}
    fits = [
        bm.fit(part, "v", "k", always_cut=True, **one)
        for part, one in zip(parts, options, strict=True)
    ]
    together = pa.concat_tables(fits, promote_options="permissive")
    expected = pa.concat_tables(
        bm.predict(part, fit, "v", "k") for part, fit in zip(parts, fits, strict=True)
    )
    assert bm.predict(pa.concat_tables(parts), together, "v", "k") == expected


@pytest.mark.parametrize("name", ["status", "n", "transform", "populations", "variable"])
def test_a_key_with_the_name_of_a_result(name):
    rows = keyed(pa.array(["log", "b"])).rename_columns([name, "v"])
    value = ["v"] if name == "variable" else "v"
    fits = bm.fit(rows, value, name)
    assert fits[f"{name}_key"].to_pylist() == ["b", "log"]
    assert cuts(rows, fits, name) == [5, 105]
    assert_same(bm.fit_summaries(bm.summarize(rows, value, name)), fits)
    assert (
        bm.fit(rows.to_pandas().astype({name: "category"}), value, name)[f"{name}_key"].dtype
        == "category"
    )
    assert bm.plot(rows, fits, "v", name).axes[0].get_title().startswith(f"{name} = b")


@pytest.mark.parametrize("every", ["15m", "1h", "6h", "1d", "1w", "1mo"])
@pytest.mark.parametrize("day", ["2026-03-27", "2026-10-23"])
def test_time_buckets_across_a_change_of_the_clocks(random, tmp_path, every, day):
    times = pd.Series(pd.date_range(day, periods=6000, freq="1min", tz="Europe/Paris", unit="us"))
    rows = pl.DataFrame(pd.DataFrame({"t": times, "v": np.tile([0.0, 9], 3000)}))
    starts = rows["t"].dt.truncate(every)
    if every == "6h":
        starts = (
            rows["t"]
            .dt.replace_time_zone(None)
            .dt.truncate(every)
            .dt.replace_time_zone("Europe/Paris")
        )
    fits = bm.fit(rows, "v", "t", every=every)
    assert fits.select("t", "n").rows() == starts.value_counts().sort("t").rows()
    assert bm.fit_summaries(bm.summarize(rows, "v", "t", every="15m"), every=every).equals(fits)
    fits.write_csv(tmp_path / "fits.csv")
    for given, data in (
        (fits, rows),
        (tmp_path / "fits.csv", rows),
        (fits, rows.cast({"t": pl.Datetime("us", "UTC")})),
    ):
        assert bm.predict(data, given, "v", "t")["is_high"].to_list() == [False, True] * 3000


def test_buckets_that_do_not_nest_are_refused():
    summaries = bm.summarize(keyed(NIGHT), "v", "k", every="1w")
    with pytest.raises(ValueError, match="do not add up"):
        bm.fit_summaries(summaries, every="1mo")


def test_the_command_says_why_rows_have_no_label(tmp_path):
    rows = pa.table({"k": [*"a" * 20, *"b" * 20], "v": [0, 9] * 10 + [1] * 20})
    pq.write_table(bm.fit(rows, "v", "k"), tmp_path / "fits.parquet")
    result = command(
        "predict",
        "-",
        "--fits",
        tmp_path / "fits.parquet",
        "--value=v",
        "--by=k",
        input="k,v\na,0\na,9\na,8\na,\nb,1\nc,1\n",
    )
    assert (
        result.stdout.splitlines()[-1]
        == "2 high, 1 low, 3 unlabelled (1 with no fit for their key, "
        "1 with no threshold, 1 with no value)"
    )


def test_streams_on_one_connection_and_streams_that_are_used_up(random):
    table, connection = grouped(random), duckdb.connect()
    halves = [connection.from_arrow(table).filter(test) for test in ("k < 2", "k >= 2")]
    fits = bm.fit(table, "v", "k")
    assert_same(bm.fit(halves, "v", "k"), fits)
    assert_same(
        bm.predict(connection.from_arrow(table), connection.from_arrow(fits), "v", "k"),
        bm.predict(table, fits, "v", "k"),
    )
    bm.fit(stream := table.to_reader(), "v")
    with pytest.raises(ValueError, match="read already"):
        bm.fit(stream, "v")


def test_unusual_keys(tmp_path):
    sizes = pa.DictionaryArray.from_arrays([2, 0, 1], ["small", "medium", "large"], ordered=True)
    pq.write_table(keyed(sizes), tmp_path / "a.parquet")
    keys = bm.fit(tmp_path, "v", "k")["k"].combine_chunks()
    assert keys.to_pylist() == keys.dictionary.to_pylist() == ["small", "medium", "large"]
    plain = keyed(pa.array([4, 2]))
    assert bm.fit(plain.set_column(0, "k", pa.compute.run_end_encode(plain["k"])), "v", "k")[
        "k"
    ].to_pylist() == [2, 4]
    assert bm.fit(pl.DataFrame(plain).cast({"k": pl.Int128}), "v", "k")["k"].to_list() == [2, 4]
    with pytest.raises(ValueError, match="Python objects"):
        bm.fit(pl.DataFrame({"k": pl.Series([object()], dtype=pl.Object), "v": [1]}), "v", "k")


def in_paris(start, hours):
    times = [start.replace(tzinfo=dt.UTC) + dt.timedelta(hours=k) for k in range(hours)]
    return pa.table({"t": pa.array(times, pa.timestamp("us", "Europe/Paris")), "v": [1.0] * hours})


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_stored_days_roll_up_in_their_own_zone(tmp_path, ending):
    pq.write_table(in_paris(dt.datetime(2026, 3, 22, 23), 335), tmp_path / "rows.parquet")
    line = f"summarize rows.parquet --value v --by t --every 1d -o days.{ending}"
    command(*line.split(), cwd=tmp_path, check=True)
    assert bm.fit_summaries(tmp_path / f"days.{ending}", every="1w")["n"].to_pylist() == [167, 168]


def test_buckets_that_do_not_fit_the_new_ones_are_refused():
    rows = in_paris(dt.datetime(2026, 3, 22, 23), 335)
    days = bm.summarize(rows, "v", "t", every="1d")
    with pytest.raises(ValueError, match="not in buckets of 1d"):
        bm.fit_summaries(
            days.set_column(0, "t", days[0].cast(pa.timestamp("us", "UTC"))), every="1w"
        )
    with pytest.raises(ValueError, match="18mo"):
        bm.fit_summaries(bm.summarize(rows, "v", "t", every="18mo"), every="3y")


def test_summer_time_goes_on():
    rows = in_paris(dt.datetime(2040, 6, 30, 22), 48)
    assert bm.fit(rows, "v", "t", every="1d")["n"].to_pylist() == [24, 24]
