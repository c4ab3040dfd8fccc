"""The log-likelihood of several normals on a group's points and piles, and its two derivatives.

Each component has three unknowns, in local units: its log weight, its mean over its std, and its
log std. The weights need not add up, because n times their sum is taken from the log-likelihood,
and that puts its maximum where they do. With r a component's responsibility for a row and z the
row's standard score in it, the row's score is r (1, z, z² - 1).
"""

import math

import numpy as np

from ...compiler.elementary import LN2, exp2, log
from ...compiler.jit import helper, inlined
from ...compiler.memory import as_singles, at, load_line, stack
from ...compiler.shuffles import total
from ...compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    Vector,
    by_precision,
    doubles,
    like,
    load,
    load_wide,
    maximum,
    minimum,
    singles,
    splat,
    store,
    where,
)
from ...model.method import MAX_COMPONENTS
from ...model.mixture import LOG_ROOT_TWO_PI, NEGLIGIBLE_LOG_ODDS
from ..censoring import Piles, beyond
from .normals import COUNT, MEANS, STDS, WEIGHTS

OF_WEIGHT, OF_MEAN, OF_STD, EACH = range(4)
UNKNOWNS = EACH * MAX_COMPONENTS
# The lower triangle of the observed information; the gradient; and for each component, the sums of
# r z^k for k up to 4.
GRADIENT = UNKNOWNS * UNKNOWNS
SUMS, POWERS = GRADIENT + UNKNOWNS, 5
DERIVATIVES = SUMS + POWERS * MAX_COMPONENTS
_Three = tuple[Vector, Vector, Vector]
_CHUNK = 16 * WIDE
_STAGED = UNKNOWNS * _CHUNK
_ROOM = _STAGED + 2 * _CHUNK
_TAILS = POWERS * MAX_COMPONENTS
_WILDEST, _WILDEST_SINGLE = 1e30, 1e9


@inlined
def entry(i: int, j: int) -> int:
    return i * UNKNOWNS + j


@inlined
def _plus(sums: _Three, score: Vector, others: _Three) -> _Three:
    return sums[0] + score * others[0], sums[1] + score * others[1], sums[2] + score * others[2]


@helper
def _add_products(one: Pointer, other: Pointer, length: int, block: Pointer) -> None:
    """All nine products of two components' scores at once, so that no sum waits for another."""
    lanes, zero = by_precision(one, LANES, WIDE), like(load_line(one, 0), 0.0)
    first = second = third = zero, zero, zero
    for i in range(0, length, lanes):
        others = load_line(other, i), load_line(other, _CHUNK + i), load_line(other, 2 * _CHUNK + i)
        first = _plus(first, load_line(one, i), others)
        second = _plus(second, load_line(one, _CHUNK + i), others)
        third = _plus(third, load_line(one, 2 * _CHUNK + i), others)
    for row, sums in enumerate((first, second, third)):
        for column, one_sum in enumerate(sums):
            block[entry(row, column)] += total(one_sum)


@inlined
def _as_scored(scores: Pointer, given: Pointer, i: int, origin: float, scale: float) -> Vector:
    return by_precision(
        scores, (load(given, i) - origin) * scale, singles((load_wide(given, i) - origin) * scale)
    )


@helper
def _add_chunk(
    normals: Pointer, x: Pointer, weights: Pointer, length: int, scores: Pointer, found: Pointer
) -> float:
    """Each step is a loop of its own, so that the CPU can overlap its turns.

    Once the standard scores are known, all is in the precision of `scores`.
    """
    count, lanes, zero = (
        int(normals[COUNT]),
        by_precision(scores, LANES, WIDE),
        like(load_line(scores, 0), 0.0),
    )
    tops, sums = at(scores, _STAGED), at(scores, _STAGED + _CHUNK)
    wildest = by_precision(scores, _WILDEST, _WILDEST_SINGLE)
    for i in range(0, length, lanes):
        store(tops, i, zero - np.inf)
        store(sums, i, zero)
    for k in range(count):
        own, precision = at(scores, EACH * k * _CHUNK), 1 / normals[STDS + k]
        mean, peak = normals[MEANS + k], math.log(normals[WEIGHTS + k] * precision)
        for i in range(0, length, lanes):
            z = minimum(maximum(_as_scored(scores, x, i, mean, precision), -wildest), wildest)
            store(own, _CHUNK + i, z)
            store(own, i, peak - 0.5 * z * z)
            store(tops, i, maximum(peak - 0.5 * z * z, load_line(tops, i)))
    for k in range(count):
        own = at(scores, EACH * k * _CHUNK)
        for i in range(0, length, lanes):
            gap = load_line(tops, i) - load_line(own, i)
            odds = where(gap < NEGLIGIBLE_LOG_ODDS, exp2(gap * (-1 / LN2)), 0.0)
            store(own, i, odds)
            store(sums, i, load_line(sums, i) + odds)
    log_density = zero
    for i in range(0, length, lanes):
        weight = _as_scored(scores, weights, i, 0.0, 1.0)
        root = math.sqrt(weight)
        log_density += weight * (load_line(tops, i) + log(load_line(sums, i)) - LOG_ROOT_TWO_PI)
        store(sums, i, root / load_line(sums, i))
        store(tops, i, root)
    for k in range(count):
        own = at(scores, EACH * k * _CHUNK)
        s0 = s1 = s2 = s3 = s4 = zero
        for i in range(0, length, lanes):
            r, z = load_line(own, i) * load_line(sums, i), load_line(own, _CHUNK + i)
            a, zz = r * load_line(tops, i), z * z
            s0, s1, s2, s3, s4 = s0 + a, s1 + a * z, s2 + a * zz, s3 + a * z * zz, s4 + a * zz * zz
            store(own, i, r)
            store(own, _CHUNK + i, r * z)
            store(own, 2 * _CHUNK + i, r * zz - r)
        for power, one_sum in enumerate((s0, s1, s2, s3, s4)):
            found[SUMS + POWERS * k + power] += total(one_sum)
    for j in range(count):
        for k in range(j + 1):
            one, other = at(scores, EACH * j * _CHUNK), at(scores, EACH * k * _CHUNK)
            _add_products(one, other, length, at(found, entry(EACH * j, EACH * k)))
    return total(doubles(log_density))


@helper
def _add_pile(normals: Pointer, rows: float, limit: float, side: int, found: Pointer) -> float:
    """A censored row scores what it would on average."""
    count, tails, scores = int(normals[COUNT]), stack(_TAILS), stack(UNKNOWNS)
    share = 0.0
    for k in range(count):
        tail = beyond((limit - normals[MEANS + k]) / normals[STDS + k], side)
        for power in range(POWERS):
            tails[POWERS * k + power] = tail[power] if power else 1.0
        scores[EACH * k] = normals[WEIGHTS + k] * math.exp(tail[0])
        share += scores[EACH * k]
    for k in range(count):
        r, own = scores[EACH * k] / share, at(tails, POWERS * k)
        scores[EACH * k], scores[EACH * k + 1], scores[EACH * k + 2] = r, r * own[1], r * own[2] - r
        for power in range(POWERS):
            found[SUMS + POWERS * k + power] += rows * r * own[power]
    for i in range(EACH * count):
        for j in range(i + 1):
            found[entry(i, j)] += rows * scores[i] * scores[j]
    return rows * math.log(share)


@helper
def differentiate(
    normals: Pointer, points: Pointer, length: int, piles: Piles, roughly: bool, found: Pointer
) -> float:
    """Fill in the `DERIVATIVES`, for weights that add up to 1. Returns the log-likelihood."""
    count, log_likelihood, n, room = int(normals[COUNT]), 0.0, 0.0, stack(_ROOM)
    for i in range(0, entry(EACH * count, 0), LANES):
        store(found, i, splat(0.0))
    for i in range(SUMS, DERIVATIVES, LANES):
        store(found, i, splat(0.0))
    for i in range(0, length, _CHUNK):
        chunk = min(_CHUNK, length - i)
        x, weights = at(points, i), at(points, length + i)
        if roughly:
            log_likelihood += _add_chunk(normals, x, weights, chunk, as_singles(room), found)
        else:
            log_likelihood += _add_chunk(normals, x, weights, chunk, room, found)
    for rows, limit, side in ((piles.below, piles.low, -1), (piles.above, piles.high, 1)):
        log_likelihood += _add_pile(normals, rows, limit, side, found) if rows else 0.0
    for k in range(count):
        n += found[SUMS + POWERS * k]
    for k in range(count):
        s, (a, m, d) = (
            at(found, SUMS + POWERS * k),
            (EACH * k, EACH * k + OF_MEAN, EACH * k + OF_STD),
        )
        expected = n * normals[WEIGHTS + k]
        found[GRADIENT + a], found[GRADIENT + m], found[GRADIENT + d] = (
            s[0] - expected,
            s[1],
            s[2] - s[0],
        )
        # Less the second derivatives of the component's own density, over that density.
        found[entry(a, a)] -= s[0] - expected
        found[entry(m, a)] -= s[1]
        found[entry(d, a)] -= s[2] - s[0]
        found[entry(m, m)] -= s[2] - s[0]
        found[entry(d, m)] -= s[3] - 3 * s[1]
        found[entry(d, d)] -= s[4] - 4 * s[2] + s[0]
    return log_likelihood
