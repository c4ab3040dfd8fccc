"""`fit_array` beside a loop over scikit-learn, each on one thread."""

from collections.abc import Iterator

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import batchmix as bm

from .families import Array, varied
from .harness import Bench, race, report

_PEER_GROUPS = 300


def scikit_learn(x: Array) -> GaussianMixture:
    return GaussianMixture(2, random_state=0).fit(x[:, None])


def scikit_learn_height(x: Array) -> float:
    return float(scikit_learn(x).score(x[:, None]) * len(x))


def _rows(n: int, groups: int, one_by_one: bool) -> tuple[object, ...]:
    random = np.random.default_rng(n)
    x = varied(random, groups).sample(random, n)
    some = x[: max(_PEER_GROUPS * 200 // max(n, 200), 5)]
    heights = bm.fit_array(some, method="likelihood")["log_likelihood"].to_numpy()
    assert np.nanmedian(heights - [scikit_learn_height(row) for row in some]) > -0.01
    ours, theirs = race(
        lambda: [bm.fit_array(row) for row in x] if one_by_one else bm.fit_array(x, threads=1),
        lambda: [scikit_learn(row) for row in some],
    )
    ours, theirs = 1e6 * ours / len(x), 1e6 * theirs / len(some)
    return (
        f"One call per group of {n}" if one_by_one else f"{groups:,} groups of {n:,}",
        ours,
        theirs,
        theirs / ours,
    )


def _all_rows() -> Iterator[tuple[object, ...]]:
    with threadpool_limits(1):
        for case in (
            (200, 50_000, False),
            (25, 100_000, False),
            (5000, 2000, False),
            (200, 1000, True),
        ):
            yield _rows(*case)


def main(_: Bench) -> None:
    report(
        "Arrays",
        ("Work", "batchmix µs per fit", "scikit-learn µs per fit", "Times faster"),
        _all_rows(),
    )
