"""Roots of many polynomials, as the eigenvalues of their companion matrices.

The QR iteration runs in singles, and Weierstrass's corrections restore the digits. A small last
correction also proves that every root was found. The few polynomials that end without that proof,
for their close or widely spread roots, are iterated again in doubles.
"""

import numpy as np

from ..compiler.jit import Ints, IntsOut, Matrix, MatrixOut, helper, inlined, kernel
from ..compiler.memory import as_singles, at, opaque, stack
from ..compiler.simd import Mask, Pointer, lane_bits, store, where
from .eigen import MATRIX_SIZE, MAX_DEGREE, WIDTH, eigenvalues, load, splat

_VECTORS = 2 * MAX_DEGREE * WIDTH
_MOST_CORRECTIONS = 4
# Corrections converge quadratically, so after one this small the next would be past the last digit.
_SETTLED = 2.0**-32


def find_roots(coefficients: Matrix, roots: MatrixOut, *, roughly: bool = False) -> None:
    """From (G, degree + 1) coefficients, highest power first, to roots as pairs of floats.

    `roughly` leaves them as the singles give them, mostly to four digits.
    """
    unproved = np.empty(len(coefficients), np.int64)
    if count := _in_singles(coefficients, not roughly, roots, unproved):
        _in_doubles(coefficients, unproved[:count], roots)


@inlined
def _to_lane(coefficients: Matrix, row: int, lanes: Pointer) -> None:
    for term in range(coefficients.shape[1]):
        lanes[opaque(term * WIDTH)] = coefficients[row, term]


@inlined
def _from_lane(lanes: Pointer, roots: MatrixOut, row: int) -> None:
    for part in range(roots.shape[1]):
        roots[row, part] = lanes[opaque(part * WIDTH)]


@kernel
def _in_singles(coefficients: Matrix, corrected: bool, roots: MatrixOut, unproved: IntsOut) -> int:
    count, degree, left = len(coefficients), coefficients.shape[1] - 1, 0
    h, terms, found = as_singles(stack(MATRIX_SIZE)), stack(_VECTORS), stack(_VECTORS)
    for first in range(0, count, WIDTH):
        for k in range(WIDTH):
            _to_lane(coefficients, min(first + k, count - 1), at(terms, k))
        eigenvalues(terms, degree, h, found)
        failed = lane_bits(_correct(terms, degree, found)) if corrected else 0
        for k in range(min(WIDTH, count - first)):
            _from_lane(at(found, k), roots, first + k)
            unproved[left] = first + k
            left += (failed >> k) & 1
    return left


@kernel
def _in_doubles(coefficients: Matrix, rows: Ints, roots: MatrixOut) -> None:
    h, terms, found = stack(MATRIX_SIZE), stack(_VECTORS), stack(_VECTORS)
    for first in range(0, len(rows), WIDTH):
        for k in range(WIDTH):
            _to_lane(coefficients, rows[min(first + k, len(rows) - 1)], at(terms, k))
        eigenvalues(terms, coefficients.shape[1] - 1, h, found)
        for k in range(min(WIDTH, len(rows) - first)):
            _from_lane(at(found, k), roots, rows[first + k])


@helper
def _correct(terms: Pointer, degree: int, roots: Pointer) -> Mask:
    """Move each root by p(z) over the product of its distances to the rest, until it settles."""
    zero = splat(0.0)
    unsettled = zero == 0.0
    for _ in range(_MOST_CORRECTIONS):
        active, unsettled = unsettled, zero > 0.0
        for i in range(degree):
            own = at(roots, 2 * i * WIDTH)
            x, y = load(own, 0), load(own, WIDTH)
            p, q, u, v = load(terms, 0), zero, load(terms, 0), zero
            for j in range(degree):
                p, q = p * x + (load(terms, (j + 1) * WIDTH) - q * y), p * y + q * x
                if j != i:
                    dx, dy = x - load(roots, 2 * j * WIDTH), y - load(roots, (2 * j + 1) * WIDTH)
                    u, v = u * dx - v * dy, u * dy + v * dx
            size = u * u + v * v
            over = 1.0 / size
            dx, dy = (p * u + q * v) * over, where(y == 0.0, 0.0, (q * u - p * v) * over)
            in_range = (size > 1e-200) & (size < 1e200)
            unsettled |= ~(in_range & (abs(dx) + abs(dy) <= _SETTLED * (abs(x) + abs(y))))
            # The second of a pair follows the first, so that they stay conjugate to the last bit.
            before = at(own, -2 * WIDTH if i else 0)
            moved = where(y < 0.0, (load(before, 0), -load(before, WIDTH)), (x - dx, y - dy))
            x, y = where(active, moved, (x, y))
            store(own, 0, x)
            store(own, WIDTH, y)
        unsettled &= active
        if not lane_bits(unsettled):
            break
    return unsettled
