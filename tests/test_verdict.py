"""The verdict's kernels beside the reference, on plain cases, and by every route."""

import io

import numpy as np
import pyarrow as pa
import pytest

import batchmix as bm
from bench import worlds
from bench.cases import PLAIN
from bench.worlds import all_cuts, fit_all

from . import verdict_reference as reference
from .support import fit_one, mixture

# These have too little evidence to be right nearly always; `docs/accuracy.md` has their rates.
MARGINAL = {"Normals of 100, 50 and 20 rows", "Proportions", "Low counts, 90 high and one huge"}


@pytest.fixture(scope="module")
def drawn():
    return [worlds.draw(np.random.default_rng([5, seed]), 8000) for seed in range(1000)]


def as_rows(groups):
    keys = np.repeat(np.arange(len(groups)), [*map(len, groups)])
    return pa.table({"k": keys, "v": np.concatenate(groups)})


def test_the_kernels_agree_with_the_reference(drawn):
    groups = [world.x for world in drawn]
    # Neither summaries nor the reference read a group twice.
    fits, agree = bm.fit_summaries(bm.summarize(as_rows(groups), "v", "k")).to_pandas(), []
    for x, fit in zip(groups, fits.itertuples(), strict=True):
        expected = reference.verdict(reference.sketch(x))
        labels_differ = np.mean((x > fit.threshold) != (x > expected.threshold))
        agree.append(
            len(expected.cuts) + 1 == fit.populations
            and abs(expected.set_aside - fit.n_set_aside) < 1
            and (labels_differ < 0.01 or fit.basis == "single_value")
        )
    assert np.mean(agree) >= 0.995


def test_random_groups_get_the_right_verdict(drawn):
    found = worlds.scores(drawn, all_cuts([world.x for world in drawn])).loc["all"]
    assert max(found["One population is cut"], found["Too many cuts"]) < 2.5
    assert min(found["The threshold is right"], found["Every plain boundary is cut"]) > 98
    assert found["A faint boundary is cut"] > 60


@pytest.mark.parametrize("name", PLAIN)
def test_plain_cases(random, name):
    answers = all_cuts([PLAIN[name].draw(random) for _ in range(30)])
    assert sum(PLAIN[name].is_right(*one) for one in answers) >= (10 if name in MARGINAL else 27)


def test_auto_gives_the_verdicts_cuts(drawn):
    groups = [world.x for world in drawn if len(world.x) <= 256]
    counts = fit_all(groups)["populations"]
    for (threshold, cuts), count in zip(all_cuts(groups), counts, strict=True):
        assert len(cuts) == min(count, 8) - 1
        assert threshold in cuts or count == 1


def test_auto_keeps_the_threshold_among_many_cuts(random):
    x = random.normal(np.repeat(12 * np.arange(12), 300))
    ((threshold, cuts),) = all_cuts([x])
    assert (fit_one(x)["populations"], len(cuts), threshold in cuts) == (12, 7, True)


@pytest.mark.parametrize(
    "options", [{}, {"transform": "asinh", "cofactor": 7}, {"limits": (1, 38)}]
)
def test_a_plot_shows_the_fits_cuts(random, options):
    rows = pa.table({"v": random.gumbel(np.repeat([0, 12, 24, 36], 500))})
    figure = bm.plot(rows, bm.fit(rows, "v", **options), "v")
    figure.savefig(io.BytesIO())
    lines = [
        line for line in figure.axes[0].lines if line.get_label() in ("threshold", "other cut")
    ]
    expected = bm.fit(rows, "v", components="auto", **options)["upper"].to_numpy()[:3]
    expected = np.arcsinh(expected / 7) if "transform" in options else expected
    np.testing.assert_allclose(sorted(line.get_xdata()[0] for line in lines), expected, rtol=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"transform": "log"},
        {"transform": "log1p"},
        {"transform": "asinh", "cofactor": 5},
        {"equal_variance": True},
        {"cells": 4096},
    ],
    ids=str,
)
def test_a_valley_counts_by_every_route(drawn, options):
    groups = [world.x for world in drawn if world.x.min() > 0]
    before, after = (fit_all(groups, **one) for one in ({}, options))
    is_lost = (before["basis"] == "valley") & after["threshold"].isna()
    is_gained = (after["basis"] == "valley") & before["threshold"].isna()
    is_exact = np.array([len(np.unique(x)) <= 256 for x in groups])
    assert not (is_lost | is_gained)[is_exact].any()
    assert (is_lost | is_gained).mean() < 0.015


def test_zeros_are_not_cut_off_by_a_transform(random):
    def draw():
        low, high = random.gamma(3, size=2200), random.lognormal(3.2, 0.7, 350)
        return np.r_[np.zeros(500), random.poisson(low), random.poisson(high)]

    for transform in None, "log1p", "asinh":
        cuts = fit_all([draw() for _ in range(10)], transform=transform)["threshold"]
        assert not (cuts < 4).any()


def test_equal_variance_finds_skewed_pairs_anywhere(random):
    x = random.lognormal(2.0 * (random.random((100, 1000)) < 0.4), 0.3)
    assert fit_all(list(x + 100), equal_variance=True)["threshold"].between(101.5, 105).all()


def test_true_limits_lose_no_cut(random):
    counts, ends = [2131, 779, 158, 49, 23, 40, 42, 2000], (1 / 16, 8)
    assert (
        0.3
        < fit_one(2.0 ** np.arange(-4, 4), weight=counts, transform="log", limits=ends)["threshold"]
        < 6
    )
    x = mixture(random, (100, 1000), 0.5, (10, 16), (1, 1))
    assert fit_all(list(x), limits=(12, None))["threshold"].between(12, 14.5).all()
    rows = pa.table({"v": np.r_[random.random(2000), random.uniform(3, 5, 2000)]})
    for fits in (
        bm.fit(rows, "v", limits=(1.5, 45)),
        bm.fit_summaries(bm.summarize(rows, "v"), limits=(1.5, 45)),
    ):
        assert 1.5 < fits["threshold"][0].as_py() < 3


def test_censored_rows_count_beside_a_single_value(random):
    fit = fit_one(np.r_[np.zeros(3000), random.normal(100, 10, 7000)], limits=(None, 100))
    assert (fit["status"], fit["n_set_aside"], fit["weight_low"]) == ("degenerate", 0, 0.3)
    np.testing.assert_allclose([fit["mean_high"], fit["std_high"]], [100, 10], atol=0.5)


def test_a_narrow_normal_is_no_fill(random):
    rows = pa.table({"v": mixture(random, 500_000, 0.4, (7003.3, 7100), (1, 700))})
    fit, stored = bm.fit(rows, "v").to_pylist()[0], bm.fit_summaries(bm.summarize(rows, "v"))
    assert (fit["populations"], fit["n_set_aside"]) == (2, 0)
    assert fit["std_low"] == pytest.approx(1, rel=0.02)
    assert stored.select(["populations", "n_set_aside"]).to_pylist() == [
        {"populations": 2, "n_set_aside": 0}
    ]


def test_the_sketch_hides_no_valley(random):
    humps = random.normal(
        np.repeat([21, 43], [40_000, 80_000]), np.repeat([5, 8], [40_000, 80_000])
    )
    x = np.r_[random.exponential(1, 400_000), humps, 50 * (1 + random.pareto(0.8, 5000))]
    assert fit_one(x)["populations"] == fit_one(x, cells=4096)["populations"] == 3


@pytest.mark.parametrize("n", [100_000, 1_000_000])
def test_the_route_does_not_move_the_cut(random, n):
    rows = pa.table({"v": mixture(random, n, 0.5, (1, 100), (0.002, 10))})
    for fits in bm.fit(rows, "v"), bm.fit_summaries(bm.summarize(rows, "v")):
        assert fits["threshold"][0].as_py() == pytest.approx(1.02, abs=0.01)


def test_the_interval_of_two_normals_is_their_standard_error(random):
    for equal_variance in False, True:
        x = mixture(random, (20, 20_000), 0.2, (0, 2.5), (1, 1))
        fits = fit_all(list(x), std_errors=True, equal_variance=equal_variance)
        assert (fits["basis"] == "normals").all()
        half = (fits["threshold_max"] - fits["threshold_min"]) / 2
        np.testing.assert_allclose(half, 1.96 * fits["threshold_se"], rtol=1e-4)


def test_two_values_are_states_unless_they_may_be_rare_counts():
    groups = [
        np.repeat(values, rows)
        for values, rows in (([0, 60], [950, 50]), ([0, 1], [950, 50]), ([0, 1], 500))
    ]
    assert fit_all(groups)["basis"].fillna("none").tolist() == [
        "single_value",
        "none",
        "single_value",
    ]


def test_a_common_state_between_two_populations_is_a_third(random):
    x = np.r_[random.normal(10, 2, 600), np.full(800, 50), random.normal(90, 2, 600)]
    assert (
        fit_one(x)["populations"],
        fit_one(x[: 1500 - 700].tolist() + x[1400:].tolist())["populations"],
    ) == (3, 2)


def test_heaps_far_out_do_not_level_the_bulk(random):
    doubling = fit_one(
        2.0 ** np.arange(11), weight=[2000, 900, 100, 10, 5, 10, 20, 40, 100, 300, 200]
    )
    assert 8 < doubling["threshold"] < 64
    calls = random.lognormal(random.choice([1.5, 4], 5000), 0.3).round(1)
    retries = np.r_[np.repeat([1000, 2000, 3000], 50), random.uniform(500, 3500, 40)]
    assert 10 < fit_one(np.r_[calls, retries])["threshold"] < 30
