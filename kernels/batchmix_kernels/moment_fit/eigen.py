"""Francis's double-shift QR iteration on many companion matrices, in either precision.

Each SIMD lane holds one matrix. The lanes sweep together, but each has its own unfinished block
and its own shifts, and outside that block its reflections are the identity. So a lane's result
does not depend on its neighbours.
"""

import math

import numpy as np

from ..compiler.elementary import EXPONENT_BIAS, nearest_whole, power_of_two
from ..compiler.jit import helper, inlined
from ..compiler.memory import at, opaque, stack
from ..compiler.simd import (
    REGISTER_LANES,
    Mask,
    Pointer,
    Vector,
    by_precision,
    doubles,
    exponent_field,
    lane_bits,
    like,
    maximum,
    minimum,
    store,
    vectors_of,
    where,
)

MAX_DEGREE = 16
# Several registers are in flight, to hide the latency of each reflection's root and division.
WIDTH = 4 * REGISTER_LANES
load, splat, _ = vectors_of(WIDTH)

# Spare rows and a spare column of zeros let the last reflection of a sweep be like the others. The
# stride is odd so that a column spreads over the cache's sets.
_ROW = (MAX_DEGREE + 1) * WIDTH
_DIAGONAL = _ROW + WIDTH
MATRIX_SIZE = (MAX_DEGREE + 2) * _ROW
_TOLERANCE, _ROUGH_TOLERANCE = 2.0**-46, 2.0**-20
_NEGLIGIBLE, _NEGLIGIBLE_SINGLE = 1e-150, 1e-15
_SWEEPS_BEFORE_ODD_SHIFT = 10.0
_MAX_SWEEPS, _MAX_ROUGH_SWEEPS = 400, 48

# I - t v', as the three entries of t and the last two of v, whose first is 1.
Reflection = tuple[Vector, Vector, Vector, Vector, Vector]


@inlined
def eigenvalues(coefficients: Pointer, degree: int, h: Pointer, roots: Pointer) -> None:
    """From a vector for each coefficient, to one for each part of each root: NaN if it failed.

    The matrices are kept in `h`, and the iteration has its precision.
    """
    scale = _balanced_companion(coefficients, degree, h)
    _read_blocks(h, degree, where(_iterate(h, degree), scale, np.nan), roots)


@inlined
def _times_power_of_two(x: Vector, exponent: Vector) -> Vector:
    half = nearest_whole(minimum(maximum(0.5 * exponent, -1000.0), 1000.0))
    return x * power_of_two(half) * power_of_two(minimum(maximum(exponent - half, -1000.0), 1000.0))


@helper
def _balanced_companion(coefficients: Pointer, degree: int, h: Pointer) -> Vector:
    """Fill h with the balanced matrix divided by the scale that is returned: NaN for a bad row.

    The upper hull of the coefficients' exponents has the roots' magnitudes as its slopes. Putting
    those on the subdiagonal balances the matrix without iterating, in exact powers of two.
    """
    zero = splat(0.0)
    exponents = stack(_ROW)
    lead = load(coefficients, 0)
    valid = abs(lead) > 0.0
    for k in range(degree + 1):
        size = abs(load(coefficients, k * WIDTH))
        valid &= size < np.inf
        store(exponents, k * WIDTH, where(size > 0.0, exponent_field(size), -1e6))
    for row in range(degree + 2):
        for column in range(degree + 1):
            store(h, row * _ROW + column * WIDTH, zero)

    hull = load(exponents, 0)
    lead = _times_power_of_two(lead, EXPONENT_BIAS - hull)
    reached, top = hull, zero
    for k in range(degree):
        slope = splat(-1000.0)
        for later in range(k + 1, degree + 1):
            slope = maximum((load(exponents, later * WIDTH) - hull) * (1.0 / (later - k)), slope)
        hull += slope
        if k == 0:
            top = minimum(nearest_whole(slope), 1023.0)
        else:
            step = nearest_whole(hull) - nearest_whole(hull - slope)
            below = _times_power_of_two(splat(1.0), step - top)
            store(h, k * _DIAGONAL - WIDTH, where(valid & (slope > -1000.0), below, 0.0))
            reached += step
        entry = _times_power_of_two(
            load(coefficients, (k + 1) * WIDTH), EXPONENT_BIAS - reached - top
        )
        store(h, k * WIDTH, where(valid, -entry / lead, 0.0))
    return where(valid, power_of_two(top), np.nan)


@helper
def _iterate(h: Pointer, degree: int) -> Mask:
    """Sweep until h has only 1 x 1 and 2 x 2 blocks on its diagonal. Says which lanes got there."""
    zero = like(load(h, 0), 0.0)
    last, stalled = zero, zero
    reach = degree - 1
    for _ in range(by_precision(h, _MAX_SWEEPS, _MAX_ROUGH_SWEEPS)):
        previous = last
        first, last, reach = _deflate(h, reach)
        if reach == 0:
            break
        stalled = where((last == previous) & (stalled < _SWEEPS_BEFORE_ODD_SHIFT), stalled + 1, 0.0)
        shifted = _first_column(h, first, last, reach, stalled == _SWEEPS_BEFORE_ODD_SHIFT)
        _sweep(h, first, last, reach, shifted)
    return last == 0.0


@inlined
def _deflate(h: Pointer, reach: int) -> tuple[Vector, Vector, int]:
    """Zero what is negligible below the diagonal, and find each lane's lowest unfinished block.

    Returns its first and last row (both 0 if there is none), and the largest last row of any lane.
    """
    zero, tolerance = like(load(h, 0), 0.0), by_precision(h, _TOLERANCE, _ROUGH_TOLERANCE)
    first, last, start = zero, zero, zero
    new_reach = 0
    for k in range(1, reach + 1):
        here = k * _DIAGONAL
        below = load(h, here - WIDTH)
        # Judged against the rows beneath, so that the smaller roots there keep their digits.
        beside = abs(load(h, here)) + abs(load(h, here + _ROW))
        split = abs(below) <= tolerance * beside + by_precision(h, _NEGLIGIBLE, _NEGLIGIBLE_SINGLE)
        store(h, here - WIDTH, where(split, 0.0, below))
        start = where(split, k, start)
        unfinished = start <= k - 2
        first = where(unfinished, start, first)
        last = where(unfinished, k, last)
        if lane_bits(unfinished):
            new_reach = k
    return first, last, new_reach


@inlined
def _corner(h: Pointer, k: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The 2 x 2 block that starts at row and column k."""
    here = k * _DIAGONAL
    return load(h, here), load(h, here + WIDTH), load(h, here + _ROW), load(h, here + _DIAGONAL)


@inlined
def _first_column(
    h: Pointer, first: Vector, last: Vector, reach: int, odd_shift: Mask
) -> tuple[Vector, Vector, Vector]:
    """The direction of the first column of (H - s1)(H - s2), within each lane's block."""
    top = bottom = _corner(h, 0)
    h21 = load(h, 2 * _DIAGONAL - WIDTH)
    for k in range(1, reach):
        corner = _corner(h, k)
        top = where(first == k, corner, top)
        h21 = where(first == k, load(h, (k + 2) * _DIAGONAL - WIDTH), h21)
        bottom = where(last == k + 1, corner, bottom)
    h00, h01, h10, h11 = top
    a, b, c, d = bottom
    # The shifts are the eigenvalues of the bottom corner, or LAPACK's odd pair to break a cycle.
    size = abs(c) + abs(h10)
    odd = d + 0.75 * size
    a, b, c, d = where(odd_shift, (odd, -0.4375 * size, size, odd), bottom)
    x = (h00 - a) * (h00 - d) - b * c + h01 * h10
    y = h10 * ((h00 - a) + (h11 - d))
    z = h10 * h21
    shrink = 1.0 / (abs(x) + abs(y) + abs(z))
    return x * shrink, y * shrink, z * shrink


@inlined
def _reflection(x: Vector, y: Vector, z: Vector, wanted: Mask) -> tuple[Reflection, Vector]:
    """Householder's reflection of (x, y, z) onto the first axis, and where that ends up."""
    zero, negligible = like(x, 0.0), by_precision(x, _NEGLIGIBLE, _NEGLIGIBLE_SINGLE)
    square = x * x + y * y + z * z
    norm = math.sqrt(square)
    norm = where(x < 0.0, -norm, norm)
    head = x + norm
    inverse = 1.0 / (head * norm)
    over_norm, over_head = head * inverse, norm * inverse
    active = wanted & (square > negligible * negligible)
    reflection = head * over_norm, y * over_norm, z * over_norm, y * over_head, z * over_head
    return where(active, reflection, (zero, zero, zero, zero, zero)), where(active, -norm, x)


@inlined
def _sweep(
    h: Pointer, first: Vector, last: Vector, reach: int, shifted: tuple[Vector, ...]
) -> None:
    """Make a bulge at the top of each lane's block, and chase it off the bottom."""
    zero = like(first, 0.0)
    following, _ = _reflection(shifted[0], shifted[1], shifted[2], (first == 0.0) & (last > 0.0))
    for k in range(reach):
        # The entries that decide the next reflection go first, so that its root and division
        # overlap with the rest of this one.
        reflection, corner = following, at(h, k * _DIAGONAL)
        for column in range(3):
            _reflect(at(corner, column * WIDTH), _ROW, reflection)
        for row in range(1, 4):
            _reflect(at(corner, row * _ROW), WIDTH, reflection)
        bulge = load(corner, _ROW), load(corner, 2 * _ROW), load(corner, 3 * _ROW)
        x, y, z = where(first == k + 1, shifted, bulge)
        following, length = _reflection(x, y, z, (first <= k + 1) & (last > k + 1))
        store(corner, _ROW, where(first <= k, length, bulge[0]))
        store(corner, 2 * _ROW, zero)
        store(corner, 3 * _ROW, zero)
        for column in range(3, reach + 1 - k):
            _reflect(at(corner, opaque(column * WIDTH)), _ROW, reflection)
        for row in range(k + 1):
            _reflect(at(corner, opaque(-row * _ROW)), WIDTH, reflection)


@inlined
def _reflect(entries: Pointer, stride: int, reflection: Reflection) -> None:
    t0, t1, t2, v1, v2 = reflection
    a, b, c = load(entries, 0), load(entries, stride), load(entries, 2 * stride)
    along = a + v1 * b + v2 * c
    store(entries, 0, a - along * t0)
    store(entries, stride, b - along * t1)
    store(entries, 2 * stride, c - along * t2)


@helper
def _read_blocks(h: Pointer, degree: int, scale: Vector, roots: Pointer) -> None:
    """Write the real and imaginary part of each eigenvalue of the diagonal blocks."""
    pending_real = pending_imaginary = like(load(h, 0), 0.0)
    pending = pending_real > 0.0
    for k in range(degree):
        a, b, c, d = _corner(h, k)
        opens_pair = abs(c) > 0.0
        half_gap = 0.5 * (a - d)
        discriminant = half_gap * half_gap + b * c
        root = math.sqrt(abs(discriminant))
        is_real = discriminant > 0.0
        far = half_gap + where(half_gap < 0.0, -root, root)
        real = where(opens_pair, d + where(is_real, far, half_gap), a)
        imaginary = where(opens_pair & ~is_real, root, 0.0)
        store(roots, 2 * k * WIDTH, scale * doubles(where(pending, pending_real, real)))
        store(
            roots,
            (2 * k + 1) * WIDTH,
            scale * doubles(where(pending, pending_imaginary, imaginary)),
        )
        pending = opens_pair
        pending_real = d + where(is_real, -b * c / far, half_gap)
        pending_imaginary = 0.0 - imaginary
