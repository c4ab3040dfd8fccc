"""Keys of every type, in memory."""

import datetime as dt
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import batchmix as bm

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
