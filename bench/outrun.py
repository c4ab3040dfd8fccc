"""How many times faster than an earlier commit this checkout is, each with its own default."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

import batchmix as bm

from .families import varied
from .harness import Bench, report
from .populations import DIRT, PAIRS, two
from .release import RELEASE, both_versions
from .shapes import awkward_datasets
from .tables import CASES, ROWS

Work = Callable[[], object]
# Called in each version's process, to make the input and return the call that is timed.
Case = Callable[..., Work]
_TURNS = 7
_OPTIONS: list[dict[str, Any]] = [
    {"method": "likelihood"},
    {"std_errors": True},
    {"limits": (-1, 4)},
    {"components": 3},
    {"components": range(1, 5)},
]


def _array(n: int, rows: int = 10_000_000, **options: Any) -> Work:
    random = np.random.default_rng(n)
    x = varied(random, min(rows // n, 100_000)).sample(random, n)
    return partial(bm.fit_array, x, threads=1, **options)


def _single_calls(**options: Any) -> Work:
    random = np.random.default_rng(1)
    groups = varied(random, 500).sample(random, 200)
    return lambda: [bm.fit_array(x, threads=1, **options) for x in groups]


def _dirty(pair: str, dirt: str) -> Work:
    random = np.random.default_rng(0)
    x = np.array([two(random, 200, pair, dirt)[0] for _ in range(3000)])
    return partial(bm.fit_array, x, threads=1)


def _roots(coefficients: Any) -> Work:
    return partial(bm.companion_eigvals, coefficients, 1)


def _parquet(folder: str, by: Sequence[str] = ("k",), **options: Any) -> Work:
    return partial(bm.fit, folder, "v", by, **options)


def _of_shape(shape: str, n: int) -> Work:
    random, size = np.random.default_rng(n), (min(4_000_000 // n, 40_000), n)
    shift = random.random(size) < 0.4
    draws = {
        "one normal": lambda: random.normal(10, 2, size),
        "two normals": lambda: random.normal(10 + 5 * shift),
        "one lognormal": lambda: random.lognormal(size=size),
        "two lognormals": lambda: random.lognormal(3 * shift, 0.5),
    }
    return partial(bm.fit_array, draws[shape](), threads=1)


def _main_cases(bench: Bench) -> Iterator[tuple[str, Case]]:
    from .eigen import polynomials  # The release's process could not import this.

    for n in 12, 25, 200, 5000:
        yield f"Default, varied groups of {n:,}", partial(_array, n)
    shapes = "one normal", "two normals", "one lognormal", "two lognormals"
    for shape, n in itertools.product(shapes, (25, 200, 5000)):
        yield f"Default, {shape}, n = {n:,}", partial(_of_shape, shape, n)
    for options in _OPTIONS:
        yield f"Groups of 200, {options}", partial(_array, 200, 2_000_000, **options)
    for coefficients in polynomials(50_000):
        yield f"Eigenvalues, degree {coefficients.shape[1] - 1}", partial(_roots, coefficients)
    for name, case in CASES.items():
        yield f"Default, parquet, {name}", partial(_parquet, bench.dataset(ROWS, *case))


def _other_shapes(bench: Bench) -> Iterator[tuple[str, Case]]:
    for n in 25, 200, 5000:
        yield f"Array, groups of {n:,}", partial(_array, n)
    yield "One call per group of 200", partial(_single_calls)
    for name, case in CASES.items():
        yield f"20 million rows, {name}", partial(_parquet, bench.dataset(ROWS, *case))
    for name, folder, options in awkward_datasets(bench):
        yield name, partial(_parquet, folder, **options)


_prepared: list[Work] = []


def _prepare(case: Case) -> None:
    _prepared[:] = [case()]


def _seconds() -> float:
    start = time.perf_counter()
    _prepared[0]()
    return time.perf_counter() - start


def _best_times(versions: Sequence[Executor], case: Case) -> tuple[float, float]:
    for one in versions:
        one.submit(_prepare, case).result()
    turns = [[one.submit(_seconds).result() for one in versions] for _ in range(_TURNS)]
    old, new = np.min(turns, axis=0).tolist()
    return old, new


def _dirty_rows(versions: Sequence[Executor]) -> Iterator[tuple[object, ...]]:
    ratios = {}
    for family in itertools.product(PAIRS, DIRT):
        old, new = _best_times(versions, partial(_dirty, *family))
        ratios[", ".join(family)] = old / new
    ranked = sorted(ratios, key=ratios.__getitem__)
    yield "Median", statistics.median(ratios.values())
    yield f"Least ({ranked[0]})", ratios[ranked[0]]
    yield f"Most ({ranked[-1]})", ratios[ranked[-1]]


def _shape_rows(bench: Bench, versions: Sequence[Executor]) -> Iterator[tuple[object, ...]]:
    ratios = []
    for name, case in _other_shapes(bench):
        times = (_best_times(versions, one) for one in (partial(case, method="moments"), case))
        ratios.append([old / new for old, new in times])
        yield name, *ratios[-1]
    yield "Geometric mean", *map(statistics.geometric_mean, zip(*ratios, strict=True))


def main(bench: Bench) -> None:
    with both_versions(bench) as versions:
        times = ((name, _best_times(versions, case)) for name, case in _main_cases(bench))
        rows = ((name, old, new, old / new) for name, (old, new) in times)
        report(f"Beside {RELEASE}", ("Work", "Then s", "Now s", "Times faster"), rows)
        report(
            "Default, 42 skewed or dirty families, n = 200",
            ("Family", "Times faster"),
            _dirty_rows(versions),
        )
        report(
            "Times faster on every shape",
            ("Shape", "Moments", "Default"),
            _shape_rows(bench, versions),
        )
