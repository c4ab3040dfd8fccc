"""The slow, obvious fit that the fast one is judged against: plain EM on the raw rows."""

import math
from collections.abc import Sequence

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
MIN_ROWS = 5


@numba.njit(nogil=True, error_model="numpy")
def em(x: Array, start: Array, equal_variance: bool = False) -> tuple[float, Array]:
    """The log-likelihood at convergence (-inf on collapse), and the parameters there.

    Parameters are the first component's weight, both means, and both standard deviations.
    """
    w, m1, m2, s1, s2 = start
    previous = height = -np.inf
    for _ in range(20_000):
        height = r1 = a1 = b1 = r2 = a2 = b2 = 0.0
        c1, c2 = math.log(w / s1), math.log((1 - w) / s2)
        for value in x:
            d1, d2 = value - m1, value - m2
            l1, l2 = c1 - 0.5 * (d1 / s1) ** 2, c2 - 0.5 * (d2 / s2) ** 2
            odds = math.exp(-abs(l1 - l2))
            height += max(l1, l2) + math.log(1 + odds)
            r = (1 if l1 > l2 else odds) / (1 + odds)
            r1, a1, b1 = r1 + r, a1 + r * d1, b1 + r * d1 * d1
            r2, a2, b2 = r2 + (1 - r), a2 + (1 - r) * d2, b2 + (1 - r) * d2 * d2
        v1, v2 = b1 / r1 - (a1 / r1) ** 2, b2 / r2 - (a2 / r2) ** 2
        if equal_variance:
            v1 = v2 = (r1 * v1 + r2 * v2) / len(x)
        w, m1, m2, s1, s2 = r1 / len(x), m1 + a1 / r1, m2 + a2 / r2, v1**0.5, v2**0.5
        if not min(s1, s2) > 1e-7 * max(s1, s2):
            return -np.inf, start
        if height - previous < 1e-9 * len(x):
            break
        previous = height
    return height - 0.5 * len(x) * math.log(2 * math.pi), np.array([w, m1, m2, s1, s2])


def log_likelihood(x: Array, parameters: Array) -> float:
    w, m1, m2, s1, s2 = parameters
    first = np.log(w / s1) - 0.5 * ((x - m1) / s1) ** 2
    second = np.log((1 - w) / s2) - 0.5 * ((x - m2) / s2) ** 2
    return float(np.logaddexp(first, second).sum() - 0.5 * len(x) * math.log(2 * math.pi))


def best_regular(x: Array, truth: Array | None = None, equal_variance: bool = False) -> float:
    """The best log-likelihood from several starts, where no component collapsed or is tiny."""
    x = np.sort(x)
    starts = [np.array([0.5, np.median(x), x.mean(), 0.3 * x.std(), 1.4 * x.std()])]
    for share in (0.15, 0.5, 0.85):
        low, high = np.split(x, [round(share * len(x))])
        spreads = np.maximum([low.std(), high.std()], 0.05 * x.std())
        starts.append(np.array([share, low.mean(), high.mean(), *spreads]))
    if truth is not None:
        starts.append(truth)
    return best_from(x, starts, equal_variance)[0]


def best_from(
    x: Array, starts: Sequence[Array], equal_variance: bool = False
) -> tuple[float, Array]:
    optima = (em(x, start, equal_variance) for start in starts)
    regular = (one for one in optima if min(one[1][0], 1 - one[1][0]) * len(x) >= MIN_ROWS)
    return max(regular, key=lambda one: one[0], default=(-np.inf, starts[0]))


@numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "afn"})
def em_for_any(x: Array, start: Array) -> tuple[float, Array]:
    """As `em`, from rows of weights, means and standard deviations."""
    weights, means, stds = start.copy()
    previous, densities = -np.inf, np.empty(len(weights))
    for _ in range(20_000):
        height, sums = 0.0, np.zeros((3, len(weights)))
        for value in x:
            for k in range(len(weights)):
                densities[k] = (
                    weights[k] / stds[k] * math.exp(-0.5 * ((value - means[k]) / stds[k]) ** 2)
                )
            density = densities.sum()
            height += math.log(density)
            for k in range(len(weights)):
                r, d = densities[k] / density, value - means[k]
                sums[0, k], sums[1, k], sums[2, k] = (
                    sums[0, k] + r,
                    sums[1, k] + r * d,
                    sums[2, k] + r * d * d,
                )
        shifts = sums[1] / sums[0]
        weights, means, stds = (
            sums[0] / len(x),
            means + shifts,
            np.sqrt(sums[2] / sums[0] - shifts**2),
        )
        if not stds.min() > 1e-7 * stds.max():
            return -np.inf, start
        if height - previous < 1e-8 * len(x):
            break
        previous = height
    return height - 0.5 * len(x) * math.log(2 * math.pi), np.stack((weights, means, stds))
