"""Eight starts for the search: the moment solution, and seven ways to split a group by quantile."""

import math

from ...compiler.jit import helper, inlined
from ...compiler.memory import at, stack
from ...compiler.shuffles import largest, running_total
from ...compiler.simd import (
    LANES,
    Pointer,
    lane,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from ...model.mixture import Mixture
from ..points import MAX_COARSE_FLOATS

_WINDOWS = 2 * LANES
_SHARES = MAX_COARSE_FLOATS // 2 * LANES


@inlined
def _densest(points: Pointer, length: int, mean: float, std: float) -> tuple[float, float]:
    """The weight before and through the three points that stand out most above a bell shape."""
    x, w, below = points, at(points, length), splat(0.0)
    best = starts = stops = below
    for i in range(0, length - 2, LANES):
        through = running_total(load(w, i)) + below
        weight, z = (
            load(w, i) + load(w, i + 1) + load(w, i + 2),
            (load(x, i + 1) - mean) * (1 / std),
        )
        score = weight * weight * (1.0 + 0.5 * z * z) / (load(x, i + 2) - load(x, i))
        found, below = (
            (score, through - load(w, i), through - load(w, i) + weight),
            splat(lane(through, LANES - 1)),
        )
        best, starts, stops = where(
            (score > best) & (lane_numbers() < length - 2 - i), found, (best, starts, stops)
        )
    is_best = best == largest(best)
    return largest(where(is_best, starts, 0.0)), largest(where(is_best, stops, 0.0))


@helper
def starts(
    points: Pointer,
    length: int,
    n: float,
    mean: float,
    std: float,
    landmarks: tuple[float, float, float],
    given: Mixture,
) -> Mixture:
    """One mixture per lane. Component 1 is the rows within a window, and component 2 the rest.

    `landmarks` is the weight below the widest gap, and below each end of any spike.
    """
    below_gap, spike = landmarks[0], landmarks[1:]
    windows = stack(_WINDOWS)
    for k, (start, stop) in enumerate(
        (
            (0.0, 0.3 * n),  # Used only where there is no moment solution.
            (0.0, 0.15 * n),
            (0.0, 0.5 * n),
            (0.0, 0.85 * n),
            (0.25 * n, 0.75 * n),  # A narrow component inside a wide one.
            (min(1.0, 0.1 * n), max(n - 1, 0.9 * n)),  # A bulk with a wild value on each side.
            (0.0, below_gap),
            spike if spike[1] else _densest(points, length, mean, std),
        )
    ):
        windows[k], windows[LANES + k] = start, stop
    start, stop = load(windows, 0), load(windows, LANES)

    inside, weights = stack(_SHARES), at(points, length)
    below = 0.0
    n1 = n2 = sum1 = sum2 = squares1 = squares2 = splat(0.0)
    for i in range(length):
        x, weight = points[i], weights[i]
        a = maximum(minimum(stop - below, weight), 0.0) - maximum(
            minimum(start - below, weight), 0.0
        )
        store(inside, i * LANES, a)
        n1, n2, sum1, sum2 = n1 + a, n2 + (weight - a), sum1 + a * x, sum2 + (weight - a) * x
        below += weight
    mean1, mean2 = sum1 / n1, sum2 / n2
    for i in range(length):
        a, d1, d2 = load(inside, i * LANES), points[i] - mean1, points[i] - mean2
        squares1, squares2 = squares1 + a * d1 * d1, squares2 + (weights[i] - a) * d2 * d2
    std1, std2 = math.sqrt(squares1 / n1), math.sqrt(squares2 / n2)
    # A side that is one value, up to rounding, takes the other's spread.
    std1 = where(std1 > 1e-14 * abs(mean1), std1, std2)
    std2 = where(std2 > 1e-14 * abs(mean2), std2, std1)

    g = given
    use_given = (lane_numbers() == 0) & (g.std1 > 0) & (g.std2 > 0)
    from_moments = Mixture(
        splat(g[0]), splat(g[1]), splat(g[2]), splat(g[3]), splat(g[4]), splat(g[5])
    )
    return where(use_given, from_moments, Mixture(n1 / n, mean1, std1, n2 / n, mean2, std2))
