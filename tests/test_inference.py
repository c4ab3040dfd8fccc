"""p-values, standard errors, thresholds and the shape of the density."""

import json

import numpy as np
import pytest
from scipy import optimize, stats

import batchmix as bm
from batchmix_kernels.inference import significance
from bench import calibrate
from bench.families import Mixtures, varied

from .support import PARAMETERS, fit_one, mixture

MODELS = [
    {"method": method, "equal_variance": equal}
    for method in ("likelihood", "moments")
    for equal in (False, True)
]


@pytest.mark.parametrize("options", MODELS, ids=str)
@pytest.mark.parametrize("n", [12, 25, 120, 900])
def test_p_values_are_calibrated(random, n, options):
    fits = bm.fit_array(random.normal(7, 2, (6000, n)), **options)
    p = fits["p_value"].to_numpy()
    assert 0.005 <= np.mean(p < 0.01) <= 0.02
    assert 0.27 <= np.mean(p < 0.3) <= 0.33
    np.testing.assert_array_equal(fits["status"].to_numpy() == "one_normal", p >= 0.01)


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_small_p_values_are_not_clamped(random, options):
    p = [
        fit_one(mixture(random, n, 0.25, (0, 4), (1, 1)), **options)["p_value"]
        for n in (1000, 2000, 4000)
    ]
    assert 1e-6 > p[0] > p[1] > p[2] > 0


@pytest.mark.parametrize("options", MODELS, ids=str)
@pytest.mark.parametrize("stds", [(1.0, 1.5), (1.5, 1.0)])
def test_intervals_cover(random, options, stds):
    true = Mixtures(
        *np.tile(
            [
                [0.35],
                [0],
                [5],
                *([[1.2]] * 2 if options["equal_variance"] else np.reshape(stds, (2, 1))),
            ],
            1000,
        )
    )
    fits = bm.fit_array(true.sample(random, 1500), std_errors=True, **options)
    threshold = bm.fit_moments(true.moments()[:1])["threshold"][0].as_py()
    for name, value in zip([*PARAMETERS, "threshold"], [*true, threshold], strict=True):
        assert (
            0.92
            <= np.mean(abs(fits[name].to_numpy() - value) < 1.96 * fits[f"{name}_se"].to_numpy())
            <= 0.98
        ), name


def test_a_transform_keeps_the_threshold_in_the_datas_units(random):
    y = mixture(random, 200)
    plain = fit_one(y, std_errors=True)
    for name, inverse in {
        "log": np.exp,
        "log1p": np.expm1,
        "log10": lambda v: 10**v,
        "asinh": np.sinh,
    }.items():
        fit = fit_one(inverse(y), transform=name, std_errors=True)
        slope = (inverse(plain["threshold"] + 1e-6) - inverse(plain["threshold"])) / 1e-6
        assert (fit["transform"], fit["mean_low"]) == (name, pytest.approx(plain["mean_low"]))
        assert fit["threshold"] == pytest.approx(inverse(plain["threshold"]))
        assert fit["threshold_se"] == pytest.approx(plain["threshold_se"] * slope, rel=1e-4)


def test_values_outside_the_domain_are_counted_with_one_warning(random):
    with pytest.warns(UserWarning, match="3 values.*log1p.*asinh") as caught:
        fit = fit_one(np.r_[0, -1, -5, np.nan, -np.inf, random.lognormal(size=50)], transform="log")
    assert (len(caught), fit["n"], fit["n_missing"], fit["n_out_of_domain"]) == (1, 50, 2, 3)


def test_modes_and_depth_agree_with_a_grid(random):
    fits = bm.fit_moments(varied(random, 600, most_spread=12).moments())
    for one, fit in zip(np.array(Mixtures.of_fits(fits)).T, fits.to_pylist(), strict=True):
        span = one[2] - one[1]
        density = Mixtures(*one[:, None]).density(
            np.linspace(one[1] - 0.01 * span, one[2] + 0.01 * span, 40_001)
        )[0]
        peaks = np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1
        assert fit["modes"] == len(peaks)
        depth = 1 - density[peaks[0] : peaks[-1] + 1].min() / density[peaks].min()
        assert fit["valley_depth"] == pytest.approx(depth, abs=1e-5)


def test_threshold_and_separation_agree_with_their_definitions(random):
    fits = bm.fit_moments(varied(random, 300).moments()).to_pylist()
    for fit in fits:
        w, m1, m2, s1, s2 = (fit[name] for name in PARAMETERS)
        assert fit["ashman_d"] == pytest.approx((m2 - m1) / np.sqrt((s1**2 + s2**2) / 2))
        assert fit["bimodality_index"] == pytest.approx(
            (m2 - m1) * np.sqrt(w * (1 - w) / (w * s1**2 + (1 - w) * s2**2))
        )

        def log_odds(x, w=w, low=(m1, s1), high=(m2, s2)):
            return np.log((1 - w) / w) + stats.norm.logpdf(x, *high) - stats.norm.logpdf(x, *low)

        grid = np.linspace(-200, 200, 8001)
        rises = np.flatnonzero(np.diff(np.sign(log_odds(grid))) > 0)
        expected = optimize.brentq(log_odds, *grid[rises[0] :][:2]) if len(rises) else (m1 + m2) / 2
        assert fit["threshold"] == pytest.approx(expected)


def test_the_table_of_p_values_was_made_with_this_fitter():
    stored = json.loads(significance.TABLE.read_text())["fingerprint"]
    np.testing.assert_allclose(calibrate.fingerprint(), stored, rtol=3e-3, err_msg="run calibrate")
