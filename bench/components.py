"""`components` and `limits`: optima, speed, the choice of a number, and censored fits."""

import functools
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import batchmix as bm

from .families import PARAMETERS, Array
from .harness import Bench, race, report
from .reference import em_for_any


def mixtures(
    random: np.random.Generator, groups: int, n: int, count: int, apart: tuple[float, float]
) -> tuple[Array, Array]:
    """(G, n) values, and the (G, 3, count) weights, means and spreads that made them."""
    weights = 0.1 + (1 - 0.1 * count) * random.dirichlet(np.ones(count), groups)
    stds = random.uniform(0.7, 1.4, (groups, count))
    steps = random.uniform(*apart, (groups, count - 1)) * np.sqrt(
        (stds[:, 1:] ** 2 + stds[:, :-1] ** 2) / 2
    )
    means = np.cumsum(np.c_[np.zeros(groups), steps], axis=1)
    which = (random.random((groups, n, 1)) > np.cumsum(weights, axis=1)[:, None, :-1]).sum(axis=2)
    x = random.normal(np.take_along_axis(means, which, 1), np.take_along_axis(stds, which, 1))
    return x, np.stack([weights, means, stds], axis=1)


def log_likelihood(x: Array, normals: Array) -> float:
    weights, means, stds = normals
    return float(special.logsumexp(stats.norm.logpdf(x[:, None], means, stds), 1, weights).sum())


def _scikit_learn(x: Array, count: int, tol: float = 1e-3) -> GaussianMixture:
    steps = 100 if tol == 1e-3 else 10_000
    return GaussianMixture(count, tol=tol, max_iter=steps, random_state=0).fit(x[:, None])


def _optima() -> Iterator[tuple[object, ...]]:
    for count, (n, groups) in (
        (count, size) for count in (3, 4) for size in ((400, 1000), (5000, 200))
    ):
        x, truths = mixtures(np.random.default_rng([count, n, 2027]), groups, n, count, (2, 4))
        with ThreadPoolExecutor() as pool:
            best = np.array([height for height, _ in pool.map(em_for_any, x, truths)])
        fits = bm.fit_array(x, components=count)
        found = np.array(
            [fits[name].to_numpy().reshape(-1, count) for name in ("weight", "mean", "std")]
        )
        ours = np.array([*map(log_likelihood, x, found.swapaxes(0, 1))])
        some = x[: groups // 5]
        peers = (
            np.array([n * _scikit_learn(row, count, tol).score(row[:, None]) for row in some])
            for tol in (1e-3, 1e-6)
        )
        yield (
            count,
            n,
            groups,
            *(100 * float(np.mean(~(one >= best[: len(one)] - 2))) for one in (ours, *peers)),
        )


def _loop(x: Array, count: int) -> None:
    for row in x:
        _scikit_learn(row, count)


def _speed() -> Iterator[tuple[object, ...]]:
    for count, n in (3, 300), (3, 5000), (5, 300), (8, 2000):
        x, _ = mixtures(np.random.default_rng(count), 1_500_000 // n, n, count, (2, 5))
        some, fit = (
            x[: 30_000 // n],
            functools.partial(bm.fit_array, x, components=count, threads=1),
        )
        ours, theirs = race(
            fit,
            functools.partial(_loop, some, count),
            rounds=3,
        )
        yield count, n, 1e6 * ours / len(x), theirs / len(some) / (ours / len(x))


def _choices() -> Iterator[tuple[object, ...]]:
    for count in range(1, 6):
        x, _ = mixtures(np.random.default_rng([count, 2027]), 500, 2000, count, (5, 5))
        fits = (bm.fit_array(x, components=range(1, 7)), bm.fit_array(x, components="auto"))
        firsts = (one.to_pandas().query("component == 0") for one in fits)
        yield count, *(100 * float(np.mean(one["components"] == count)) for one in firsts)


def _censored() -> Iterator[tuple[object, ...]]:
    random, truth = (
        np.random.default_rng(2027),
        dict(zip(PARAMETERS, (0.4, 0, 5, 1, 1.5), strict=True)),
    )
    is_low = random.random((2000, 4000)) < 0.4
    low, high = stats.norm.ppf(0.3), stats.norm.ppf(0.7, 5, 1.5)
    x = random.normal(np.where(is_low, 0, 5), np.where(is_low, 1, 1.5)).clip(low, high)
    fits = bm.fit_array(x, limits=(low, high), std_errors=True).to_pandas()
    for (name, value), spread in zip(truth.items(), (1, 1, 1.5, 1, 1.5), strict=True):
        covered = abs(fits[name] - value) < 1.96 * fits[f"{name}_se"]
        yield f"`{name}`", float((fits[name].mean() - value) / spread), 100 * float(covered.mean())


def _public(folder: Path) -> Iterator[tuple[object, ...]]:
    lakes = pd.read_csv(folder / "lake_acidity.csv")
    fit = bm.fit(lakes, "acidity", components=range(1, 9), equal_variance=True).iloc[0]
    yield (
        "Lake acidity: components, BIC (mclust: 2, -392.0723)",
        int(fit["components"]),
        f"{fit['bic']:.4f}",
    )
    sera = pd.read_csv(folder / "vzv_belgium.csv").clip(10, 2000)
    fit = bm.fit(sera, "titre", transform="log1p", limits=(10, 2000)).iloc[0]
    yield (
        "VZV titres clipped to 10 and 2,000: share high, cut",
        float(fit["weight_high"]),
        float(fit["threshold"]),
    )


def main(bench: Bench) -> None:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        peers = "batchmix", "scikit-learn", "scikit-learn, `tol=1e-6`"
        report("Per cent over 2 units short", ("Normals", "n", "Groups", *peers), _optima())
        report(
            "One thread", ("Normals", "n", "µs per fit", "Times scikit-learn's default"), _speed()
        )
        report(
            "Per cent with the right number", ("Normals", "`range(1, 7)`", '`"auto"`'), _choices()
        )
        report(
            "30% of each censored", ("Estimate", "Bias in spreads", "Per cent covered"), _censored()
        )
        if bench.data:
            report("Public data", ("Fit", "", ""), _public(bench.data))
