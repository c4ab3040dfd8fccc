"""One pass over a group's points: the sums behind the log-likelihood and its two derivatives.

With r a component's responsibility for a point and z the point's standard score in it, the sums
are those of r, r z and r z² for each component, and of h z1^k for k up to 4, where h = r1 r2.
Sums lie in a table with one row each and a column for each of `WIDE` mixtures.
"""

from ..compiler.elementary import LN2, exp2, log, log1p, rough_exp2, rough_log1p
from ..compiler.jit import inlined
from ..compiler.memory import at, stack
from ..compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    Vector,
    lane_bits,
    load,
    maximum,
    splat,
    store,
    total,
    where,
)
from ..model.mixture import LOG_ROOT_TWO_PI, NEGLIGIBLE_LOG_ODDS, Mixture

LOG_DENSITY, R1, R1_Z, R1_ZZ, R2, R2_Z, R2_ZZ, R1_SQUARED, H0, H1, H2, H3, H4, SUMS_SIZE = range(
    0, 14 * WIDE, WIDE
)
NORMALS_SIZE = 6 * WIDE
_Z1, _Z2, _LEAD, _WEIGHT, _ODDS, _SHARE, _STAGE = range(0, 7 * LANES, LANES)
_CHUNK = 32
_STAGED_SIZE = _CHUNK * _STAGE

Normals = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


@inlined
def prepare_normals(m: Mixture, normals: Pointer) -> None:
    """Table each component's mean, reciprocal spread and log-density at its peak."""
    for first, weight, mean, std in ((0, m[0], m[1], m[2]), (3 * WIDE, m[3], m[4], m[5])):
        precision = 1.0 / std
        store(normals, first, mean)
        store(normals, first + WIDE, precision)
        store(normals, first + 2 * WIDE, log(weight * precision) - LOG_ROOT_TWO_PI)


@inlined
def _sums(normals: Normals, values: Pointer, weights: Pointer, length: int, rough: bool) -> Vector:
    mean1, precision1, peak1, mean2, precision2, peak2 = normals
    log_likelihood = r1 = r1_z = r1_zz = r2 = r2_z = r2_zz = r1_squared = splat(0.0)
    h0 = h1 = h2 = h3 = h4 = log_likelihood
    stride, staged = 1 if rough else LANES, stack(_STAGED_SIZE)
    # One loop would be a chain of dependent steps too long for the CPU to overlap, so it is four.
    for first in range(0, length, stride * _CHUNK):
        count = min(_CHUNK, (length - first) // stride)
        other_weights = log_likelihood < log_likelihood
        for k in range(count):
            i, stage = first + k * stride, at(staged, k * _STAGE)
            x = splat(values[i]) if rough else load(values, i)
            weight = splat(weights[i]) if rough else load(weights, i)
            z1, z2 = (x - mean1) * precision1, (x - mean2) * precision2
            log1, log2 = peak1 - 0.5 * z1 * z1, peak2 - 0.5 * z2 * z2
            log_likelihood += weight * maximum(log1, log2)
            store(stage, _Z1, z1)
            store(stage, _Z2, z2)
            store(stage, _LEAD, log1 - log2)
            store(stage, _WEIGHT, weight)
            other_weights |= ~(weight * weight == weight)
        one_row_each = not rough and not lane_bits(other_weights)
        for k in range(count):
            stage = at(staged, k * _STAGE)
            gap = abs(load(stage, _LEAD))
            odds = rough_exp2(gap * (-1 / LN2)) if rough else exp2(gap * (-1 / LN2))
            store(stage, _ODDS, where(gap < NEGLIGIBLE_LOG_ODDS, odds, 0.0))
        product = splat(1.0)
        for k in range(count):
            stage = at(staged, k * _STAGE)
            odds, weight = load(stage, _ODDS), load(stage, _WEIGHT)
            store(stage, _SHARE, 1.0 / (1.0 + odds))
            if one_row_each:  # One logarithm then serves them all.
                product += product * (weight * odds)
            else:
                log_likelihood += weight * (rough_log1p(odds) if rough else log1p(odds))
        if one_row_each:
            log_likelihood += log(product)
        for k in range(count):
            stage = at(staged, k * _STAGE)
            z1, z2, share = load(stage, _Z1), load(stage, _Z2), load(stage, _SHARE)
            larger = load(stage, _WEIGHT) * share
            smaller = larger * load(stage, _ODDS)
            a, b = where(load(stage, _LEAD) > 0.0, (larger, smaller), (smaller, larger))
            # Products grow from the left, so that a zero weight meets a wild z before its square.
            r1, r1_z, r1_zz = r1 + a, r1_z + a * z1, r1_zz + a * z1 * z1
            r2, r2_z, r2_zz = r2 + b, r2_z + b * z2, r2_zz + b * z2 * z2
            r1_squared += a * a
            h = smaller * share
            h0, h1, h2 = h0 + h, h1 + h * z1, h2 + h * z1 * z1
            h3, h4 = h3 + h * z1 * z1 * z1, h4 + h * z1 * z1 * z1 * z1
    return log_likelihood, r1, r1_z, r1_zz, r2, r2_z, r2_zz, r1_squared, h0, h1, h2, h3, h4


@inlined
def score_eight(normals: Pointer, points: Pointer, length: int, sums: Pointer) -> None:
    """Eight neighbouring mixtures on the same points, to four digits: the lanes are mixtures."""
    n = normals
    first = load(n, 0), load(n, WIDE), load(n, 2 * WIDE)
    second = load(n, 3 * WIDE), load(n, 4 * WIDE), load(n, 5 * WIDE)
    for row, lanes in enumerate(_sums(first + second, points, at(points, length), length, True)):
        store(sums, row * WIDE, lanes)


@inlined
def score_one(normals: Pointer, points: Pointer, length: int, sums: Pointer) -> None:
    """One mixture, in full: the lanes are points, whose number is a multiple of `LANES`."""
    n = normals
    first = splat(n[0]), splat(n[WIDE]), splat(n[2 * WIDE])
    second = splat(n[3 * WIDE]), splat(n[4 * WIDE]), splat(n[5 * WIDE])
    for row, lanes in enumerate(_sums(first + second, points, at(points, length), length, False)):
        sums[row * WIDE] = total(lanes)
