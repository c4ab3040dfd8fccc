import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy import integrate, stats

import batchmix as bm

from .support import grouped, mixture, parameters


def labels(values, fits, **options):
    rows = bm.predict(pa.table({"v": pa.array(values, pa.float64())}), fits, "v", **options)
    return rows["p_high"].to_pylist(), rows["is_high"].to_pylist()


def test_the_probability_is_the_posterior(random):
    fits = bm.fit_array(mixture(random, 500))
    w, m1, m2, s1, s2 = parameters(fits.to_pylist()[0])
    x = np.linspace(-2, 12, 50)
    low, high = w * stats.norm.pdf(x, m1, s1), (1 - w) * stats.norm.pdf(x, m2, s2)
    np.testing.assert_allclose(labels(x, fits)[0], high / (low + high))


@pytest.mark.parametrize("stds", [(0.2, 3), (3, 0.2), (1, 1)])
def test_a_lower_value_never_gets_a_higher_label(random, stds):
    fits = bm.fit_array(mixture(random, 2000, stds=stds), equal_variance=stds == (1, 1))
    cut = fits["threshold"][0].as_py()
    x = np.sort([-1e308, 1e308, *np.linspace(-50, 50, 999), cut, np.nextafter(cut, 99)])
    p, is_high = map(np.array, labels(x, fits))
    assert (np.diff(p) >= 0).all()
    np.testing.assert_array_equal(is_high, x > cut)
    np.testing.assert_array_equal(is_high, p > 0.5)


def test_transformed_degenerate_and_missing(random):
    fits = bm.fit_array(np.exp(mixture(random, 500)), transform="log")
    p, is_high = labels([-3, 0, 1, 1e3, None, np.nan, np.inf], fits)
    assert is_high == [False, False, False, True, None, None, None]
    assert p[0] == p[1] <= p[2] < 0.5 < p[3]
    assert p[4:] == [None] * 3
    assert labels([0, 0.1, 5], bm.fit_array(np.r_[np.zeros(99), random.normal(5, 1, 99)])) == (
        [0, 0, 1],
        [False, False, True],
    )


def test_rows_keep_their_order_and_fall_back(random, tmp_path):
    table = grouped(random, [300_000, 3])
    fits, pooled = bm.fit(table, "v", "k"), bm.fit(table, "v")
    pq.write_table(fits, tmp_path / "fits.parquet")
    table = pa.concat_tables([table, pa.table({"k": [7, None], "v": [-5.0, 50.0]})])
    rows = bm.predict(table, tmp_path / "fits.parquet", "v", "k", include=["status"])
    assert rows.select(["k", "v"]) == table
    assert (rows["p_high"].null_count, rows["is_high"].null_count, rows["status"].null_count) == (
        5,
        5,
        2,
    )
    filled = bm.predict(table, fits, "v", "k", fallback=pooled)
    assert filled["p_high"] == pc.coalesce(rows["p_high"], bm.predict(table, pooled, "v")["p_high"])
    assert filled["is_high"][-2:].to_pylist() == [False, True]


@pytest.mark.parametrize("kind", [pa.string(), pa.int8(), pa.uint64(), pa.float64()], ids=str)
def test_keys_match_across_types(random, kind):
    table = grouped(random)
    other = table.set_column(0, "k", table["k"].cast(kind))
    expected = bm.predict(table, bm.fit(table, "v", "k"), "v", "k")["p_high"]
    assert bm.predict(other, bm.fit(table, "v", "k"), "v", "k")["p_high"] == expected
    np.testing.assert_allclose(
        bm.predict(table, bm.fit(other, "v", "k"), "v", "k")["p_high"], expected
    )


def test_several_values(random):
    table = grouped(random)
    table = table.append_column("u", pc.negate(table["v"]))
    fits = bm.fit(table, ["v", "u"], "k")
    rows = bm.predict(table, fits, ["v", "u"], "k", include="n")
    assert rows.column_names[3:] == ["v_p_high", "v_is_high", "v_n", "u_p_high", "u_is_high", "u_n"]
    assert (
        rows["v_is_high"]
        == pc.invert(rows["u_is_high"])
        == bm.predict(table, fits, "v", "k")["is_high"]
    )


def test_partitioned_rows(random, tmp_path):
    table = grouped(random)
    pq.write_to_dataset(table, tmp_path, ["k"])
    fits = bm.fit(tmp_path, "v", "k")
    assert bm.predict(tmp_path, fits, "v", "k").column_names == ["v", "k", "p_high", "is_high"]
    assert (
        bm.predict(tmp_path / "k=1", fits, "v", "k")["is_high"]
        == bm.predict(table.filter(pc.field("k") == 1), fits, "v", "k")["is_high"]
    )
    pq.write_table(pa.table({"other": [1]}), tmp_path / "k=1" / "short.parquet")
    with pytest.raises(ValueError, match=r"no column 'v' in .*short"):
        bm.predict(tmp_path, fits, "v", "k")


def test_bad_calls(random):
    table = grouped(random)
    fits = bm.fit(table, "v", "k")
    with pytest.raises(ValueError, match="already has a column 'p_high'"):
        bm.predict(bm.predict(table, fits, "v", "k"), fits, "v", "k")
    with pytest.raises(ValueError, match=r"several rows for one key.*'k'"):
        bm.predict(table, fits, "v")
    with pytest.raises(ValueError, match="no column 'weight_low' in the fits"):
        bm.predict(table, table, "v", "k")
    with pytest.raises(ValueError, match="did you mean 'status'"):
        bm.predict(table, fits, "v", "k", include="statu")


def test_plot_draws_the_fit(random):
    table = grouped(random)
    table = table.set_column(0, "k", pa.array(["$\\bad{$", "b", "c", "d", None]).take(table["k"]))
    fits = bm.fit(table, "v", "k")
    figure = bm.plot(table, fits, "v", "k")
    figure.savefig(io.BytesIO())
    assert [axes.get_title().splitlines()[0] for axes in figure.axes] == [
        "k = $\\bad{$",
        "k = b",
        "k = c",
        "k = d",
        "k = None",
    ]
    lines = {line.get_label(): line.get_data() for line in figure.axes[2].lines}
    assert lines["threshold"][0][0] == fits["threshold"][2].as_py()
    np.testing.assert_allclose(lines["low"][1] + lines["high"][1], lines["sum"][1])
    heights, edges, _ = figure.axes[2].patches[0].get_data()
    np.testing.assert_allclose(
        [integrate.trapezoid(*lines["sum"][::-1]), heights @ np.diff(edges)],
        3000 * np.median(np.diff(edges)),
        rtol=0.01,
    )


def test_plot_shows_the_verdict(random):
    groups = {
        "filled " + "W" * 90: np.r_[mixture(random, 2000), [-999] * 99],
        "piled": mixture(random, 2000).clip(max=6),
        "spike": np.r_[np.zeros(50_000), random.normal(40, 5, 200)],
        "three": random.normal(np.repeat([0, 8, 20], 700)),
    }
    table = pa.table(
        {
            "k": np.repeat([*groups], [*map(len, groups.values())]),
            "v": np.concatenate([*groups.values()]),
        }
    )
    figure = bm.plot(table, bm.fit(table, "v", "k"), "v", "k")
    figure.savefig(io.BytesIO())
    filled, piled, spike, three = figure.axes
    assert filled.get_xlim()[0] > -10
    assert "99 set aside" in filled.get_title()
    assert filled.title.get_window_extent().x1 < piled.title.get_window_extent().x0
    assert [patch.get_label() for patch in piled.patches] == ["data", "set aside"]
    assert (spike.get_yscale(), three.get_yscale()) == ("symlog", "linear")
    cuts = {line.get_label(): line.get_xdata()[0] for line in three.lines}
    assert 2 < cuts["other cut"] < 6 < 11 < cuts["threshold"] < 17


def test_plot_takes_the_first_groups_of_any_status(random):
    groups = [
        [5.0] * 20,
        [np.nan],
        [9.97e36, *random.normal(size=99)],
        [0] * 50 + [1] * 50,
        *random.poisson(3, (30, 500)),
    ]
    table = pa.table(
        {"k": np.repeat(np.arange(34), [*map(len, groups)]), "v": np.concatenate(groups)}
    )
    figure = bm.plot(table, bm.fit(table, "v", "k"), "v", "k")
    figure.savefig(io.BytesIO())
    assert len(figure.axes) == 24
    assert "the first 24 of 34" in figure.get_supxlabel()


def test_plot_of_a_histogram_needs_its_weights(random):
    counts, edges = np.histogram(mixture(random, 5000), 30)
    table = pa.table({"v": edges[1:], "w": counts})
    fits = bm.fit(table, "v", weight="w")
    heights, bars, _ = bm.plot(table, fits, "v", weight="w").axes[0].patches[0].get_data()
    rows = heights * np.diff(bars) / np.median(np.diff(bars))
    assert set(counts[counts > 9]) <= set(rows.round())
    assert not bm.plot(table, fits, "v").axes[0].patches[0].get_data().values.any()
