"""How often the optimum is missed, and whether p-values and intervals mean what they say."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import batchmix as bm

from . import reference
from .arrays import scikit_learn_height
from .families import PARAMETERS, Array, Mixtures, varied
from .harness import Bench, report

SHORT_COLUMNS = "Data", "Groups", "batchmix % short", "scikit-learn % short"
_TESTS: list[dict[str, Any]] = [
    {"method": "likelihood"},
    {"method": "likelihood", "equal_variance": True},
    {"method": "moments"},
]


def height_of(x: Array, fit: dict[str, Any]) -> float:
    found = np.array([fit[name] for name in PARAMETERS])
    # A single value has no bound; give it the other's spread.
    found[3:][found[3:] == 0] = found[3:].max()
    return reference.log_likelihood(x, found)


def share_short(
    name: str, groups: Sequence[Array], truths: Sequence[Array | None] = ()
) -> tuple[object, ...]:
    """The share of groups over 2 units below plain EM's best, judged on the raw rows."""
    fits = bm.fit_array(
        np.concatenate(groups), offsets=np.cumsum([0, *map(len, groups)]), method="likelihood"
    )
    with ThreadPoolExecutor() as pool:
        best = list(pool.map(reference.best_regular, groups, truths or [None] * len(groups)))
    ours, theirs = [], []
    for x, fit, height in zip(groups, fits.to_pylist(), best, strict=True):
        if fit["status"] == "degenerate" and np.unique(x, return_counts=True)[1].max() >= 0.1 * len(
            x
        ):
            continue
        ours.append(height_of(x, fit) < height - 2)
        theirs.append(scikit_learn_height(x) < height - 2)
    return (
        name,
        len(ours),
        *(100 * float(np.mean(short)) if short else "-" for short in (ours, theirs)),
    )


def _optima() -> Iterator[tuple[object, ...]]:
    random = np.random.default_rng(41)
    for n, count in (200, 3000), (1000, 1000), (5000, 400):
        true = varied(random, count)
        yield share_short(
            f"Varied mixtures, n = {n:,}", list(true.sample(random, n)), list(np.array(true).T)
        )
    yield share_short(
        "Rounded to half a spread", list((2 * varied(random, 500).sample(random, 500)).round())
    )
    yield share_short("Student's t, 2 degrees of freedom", list(random.standard_t(2, (500, 400))))
    yield share_short("Gamma, shape 2", list(random.gamma(2, size=(500, 400))))
    yield share_short(
        "Three components", list(random.normal(3.0 * random.integers(3, size=(500, 400))))
    )


def _sketch_losses() -> Iterator[tuple[object, ...]]:
    random, n = np.random.default_rng(42), 1_000_000
    narrow = Mixtures(*np.array([[0.3], [100], [101], [1e-3], [1]]))
    for name, x in {
        "Lognormal, sigma 2": random.lognormal(0, 2, n),
        "One component 1,000 times narrower": narrow.sample(random, n)[0],
        "Pareto 1.5": random.pareto(1.5, n),
        "Cauchy": random.standard_cauchy(n),
        "Cauchy + 10,000": random.standard_cauchy(n) + 10_000,
    }.items():
        found = np.array(Mixtures.of_fits(bm.fit_array(x, method="likelihood")))[:, 0]
        yield name, f"{reference.em(x, found)[0] - reference.log_likelihood(x, found):.2f}"


def _false_alarms() -> Iterator[tuple[object, ...]]:
    random = np.random.default_rng(43)
    for n in 25, 60, 200, 1000, 10_000, 100_000:
        groups = 20_000 if n <= 1000 else 4000
        alarms = np.zeros(3)
        for _ in range(groups // 500):
            x = random.normal(5, 2, (500, n))
            for index, options in enumerate(_TESTS):
                alarms[index] += np.sum(bm.fit_array(x, **options)["p_value"].to_numpy() < 0.01)
        yield n, groups, *(100 * alarms / groups).tolist()


def _coverage() -> Iterator[tuple[object, ...]]:
    true = Mixtures(*np.tile([[0.3], [0], [5], [1], [1.5]], 5000))
    x = true.sample(np.random.default_rng(44), 1500)
    cut = bm.fit_moments(true.moments())["threshold"].to_numpy()
    for method in "likelihood", "moments":
        fits = bm.fit_array(x, method=method, std_errors=True)
        pairs = zip((*PARAMETERS, "threshold"), (*true, cut), strict=True)
        yield (
            method,
            *(
                100
                * float(np.mean(abs(fits[n].to_numpy() - v) < 1.96 * fits[f"{n}_se"].to_numpy()))
                for n, v in pairs
            ),
        )


def main(_: Bench) -> None:
    report("Optima missed, simulated data", SHORT_COLUMNS, _optima())
    report("Log-likelihood lost to the sketch", ("A million values", "Units"), _sketch_losses())
    report(
        "Per cent of normal groups with p < 0.01",
        ("n", "Groups", "Likelihood", "Equal variance", "Moments"),
        _false_alarms(),
    )
    report(
        "Per cent covered by 95% intervals, n = 1,500",
        ("Method", *PARAMETERS, "threshold"),
        _coverage(),
    )
