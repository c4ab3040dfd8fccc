"""Plain inputs whose populations anyone can see, and which rules made for other cases got wrong."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import repeat
from numpy.random import Generator

from .families import Array


class Case(NamedTuple):
    draw: Callable[[Generator], Any]
    populations: int | None = None  # Either these,
    cut: tuple[float, float] | None = None  # or the range of the threshold.

    def is_right(self, threshold: float, cuts: list[float]) -> bool:
        return (
            self.cut[0] <= threshold <= self.cut[1]
            if self.cut
            else len(cuts) + 1 == self.populations
        )


def _with(r: Generator, x: Array, share: float, dirt: Any) -> Array:
    return np.where(r.random(len(x)) < share, dirt, x)


def _coded(r: Generator, codes: list[int]) -> Array:
    return _with(r, r.normal(r.choice([10, 17], 2000)), 0.06, r.choice(codes, 2000))


def _proportions(r: Generator) -> Array:
    trials = r.integers(5, 60, 20_000)
    return r.binomial(trials, 0.3) / trials


def _normals(r: Generator, means: list[float], stds: Any, rows: list[int]) -> Array:
    return r.normal(repeat(means, rows), repeat(np.broadcast_to(stds, len(means)), rows))


PLAIN = {
    "Three peaks, the last small": Case(
        lambda r: _normals(r, [1.45, 3.7, 6.85], [0.65, 1.05, 0.5], [4500, 4500, 1000]),
        cut=(5.2, 6.3),
    ),
    "Eight normals": Case(lambda r: r.normal(repeat(10 * np.arange(8), 2000)), 8),
    "Eight Gumbels": Case(lambda r: r.gumbel(repeat(10 * np.arange(8), 100)), 8),
    "Normals of 100, 50 and 20 rows": Case(
        lambda r: _normals(r, [10, 15, 20], 1, [100, 50, 20]), 3
    ),
    "An exponential and two normals": Case(
        lambda r: np.r_[r.exponential(1, 40_000), _normals(r, [24, 50], [7, 12], [23_000, 26_000])],
        3,
    ),
    "A far lognormal of 3%": Case(
        lambda r: r.lognormal(repeat([4, 9], [4850, 150]), 0.5), cut=(200, 3000)
    ),
    "Ones and two normals": Case(
        lambda r: np.r_[np.ones(6000), _normals(r, [20, 40], [5, 10], [500, 3000])].round().clip(1),
        cut=(1, 13),
    ),
    "Eight rows and four": Case(
        lambda r: r.lognormal(np.log(repeat([50, 5000], [8, 4])), 0.15), cut=(80, 3000)
    ),
    "Sixteen rows and four": Case(
        lambda r: r.lognormal(np.log(repeat([50, 500], [16, 4])), 0.15), cut=(75, 350)
    ),
    "Off, on and one more row": Case(
        lambda r: repeat([0, 100, r.choice([50, 200])], [500, 500, 1]), cut=(0, 99)
    ),
    "0, 1 and 2, with few of 1": Case(lambda r: r.choice(3, 1000, p=[0.45, 0.1, 0.45]), cut=(0, 2)),
    "Two far codes": Case(lambda r: _coded(r, [-999, -9999]), cut=(12.5, 14.5)),
    "Three codes in a row": Case(lambda r: _coded(r, [-99, -98, -97]), cut=(12.5, 14.5)),
    "One normal and 2% of a code": Case(lambda r: _with(r, r.normal(size=2000), 0.02, -999), 1),
    "One lognormal and 70 zeros": Case(
        lambda r: np.r_[300 + r.lognormal(4.5, 1, 11_000), np.zeros(70)], 1
    ),
    "A normal hidden by clipping": Case(
        lambda r: r.normal(r.choice([10, 16], 10_000)).clip(12.5), 2
    ),
    "Proportions": Case(_proportions, 1),
    "Counts, a few with noise": Case(
        lambda r: r.poisson(4, 3000) + _with(r, np.zeros(3000), 0.01, r.normal(0, 0.3, 3000)), 1
    ),
    "Low counts, 90 high and one huge": Case(
        lambda r: np.r_[
            r.poisson(r.gamma(0.7, 0.9, 4800)), r.poisson(r.lognormal(3.2, 0.5, 90)), 43_502
        ],
        cut=(4, 15),
    ),
}
