"""Two normals against one population of any usual shape, by their deviances on the same bins.

With z the normal score of a rank, log dx/dz is constant for a normal, linear in z for a lognormal,
and near a parabola for flat or heavy-tailed data. So the smooth shape is a gamma regression of the
bins' widths on 1, z and z². The two outermost bins are open, and it leaves them out.
"""

import math

from ..compiler.elementary import LN2, exp2, log
from ..compiler.jit import helper, inlined
from ..compiler.memory import stack
from ..compiler.shuffles import total
from ..compiler.simd import (
    LANES,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from ..model.mixture import Mixture
from ..model.normal import mixture_below, normal_score
from .bins import ROOM, Histogram
from .constants import COUNTED_AGAIN, HEAD_START, LEAST_CURVATURE

_SMOOTH_TERMS, _MIXTURE_TERMS, _STEPS = 3, 5, 4
_TINY = 1e-300


@helper
def mixture_deviance(bins: Histogram, count: int, m: Mixture) -> float:
    n, shares = bins.below[count], stack(ROOM)
    for k in range(0, count, LANES):
        store(shares, k, mixture_below(m, load(bins.edges, k)))
    shares[0], shares[count] = 0.0, 1.0
    deviance = splat(0.0)
    for k in range(0, count, LANES):
        rows = load(bins.below, k + 1) - load(bins.below, k)
        ratio = maximum(n * (load(shares, k + 1) - load(shares, k)) / rows, 1e-9)
        deviance -= where(lane_numbers() < count - k, rows * log(ratio), 0.0)
    return 2 * total(deviance)


@inlined
def _least_squares(s: tuple[float, ...], least: float) -> tuple[float, float]:
    """The slope and curvature, from the covariances of z, z² and the response."""
    zz, zq, qq, zy, qy = s
    curvature = max((zz * qy - zq * zy) / (zz * qq - zq * zq), least)
    return (zy - zq * curvature) / zz, curvature


@helper
def smooth_deviance(bins: Histogram, count: int) -> float:
    inner, n, edges = count - 2, bins.below[count], bins.edges
    if inner <= _SMOOTH_TERMS:
        return 0.0
    scores, weights, responses = stack(ROOM), stack(ROOM), stack(ROOM)
    for k in range(0, inner + 1, LANES):
        below = minimum(load(bins.below, k + 1), n)
        store(scores, k, normal_score((below + 0.5) / (n + 1), (n - below + 0.5) / (n + 1)))
    w = wz = wq = wzq = wqq = wy = wzy = wqy = splat(0.0)
    for k in range(0, inner, LANES):
        used = lane_numbers() < inner - k
        start, stop = load(scores, k), load(scores, k + 1)
        width = maximum(load(edges, k + 2) - load(edges, k + 1), _TINY)
        rows = where(used, load(bins.below, k + 2) - load(bins.below, k + 1), 0.0)
        y, z = where(used, log(width / (stop - start)), 0.0), where(used, 0.5 * (start + stop), 0.0)
        store(scores, k, z)
        store(weights, k, rows)
        store(responses, k, y)
        q = z * z
        w, wz, wq, wzq, wqq = (
            w + rows,
            wz + rows * z,
            wq + rows * q,
            wzq + rows * z * q,
            wqq + rows * q * q,
        )
        wy, wzy, wqy = wy + rows * y, wzy + rows * z * y, wqy + rows * q * y
    rows_in_all = total(w)
    over = 1 / rows_in_all
    z0, q0, y0 = total(wz) * over, total(wq) * over, total(wy) * over
    spreads = q0 - z0 * z0, total(wzq) * over - z0 * q0, total(wqq) * over - q0 * q0
    with_y = total(wzy) * over - z0 * y0, total(wqy) * over - q0 * y0
    slope, curvature = _least_squares(spreads + with_y, LEAST_CURVATURE)

    # With the level profiled out, the deviance is a log-sum-exp, so Newton's method is safe.
    best = math.inf
    for _ in range(_STEPS):
        level = y0 - slope * z0 - curvature * q0
        w = wz = wq = wzq = wqq = splat(0.0)
        for k in range(0, inner, LANES):
            z = load(scores, k)
            q = z * z
            residual = load(responses, k) - level - slope * z - curvature * q
            r = load(weights, k) * exp2(minimum(maximum(residual, -300.0), 300.0) * (1 / LN2))
            w, wz, wq, wzq, wqq = w + r, wz + r * z, wq + r * q, wzq + r * z * q, wqq + r * q * q
        inverse = 1 / total(w)
        z1, q1 = total(wz) * inverse, total(wq) * inverse
        deviance = -2 * rows_in_all * math.log(inverse * rows_in_all)
        spreads = q1 - z1 * z1, total(wzq) * inverse - z1 * q1, total(wqq) * inverse - q1 * q1
        step = _least_squares(spreads + (z1 - z0, q1 - q0), LEAST_CURVATURE - curvature)
        gain = rows_in_all * (step[0] * (z1 - z0) + step[1] * (q1 - q0))
        if gain < 1:
            return min(best, max(deviance - gain, 0.0))
        best, length = min(best, deviance), 1 / max(abs(step[0]) + 2 * abs(step[1]), 1.0)
        slope, curvature = slope + length * step[0], curvature + length * step[1]
    return best


@inlined
def smooth_freedom(count: int) -> float:
    return max(count - 2 - _SMOOTH_TERMS, 1.0)


@inlined
def mixture_freedom(count: int) -> float:
    return max(count - 1 - _MIXTURE_TERMS, 1.0)


@inlined
def past_chance(deviance: float, freedom: float) -> float:
    """How many standard deviations a deviance lies above its mean."""
    return (deviance - freedom) / math.sqrt(2 * freedom)


@inlined
def p_of_contest(smooth: float, mixture: float, count: int) -> float:
    """Chi-squared, for the mixture's two more terms. Its misfit past chance counts again."""
    freedom = mixture_freedom(count)
    past_chance = max(mixture - freedom - math.sqrt(2 * freedom), 0.0)
    return math.exp(-0.5 * max(smooth - mixture - COUNTED_AGAIN * past_chance + HEAD_START, 0.0))
