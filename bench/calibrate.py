"""Regenerate the table behind `p_value`, by fitting seeded samples from one normal."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from batchmix.options import Options
from batchmix_kernels import columns, digest, significance, solve
from batchmix_kernels.jit import Matrix
from batchmix_kernels.ragged import Ragged
from batchmix_kernels.runs import of_values

from .harness import Bench

# The fit changes in steps with the size (at 5 rows a component, at 256 values), so these are dense.
SIZES = [*range(3, 16), 18, 22, 27, 35, 50, 70, 100, 150, 200, 256, 257, 320, 400, 550, 750, 1000]
SIZES += [1500, 2500, 5000, 15_000, 50_000, 200_000]
LEVELS = [1, 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.14, 0.1, 0.07, 0.05, 0.03, 0.02]
LEVELS += [0.01, 0.005, 0.0025, 0.001, 0.0005, 0.0002]
MODELS = solve.Model(True), solve.Model(True, equal_variance=True), solve.Model(False)
_BLOCK_VALUES = 2**19


def _statistics(n: int, block: int) -> Matrix:
    groups = min(max(_BLOCK_VALUES // n, 1), 4096)
    random = np.random.default_rng([n, block])
    # Where the values lie decides where the sketch's cells fall, so that is varied too.
    stds, means = 2 ** random.random((groups, 1)), random.exponential(5, (groups, 1))
    values = random.normal(means, stds, (groups, n)).ravel()
    runs = of_values(Ragged(np.arange(groups + 1) * n, values))
    digests = digest.condense(*runs, Options().cell_limit)
    return np.array([solve.estimate(digests, model)[columns.STATISTIC] for model in MODELS])


def main(_: Bench) -> None:
    table: dict[str, list[object]] = {"sizes": list(SIZES), "levels": list(LEVELS)}
    with ThreadPoolExecutor(Options().thread_count) as pool:
        for n in SIZES:
            samples = 400_000 if n <= 1000 else 150_000 if n <= 15_000 else 50_000
            blocks = range(samples // _statistics(n, 0).shape[1])
            statistics = np.hstack(list(pool.map(_statistics, [n] * len(blocks), blocks)))
            for model, row in zip(MODELS, statistics, strict=True):
                # A group with a single value as a component has no statistic.
                quantiles = np.maximum(np.nanquantile(row, 1 - np.array(LEVELS)), 0)
                table.setdefault(model.test, []).append([float(f"{q:.5g}") for q in quantiles])
            print(f"n = {n:,}: {len(row):,} groups", flush=True)
    lines = (
        f'"{name}": {json.dumps(rows)}'.replace("], [", "],\n[") for name, rows in table.items()
    )
    significance.TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
