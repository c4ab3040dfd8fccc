"""The peaks of a mixture's density, and the depth of the valley between them.

With t the position between the means, from 0 to 1, and a and b the squares of their distance in
each component's standard deviations, the density is level where

    g = c + logit(t) - a t² / 2 + b (1 - t)² / 2 = 0.

g falls only where t (1 - t) (a t + b (1 - t)) > 1. There are two modes if it falls through zero.
"""

import math

from .jit import helper, inlined
from .mixture import Mixture

# So many of the wider standard deviations apart, the valley is empty to the last digit.
_FAR_APART = 80.0
_STEPS, _TOLERANCE = 100, 1e-6


@helper
def _turn(a: float, b: float, peak: float) -> float:
    """The logit of the first root of the cubic, which lies before its peak."""
    low, high = 1 / max(a, b), peak
    t = min(1 / b, 0.5 * (low + high))
    for _ in range(_STEPS):
        excess = t * (1 - t) * (b + (a - b) * t) - 1
        low, high = (t, high) if excess < 0 else (low, t)
        step = excess / (b + t * (2 * a - 4 * b - 3 * (a - b) * t))
        if abs(step) < _TOLERANCE * t:
            break
        t = t - step if low < t - step < high else math.sqrt(low * high)
    return math.log(t / (1 - t))


@inlined
def _position(u: float) -> tuple[float, float]:
    """t and 1 - t, for a logit."""
    odds = math.exp(-abs(u))
    larger = 1 / (1 + odds)
    return (larger, odds * larger) if u > 0 else (odds * larger, larger)


@helper
def _g(u: float, a: float, b: float, c: float) -> tuple[float, float]:
    """g and its slope, as functions of logit(t)."""
    t, rest = _position(u)
    return c + u - 0.5 * (a * t * t - b * rest * rest), 1 - t * rest * (a * t + b * rest)


@helper
def _level_height(u: float, below: float, above: float, a: float, b: float, c: float) -> float:
    """The density, up to a factor, where g is zero between a negative and a positive point."""
    for _ in range(_STEPS):
        value, slope = _g(u, a, b, c)
        below, above = (u, above) if value < 0 else (below, u)
        newton = u - value / slope
        if abs(newton - u) < 1e-3:  # The height's error is of the fourth order in this.
            u = newton
            break
        u = newton if (newton - below) * (newton - above) < 0 else 0.5 * (below + above)
    t, rest = _position(u)
    return math.exp(c - 0.5 * a * t * t) * b / a + math.exp(-0.5 * b * rest * rest)


@helper
def modes_and_depth(m: Mixture) -> tuple[float, float]:
    distance = abs(m.mean2 - m.mean1)
    if distance > _FAR_APART * max(m.std1, m.std2):
        return 2.0, 1.0
    # Beyond this ratio of spreads nothing changes, except that the squares would overflow.
    std1, std2 = max(m.std1, 1e-30 * m.std2), max(m.std2, 1e-30 * m.std1)
    a, b = (distance / std1) * (distance / std1), (distance / std2) * (distance / std2)
    root = math.sqrt(a * a - a * b + b * b)
    peak, rest = b / (2 * b - a + root), a / (2 * a - b + root)
    peak, rest = (peak, 1 - peak) if a < b else (1 - rest, rest)
    if not peak * rest * (a * peak + b * rest) > 1:
        return 1.0, 0.0
    c = math.log(m.weight1 / m.weight2 * (a / b) * (std2 / std1))
    first, second = _turn(a, b, peak), -_turn(b, a, rest)
    if not _g(first, a, b, c)[0] > 0 > _g(second, a, b, c)[0]:
        return 1.0, 0.0
    left, right = -c - 0.5 * b, -c + 0.5 * a
    low_peak = _level_height(left, left, first, a, b, c)
    high_peak = _level_height(right, second, right, a, b, c)
    valley = _level_height(0.5 * (first + second), second, first, a, b, c)
    return 2.0, max(1 - valley / min(low_peak, high_peak), 0.0)
