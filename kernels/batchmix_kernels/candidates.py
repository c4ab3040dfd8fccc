"""Candidate solutions of the moment equations, and how well each fits the sample's cumulants."""

import math
from typing import NamedTuple

import numpy as np

from .columns import EQUAL_VARIANCE, S1, SYMMETRIC
from .jit import helper, inlined
from .polynomials import (
    Cumulants,
    back_substitute,
    cumulants,
    s_of_s1,
    s_of_s2,
    s_squared,
    variances,
)

# A variance that comes out negative is raised to this share of the variance within components.
_REPAIRED_VARIANCE = 0.15
# A repaired candidate must fit this many times better than an admissible one to be preferred.
_REPAIR_PENALTY = 4.0
_GAUSS_NEWTON_STEPS = 12
_DIFFERENCE_STEP = 1e-7


class Candidate(NamedTuple):
    p: float
    d: float
    z: float
    misfit: float
    system: float
    repaired: float  # 1 if it had to be moved to become a mixture.


@inlined
def no_candidate() -> Candidate:
    return Candidate(np.nan, np.nan, np.nan, np.inf, np.nan, 1.0)


@inlined
def difference(u: Cumulants, v: Cumulants) -> Cumulants:
    return u[0] - v[0], u[1] - v[1], u[2] - v[2], u[3] - v[3]


@inlined
def _dot(u: Cumulants, v: Cumulants) -> float:
    """Weighted by the inverse of each cumulant's sampling variance under one normal."""
    return u[0] * v[0] / 6 + u[1] * v[1] / 24 + u[2] * v[2] / 120 + u[3] * v[3] / 720


@inlined
def candidate(p: float, d: float, z: float, system: float, sample: Cumulants) -> Candidate:
    """Score a solution, after moving it to the nearest mixture if a variance is not positive."""
    within = 1 - p * (1 - p) * d * d
    if not (0 < p < 1 and within > 0):
        return no_candidate()
    v1, v2 = variances(p, d, z)
    repaired = not (v1 > 0 and v2 > 0)
    if repaired:
        z = (1 - _REPAIRED_VARIANCE) * within / (p if v1 > 0 else p - 1)
    error = difference(cumulants(p, d, z), sample)
    return Candidate(p, d, z, _dot(error, error), system, 1.0 if repaired else 0.0)


@inlined
def better(best: Candidate, other: Candidate) -> Candidate:
    def cost(c: Candidate) -> float:
        return c.misfit * (_REPAIR_PENALTY if c.repaired else 1.0)

    return other if cost(other) < cost(best) else best


@helper
def from_root(x: float, system: int, sample: Cumulants) -> Candidate:
    """The solution that a system gives for a root of its polynomial."""
    a, k4, k5, k6 = sample
    s = s_of_s1(x, a, k4, k5) if system == S1 else s_of_s2(x, a, k4, k6)
    p, d, z = back_substitute(x, s, a)
    return candidate(p, d, z, float(system), sample)


@helper
def near_root(x: float, system: int, sample: Cumulants) -> Candidate:
    """The best solution for an x that noise may have moved off a root, or made the formula 0/0."""
    a, k4 = sample[:2]
    best = from_root(x, system, sample)
    size = math.sqrt(max(s_squared(x, a, k4), 0.0))
    for s in (size, -size):
        p, d, z = back_substitute(x, s, a)
        best = better(best, candidate(p, d, z, float(system), sample))
    return best


@helper
def symmetric(sample: Cumulants) -> Candidate:
    """The closed forms: equal weights and spreads if k4 < 0, and otherwise equal means."""
    k4, k6 = sample[1], sample[3]
    if k4 <= 0:
        between = min(math.sqrt(-k4 / 2), 1 - 1e-9)
        return candidate(0.5, 2 * math.sqrt(between), 0.0, float(SYMMETRIC), sample)
    tilt = k6 / (5 * k4)  # (1 - 2p) z
    z = math.copysign(math.sqrt(tilt * tilt + 4 * k4 / 3), tilt)
    return candidate(2 * k4 / (3 * z * (z + tilt)), 0.0, z, float(SYMMETRIC), sample)


@helper
def with_equal_variances(sample: Cumulants) -> Candidate:
    """s is 0, so x is the positive root of 2x³ + k4 x - a². Newton falls to it from above."""
    a, k4 = sample[:2]
    x = 1.0
    for _ in range(200):
        lower = x + 6 * s_squared(x, a, k4) / (6 * x * x + k4)
        if not 0 < lower < x:
            break
        x = lower
    p, d, z = back_substitute(min(x, 1 - 1e-9), 0.0, a)
    if x > 1e-9 and p > 0:
        return candidate(p, d, z, float(EQUAL_VARIANCE), sample)
    # Heavy tails without skew: no such mixture is nearer than the one normal.
    return Candidate(0.5, 0.0, 0.0, 0.0, float(EQUAL_VARIANCE), 1.0)


@helper
def polished(start: Candidate, sample: Cumulants) -> Candidate:
    """Gauss-Newton steps on the misfit, which restore the digits that clustered roots lose."""
    best = start
    p, d, z = start[:3]
    for _ in range(_GAUSS_NEWTON_STEPS):
        here = cumulants(p, d, z)
        error = difference(sample, here)
        u = difference(cumulants(p * (1 + _DIFFERENCE_STEP), d, z), here)
        v = difference(cumulants(p, d + _DIFFERENCE_STEP, z), here)
        w = difference(cumulants(p, d, z + _DIFFERENCE_STEP), here)
        # The normal equations, by elimination.
        v_on_u, w_on_u = _dot(u, v) / _dot(u, u), _dot(u, w) / _dot(u, u)
        vv, vw = _dot(v, v) - v_on_u * _dot(u, v), _dot(v, w) - v_on_u * _dot(u, w)
        ww = _dot(w, w) - w_on_u * _dot(u, w) - vw * vw / vv
        along_v = _dot(v, error) - v_on_u * _dot(u, error)
        step_z = (_dot(w, error) - w_on_u * _dot(u, error) - vw / vv * along_v) / ww
        step_d = (along_v - vw * step_z) / vv
        step_p = _dot(u, error) / _dot(u, u) - v_on_u * step_d - w_on_u * step_z
        p *= 1 + _DIFFERENCE_STEP * step_p
        d += _DIFFERENCE_STEP * step_d
        z += _DIFFERENCE_STEP * step_z
        best = better(best, candidate(p, d, z, start.system, sample))
    return best
