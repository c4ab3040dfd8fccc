"""Candidate solutions of the moment equations, and how well each fits the sample's cumulants."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.simd import Mask, Pointer, Vector, where
from ..model.columns import EQUAL_VARIANCE, S1, SYMMETRIC
from .polynomials import (
    Cumulants,
    back_substitute,
    mixture_cumulants,
    s_of_s1,
    s_of_s2,
    s_squared,
    variances,
)

# A variance that comes out negative is raised to this share of the variance within components.
_REPAIRED_VARIANCE = 0.15
# A repaired candidate must fit this many times better than an admissible one to be preferred.
_REPAIR_PENALTY = 4.0
_MOST_BETWEEN = 1 - 1e-9
_GAUSS_NEWTON_STEPS = 12
_DIFFERENCE_STEP = 1e-7


class Candidate(NamedTuple):
    """Numbers, or vectors with one in each lane. The misfit is infinite if there is none."""

    p: Vector
    d: Vector
    z: Vector
    misfit: Vector
    system: Vector
    repaired: Vector  # 1 if it had to be moved to become a mixture.


CANDIDATE = len(Candidate._fields)


@inlined
def cumulants_at(row: Pointer) -> Cumulants:
    return row[0], row[1], row[2], row[3]


@inlined
def candidate_at(row: Pointer) -> Candidate:
    return Candidate(row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def save(row: Pointer, chosen: Candidate) -> None:
    row[0], row[1], row[2], row[3], row[4], row[5] = chosen


@inlined
def difference(u: Cumulants, v: Cumulants) -> Cumulants:
    return u[0] - v[0], u[1] - v[1], u[2] - v[2], u[3] - v[3]


@inlined
def _dot(u: Cumulants, v: Cumulants) -> float:
    """Weighted by the inverse of each cumulant's sampling variance under one normal."""
    return u[0] * v[0] / 6 + u[1] * v[1] / 24 + u[2] * v[2] / 120 + u[3] * v[3] / 720


@inlined
def candidate(p: Vector, d: Vector, z: Vector, system: Vector, observed: Cumulants) -> Candidate:
    """Score a solution, after moving it to the nearest mixture if a variance is not positive."""
    within = 1 - p * (1 - p) * d * d
    v1, v2 = variances(p, d, z)
    admissible = (v1 > 0) & (v2 > 0)
    z = where(admissible, z, (1 - _REPAIRED_VARIANCE) * within / where(v1 > 0, p, p - 1))
    error = difference(mixture_cumulants(p, d, z), observed)
    exists = (p > 0) & (p < 1) & (within > 0) & (_dot(error, error) < np.inf)
    misfit = where(exists, _dot(error, error), np.inf)
    repaired = where(exists & admissible, 0.0, 1.0)
    return Candidate(p, d, z, misfit, system, repaired)


@inlined
def only_if(wanted: Mask, c: Candidate) -> Candidate:
    return Candidate(
        c.p, c.d, c.z, where(wanted, c.misfit, np.inf), c.system, where(wanted, c.repaired, 1.0)
    )


@inlined
def better(best: Candidate, other: Candidate) -> Candidate:
    extra = _REPAIR_PENALTY - 1
    wins = other.misfit * (1 + extra * other.repaired) < best.misfit * (1 + extra * best.repaired)
    return where(wins, other, best)


@helper
def _from_s(x: Vector, s: Vector, system: Vector, observed: Cumulants) -> Candidate:
    p, d, z = back_substitute(x, s, observed[0])
    return candidate(p, d, z, system, observed)


@inlined
def from_root(x: Vector, system: Vector, observed: Cumulants) -> Candidate:
    """The solution that a system gives for a root of its polynomial."""
    a, k4, k5, k6 = observed
    return _from_s(
        x, where(system == S1, s_of_s1(x, a, k4, k5), s_of_s2(x, a, k4, k6)), system, observed
    )


@inlined
def from_fourth_moment(x: Vector, system: Vector, observed: Cumulants) -> Candidate:
    """For an x that noise has moved off a root, or where the system's own formula is 0/0."""
    square = s_squared(x, observed[0], observed[1])
    size = math.sqrt(where(square > 0, square, 0.0))
    return better(_from_s(x, size, system, observed), _from_s(x, -size, system, observed))


@inlined
def symmetric(observed: Cumulants) -> Candidate:
    """The closed forms: equal weights and spreads if k4 < 0, and otherwise equal means."""
    k4, k6 = observed[1], observed[3]
    tilt = k6 / (5 * k4)  # (1 - 2p) z
    z = math.copysign(math.sqrt(tilt * tilt + 4 * k4 / 3), tilt)
    between, flat = math.sqrt(-k4 / 2), k4 <= 0
    d = where(flat, 2 * math.sqrt(where(between < _MOST_BETWEEN, between, _MOST_BETWEEN)), 0.0)
    p = where(flat, 0.5, 2 * k4 / (3 * z * (z + tilt)))
    return candidate(p, d, where(flat, 0.0, z), 0 * d + SYMMETRIC, observed)


@helper
def with_equal_variances(observed: Cumulants) -> Candidate:
    """s is 0, so x is the positive root of 2x³ + k4 x - a². Newton falls to it from above."""
    a, k4 = observed[:2]
    x = 1.0
    for _ in range(200):
        lower = x + 6 * s_squared(x, a, k4) / (6 * x * x + k4)
        if not 0 < lower < x:
            break
        x = lower
    p, d, z = back_substitute(min(x, _MOST_BETWEEN), 0.0, a)
    if x > 1e-9 and p > 0:
        return candidate(p, d, z, float(EQUAL_VARIANCE), observed)
    # Heavy tails without skew: no such mixture is nearer than the one normal.
    return Candidate(0.5, 0.0, 0.0, 0.0, float(EQUAL_VARIANCE), 1.0)


@helper
def polished(start: Candidate, observed: Cumulants) -> Candidate:
    """Gauss-Newton steps on the misfit, which restore the digits that clustered roots lose."""
    best = start
    p, d, z = start[:3]
    for _ in range(_GAUSS_NEWTON_STEPS):
        here = mixture_cumulants(p, d, z)
        error = difference(observed, here)
        u = difference(mixture_cumulants(p * (1 + _DIFFERENCE_STEP), d, z), here)
        v = difference(mixture_cumulants(p, d + _DIFFERENCE_STEP, z), here)
        w = difference(mixture_cumulants(p, d, z + _DIFFERENCE_STEP), here)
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
        best = better(best, candidate(p, d, z, start.system, observed))
    return best
