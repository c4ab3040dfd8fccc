"""The standard normal's distribution function and its inverse, on vectors."""

import math

from ..compiler.elementary import log
from ..compiler.jit import inlined
from ..compiler.simd import Vector, by_precision, maximum, minimum, where
from .mixture import Mixture

# Abramowitz and Stegun, formula 26.2.19.
_D = (0.0498673470, 0.0211410061, 0.0032776263, 0.0000380036, 0.0000488906, 0.0000053830)
# Winitzki's constant for the inverse of the error function.
_A = 0.147


@inlined
def _over_tail(z: Vector) -> Vector:
    """One half, over the share beyond z."""
    x = minimum(abs(z), by_precision(z, 12.0, 7.0))
    root = 1.0 + x * (_D[0] + x * (_D[1] + x * (_D[2] + x * (_D[3] + x * (_D[4] + x * _D[5])))))
    root = (root * root) * (root * root)
    return (root * root) * (root * root)


@inlined
def share_below(z: Vector) -> Vector:
    """To 2e-7."""
    tail = 0.5 / _over_tail(z)
    return where(z > 0.0, 1.0 - tail, tail)


@inlined
def mixture_below(m: Mixture, x: Vector) -> Vector:
    return below_scores(m, *standard_scores(m, x))


@inlined
def standard_scores(m: Mixture, x: Vector) -> tuple[Vector, Vector]:
    return (x - m.mean1) * (1 / m.std1), (x - m.mean2) * (1 / m.std2)


@inlined
def below_scores(m: Mixture, z1: Vector, z2: Vector) -> Vector:
    """A mixture's share below the values that have these scores in its components."""
    a, b = _over_tail(z1), _over_tail(z2)
    tails = (math.copysign(b * m.weight1, z1) + math.copysign(a * m.weight2, z2)) / (a * b)
    passed = math.copysign(m.weight1, z1) + math.copysign(m.weight2, z2)
    return 0.5 * (1.0 + passed - tails)


@inlined
def normal_score(below: Vector, above: Vector) -> Vector:
    """The z with these shares below and above it, to two parts in a thousand."""
    depth = maximum(-log(4.0 * below * above), 0.0)
    half = 2 / (math.pi * _A) - 0.5 * depth
    z = math.sqrt(2.0 * (math.sqrt(half * half + depth * (1 / _A)) - half))
    return math.copysign(z, below - above)
