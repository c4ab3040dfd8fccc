"""Optima missed against a harder reference, with random starts, and what kind they are."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import batchmix as bm

from . import reference
from .accuracy import height_of
from .families import Array, varied
from .harness import Bench, report

_STARTS = 25


def _references(x: Array) -> tuple[float, float, bool]:
    """The best height without random starts and with them, and whether theirs is a spike."""
    random = np.random.default_rng(0)
    spreads = x.std() * np.exp(random.uniform(-3, 0, (_STARTS, 2)))
    starts = np.c_[random.uniform(0.05, 0.95, _STARTS), random.choice(x, (_STARTS, 2)), spreads]
    height, (weight, mean1, mean2, std1, std2) = reference.best_from(x, list(starts))
    share, wider = weight if std1 < std2 else 1 - weight, max(std1, std2)
    is_spike = share < 0.15 and min(std1, std2) < 0.15 * wider and abs(mean1 - mean2) < 3 * wider
    fixed = reference.best_regular(x)
    return fixed, max(fixed, height), bool(is_spike)


def _rows(name: str, groups: Array) -> Iterator[tuple[object, ...]]:
    with ThreadPoolExecutor() as pool:
        fixed, wide, spikes = map(np.array, zip(*pool.map(_references, groups), strict=True))
    fits = bm.fit_array(groups, method="likelihood").to_pylist()
    heights = [np.array(list(map(height_of, groups, fits)))]
    for tol in 1e-3, 1e-6:
        peer = GaussianMixture(2, tol=tol, max_iter=5000, random_state=0)
        heights.append(np.array([peer.fit(x).score(x) * len(x) for x in groups[..., None]]))
    for label, best in (
        ("Fixed starts", fixed),
        (f"And {_STARTS} random ones", wide),
        ("The same, less spikes", np.where(spikes, fixed, wide)),
    ):
        yield name, label, *(100 * float(np.mean(one < best - 2)) for one in heights)


def _all_rows(bench: Bench) -> Iterator[tuple[object, ...]]:
    random = np.random.default_rng(45)
    yield from _rows("1,000 varied mixtures, n = 200", varied(random, 1000).sample(random, 200))
    if bench.data:
        rows = pd.read_parquet(bench.data / "prostate_expression.parquet")
        genes = rows.pivot(index="gene", columns="sample", values="expression").to_numpy(float)
        yield from _rows("Every sixth prostate gene", np.ascontiguousarray(genes[::6]))


def main(bench: Bench) -> None:
    columns = "Data", "Reference", "batchmix", "scikit-learn", "scikit-learn, `tol=1e-6`"
    with threadpool_limits(1):
        report("Per cent over 2 units short", columns, _all_rows(bench))
