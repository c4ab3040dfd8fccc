import numpy as np
import pyarrow as pa
import pytest

import batchmix as bm
from bench.families import (
    EXACT_FAMILIES,
    Mixtures,
    family,
    hellinger_squared,
    sample_moments,
    varied,
)

from .support import PARAMETERS, assert_same, fit_one, mixture, parameters

# Weldon's 1,000 crabs (Pearson 1894, Phil. Trans. R. Soc. A 185), and both solutions of S1.
CRABS = [[16.799, 22.716599, -53.874770, 1576.533413, -9598.313922, 181943.441353]]
CRAB_SOLUTIONS = [
    [0.424059, 13.398009, 19.303110, 4.511640, 3.109417],
    [0.532975, 14.371977, 19.568751, 4.770255, 2.877261],
]


@pytest.mark.parametrize("name", EXACT_FAMILIES)
def test_exact_moments_give_the_mixture_back(random, name):
    true = family(name, random, 20_000)
    assert np.mean(Mixtures.of_fits(bm.fit_moments(true.moments())).error(true) < 1e-6) >= 0.999


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize(("name", "bound"), [("V1", 6), ("V2", 3), ("symmetric", 3)])
def test_samples_where_pearson_fails_are_fitted_well(random, name, bound, n):
    true = family(name, random, 400, most_spread=2.5)
    errors = hellinger_squared(
        Mixtures.of_fits(bm.fit_array(true.sample(random, n), method="moments")), true
    )
    assert np.isfinite(errors).all()
    assert np.quantile(n * errors, 0.9) <= bound


def test_the_crabs():
    found = [row for row in bm.solutions(CRABS).to_pylist() if row["system"] == "S1"]
    np.testing.assert_allclose([parameters(row) for row in found], CRAB_SOLUTIONS, atol=2e-6)
    fit = bm.fit_moments(CRABS, n=1000).to_pylist()[0]
    np.testing.assert_allclose(parameters(fit), CRAB_SOLUTIONS[0], atol=2e-6)
    assert (fit["system"], fit["status"], fit["n"]) == ("S1", "ok", 1000)


def test_solutions_match_their_moments_and_report_the_other(random):
    moments = sample_moments(varied(random, 300).sample(random, 500))
    found = bm.solutions(moments)
    excess = Mixtures.of_fits(found).moments() - moments[found["index"].to_numpy()]
    scale = moments[found["index"].to_numpy(), 1:2] ** (np.arange(1, 7) / 2)
    left_out = np.where(found["system"].to_numpy() == "S1", 5, 4)
    assert set(left_out) == {4, 5}
    excess[np.arange(len(found)), left_out] -= found["residual"].to_numpy()
    assert abs(excess / scale).max() < 1e-4
    assert found["index"].to_pylist() == sorted(found["index"].to_pylist())


def test_each_system_is_named():
    true = Mixtures(*np.array([[0.5, 0, 3, 1, 1], [0.3, 0, 0, 1, 2.0]]).T)
    assert bm.fit_moments(true.moments())["system"].to_pylist() == ["symmetric"] * 2


def test_equal_variance():
    true = Mixtures(*np.array([[0.3, 0, 3, 1.5, 1.5], [0.5, -2, 2, 1, 1], [0.9, 0, 9, 2, 2]]).T)
    fits = bm.fit_moments(true.moments(), equal_variance=True)
    assert Mixtures.of_fits(fits).error(true).max() < 1e-9
    assert set(fits["system"].to_pylist()) == {"equal_variance"}
    heavy_tails = bm.fit_moments([[0, 1, 0, 6, 0, 90]], equal_variance=True).to_pylist()[0]
    assert (heavy_tails["status"], heavy_tails["std_low"]) == ("approximate", 1)


def test_impossible_moments_are_invalid():
    rows = [
        [0, -1, 0, 3, 0, 15],
        [0, 1, 2, 3, 0, 15],
        [0, 1, 0, 3, 0, 5],
        [0, 0, 1, 0, 0, 0],
        [np.nan, 1, 0, 3, 0, 15],
        [4, 0, 0, 0, 0, 0],
        *CRABS,
    ]
    fits = bm.fit_moments(rows, n=[100] * 6 + [4])
    assert fits["status"].to_pylist() == ["invalid"] * 5 + ["constant", "too_few"]
    assert all(fits[name].null_count == len(rows) for name in PARAMETERS)


@pytest.mark.parametrize("call", [bm.fit_moments, bm.solutions])
def test_a_wrong_shape_raises(call):
    with pytest.raises(ValueError, match=r"shape \(G, 6\)"):
        call(np.ones((3, 5)))
    assert len(call(np.ones((0, 6)))) == 0


def test_given_moments_fit_like_their_rows(random):
    x = varied(random, 200).sample(random, 300)
    options = {"method": "moments", "std_errors": True}
    assert_same(
        bm.fit_moments(sample_moments(x), 300, **options), bm.fit_array(x, **options), rtol=1e-5
    )


@pytest.mark.parametrize(
    "draw", ["standard_cauchy", "standard_exponential", "random", "standard_normal", "poisson"]
)
def test_every_sample_gets_a_valid_mixture(random, draw):
    fits = bm.fit_array(getattr(random, draw)(size=(3000, 40)), method="moments")
    weight, mean_low, mean_high, *stds = Mixtures.of_fits(fits)
    assert (
        (weight > 0) & (weight < 1) & (mean_low <= mean_high) & (np.min(stds, axis=0) >= 0)
    ).all()


def test_two_values_are_two_components():
    fit = fit_one([1.0] * 30 + [4.0] * 70, method="moments")
    assert (fit["status"], fit["threshold"]) == ("degenerate", pytest.approx(2.5))
    np.testing.assert_allclose(parameters(fit), [0.3, 1, 4, 0, 0])


def test_moments_that_overflow_spoil_only_their_group(random):
    table = pa.table(
        {"k": [0] * 100 + [1] * 100, "v": np.r_[1e300, mixture(random, 199, means=(0, 9))]}
    )
    assert bm.fit(table, "v", "k", method="moments")["status"].to_pylist()[0] == "invalid"
    assert bm.fit(table, "v", "k", method="likelihood")["status"].to_pylist() == ["outliers", "ok"]
    assert bm.fit(table, "v", "k")["status"].to_pylist() == ["ok", "ok"]
