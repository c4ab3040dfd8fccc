"""The stabilised method of moments beside Pearson's method alone."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

import batchmix as bm

from .families import EXACT_FAMILIES, Array, Mixtures, family, hellinger_squared, sample_moments
from .harness import Bench, report


def errors(true: Mixtures, random: np.random.Generator, n: int) -> tuple[Array, Array]:
    """n H² of each sample's fit, by both methods. It is infinite where there is no fit."""
    moments = sample_moments(true.sample(random, n))
    ours = n * hellinger_squared(Mixtures.of_fits(bm.fit_moments(moments, n)), true)
    solved = bm.solutions(moments).filter(pc.field("system") == "S1")
    groups, best = np.unique(solved["index"], return_index=True)
    pearson = np.full(len(moments), np.inf)
    pearson[groups] = n * hellinger_squared(
        Mixtures.of_fits(solved.take(best)), Mixtures(*np.array(true)[:, groups])
    )
    return np.nan_to_num(ours, nan=np.inf, posinf=np.inf), pearson


def _exact() -> Iterator[tuple[object, ...]]:
    for name in EXACT_FAMILIES:
        true = family(name, np.random.default_rng(31), 100_000)
        found = Mixtures.of_fits(bm.fit_moments(true.moments()))
        yield name, f"{100 * np.mean(found.error(true) < 1e-6):.3f}"


def _samples() -> Iterator[tuple[object, ...]]:
    random = np.random.default_rng(32)
    for name, spread in ("V1", 2.5), ("V1", 4), ("V2", 2.5), ("V2", 4), ("symmetric", 1):
        for n in 300, 3000:
            both = errors(family(name, random, 3000, spread), random, n)
            figures = [
                (100 * float(np.isinf(e).mean()), float(np.quantile(e, 0.9, method="higher")))
                for e in both
            ]
            yield f"{name}, spreads up to {spread} to 1", n, *figures[0], *figures[1]


def main(_: Bench) -> None:
    report("Exact moments", ("Family", "% recovered to 1e-6"), _exact())
    columns = (
        "Samples",
        "n",
        "% failed",
        "90th percentile of n H²",
        "Pearson: % failed",
        "Pearson: 90th percentile",
    )
    report("Sampled moments", columns, _samples())
