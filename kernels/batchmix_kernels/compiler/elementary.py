"""exp and log on vectors, which LLVM would otherwise compute lane by lane.

Doubles get ten digits, and singles five.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from .jit import inlined
from .simd import Vector, by_precision, exponent_field, from_exponent_field

LN2 = math.log(2)
EXPONENT_BIAS, _SINGLES_BIAS = 1023, 127
# Adding this rounds to a whole number, and leaves it, biased, in the low bits.
_ROUNDERS = 1.5 * 2.0**52 + EXPONENT_BIAS, 1.5 * 2.0**23 + _SINGLES_BIAS


def _fit(function: Callable[..., Any], degree: int, low: float, high: float) -> tuple[float, ...]:
    series = Chebyshev.interpolate(function, degree, domain=[low, high])
    return tuple(map(float, series.convert(kind=Polynomial).coef))


# Both are fitted without their constant term, so that exp2(0) and log1p(0) are exact.
_EXP2 = _fit(lambda x: np.expm1(x * LN2) / x, 7, -0.5, 0.5)
_LOG1P = _fit(lambda x: np.log1p(x) / x, 11, 0, 1)
_ROUGH_EXP2 = _fit(lambda x: np.expm1(x * LN2) / x, 3, -0.5, 0.5)
_ROUGH_LOG1P = _fit(lambda x: np.log1p(x) / x, 5, 0, 1)


@inlined
def nearest_whole(x: Vector) -> Vector:
    rounder = by_precision(x, _ROUNDERS[0], _ROUNDERS[1])
    return (x + rounder) - rounder


@inlined
def power_of_two(x: Vector) -> Vector:
    """2 to the whole number nearest to x, which must be in the range of exponents."""
    return from_exponent_field(x + by_precision(x, _ROUNDERS[0], _ROUNDERS[1]))


@inlined
def exp2(x: Vector) -> Vector:
    """2 to the x, in the same range. Paired terms shorten the chain of dependent steps."""
    c = _EXP2
    r = x - nearest_whole(x)
    r2 = r * r
    low = (c[0] + c[1] * r) + (c[2] + c[3] * r) * r2
    high = (c[4] + c[5] * r) + (c[6] + c[7] * r) * r2
    c = _ROUGH_EXP2
    series = by_precision(x, low + high * (r2 * r2), c[0] + r * (c[1] + r * (c[2] + r * c[3])))
    return (1.0 + r * series) * power_of_two(x)


@inlined
def log1p(x: Vector) -> Vector:
    """log(1 + x), for x from 0 to 1."""
    c = _LOG1P
    x2 = x * x
    x4 = x2 * x2
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * x2
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * x2
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * x2
    c = _ROUGH_LOG1P
    rough = c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * c[5]))))
    return x * by_precision(x, low + (middle + high * x4) * x4, rough)


@inlined
def log(x: Vector) -> Vector:
    """The natural logarithm of a positive, normal float."""
    exponent = exponent_field(x) - by_precision(x, EXPONENT_BIAS, _SINGLES_BIAS)
    return exponent * LN2 + log1p(x * power_of_two(-exponent) - 1.0)
