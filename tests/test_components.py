"""Any number of normals, and values censored at a limit."""

import io

import numpy as np
import pyarrow as pa
import pytest
from scipy import optimize, special, stats

import batchmix as bm
from bench import populations
from bench.components import log_likelihood, mixtures
from bench.reference import em_for_any

from .support import assert_same, fit_one, mixture, parameters


def normals_of(fits):
    return np.array([fits[name].to_numpy() for name in ("weight", "mean", "std")])


@pytest.mark.parametrize("count", [3, 4, 6])
def test_reaches_the_optimum_of_em(random, count):
    x, truths = mixtures(random, 40, 250, count, (2.5, 5))
    fits = bm.fit_array(x, components=count)
    assert fits["index"].to_pylist() == np.repeat(np.arange(40), count).tolist()
    found = normals_of(fits).reshape(3, -1, count).swapaxes(0, 1)
    heights = np.array([*map(log_likelihood, x, found)])
    np.testing.assert_allclose(fits["log_likelihood"].to_numpy()[::count], heights, atol=1e-3)
    assert (
        np.sum(heights < np.array([em_for_any(*one)[0] for one in zip(x, truths, strict=True)]) - 2)
        <= 2
    )
    assert (np.diff(found[:, 1]) >= 0).all()
    np.testing.assert_allclose(found[:, 0].sum(axis=1), 1)


@pytest.mark.parametrize("equal_variance", [False, True])
def test_two_components_are_the_likelihoods(random, equal_variance):
    x = np.vstack([mixture(random, (5, 400)), random.normal(size=(5, 400)), np.zeros(400)])
    x[-1, 300:] = random.normal(9, 1, 100)
    pair = bm.fit_array(x, method="likelihood", always_cut=True, equal_variance=equal_variance)
    each = bm.fit_array(x, components=2, equal_variance=equal_variance)
    for name in ("weight", "mean", "std"):
        assert each[name].to_pylist()[::2] == pair[f"{name}_low"].to_pylist()
    assert each["upper"].to_pylist()[::2] == pair["threshold"].to_pylist()


@pytest.mark.parametrize("components", [range(1, 7), "auto"], ids=str)
@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_the_number_is_found(random, components, count):
    x, _ = mixtures(random, 30, 2000, count, (5, 5))
    fits = bm.fit_array(x, components=components).to_pandas()
    assert np.mean(fits.query("component == 0")["components"] == count) >= 0.93
    last = fits["component"] == fits["components"] - 1
    assert (fits["upper"].isna() == last).all()
    assert ((fits["mean"] < fits["upper"]) & (fits["upper"] < fits["mean"].shift(-1)))[~last].all()
    terms = 3 * fits["components"].astype(float) - 1
    np.testing.assert_allclose(fits["bic"], 2 * fits["log_likelihood"] - terms * np.log(2000))


def test_auto_follows_the_verdict(random):
    groups = [
        random.lognormal(size=3000),
        np.r_[populations.several(random, 2900, 3), [-999] * 100],
    ]
    fits = bm.fit_array(groups, components="auto")
    assert fits["status"].to_pylist() == ["one_population", "several", "several", "several"]
    assert min(fits["mean"].to_pylist()) > -1


def test_point_masses_rounding_and_groups_that_are_too_small(random):
    idle, on = random.normal(20, 2, 300), random.normal(90, 8, 300)
    groups = [
        np.r_[np.zeros(400), idle, on],
        np.r_[idle, on, 1e9],
        np.r_[idle, on].round(),
        [0, 5, 9] * 20,
        [1.0] * 30,
        random.normal(size=12),
        [1, 2] * 20,
    ]
    fits = bm.fit_array(
        pa.array(map(list, groups), pa.list_(pa.float64())), components=3
    ).to_pandas()
    statuses = fits.groupby("index")["status"].first().tolist()
    assert statuses[:2] + statuses[4:] == [
        "degenerate",
        "outliers",
        "constant",
        "too_few",
        "too_few",
    ]
    assert fits.groupby("index").size().tolist() == [3, 3, 3, 3, 1, 1, 1]
    np.testing.assert_allclose(
        fits[["weight", "mean", "std"]][:3].T,
        [[0.4, 0.3, 0.3], [0, idle.mean(), on.mean()], [0, idle.std(), on.std()]],
        rtol=1e-4,
    )
    np.testing.assert_allclose(fits["mean"][3:6], [idle.mean(), on.mean(), 1e9], rtol=1e-4)
    assert fits["std"][6:9].min() >= 0.75


def censored_log_likelihood(x, normals, low, high):
    weights, means, stds = normals
    inside = x[(x > low) & (x < high)]
    tails = stats.norm.logcdf(low, means, stds), stats.norm.logsf(high, means, stds)
    piles = np.sum(x <= low), np.sum(x >= high)
    return log_likelihood(inside, normals) + np.dot(piles, special.logsumexp(tails, 1, weights))


@pytest.mark.parametrize("equal_variance", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_censored_fit_and_its_errors_match_a_general_optimiser(random, count, equal_variance):
    x = random.normal(5.0 * random.integers(count, size=250))
    low, high = -0.5, 5 * count - 4.3
    fits = bm.fit_array(
        x, components=count, limits=(low, high), equal_variance=equal_variance, std_errors=True
    )
    assert (fits["n_below"][0].as_py(), fits["n_above"][0].as_py()) == (
        sum(x <= low),
        sum(x >= high),
    )
    weights, means, stds = normals_of(fits)

    def cost(p):
        own = (
            np.r_[p[: count - 1], 1 - p[: count - 1].sum()],
            p[count - 1 : 2 * count - 1],
            p[2 * count - 1 :] * np.ones(count),
        )
        return -censored_log_likelihood(x, np.array(own), low, high)

    found = np.r_[weights[:-1], means, stds[: 1 if equal_variance else count]]
    assert fits["log_likelihood"][0].as_py() == pytest.approx(-cost(found), abs=1e-4)
    assert optimize.minimize(cost, found, method="Nelder-Mead").fun > cost(found) - 1e-3
    h = 1e-4 * np.eye(len(found))
    curvature = [
        [
            cost(found + a + b) + cost(found - a - b) - cost(found + a - b) - cost(found - a + b)
            for a in h
        ]
        for b in h
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.array(curvature) / 4e-8)))
    reported = np.r_[
        fits["weight_se"].to_numpy()[:-1],
        fits["mean_se"],
        fits["std_se"].to_numpy()[: 1 if equal_variance else count],
    ]
    np.testing.assert_allclose(reported, errors, rtol=0.01)


@pytest.mark.parametrize("method", ["robust", "likelihood"])
def test_limits_give_the_uncensored_populations(random, method):
    x, limits = mixture(random, (100, 4000)), (-0.52, 5.79)
    fits = bm.fit_array(x.clip(*limits), limits=limits, method=method, std_errors=True).to_pandas()
    assert (fits["status"] == "ok").all()
    for name, truth in zip(
        ["weight_low", "mean_low", "mean_high", "std_low", "std_high"],
        (0.4, 0, 5, 1, 1.5),
        strict=True,
    ):
        assert fits[name].mean() == pytest.approx(truth, abs=0.03)
        assert fits[f"{name}_se"].mean() == pytest.approx(fits[name].std(), rel=0.25)


def test_the_verdict_under_limits(random):
    def statuses(x, limits):
        return bm.fit_array(x, limits=limits).to_pandas()["status"]

    assert np.mean(statuses(random.normal(size=(100, 1000)), (-0.5, 1)) == "one_normal") > 0.95
    assert (
        np.mean(
            statuses(random.gamma(3, size=(100, 2000)), (1.5, 8)).isin(
                ["one_population", "one_normal"]
            )
        )
        > 0.95
    )
    hidden = bm.fit_array(mixture(random, (20, 1000), means=(-9, 5)), limits=(-1, None)).to_pandas()
    assert (hidden["populations"] == 2).sum() >= 19
    np.testing.assert_allclose(hidden["weight_low"], 0.4, atol=0.06)
    assert fit_one(np.zeros(50), limits=(0, 1))["status"] == "too_few"


def test_summaries_take_limits_and_components_at_the_fit(random):
    rows = pa.table(
        {"k": random.integers(3, size=30_000), "v": np.exp(mixture(random, 30_000)) - 0.1}
    )
    with pytest.warns(UserWarning, match="outside the domain"):
        summaries = bm.summarize(rows, "v", "k", transform="log")
    expected = bm.fit(rows, "v", "k", transform="log", limits=(0.5, 500))
    found = bm.fit_summaries(summaries, limits=(0.5, 500))
    assert found["n"] == expected["n"]
    for one, other in zip(found.to_pylist(), expected.to_pylist(), strict=True):
        np.testing.assert_allclose(parameters(one), parameters(other), atol=0.02)
    rows = rows.set_column(1, "v", pa.array(populations.several(random, 30_000, 3)))
    assert_same(
        bm.fit_summaries(bm.summarize(rows, "v", "k"), components=3),
        bm.fit(rows, "v", "k", components=3),
        1e-4,
    )


def test_labels_and_plots(random):
    x, _ = mixtures(random, 3, 600, 3, (3, 4))
    rows = pa.table({"k": np.repeat([0, 1, 2], 600), "v": x.ravel()})
    fits = bm.fit(rows, "v", "k", components=3)
    grid = pa.table(
        {"k": [1] * 2001 + [7], "v": np.r_[-1e300, np.linspace(-30, 40, 1999), 1e300, 0]}
    )
    labelled = bm.predict(
        grid, fits.take(random.permutation(9)), "v", "k", include="mean"
    ).to_pandas()
    assert labelled.iloc[-1, 2:].isna().all()
    labelled, (weights, means, stds) = labelled[:-1], normals_of(fits[3:6])
    assert (
        labelled["component"] == np.searchsorted(fits["upper"].to_numpy()[3:5], labelled["v"])
    ).all()
    assert (labelled["mean"] == means[labelled["component"].astype(int)]).all()
    inner = labelled[labelled["v"].between(means[0], means[2])]
    densities = weights * stats.norm.pdf(inner[["v"]], means, stds)
    own = densities[np.arange(len(inner)), inner["component"].astype(int)]
    np.testing.assert_allclose(inner["p_component"], own / densities.sum(axis=1))
    assert labelled["p_component"].between(0.3, 1).all()
    assert (
        bm.predict_array(x, bm.fit_array(x, components=3)).component.ravel()
        == bm.predict(rows, fits, "v", "k")["component"].to_numpy()
    ).all()
    with pytest.raises(ValueError, match="lack some components"):
        bm.predict(rows, fits[1:], "v", "k")

    figure = bm.plot(rows, fits, "v", "k")
    figure.savefig(io.BytesIO())
    assert [
        line.get_xdata()[0] for line in figure.axes[1].lines if line.get_label() == "threshold"
    ] == fits["upper"].to_pylist()[3:5]


def test_a_groups_rows_stay_in_order_through_a_spill(random):
    rows = pa.table(
        {
            "k": random.integers(3000, size=150_000),
            "v": random.normal(6.0 * random.integers(3, size=150_000)),
        }
    )
    assert_same(
        bm.fit(rows, "v", "k", components=[2, 3], memory_limit=1),
        bm.fit(rows, "v", "k", components=[2, 3]),
    )
