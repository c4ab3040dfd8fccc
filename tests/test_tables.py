"""Values, weights and the result columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import batchmix as bm

from .support import assert_same, grouped, mixture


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
        bm.fit(table, "v", "k", method="likelihood").column_names
        == (start.format("", "") + " log_likelihood delta_bic").split()
    )
    added = set(bm.fit(table, "v", "k").column_names) - set(start.format("", "").split())
    assert added == {
        "threshold_min",
        "threshold_max",
        "populations",
        "basis",
        "p_split",
        "misfit",
        "n_set_aside",
        "log_likelihood",
        "delta_bic",
    }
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
