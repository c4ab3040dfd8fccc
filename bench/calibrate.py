"""Regenerate the table behind `p_value`, by fitting seeded samples from one normal."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from batchmix.spec.options import Options
from batchmix_kernels.compiler.jit import Matrix
from batchmix_kernels.grouping.ragged import Ragged
from batchmix_kernels.inference import significance
from batchmix_kernels.inference.one_normal import standardise
from batchmix_kernels.likelihood.pair.method import estimate
from batchmix_kernels.model.method import Model
from batchmix_kernels.moment_fit.method import jarque_bera
from batchmix_kernels.summary import digest
from batchmix_kernels.summary.partials import of_values

from .harness import Bench

# The fit changes in steps with the size (at 5 rows a component, at 256 values), so these are dense.
SIZES = [*range(3, 16), 18, 22, 27, 35, 50, 70, 100, 150, 200, 256, 257, 320, 400, 550, 750, 1000]
SIZES += [1500, 2500, 5000, 15_000, 50_000, 200_000]
LEVELS = [1, 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.14, 0.1, 0.07, 0.05, 0.03, 0.02]
LEVELS += [0.01, 0.005, 0.0025, 0.001, 0.0005, 0.0002]
TESTS = "likelihood", "equal_variance", "moments"
_BLOCK_VALUES = 2**19


def _statistics(n: int, block: int) -> Matrix:
    groups = min(max(_BLOCK_VALUES // n, 1), 4096)
    random = np.random.default_rng([n, block])
    # Where the values lie decides where the sketch's cells fall, so that is varied too.
    stds, means = 2 ** random.random((groups, 1)), random.exponential(5, (groups, 1))
    values = random.normal(means, stds, (groups, n)).ravel()
    runs = of_values(Ragged(np.arange(groups + 1) * n, values))
    digests = digest.condense(*runs, Options().cell_limit)
    free, tied = (estimate(digests, Model("likelihood", equal))[1] for equal in (False, True))
    moments = jarque_bera(standardise(digests, 0.0)[1], np.full(groups, n))
    return np.array([free.statistics, tied.statistics, moments])


def fingerprint() -> list[list[float]]:
    """Each test's mean statistic in some seeded groups. If it has moved, the table is stale."""
    return [np.nanmean(_statistics(n, 0), axis=1).round(4).tolist() for n in (12, 100, 256, 750)]


def main(_: Bench) -> None:
    table: dict[str, list[object]] = {"sizes": list(SIZES), "levels": list(LEVELS)}
    table["fingerprint"] = list(fingerprint())
    with ThreadPoolExecutor(Options().thread_count) as pool:
        for n in SIZES:
            samples = 400_000 if n <= 1000 else 150_000 if n <= 15_000 else 50_000
            blocks = range(samples // _statistics(n, 0).shape[1])
            statistics = np.hstack(list(pool.map(_statistics, [n] * len(blocks), blocks)))
            for test, row in zip(TESTS, statistics, strict=True):
                # A group with a single value as a component has no statistic.
                quantiles = np.maximum(np.nanquantile(row, 1 - np.array(LEVELS)), 0)
                table.setdefault(test, []).append([float(f"{q:.5g}") for q in quantiles])
            print(f"n = {n:,}: {len(row):,} groups", flush=True)
    lines = (
        f'"{name}": {json.dumps(rows)}'.replace("], [", "],\n[") for name, rows in table.items()
    )
    significance.TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
