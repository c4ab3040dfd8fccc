"""The likelihood method, on the inputs that break other fitters."""

import functools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchmix as bm
from bench import reference
from bench.families import Mixtures, varied

from . import support
from .support import mixture, parameters

fit_one = functools.partial(support.fit_one, method="likelihood")
fit_array = functools.partial(bm.fit_array, method="likelihood")
fit_table = functools.partial(bm.fit, method="likelihood")


def lost(x, fit, start=None):
    """How far below the optimum on the raw rows a fit is."""
    found = np.array(parameters(fit))
    best, _ = reference.em(x, found if start is None else np.array(start))
    assert best > -np.inf, "the reference collapsed, so it says nothing"
    return best - reference.log_likelihood(x, found)


@pytest.mark.parametrize("equal_variance", [False, True])
def test_reaches_the_best_optimum_of_em(random, equal_variance):
    true = varied(random, 150)
    x = true.sample(random, 200)
    fits = fit_array(x, equal_variance=equal_variance)
    best = [
        reference.best_regular(row, start, equal_variance)
        for row, start in zip(x, np.array(true).T, strict=True)
    ]
    found = fits["log_likelihood"].to_numpy()
    assert np.sum(found < np.array(best) - 2) <= 1
    evaluated = [
        reference.log_likelihood(row, one)
        for row, one in zip(x, np.array(Mixtures.of_fits(fits)).T, strict=True)
    ]
    np.testing.assert_allclose(found, evaluated, atol=1e-5)


@pytest.mark.parametrize("shares", [(0.3, 0.4, 0.3), (0.47, 0.06, 0.47), (0.49, 0.49, 0.02)])
def test_a_third_cluster_joins_the_better_side(random, shares):
    """Here the moment solution can look right, and be near the lower of two optima."""
    x = random.normal(random.choice([0.0, 6, 11], (60, 300), p=shares))
    found = fit_array(x)["log_likelihood"].to_numpy()
    best = [reference.best_regular(row) for row in x]
    assert np.sum(found < np.array(best) - 2) <= 1


@pytest.mark.parametrize("equal_variance", [False, True])
def test_parameters_and_delta_bic(random, equal_variance):
    x = mixture(random, 250)
    fit = fit_one(x, equal_variance=equal_variance)
    height, expected = reference.em(x, np.array(parameters(fit)), equal_variance)
    np.testing.assert_allclose(parameters(fit), expected, atol=1e-6)
    one_normal = -125 * (np.log(2 * np.pi * x.var()) + 1)
    assert fit["delta_bic"] == pytest.approx(
        2 * (height - one_normal) - (3 - equal_variance) * np.log(250)
    )


@pytest.mark.parametrize("method", ["likelihood", "moments"])
@given(
    st.sampled_from([(1e-12, 0), (1e12, 0), (1, 1.7e9), (-1, 0), (3, -40)]),
    st.sampled_from([60, 250, 5000]),
    st.integers(0, 99),
)
def test_shift_and_scale(method, change, n, seed):
    x, (scale, shift) = mixture(np.random.default_rng(seed), n, means=(0, 7)), change
    weight, mean_low, mean_high, std_low, std_high = parameters(
        fit_one(x * scale + shift, method=method)
    )
    back = [
        weight,
        (mean_low - shift) / scale,
        (mean_high - shift) / scale,
        std_low / abs(scale),
        std_high / abs(scale),
    ]
    if scale < 0:
        back = [1 - weight, back[2], back[1], back[4], back[3]]
    np.testing.assert_allclose(back, parameters(fit_one(x, method=method)), atol=2e-4)


@pytest.mark.parametrize("n", [1000, 1_000_000])
@pytest.mark.parametrize(
    "draw", [lambda r, n: r.normal(2, 0.4, n), lambda r, n: r.exponential(1, n)]
)
def test_a_block_of_zeros(random, n, draw):
    rest = draw(random, n * 35 // 100)
    fit = fit_one(random.permutation(np.r_[np.zeros(n * 65 // 100), rest]))
    assert (fit["status"], fit["weight_low"], fit["mean_low"], fit["std_low"]) == (
        "degenerate",
        0.65,
        0,
        0,
    )
    np.testing.assert_allclose(
        [fit["mean_high"], fit["std_high"]], [rest.mean(), rest.std()], rtol=1e-9
    )
    assert (fit["p_value"], fit["log_likelihood"], fit["delta_bic"], fit["valley_depth"]) == (
        0,
        None,
        None,
        None,
    )
    expected = max(min(rest.mean() / 2, rest.mean() - 2 * rest.std()), rest.min() / 2)
    assert fit["threshold"] == pytest.approx(expected)


@pytest.mark.parametrize("n", [200, 50_000])
def test_a_cap_and_a_tie_inside_the_rest(random, n):
    x = random.normal(10, 2, n)
    capped = fit_one(np.minimum(x, 11.3))
    assert (capped["status"], capped["mean_high"], capped["std_high"]) == ("degenerate", 11.3, 0)
    assert x[x < 11.3].max() < capped["threshold"] < 11.3
    x[: n // 4] = 9.3
    inside = fit_one(x)
    assert (inside["status"], inside["weight_low"], inside["threshold"]) == (
        "degenerate",
        0.25,
        None,
    )
    assert inside["mean_low"] == pytest.approx(9.3)


@pytest.mark.parametrize("n", [100, 2000, 200_000])
def test_rounded_data(random, n):
    fit = fit_one(mixture(random, n, means=(54, 80), stds=(6, 6)).round())
    assert fit["status"] == "ok"
    assert min(fit["std_low"], fit["std_high"]) > 4
    statuses = fit_array(random.normal(50, 3, (1_000_000 // n, n)).round())["status"].to_numpy()
    assert np.mean(statuses == "one_normal") >= 0.98


@pytest.mark.parametrize("rate", [0.3, 0.6, 1.0])
def test_low_counts_that_decay(random, rate):
    counts = random.poisson(rate * random.gamma(4, 0.25, (20, 3000)))
    for fit in fit_array(counts, transform="log1p").to_pylist():
        assert fit["status"] != "degenerate"
        assert fit["threshold"] is None or fit["threshold"] > 1


@pytest.mark.parametrize("n", [60, 1000, 100_000])
@pytest.mark.parametrize(
    "wild",
    [
        [9.97e36],
        [9.97e36] * 2,
        [-9999],
        [1e3, 9.97e36],
        [-1e6, 1e6],
        [1000, 1000.5],
        [60],
        [np.finfo(float).max],
        [-9.97e36, 9.97e36],
    ],
)
def test_wild_values_leave_the_bulk_untouched(random, n, wild):
    bulk = random.normal(10, 2, n)
    fit = fit_one(np.r_[wild, bulk])
    side = "low" if fit["weight_low"] > 0.5 else "high"
    assert (fit["status"], fit["threshold"]) == ("outliers", None)
    np.testing.assert_allclose(
        [fit[f"mean_{side}"], fit[f"std_{side}"]], [bulk.mean(), bulk.std()], rtol=1e-4
    )


HARD_FOR_A_SKETCH = {
    "lognormal": (lambda r, n: r.lognormal(0, 2, n), None),
    "pareto": (lambda r, n: r.pareto(1.5, n), None),
    "narrow beside": (
        lambda r, n: mixture(r, n, 0.3, (100, 103), (1e-3, 1)),
        (0.3, 100, 103, 1e-3, 1),
    ),
    "narrow inside": (
        lambda r, n: mixture(r, n, 0.05, (100.3, 100), (1e-3, 1)),
        (0.05, 100.3, 100, 1e-3, 1),
    ),
    "narrow majority": (
        lambda r, n: mixture(r, n, 0.9, (7.7, 7), (1e-3, 1)),
        (0.9, 7.7, 7, 1e-3, 1),
    ),
    "fifty times narrower": (
        lambda r, n: mixture(r, n, 0.5, (20, 21), (0.02, 1)),
        (0.5, 20, 21, 0.02, 1),
    ),
}


@pytest.mark.parametrize("n", [3000, 1_000_000])
@pytest.mark.parametrize("name", HARD_FOR_A_SKETCH)
def test_the_sketch_loses_under_two_units(random, name, n):
    draw, truth = HARD_FOR_A_SKETCH[name]
    x = draw(random, n)
    fit = fit_table(pa.table({"v": x}), "v").to_pylist()[0]
    assert fit["status"] == "ok"
    assert lost(x, fit, truth) < 2
    np.testing.assert_allclose(parameters(fit_one(x)), parameters(fit), rtol=1e-6)


def test_a_stream_cannot_be_read_again(random):
    table = pa.table({"v": HARD_FOR_A_SKETCH["narrow beside"][0](random, 3_000_000)})
    assert fit_table(table.to_reader(), "v", threads=1)["status"].to_pylist() == ["approximate"]
    assert fit_array(table["v"])["status"].to_pylist() == ["ok"]


@pytest.mark.parametrize("n", [100, 20_000])
@pytest.mark.parametrize("distance", [1e3, 1e9, 1e13])
def test_far_components_keep_their_own_spread(random, n, distance):
    low, high = random.normal(0, 1e-3, n), random.normal(distance, 3, 2 * n)
    fit = fit_one(np.r_[low, high])
    assert (fit["status"], fit["modes"], fit["valley_depth"]) == ("ok", 2, 1)
    np.testing.assert_allclose(
        [fit["std_low"], fit["std_high"]], [low.std(), (high - distance).std()], rtol=1e-3
    )


def test_bad_groups_do_not_stop_the_run(random):
    groups = [mixture(random, 200), [3.3] * 50, [1, 2, 3], [np.nan] * 20, [], mixture(random, 200)]
    for method in "likelihood", "moments":
        fits = fit_array(
            np.concatenate(groups), offsets=np.cumsum([0, *map(len, groups)]), method=method
        )
        assert fits["status"].to_pylist() == [
            "ok",
            "constant",
            "too_few",
            "too_few",
            "too_few",
            "ok",
        ]
        assert fits["mean"].to_pylist()[1:5] == [3.3, 2, None, None]
        assert fits["weight_low"].null_count == fits["p_value"].null_count == 4


@pytest.mark.parametrize("n", [250, 20_000])
def test_heavy_overlap_is_climbed_to_the_top(random, n):
    for _ in range(10):
        x = mixture(random, n, 0.5, (0, 1.2), (1, 1.1))
        assert lost(x, fit_one(x)) < (0.01 if n < 256 else 0.1)


@pytest.mark.parametrize("equal_variance", [False, True])
@given(
    st.lists(
        st.floats(-1e60, 1e60, width=64).filter(lambda v: v == 0 or abs(v) > 1e-60)
        | st.integers(-3, 3),
        min_size=1,
        max_size=60,
    )
)
def test_any_values_get_a_valid_result(equal_variance, values):
    fit = fit_one(np.array(values, float), min_count=1, equal_variance=equal_variance)
    if len(set(values)) == 1:
        assert fit["status"] == "constant"
    else:
        assert 0 < fit["weight_low"] <= 1
        assert fit["mean_low"] <= fit["mean_high"]
        assert 0 <= fit["p_value"] <= 1


@pytest.mark.parametrize(
    ("scale", "status"), [(1e-200, "invalid"), (1e-130, "ok"), (1e130, "ok"), (1e200, "invalid")]
)
def test_past_the_range_of_a_float_a_group_is_refused(random, scale, status):
    assert fit_one(mixture(random, 300) * scale)["status"] == status


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_a_small_block_of_zeros_is_no_rounding(random, share):
    x = np.where(random.random((10, 100_000)) < share, 0, random.normal(50, 5, (10, 100_000)))
    fits = fit_array(x)
    assert set(fits["status"].to_pylist()) == {"degenerate"}
    np.testing.assert_allclose(fits["weight_low"], share, atol=0.003)


@pytest.mark.parametrize("sign", [1, -1])
def test_equal_variance_beside_a_block_of_one_value(random, sign):
    for x, cuts in (
        (np.r_[np.zeros(800), random.normal(700, 10, 200)], (100, 600)),
        (np.r_[[-999] * 500, random.normal(size=500)], (-900, -100)),
    ):
        fit = fit_one(sign * x, equal_variance=True)
        assert fit["status"] == "ok"
        assert cuts[0] < sign * fit["threshold"] < cuts[1]
    assert (
        fit_one(np.r_[sign * 999, random.normal(size=500)], equal_variance=True)["status"]
        == "outliers"
    )


def test_a_tie_never_becomes_a_normal_of_no_width(random):
    x = np.log1p(random.lognormal(6.4, 0.9, 2700).clip(max=2000).round(1))
    assert 0.05 < np.mean(x == x.max()) < 0.1
    fit = fit_one(x)
    assert (fit["status"], fit["std_high"], fit["mean_high"]) == ("degenerate", 0, x.max())
    fit = fit_one(np.r_[[100.0] * 20_000, random.normal(100, 15, 80_000)])
    assert (fit["status"], min(fit["std_low"], fit["std_high"])) == ("degenerate", 0)


def test_ok_always_has_a_threshold(random):
    fits = fit_array(mixture(random, (50, 3000), 0.1, (0, 0.3), (0.3, 1))).to_pandas()
    assert (fits["status"] == "ok").sum() > 30
    assert fits.query("status == 'ok'")["threshold"].notna().all()


@pytest.mark.parametrize("method", ["robust", "likelihood", "moments"])
def test_weights_that_cannot_be_counts(random, method):
    x = mixture(random, 500)
    assert fit_one(x, weight=np.full(500, 1e306), method=method)["status"] == "invalid"
    with pytest.warns(UserWarning, match="multiply shares") as caught:
        fit_array([x, x], weight=np.full(500, 1 / 500), method=method)
    assert [warning.filename for warning in caught] == [__file__]
