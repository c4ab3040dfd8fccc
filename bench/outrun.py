"""How many times faster than release 0.1.0 this checkout is, each with its own default."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import batchmix as bm

from .families import varied
from .harness import Bench, report
from .release import both_versions

Work = Callable[[], object]


def _array(n: int, **options: Any) -> Work:
    random = np.random.default_rng(n)
    x = varied(random, min(10_000_000 // n, 100_000)).sample(random, n)
    return functools.partial(bm.fit_array, x, threads=1, **options)


def _cases(bench: Bench) -> Iterator[tuple[str, Callable[[], Work]]]:
    for method in "likelihood", "moments":
        for n in 25, 200, 6000:
            yield f"`{method}`, groups of {n:,}", functools.partial(_array, n, method=method)
        for groups in 1000, 200_000:
            fit = functools.partial(
                bm.fit, bench.dataset(20_000_000, groups), "v", "k", method=method
            )
            yield f"`{method}`, parquet, {groups:,} groups", lambda fit=fit: fit  # type: ignore[misc]


@functools.lru_cache(1)
def _prepared(bench: Bench, name: str) -> Work:
    return dict(_cases(bench))[name]()


def _seconds(bench: Bench, name: str) -> float:
    work, start = _prepared(bench, name), time.perf_counter()
    work()
    return time.perf_counter() - start


def main(bench: Bench) -> None:
    with both_versions(bench) as versions:

        def row(name: str) -> tuple[object, ...]:
            turns = [
                [one.submit(_seconds, bench, name).result() for one in versions] for _ in range(5)
            ]
            old, new = np.min(turns, axis=0).tolist()
            return name, old, new, old / new

        columns = "Work", "0.1.0 s", "Now s", "Times faster"
        report("Beside release 0.1.0", columns, (row(name) for name, _ in _cases(bench)))
