"""How many times faster than release 0.1.0 this checkout is, each with its own default."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import batchmix as bm

from .families import varied
from .harness import Bench, report
from .populations import two
from .release import both_versions
from .tables import CASES, ROWS

Work = Callable[[], object]


def _array(n: int, **options: Any) -> Work:
    random = np.random.default_rng(n)
    x = varied(random, min(10_000_000 // n, 100_000)).sample(random, n)
    return functools.partial(bm.fit_array, x, threads=1, **options)


def _dirty(dirt: str) -> Work:
    random = np.random.default_rng(0)
    pair = "lognormals" if dirt == "clean" else "normals"
    x = np.array([two(random, 200, pair, dirt)[0] for _ in range(10_000)])
    return functools.partial(bm.fit_array, x, threads=1)


def _roots() -> Work:
    both = [np.random.default_rng(degree).normal(size=(50_000, degree + 1)) for degree in (9, 12)]
    return lambda: [bm.companion_eigvals(one, 1) for one in both]


def _parquet(bench: Bench, case: tuple[int, str], **options: Any) -> Work:
    return functools.partial(bm.fit, bench.dataset(ROWS, *case), "v", "k", **options)


def _cases(bench: Bench) -> Iterator[tuple[str, Callable[[], Work]]]:
    yield "Eigenvalues", _roots
    for n in 25, 200:
        yield f"Likelihood, groups of {n}", functools.partial(_array, n, method="likelihood")
    for n in 200, 600, 6000, 200_000:
        yield f"Default, groups of {n:,}", functools.partial(_array, n)
    yield "Default, skewed groups of 200", functools.partial(_dirty, "clean")
    yield "Default, groups of 200 with zeros", functools.partial(_dirty, "zeros")
    for name, case in CASES.items():
        yield f"Default, parquet, {name}", functools.partial(_parquet, bench, case)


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
                [one.submit(_seconds, bench, name).result() for one in versions] for _ in range(7)
            ]
            old, new = np.min(turns, axis=0).tolist()
            return name, old, new, old / new

        columns = "Work", "0.1.0 s", "Now s", "Times faster"
        report("Beside release 0.1.0", columns, (row(name) for name, _ in _cases(bench)))
