"""Keys, values, options and kinds of frame, in memory."""

import datetime as dt
import decimal
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import batchmix as bm
from batchmix.machine import available_memory
from batchmix.options import Options

from .support import assert_same, grouped, mixture

LONG = "a long key that differs only in its middle: {}, and then goes on for a while"
KEYS = [
    pa.array([-(2**63), -1, 0, 2**53 + 1, 2**63 - 1]),
    pa.array([0, 2**63, 2**64 - 1], pa.uint64()),
    pa.array([-128, 0, 127], pa.int8()),
    pa.array([False, True]),
    pa.array([-np.inf, 0.0, 1.5], pa.float32()),
    pa.array(np.array([1, 2.5], np.float16)),
    pa.array(["", "\0", "a", "a\0", "abcdefgh", "abcdefghi", "é"]),
    pa.array([LONG.format(i) for i in range(4)], pa.large_string()),
    pa.array([LONG, "b"], pa.string_view()),
    pa.array([b"\x00", b"\xff\x01"]),
    pa.array([b"ab", b"cd"], pa.binary(2)),
    pa.array([uuid.UUID(int=i).bytes for i in (1, 2)], pa.uuid()),
    pa.array([dt.date(1900, 1, 1), dt.date(2026, 1, 1)]),
    pa.array([0, 10**15], pa.timestamp("us", "Europe/Paris")),
    pa.array([dt.time(1), dt.time(2)]),
    pa.array([1, 2], pa.duration("ms")),
    pa.array([decimal.Decimal("-1.10"), decimal.Decimal("2.25")]),
    pa.array([decimal.Decimal("1.1"), decimal.Decimal("2.2")], pa.decimal32(5, 1)),
    pa.array(["x", "y"]).dictionary_encode(),
    pa.array([3, 5]).dictionary_encode(),
]


@pytest.mark.parametrize("method", ["likelihood", "moments"])
@pytest.mark.parametrize("in_runs", [False, True])
@pytest.mark.parametrize("distinct", KEYS, ids=lambda keys: str(keys.type))
def test_every_type_of_key(random, distinct, in_runs, method):
    each = [*(distinct.slice(i, 1) for i in range(len(distinct))), pa.nulls(1, distinct.type)]
    labels = np.repeat(np.arange(len(each)), 60)
    labels = labels if in_runs else random.permutation(labels)
    keys = pa.chunked_array([each[label] for label in labels])
    table = pa.table({"k": keys, "v": labels + 0.0})
    for data in table, table.combine_chunks():
        fits = bm.fit(data, "v", "k", method=method)
        assert fits["k"].type == distinct.type
        assert fits["k"].to_pylist() == [*distinct.to_pylist(), None]
        assert fits["mean"].to_pylist() == list(range(len(each)))
        assert (
            bm.predict(data, fits, "v", "k", include="mean")["mean"].to_pylist() == labels.tolist()
        )


def test_zeros_are_one_key_and_so_are_nans():
    other_nan = np.array([0x7FF8000000000001, -1], np.int64).view(float)
    fits = bm.fit(
        pa.table({"k": pa.array([-0.0, 0.0, np.nan, *other_nan, None]), "v": [1] * 6}), "v", "k"
    )
    assert (str(fits["k"].to_pylist()), fits["n"].to_pylist()) == ("[0.0, nan, None]", [2, 3, 1])


def test_composite_keys_do_not_collide():
    table = pa.table(
        {
            "a.b": ["ab", "a", "a", None, "", None],
            "c": ["c", "bc", None, "a", None, ""],
            "v": range(6),
        }
    )
    assert bm.fit(table, "v", ["a.b", "c"])["mean"].to_pylist() == [4, 1, 2, 0, 5, 3]


def test_dictionaries_that_differ_and_have_unused_entries():
    def chunk(indices, values):
        return pa.DictionaryArray.from_arrays(pa.array(indices * 9000, pa.int8()), values)

    keys = pa.chunked_array(
        [chunk([0, 2], ["b", "unused", "a"]), chunk([0, 1, 2, 3], ["a", None, "c", "a"])]
    )
    fits = bm.fit(pa.table({"k": keys, "v": np.ones(len(keys))}), "v", "k")
    assert (fits["k"].to_pylist(), fits["n"].to_pylist()) == (
        ["a", "b", "c", None],
        [27000, 9000, 9000, 9000],
    )


@pytest.mark.parametrize(
    "as_key",
    [
        lambda k: k,
        lambda k: k * 2**40 - 7,
        lambda k: k.astype(str),
        lambda k: np.char.mod(LONG.format("%d"), k),
    ],
)
def test_many_keys_against_pandas(random, as_key):
    frame = pd.DataFrame(
        {
            "k": as_key(random.integers(0, 30_000, 300_000)),
            "j": random.integers(0, 2, 300_000),
            "v": random.random(300_000),
        }
    )
    fits = bm.fit(frame, "v", ["k", "j"], method="moments")
    expected = frame.groupby(["k", "j"])["v"].agg(["size", "mean"]).reset_index()
    assert (
        fits[["k", "j", "n"]].to_numpy().tolist()
        == expected[["k", "j", "size"]].to_numpy().tolist()
    )
    np.testing.assert_allclose(fits["mean"], expected["mean"])


@pytest.mark.parametrize(
    "kind",
    [
        pa.int16(),
        pa.uint64(),
        pa.float16(),
        pa.float32(),
        pa.decimal128(22, 2),
        pa.duration("s"),
        pa.dictionary(pa.int32(), pa.int64()),
    ],
    ids=str,
)
def test_every_type_of_value_sliced_and_chunked(random, kind):
    values = pa.array((20 + 3 * mixture(random, 203)).astype(int), mask=random.random(203) < 0.1)
    typed = values.dictionary_encode() if pa.types.is_dictionary(kind) else values.cast(kind)
    chunked = pa.chunked_array([typed[3:50], typed[:0], typed[50:]])
    assert_same(bm.fit(pa.table({"v": chunked}), "v"), bm.fit_array(values[3:].to_numpy(False)))
    assert_same(bm.fit(pa.table({"v": typed[3:]}), "v"), bm.fit_array(values[3:].to_numpy(False)))


def test_durations_are_seconds():
    assert bm.fit(pa.table({"v": pa.array([1500], pa.duration("ms"))}), "v")[
        "mean"
    ].to_pylist() == [1.5]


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


def test_several_values_in_one_read(random):
    table = grouped(random)
    table = table.append_column("w", pc.multiply(table["v"], 2))
    fits = bm.fit(table.to_reader(), ["w", "v"], "k")
    assert fits.column_names[:3] == ["k", "variable", "n"]
    for name in "v", "w":
        assert_same(
            fits.filter(pc.field("variable") == name).drop_columns("variable"),
            bm.fit(table, name, "k"),
        )


@pytest.mark.parametrize("method", ["likelihood", "moments"])
def test_weights(random, method):
    table = grouped(random)
    counts = random.integers(0, 4, len(table))
    missing = random.random(len(table)) < 0.1
    fits = bm.fit(
        table.append_column("w", pa.array(counts, mask=missing)),
        "v",
        "k",
        weight="w",
        method=method,
    )
    expected = bm.fit(
        table.take(np.repeat(np.arange(len(table)), counts * ~missing)), "v", "k", method=method
    )
    assert fits["n_missing"].to_pylist() == np.bincount(table["k"], missing).tolist()
    assert fits["total_weight"].to_pylist() == expected["n"].to_pylist()
    assert_same(
        fits.drop_columns(["n", "n_missing", "total_weight"]),
        expected.drop_columns(["n", "n_missing"]),
    )


def test_no_rows(random):
    table = grouped(random)
    assert bm.fit(table[:0], "v", "k").schema == bm.fit(table, "v", "k").schema
    assert bm.fit(table[:0], ["v", "k"])["status"].to_pylist() == ["too_few"] * 2
    assert bm.fit(table[:0], "v")["n"].to_pylist() == [0]


def test_result_columns(random):
    table = grouped(random).append_column("w", pa.repeat(1, 3495))
    start = "k n n_missing{} status weight_low weight_high mean_low mean_high"
    start += " std_low std_high mean std threshold{}"
    start += " ashman_d bimodality_index modes valley_depth p_value"
    assert (
        bm.fit(table, "v", "k").column_names
        == (start.format("", "") + " log_likelihood delta_bic").split()
    )
    everything = bm.fit(
        table,
        "v",
        "k",
        method="moments",
        weight="w",
        transform="asinh",
        std_errors=True,
        min_count=50,
    )
    errors = " system weight_low_se mean_low_se mean_high_se std_low_se std_high_se threshold_se"
    assert (
        everything.column_names
        == (start.format(" n_out_of_domain total_weight", " transform") + errors).split()
    )
    assert everything["status"][0].as_py() == "too_few"
    assert not any(
        pc.any(pc.is_nan(column)).as_py()
        for column in everything.columns
        if column.type == pa.float64()
    )


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("latncy", "k"), {}, "no column 'latncy'.*did you mean 'latency'"),
        (("text", "k"), {}, "'text' holds text"),
        (("latency", "mean"), {}, "'mean' has the name of a result column"),
        (("latency", "lists"), {}, "group by its parts"),
        (("latency", ["k", "k"]), {}, "twice"),
        (([], "k"), {}, "names no column"),
        ((3, "k"), {}, "takes a column's name"),
        (("latency",), {"weight": "k"}, "must not be negative"),
        (("latency",), {"methd": "moments"}, "did you mean 'method'"),
        (("latency",), {"method": "moment"}, "did you mean 'moments'"),
        (("latency",), {"transform": "sqrt"}, "unknown transform"),
        (("latency",), {"cells": 2}, "cells must be"),
        (("latency",), {"threads": 0}, "threads must be"),
        (("latency",), {"min_count": np.nan}, "min_count must be"),
        (("latency",), {"equal_variance": "no"}, "True or False"),
        (("latency",), {"memory_limit": "lots"}, "500MB"),
        (("latency",), {"filter": "k > 1"}, "pyarrow expression or a list"),
        (("latency",), {"filter": [("kk", ">", 1)]}, "did you mean 'k'"),
        (("latency",), {"filter": [("k", ">", "soon")]}, "cannot compare"),
        (("latency",), {"filter": pc.field("nope") > 1}, "cannot filter by.*nope"),
    ],
)
def test_bad_calls_name_their_cause(arguments, options, message):
    table = pa.table({"k": [-1], "latency": [1.0], "text": ["1"], "mean": [1], "lists": [[1]]})
    with pytest.raises((ValueError, TypeError), match=message):
        bm.fit(table, *arguments, **options)


def test_memory_sizes():
    sizes = [
        Options(memory_limit=size).memory_bytes for size in ("500MB", "1.5 GiB", "64k", 1000, "77")
    ]
    assert sizes == [500_000_000, 3 * 2**29, 64_000, 1000, 77]


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/task", "job/memory.max"), ("4:memory:/hidden", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_is_respected(tmp_path, line, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("123456789\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(line)
    assert available_memory(tmp_path / "cgroup", tmp_path) == 123_456_789


@pytest.mark.parametrize(
    "column", [np.ones(3), pd.Series([1.0]), pl.Series([1.0]), pa.chunked_array([[1.0]])]
)
def test_a_single_column_is_sent_to_fit_array(column):
    with pytest.raises(TypeError, match="use fit_array"):
        bm.fit(column, "v")
