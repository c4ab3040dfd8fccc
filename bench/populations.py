"""Families of one, two and several populations, clean and dirty. Tests use them too.

Each draws one group's values. Those of two populations also say which rows are high: 1, 0, or NaN
for dirt.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from .families import Array

Draw = Callable[[Generator, int], Any]


def _heaped(r: Generator, n: int) -> Array:
    x = r.normal(50, r.uniform(6, 20), n)
    return np.where(r.random(n) < r.uniform(0.2, 0.7), 5 * np.round(x / 5), np.round(x))


def _counts(r: Generator, mean: Any, shape: float, n: int) -> Array:
    return r.poisson(mean * r.gamma(shape, 1 / shape, n)).astype(float)


_COUNTS: dict[str, Draw] = {
    "Poisson 0.3": lambda r, n: r.poisson(0.3, n),
    "Poisson 1": lambda r, n: r.poisson(1, n),
    "Poisson 4": lambda r, n: r.poisson(4, n),
    "Poisson 20": lambda r, n: r.poisson(20, n),
    "negative binomial 3": lambda r, n: _counts(r, 3, 1, n),
    "negative binomial 30": lambda r, n: _counts(r, 30, 2, n),
}
ONE: dict[str, Draw] = {
    "normal": lambda r, n: r.normal(10, 2, n),
    "lognormal 0.25": lambda r, n: r.lognormal(0, 0.25, n),
    "lognormal 0.5": lambda r, n: r.lognormal(0, 0.5, n),
    "lognormal 1": lambda r, n: r.lognormal(0, 1, n),
    "lognormal 2": lambda r, n: r.lognormal(0, 2, n),
    "gamma 1": lambda r, n: r.gamma(1, size=n),
    "gamma 2": lambda r, n: r.gamma(2, size=n),
    "gamma 6": lambda r, n: r.gamma(6, size=n),
    "Weibull": lambda r, n: r.weibull(r.uniform(0.7, 3), n),
    "Gumbel": lambda r, n: r.gumbel(size=n),
    "normal plus exponential": lambda r, n: r.normal(10, 1, n) + r.exponential(r.uniform(1, 4), n),
    "half-normal": lambda r, n: abs(r.normal(size=n)),
    "t 3": lambda r, n: r.standard_t(3, n),
    "t 6": lambda r, n: r.standard_t(6, n),
    "Laplace": lambda r, n: r.laplace(size=n),
    "uniform": lambda r, n: r.random(n),
    "triangular": lambda r, n: r.triangular(0, r.random(), 1, n),
    "beta": lambda r, n: r.beta(r.uniform(1, 6), r.uniform(1, 6), n),
    "Pareto": lambda r, n: 1 + r.pareto(r.uniform(1.5, 3), n),
    "rounded lognormal": lambda r, n: r.lognormal(r.uniform(1, 4), 0.6, n).round(),
    "heaped on fives": _heaped,
    **_COUNTS,
    **{
        f"{name}, logged": lambda r, n, draw=draw: np.log1p(draw(r, n))
        for name, draw in _COUNTS.items()
    },
}


def _normals(r: Generator, high: Array, apart: float) -> Array:
    return 10 + apart * high + r.normal(size=len(high))


def _unequal_normals(r: Generator, high: Array, apart: float) -> Array:
    spread = 2 ** r.uniform(-1, 1)
    distance = apart * np.sqrt((1 + spread**2) / 2)
    return 10 + r.normal(distance * high, np.where(high, spread, 1))


def _gammas(r: Generator, high: Array, apart: float) -> Array:
    shape = r.uniform(3, 8)
    return r.gamma(shape, size=len(high)) + apart * np.sqrt(shape) * high


def _negative_binomials(r: Generator, high: Array, apart: float) -> Array:
    """So many spreads apart on the log scale."""
    low = r.uniform(3, 10)
    spread = np.sqrt(1 / 8 + 0.6 / low)
    return _counts(r, np.where(high, (low + 1) * np.exp(apart * spread), low), 8, len(high))


PAIRS: dict[str, Callable[[Generator, Array, float], Array]] = {
    "normals": _normals,
    "unequal normals": _unequal_normals,
    "lognormals": lambda r, high, apart: np.exp(
        r.uniform(0.2, 0.6) * (_normals(r, high, apart) - 5)
    ),
    "gammas": _gammas,
    "t": lambda r, high, apart: 20 + apart * high + r.standard_t(5, len(high)) * 0.6**0.5,
    "negative binomials": _negative_binomials,
}


def _replaced(r: Generator, x: Any, share: float, dirt: Any) -> Array:
    return np.where(r.random(len(x)) < share, dirt, x)


def _width(x: Array) -> float:
    return float(np.subtract(*np.quantile(x, [0.98, 0.02])))


DIRT: dict[str, Callable[[Generator, Array, Array], Array]] = {
    "clean": lambda r, x, high: x,
    "wild values": lambda r, x, high: _replaced(
        r, x, r.uniform(0.003, 0.02), x.max() + _width(x) * r.uniform(10, 600, len(x))
    ),
    "a slow tail": lambda r, x, high: _replaced(
        r, x, r.uniform(0.01, 0.04), x + _width(x) * r.exponential(2, len(x))
    ),
    "a fill value": lambda r, x, high: _replaced(r, x, r.uniform(0.01, 0.2), -999),
    "zeros": lambda r, x, high: _replaced(r, x, r.uniform(0.03, 0.2), 0),
    "a floor": lambda r, x, high: np.maximum(
        x, np.quantile(x[high == 0], r.uniform(0.1, 0.4), method="lower")
    ),
    "a cap": lambda r, x, high: np.minimum(
        x, np.quantile(x[high == 1], r.uniform(0.6, 0.9), method="lower")
    ),
}


def two(r: Generator, n: int, pair: str, dirt: str) -> tuple[Array, Array]:
    """5 to 7 spreads apart, with the smaller share from 0.1 to 0.5 on either side."""
    high = (np.arange(n) < n * r.uniform(0.1, 0.9)).astype(float)
    clean = PAIRS[pair](r, high, r.uniform(5, 7))
    x = DIRT[dirt](r, clean, high)
    return x, np.where((x == clean) | (dirt in ("a floor", "a cap")), high, np.nan)


def several(r: Generator, n: int, count: int) -> Array:
    """Neighbours 5 to 8 spreads apart, each with a tenth of the rows or more."""
    shares, spreads = (
        0.1 + (1 - 0.1 * count) * r.dirichlet(np.ones(count)),
        r.uniform(0.7, 1.4, count),
    )
    steps = r.uniform(5, 8, count - 1) * np.sqrt((spreads[1:] ** 2 + spreads[:-1] ** 2) / 2)
    which = r.choice(count, n, p=shares)
    return r.normal(np.r_[0, np.cumsum(steps)][which], spreads[which])


def is_good_cut(x: Array, high: Array, cut: float) -> bool:
    """At most 0.02 + 0.3 / √n more of the rows are on the wrong side than with the best cut."""
    x, high = x[~np.isnan(high)], high[~np.isnan(high)]
    ordered = high[np.argsort(x)]
    least = np.min(np.cumsum(2 * ordered - 1)).clip(max=0) + np.sum(1 - high)
    return bool(
        cut == cut and np.sum((x > cut) != high) - least <= 0.02 * len(x) + 0.3 * len(x) ** 0.5
    )


def _ten_and_fifteen(r: Generator, share: float, dirt: Any, n: int = 2000) -> Array:
    return _replaced(r, r.normal(r.choice([10, 15], n)), share, dirt)


def _around_zero(r: Generator, n: int = 1000) -> Array:
    return _replaced(r, r.normal(-0.35, 0.08, n), 0.5, r.normal(0.4, 0.1, n))


Range = tuple[float, float]
# Each case's values, its transform, and the ranges in which a cut is right. With none, no cut is.
CASES: dict[str, tuple[Callable[[Generator], Any], Any, list[Range]]] = {
    "One lognormal": (lambda r: r.lognormal(0, 0.7, 3000), None, []),
    "One gamma": (lambda r: r.gamma(2, size=3000), None, []),
    "One t": (lambda r: r.standard_t(4, 3000), None, []),
    "One uniform": (lambda r: r.random(3000), None, []),
    "Wild values": (
        lambda r: _ten_and_fifteen(r, 0.005, r.uniform(100, 5000, 2000)),
        None,
        [(12, 13)],
    ),
    "3% of -999": (lambda r: _ten_and_fifteen(r, 0.03, -999), None, [(12, 13)]),
    "15% of zeros": (lambda r: _ten_and_fifteen(r, 0.15, 0), None, [(12, 13)]),
    "Timeouts": (
        lambda r: _replaced(
            r, r.lognormal(r.choice([2, 4], 2000, p=[0.7, 0.3]), 0.4), 0.005, 30_000
        ),
        "log",
        [(17, 27)],
    ),
    "Rounded and capped": (
        lambda r: np.r_[r.normal(300, 60, 1000), r.normal(990, 80, 1000)].round().clip(max=1023),
        None,
        [(480, 750)],
    ),
    "Three peaks": (
        lambda r: r.normal(r.choice([0.05, 0.15, 0.27], 2000, p=[0.25, 0.5, 0.25]), 0.02),
        None,
        [(0.08, 0.12), (0.19, 0.23)],
    ),
    "Zeros, low and high": (
        lambda r: np.r_[np.zeros(350), abs(r.normal(1.5, 0.6, 200)), r.normal(8, 1.2, 336)],
        None,
        [(2.7, 5.5)],
    ),
    "A fifth of -1": (lambda r: _replaced(r, _around_zero(r), 0.2, -1), None, [(-0.15, 0.15)]),
    "One -999": (lambda r: np.r_[_around_zero(r), -999], None, [(-0.15, 0.15)]),
    "A heap on 240": (
        lambda r: _replaced(r, r.lognormal(r.choice([1.5, 5.6], 1000), 0.5), 0.11, 240),
        "log",
        [(12, 90)],
    ),
    "One in a thousand": (
        lambda r: _replaced(r, r.gamma(4, 0.15, 50_000), 0.001, r.normal(4.5, 0.4, 50_000)),
        None,
        [(2.2, 3.7)],
    ),
    "Sixes and one zero": (
        lambda r: np.r_[[6] * 800, r.normal(60, 5, 200).round(), 0],
        None,
        [(7, 48)],
    ),
    "Low counts and 2% near 60": (
        lambda r: _replaced(r, r.poisson(0.4, 3000), 0.02, r.poisson(60 * r.gamma(10, 0.1, 3000))),
        None,
        [(3, 22)],
    ),
    "One normal under asinh": (lambda r: r.normal(0, 100, 2000), "asinh", []),
    "Two clusters in 14 rows": (lambda r: r.normal(np.repeat([0, 30], 7)), None, [(3, 27)]),
    "Zeros and one in a thousand": (
        lambda r: _replaced(r, r.poisson(0.05, 30_000), 0.001, r.lognormal(4, 0.6, 30_000).round()),
        None,
        [(2, 25)],
    ),
}


def is_in(cut: float | None, ranges: list[Range]) -> bool:
    if cut is None or cut != cut:
        return not ranges
    return any(low <= cut <= high for low, high in ranges)
