"""The peaks of a mixture's density, and the depth of the valley between them.

With t the position between the means, from 0 to 1, and a and b the squares of their distance in
each component's standard deviations, the density is level where

    g = offset + logit(t) - a t² / 2 + b (1 - t)² / 2 = 0.

g falls only where t (1 - t) (a t + b (1 - t)) > 1. There are two modes if it falls through zero.
"""

import math

from ..compiler.elementary import LN2, exp2, log
from ..compiler.jit import MatrixOut, helper, inlined, kernel
from ..compiler.memory import at, stack
from ..compiler.simd import WIDE, Mask, Vector, lane, lane_bits, maximum, minimum, where
from ..model import columns as c
from ..model.mixture import TILE_OF_MIXTURES, Mixture, load_mixtures, read_mixture, set_mixture

# So many of the wider standard deviations apart, the valley is empty to the last digit.
_FAR_APART = 80.0
_STEPS = 100


@kernel
def count_modes(fits: MatrixOut) -> None:
    """Fill in `modes` and `valley_depth` for the fits whose components both have a spread."""
    tile, count = stack(TILE_OF_MIXTURES), fits.shape[1]
    for first in range(0, count, WIDE):
        for k in range(WIDE):
            set_mixture(at(tile, k), read_mixture(fits, min(first + k, count - 1)))
        m = load_mixtures(tile)
        depths = _valley_depth(m)
        spread = lane_bits((m.std1 > 0.0) & (m.std2 > 0.0))
        for k in range(min(WIDE, count - first)):
            if (spread >> k) & 1:
                fits[c.MODES, first + k] = 1 + (lane(depths, k) > 0)
                fits[c.VALLEY_DEPTH, first + k] = lane(depths, k)


@inlined
def _exp(x: Vector) -> Vector:
    return exp2(minimum(maximum(x * (1 / LN2), -1000.0), 1000.0))


@helper
def _turn(a: Vector, b: Vector, peak: Vector, active: Mask) -> Vector:
    """The logit of the first root of the cubic, which lies before its peak."""
    low, high = 1.0 / maximum(a, b), peak
    t = minimum(1.0 / b, 0.5 * (low + high))
    for _ in range(_STEPS):
        excess = t * (1.0 - t) * (b + (a - b) * t) - 1.0
        low, high = where(excess < 0.0, (t, high), (low, t))
        newton = t - excess / (b + t * (2.0 * a - 4.0 * b - 3.0 * (a - b) * t))
        active &= abs(newton - t) > 1e-5 * t
        if not lane_bits(active):
            break
        t = where(active, where((low < newton) & (newton < high), newton, math.sqrt(low * high)), t)
    return log(t / (1.0 - t))


@inlined
def _position(u: Vector) -> tuple[Vector, Vector]:
    """t and 1 - t, for a logit."""
    odds = _exp(-abs(u))
    larger = 1.0 / (1.0 + odds)
    return where(u > 0.0, (larger, odds * larger), (odds * larger, larger))


@helper
def _g(u: Vector, a: Vector, b: Vector, offset: Vector) -> tuple[Vector, Vector]:
    """g and its slope, as functions of logit(t)."""
    t, rest = _position(u)
    return offset + u - 0.5 * (a * t * t - b * rest * rest), 1.0 - t * rest * (a * t + b * rest)


@helper
def _level_density(
    u: Vector, below: Vector, above: Vector, shape: tuple[Vector, ...], active: Mask
) -> Vector:
    """The density, up to a factor, where g is zero between a negative and a positive point."""
    a, b, offset = shape
    for _ in range(_STEPS):
        if not lane_bits(active):
            break
        value, slope = _g(u, a, b, offset)
        below, above = where(value < 0.0, (u, above), (below, u))
        newton = u - value / slope
        # The height's error is of the fourth order in the last step.
        last = abs(newton - u) < 3e-3
        inside = (newton - below) * (newton - above) < 0.0
        u = where(active, where(last | inside, newton, 0.5 * (below + above)), u)
        active &= ~last
    t, rest = _position(u)
    return _exp(offset - 0.5 * a * t * t) * b / a + _exp(-0.5 * b * rest * rest)


@inlined
def _valley_depth(m: Mixture) -> Vector:
    distance = m.mean2 - m.mean1
    far_apart = distance > _FAR_APART * maximum(m.std1, m.std2)
    # Beyond this ratio of spreads nothing changes, except that the squares would overflow.
    std1, std2 = maximum(m.std1, 1e-30 * m.std2), maximum(m.std2, 1e-30 * m.std1)
    a, b = (distance / std1) * (distance / std1), (distance / std2) * (distance / std2)
    root = math.sqrt(a * a - a * b + b * b)
    peak, rest = b / (2.0 * b - a + root), a / (2.0 * a - b + root)
    peak, rest = where(a < b, (peak, 1.0 - peak), (1.0 - rest, rest))
    falls = (peak * rest * (a * peak + b * rest) > 1.0) & ~far_apart
    offset = log(m.weight1 / m.weight2 * (a / b) * (std2 / std1))
    first, second = _turn(a, b, peak, falls), -_turn(b, a, rest, falls)
    two = falls & (_g(first, a, b, offset)[0] > 0.0) & (_g(second, a, b, offset)[0] < 0.0)
    left, right, shape = -offset - 0.5 * b, -offset + 0.5 * a, (a, b, offset)
    low_peak = _level_density(left, left, first, shape, two)
    high_peak = _level_density(right, second, right, shape, two)
    valley = _level_density(0.5 * (first + second), second, first, shape, two)
    depth = maximum(1.0 - valley / minimum(low_peak, high_peak), 0.0)
    return where(far_apart, 1.0, where(two, depth, 0.0))
