"""The default method: its verdicts and cuts, and what it promises about its columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import batchmix as bm
from bench import populations as p
from bench.families import varied
from bench.worlds import fit_all

from .support import assert_same, fit_one, mixture, parameters


@pytest.mark.parametrize("name", p.CASES)
def test_hard_cases(random, name):
    draw, transform, ranges = p.CASES[name]
    fits = fit_all([draw(random) for _ in range(20)], transform=transform)
    assert sum(p.is_in(cut, ranges) for cut in fits["threshold"]) >= 18


@pytest.mark.parametrize("name", p.ONE)
def test_one_population_is_not_cut(random, name):
    fits = fit_all([p.ONE[name](random, n) for n in [200] * 100 + [2000] * 50 + [30_000] * 3])
    assert fits["threshold"].notna().mean() <= 0.04


@pytest.mark.parametrize("dirt", p.DIRT)
@pytest.mark.parametrize("pair", p.PAIRS)
def test_two_populations_are_cut_well(random, pair, dirt):
    drawn = [p.two(random, n, pair, dirt) for n in [300] * 40 + [3000] * 10]
    cuts = fit_all([x for x, _ in drawn])["threshold"]
    assert np.mean([p.is_good_cut(*one, cut) for one, cut in zip(drawn, cuts, strict=True)]) >= 0.9


@pytest.mark.parametrize("count", [3, 4, 5])
def test_several_populations_are_counted(random, count):
    fits = fit_all([p.several(random, 2000, count) for _ in range(40)])
    assert np.mean((fits["populations"] == count) & (fits["status"] == "several")) >= 0.95


def test_normals_without_a_valley_are_found(random):
    fits = fit_all(list(random.normal(2.5 * (random.random((20, 10_000)) < 0.2))))
    assert (fits["status"] == "ok").all()


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize("equal_variance", [False, True])
def test_where_two_normals_describe_it_the_fit_is_the_likelihoods(random, n, equal_variance):
    x = mixture(random, (200, n), stds=(1, 1 if equal_variance else 1.5))
    options = {"std_errors": True, "equal_variance": equal_variance}
    expected = bm.fit_array(x, method="likelihood", **options)
    found = bm.fit_array(x, **options)
    is_cut = pc.and_(found["threshold"].is_valid(), found["log_likelihood"].is_valid())
    assert np.mean(is_cut) > 0.95
    assert_same(found.select(expected.column_names).filter(is_cut), expected.filter(is_cut), 0)


def test_rows_set_aside_still_count_and_get_labels(random):
    clean = mixture(random, 2000, means=(10, 16))
    x = np.r_[clean, [-999] * 90, random.uniform(500, 9000, 7)]
    fits = bm.fit_array(x, std_errors=True)
    fit, expected = fits.to_pylist()[0], fit_one(clean, std_errors=True)
    assert (fit["n"], fit["n_set_aside"], fit["status"]) == (2097, 97, "ok")
    np.testing.assert_allclose([fit["mean"], fit["std"]], [x.mean(), x.std()])
    for name in ("threshold", "threshold_se", "mean_low"):
        assert fit[name] == pytest.approx(expected[name], rel=1e-3)
    labels = bm.predict(pa.table({"v": [-999.0, 5000]}), fits, "v")["is_high"]
    assert labels.to_pylist() == [False, True]


@pytest.mark.parametrize(
    ("draw", "status", "populations", "aside"),
    [
        (lambda r: [4.0] * 30, "constant", 1, 0),
        (lambda r: [1.0, 2, 3], "too_few", None, None),
        (lambda r: r.normal(size=500), "one_normal", 1, 0),
        (lambda r: np.r_[r.normal(size=500), 1e6, -1e9], "outliers", 1, 2),
        (lambda r: np.r_[r.normal(size=5000), r.uniform(100, 5000, 40)], "outliers", 1, 40),
        (lambda r: np.r_[np.zeros(200), 5, 9], "outliers", 1, 0),
        (lambda r: r.lognormal(size=2000), "one_population", 1, 0),
        (lambda r: np.r_[r.normal(size=200), [0.1] * 41], "one_population", 1, 40),
        (lambda r: np.repeat([0, 1, 2, 3], [20_000, 200, 6, 2]), "one_population", 1, 0),
        (lambda r: np.r_[np.zeros(50), r.normal(50, 5, 950)], "degenerate", 2, 0),
        (lambda r: np.r_[np.zeros(600), r.exponential(size=400)], "degenerate", 2, 0),
        (lambda r: [0.0, 60] * 20, "degenerate", 2, 0),
        (lambda r: np.r_[np.zeros(900), mixture(r, 900, means=(20, 28))], "several", 3, 0),
    ],
)
def test_each_status(random, draw, status, populations, aside):
    fit = fit_one(np.array(draw(random), float))
    assert (fit["status"], fit["populations"], fit["n_set_aside"]) == (status, populations, aside)


def any_group(seed, n):
    random = np.random.default_rng(seed)
    match seed % 4:
        case 0:
            return p.ONE[random.choice(list(p.ONE))](random, n).astype(float)
        case 1:
            return p.several(random, n, 4)
        case 2:
            return varied(random, 1).sample(random, n)[0]
    return p.two(random, n, random.choice(list(p.PAIRS)), random.choice(list(p.DIRT)))[0]


@pytest.fixture(scope="module")
def groups():
    return [any_group(seed, n) for n in (12, 40, 250, 3000) for seed in range(200)]


def test_the_columns_agree_with_each_other(groups):
    fits, always = fit_all(groups, std_errors=True), fit_all(groups, always_cut=True)
    has_cut, is_fitted = fits["threshold"].notna(), fits["status"] != "constant"
    assert (has_cut == (fits["populations"] >= 2)).all()
    assert (
        fits["status"].isin(["degenerate", "ok", "approximate"]) == (fits["populations"] == 2)
    ).all()
    assert ((fits["status"] == "several") == (fits["populations"] > 2)).all()
    assert (
        fits.loc[is_fitted, ["p_split", "p_value", "misfit", "valley_depth"]]
        .stack()
        .between(0, 1)
        .all()
    )
    assert (has_cut == (fits["p_split"] < 0.01)).all()
    assert (has_cut == fits["basis"].isin(["valley", "normals", "single_value"])).all()
    assert ((always["basis"] == "forced") == (is_fitted & ~has_cut)).all()
    for one in fits[has_cut], always[is_fitted]:
        assert one["threshold"].between(one["threshold_min"], one["threshold_max"]).all()
    assert fits.loc[~has_cut, ["threshold_min", "threshold_max"]].isna().all(axis=None)
    assert (always["status"] == fits["status"]).all()
    assert (always["threshold"].notna() == is_fitted).all()
    assert (always["threshold"] == fits["threshold"])[has_cut].all()


def test_the_probability_crosses_one_half_at_the_threshold(groups):
    fits = fit_all(groups, always_cut=True).query("std_low > 0 and std_high > 0").reset_index()
    step = 1e-6 * fits[["std_low", "std_high"]].min(axis=1)
    for side in (-1, 1):
        rows = fits[["index"]].assign(v=fits["threshold"] + side * step)
        p_high = bm.predict(rows, fits, "v", "index")["p_high"]
        assert ((p_high > 0.5) == (side > 0)).all()
        np.testing.assert_allclose(p_high, 0.5, atol=0.01)


@pytest.mark.parametrize("n", [100, 250, 20_000])
def test_misfit_is_kolmogorovs_distance(random, n):
    for x in mixture(random, n), random.gamma(2, size=n), p.several(random, n, 3):
        w, m1, m2, s1, s2 = parameters(fit := fit_one(x))

        def fitted(v):
            return w * stats.norm.cdf(v, m1, s1) + (1 - w) * stats.norm.cdf(v, m2, s2)  # noqa: B023

        assert fit["misfit"] == pytest.approx(
            stats.kstest(x, fitted)[0], abs=1e-5 if n < 256 else 3e-3
        )


@given(
    st.integers(0, 9999),
    st.sampled_from([60, 250, 3000]),
    st.sampled_from([2.0**-40, 2.0**70, 3.7]),
)
def test_order_and_scale_change_nothing(seed, n, scale):
    x = any_group(seed, n)
    scale = scale if n < 256 or scale != 3.7 else 4.0  # A sketch's cells lie on powers of two.
    fit, other = fit_one(x), fit_one(x[::-1] * scale)
    for name in ("status", "populations", "n_set_aside"):
        assert fit[name] == other[name]
    assert (fit["threshold"] or 0) * scale == pytest.approx(other["threshold"] or 0, rel=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(-1, 0), (1, -1e6), (0.37, 0)])
def test_sign_and_shift_seldom_change_a_verdict(groups, scale, shift):
    """All are negative first, so that the log scale has no say. Searches and sketches differ."""
    groups = [x - x.max() - 1000 * np.ptp(x) for x in groups]
    before, after = fit_all(groups), fit_all([x * scale + shift for x in groups])
    assert np.mean(before["populations"] != after["populations"]) < 0.003


def test_a_histogram_gets_the_verdict_of_its_rows(random):
    x = np.r_[mixture(random, 5000, means=(30, 60), stds=(4, 7)).round(), [-999] * 300]
    values, counts = np.unique(x, return_counts=True)
    rows, histogram = fit_one(x), fit_one(values, weight=counts)
    for name in ("status", "n_set_aside", "threshold", "p_split", "misfit"):
        assert histogram[name] == rows[name]


def test_a_narrow_normal_is_not_a_point_mass(random):
    fit = fit_one(mixture(random, 500_000, 0.3, (100, 104), (1e-3, 1)))
    assert fit["status"] == "ok"
    assert fit["std_low"] == pytest.approx(1e-3, rel=0.02)


def test_asinh_keeps_a_population_around_zero_whole(random):
    x = np.r_[random.normal(0, 100, 3000), random.lognormal(9, 0.4, 1000)]
    fit = fit_one(x, transform="asinh")
    assert fit["populations"] == 2
    assert 300 < fit["threshold"] < 3000


def test_fits_and_summaries_remember_the_cofactor(random):
    rows = pa.table({"v": 150 * np.sinh(mixture(random, 900, means=(0, 4), stds=(0.5, 0.6)))})
    options = {"transform": "asinh", "cofactor": 150}
    fits, plain = bm.fit(rows, "v", **options), fit_one(np.arcsinh(rows["v"].to_numpy() / 150))
    np.testing.assert_allclose(parameters(fits.to_pylist()[0]), parameters(plain))
    assert fits["threshold"][0].as_py() == pytest.approx(150 * np.sinh(plain["threshold"]))
    assert_same(bm.fit_summaries(summaries := bm.summarize(rows, "v", **options)), fits)
    moved = pa.table({"v": np.arcsinh(rows["v"].to_numpy() / 150)})
    np.testing.assert_allclose(
        bm.predict(rows, fits, "v")["p_high"], bm.predict(moved, bm.fit(moved, "v"), "v")["p_high"]
    )
    with pytest.raises(ValueError, match="differ in cofactor"):
        bm.fit_summaries([summaries, bm.summarize(rows, "v", transform="asinh")])
    with pytest.raises(ValueError, match="cofactor needs"):
        bm.fit(rows, "v", transform="log", cofactor=5)


@pytest.mark.parametrize("method", ["likelihood", "moments"])
def test_always_cut_with_the_other_methods(random, method):
    fits = bm.fit_array(random.normal(size=(200, 100)), method=method, always_cut=True)
    assert fits["threshold"].null_count == 0
    assert fits["status"].to_pylist().count("one_normal") > 190
