"""One pass over a group's points: the sums behind the log-likelihood and its two derivatives.

With r a component's responsibility for a point and z the point's standard score in it, the sums
are those of r, r z and r z² for each component, and of h z1^k for k up to 4, where h = r1 r2.
Sums lie in a table with one row each and a column for each of `WIDE` mixtures.
"""

import math

from ...compiler.elementary import LN2, exp2, log, log1p
from ...compiler.jit import inlined
from ...compiler.memory import at, in_precision_of, load_line, opaque, stack
from ...compiler.shuffles import totals
from ...compiler.simd import LANES, WIDE, Pointer, Vector, by_precision, like, maximum, store, where
from ...model.mixture import LOG_ROOT_TWO_PI, NEGLIGIBLE_LOG_ODDS, Mixture

LOG_DENSITY, R1, R1_Z, R1_ZZ, R2, R2_Z, R2_ZZ, R1_SQUARED, H0, H1, H2, H3, H4, SUMS_SIZE = range(
    0, 14 * WIDE, WIDE
)
NORMALS_SIZE = 6 * WIDE
# Within a pass, log-densities are in bits, and z is in the unit whose square is one bit.
_Z_UNIT = math.sqrt(2 * LN2)
_CHUNK = 32
_Z1, _Z2, _LEAD, _ODDS, _SHARE, _STAGED_SIZE = range(0, 6 * _CHUNK * WIDE, _CHUNK * WIDE)

Normals = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


@inlined
def prepare_normals(m: Mixture, normals: Pointer) -> None:
    """Table each component's mean, reciprocal spread and log-density at its peak."""
    for first, weight, mean, std in ((0, m[0], m[1], m[2]), (3 * WIDE, m[3], m[4], m[5])):
        precision = 1.0 / std
        store(normals, first, mean)
        store(normals, first + WIDE, precision * (1 / _Z_UNIT))
        store(normals, first + 2 * WIDE, (log(weight * precision) - LOG_ROOT_TWO_PI) * (1 / LN2))


@inlined
def _sums(
    normals: Normals, values: Pointer, weights: Pointer, length: int, one_row_each: bool
) -> Vector:
    mean1, precision1, peak1, mean2, precision2, peak2 = normals
    log_likelihood = r1 = r1_z = r1_zz = r2 = r2_z = r2_zz = r1_squared = like(mean1, 0.0)
    leading = h0 = h1 = h2 = h3 = h4 = log_likelihood
    lanes, staged = by_precision(values, LANES, WIDE), in_precision_of(values, stack(_STAGED_SIZE))
    # One loop would be a chain of dependent steps too long for the CPU to overlap, so it is four.
    for first in range(0, length, lanes * _CHUNK):
        count, x, w = min(lanes * _CHUNK, length - first), at(values, first), at(weights, first)
        for i in range(0, count, lanes):
            z1, z2 = (load_line(x, i) - mean1) * precision1, (load_line(x, i) - mean2) * precision2
            log1, log2 = peak1 - z1 * z1, peak2 - z2 * z2
            leading += load_line(w, i) * maximum(log1, log2)
            store(staged, _Z1 + i, z1)
            store(staged, _Z2 + i, z2)
            store(staged, _LEAD + i, log1 - log2)
        for i in range(0, count, lanes):
            behind = -abs(load_line(staged, _LEAD + i))
            store(staged, _ODDS + i, where(behind > -NEGLIGIBLE_LOG_ODDS / LN2, exp2(behind), 0.0))
        product = like(mean1, 1.0)
        for i in range(0, count, lanes):
            odds = load_line(staged, _ODDS + i)
            store(staged, _SHARE + i, 1.0 / (1.0 + odds))
            if one_row_each:  # One logarithm then serves them all.
                product += product * (load_line(w, i) * odds)
            else:
                log_likelihood += load_line(w, i) * log1p(odds)
        if one_row_each:
            log_likelihood += log(product)
        for i in range(0, count, lanes):
            z1, z2, share = (
                load_line(staged, _Z1 + i),
                load_line(staged, _Z2 + i),
                load_line(staged, _SHARE + i),
            )
            larger = load_line(w, i) * share
            smaller = larger * load_line(staged, _ODDS + i)
            a, b = where(load_line(staged, _LEAD + i) > 0.0, (larger, smaller), (smaller, larger))
            # Products grow from the left, so that a zero weight meets a wild z before its square.
            r1, r1_z, r1_zz = r1 + a, r1_z + a * z1, r1_zz + a * z1 * z1
            r2, r2_z, r2_zz = r2 + b, r2_z + b * z2, r2_zz + b * z2 * z2
            r1_squared += a * a
            h = smaller * share
            h0, h1, h2 = h0 + h, h1 + h * z1, h2 + h * z1 * z1
            h3, h4 = h3 + h * z1 * z1 * z1, h4 + h * z1 * z1 * z1 * z1
    once, twice = _Z_UNIT, _Z_UNIT * _Z_UNIT
    plain = (
        log_likelihood + LN2 * leading,
        r1,
        r1_z * once,
        r1_zz * twice,
        r2,
        r2_z * once,
        r2_zz * twice,
    )
    return plain + (
        r1_squared,
        h0,
        h1 * once,
        h2 * twice,
        h3 * (once * twice),
        h4 * (twice * twice),
    )


@inlined
def score_each(normals: Pointer, points: Pointer, length: int, sums: Pointer) -> None:
    """A tile of mixtures in singles. The lanes are mixtures, and each has a lane of the points."""
    n = normals
    first = load_line(n, 0), load_line(n, WIDE), load_line(n, 2 * WIDE)
    second = load_line(n, 3 * WIDE), load_line(n, 4 * WIDE), load_line(n, 5 * WIDE)
    for row, lanes in enumerate(_sums(first + second, points, at(points, length), length, False)):
        store(sums, row * WIDE, lanes)


@inlined
def score_one(
    normals: Pointer, points: Pointer, length: int, one_row_each: bool, sums: Pointer
) -> None:
    """One mixture. The lanes are points, whose number is a multiple of `WIDE`."""
    n, x = normals, load_line(points, 0)
    first = like(x, n[0]), like(x, n[WIDE]), like(x, n[2 * WIDE])
    second = like(x, n[3 * WIDE]), like(x, n[4 * WIDE]), like(x, n[5 * WIDE])
    found = in_precision_of(points, stack(WIDE))
    store(found, 0, totals(_sums(first + second, points, at(points, length), length, one_row_each)))
    own = at(found, opaque(0))
    for row in range(0, SUMS_SIZE, WIDE):
        sums[row] = own[row // WIDE]
