"""Digests as a matrix of headers and a list of floats for each sketch, as they are stored.

A sketch's last columns are left out where they say nothing: squares that are all 0, and then
counts that are all 1. Each list is padded with zeros to a multiple of three floats.
"""

import math

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, IntsOut, Matrix, MatrixOut, kernel
from ..compiler.memory import at, copy
from ..grouping.ragged import Ragged, offsets_of
from .cells import CELL
from .digest import (
    HEADER,
    N_MISSING,
    N_OUT_OF_DOMAIN,
    N_ROWS,
    RELATIVE_LEVEL,
    SIZE,
    UNIFORM_LEVEL,
    sketch_of,
)
from .grids import COARSEST_RELATIVE, COARSEST_UNIFORM
from .moments import SHIFT, WEIGHT

_TOLERANCE, _ROUNDING, _LEAST = 1e-6, 1e-13, 1e-80


def _padded_lengths(sizes: Floats, columns: Ints) -> Ints:
    return (sizes.astype(np.int64) * columns + 2) // 3 * 3


def pack(digests: Ragged) -> tuple[Matrix, Ints, Ragged]:
    """The (G, HEADER) headers, the number of columns kept of each sketch, and those columns."""
    count = len(digests.offsets) - 1
    headers, columns = np.empty((count, HEADER)), np.empty(count, np.int64)
    _survey(*digests, headers, columns)
    offsets = offsets_of(_padded_lengths(headers[:, SIZE], columns))
    packed = np.zeros(offsets[-1])
    _pack(*digests, columns, offsets, packed)
    return headers, columns, Ragged(offsets, packed)


def unpack(headers: Matrix, columns: Floats, packed: Ragged, most_cells: int) -> Ragged | None:
    """The inverse of `pack`; or None for what it cannot have made, as kernels trust digests."""
    limits = (
        (SIZE, most_cells),
        (UNIFORM_LEVEL, COARSEST_UNIFORM),
        (RELATIVE_LEVEL, COARSEST_RELATIVE),
    )
    in_range = all(
        ((headers[:, field] >= 0) & (headers[:, field] <= most)).all() for field, most in limits
    )
    if not (in_range and np.isin(columns, (1, 2, 3)).all()):
        return None
    kept = columns.astype(np.int64)
    if (packed.lengths != _padded_lengths(headers[:, SIZE], kept)).any():
        return None
    offsets = offsets_of(HEADER + CELL * headers[:, SIZE].astype(np.int64))
    digests = Ragged(offsets, np.empty(offsets[-1]))
    return digests if _unpack(headers, kept, *packed, most_cells > 0, *digests) else None


@kernel
def _survey(offsets: Ints, digests: Floats, headers: MatrixOut, columns: IntsOut) -> None:
    for group in range(len(headers)):
        digest = at(digests, offsets[group])
        copy(digest, at(headers, group * HEADER), HEADER)
        cells, size = sketch_of(digest)
        needed = 1
        for i in range(size):
            needed = max(needed, 3 if cells.squares[i] != 0 else 2 if cells.counts[i] != 1 else 1)
        columns[group] = needed


@kernel
def _pack(offsets: Ints, digests: Floats, columns: Ints, starts: Ints, packed: FloatsOut) -> None:
    for group in range(len(columns)):
        cells, size = sketch_of(at(digests, offsets[group]))
        copy(cells.means, at(packed, starts[group]), size * columns[group])


@kernel
def _unpack(
    headers: Matrix,
    columns: Ints,
    starts: Ints,
    packed: Floats,
    sketched: bool,
    offsets: Ints,
    digests: FloatsOut,
) -> bool:
    """Returns whether every sketch is in order and adds up to its group's weight."""
    sound = True
    for group in range(len(headers)):
        digest = at(digests, offsets[group])
        copy(at(headers, group * HEADER), digest, HEADER)
        cells, size = sketch_of(digest)
        for i in range(size):
            cells.counts[i], cells.squares[i] = 1.0, 0.0
        copy(at(packed, starts[group]), cells.means, size * columns[group])
        weight, previous = 0.0, -np.inf
        for i in range(size):
            sound &= (
                (previous < cells.means[i])
                & (cells.counts[i] > 0)
                & (0 <= cells.squares[i] < np.inf)
            )
            weight, previous = weight + cells.counts[i], cells.means[i]
        sound &= (
            previous < np.inf
            and (size > 0 or digest[UNIFORM_LEVEL] == 0)
            and (not sketched or abs(weight - digest[WEIGHT]) <= 1e-6 * weight)
        )
    return sound


def are_consistent(digests: Ragged) -> bool:
    """Whether the power sums could be those of real values, and of each sketch's."""
    return _are_consistent(*digests)


@kernel
def _are_consistent(offsets: Ints, digests: Floats) -> bool:
    sound = True
    for group in range(len(offsets) - 1):
        digest = at(digests, offsets[group])
        (cells, size), n, shift = sketch_of(digest), digest[WEIGHT], digest[SHIFT]
        sound &= n >= 0 and min(digest[N_ROWS], digest[N_MISSING], digest[N_OUT_OF_DOMAIN]) >= 0
        variance = digest[2] / n
        if size == 0 and _LEAST < variance < 1 / _LEAST:
            # The inequalities of Cauchy and Schwarz.
            fourth, sixth = digest[4] / n / variance / variance, digest[6] / n / variance**3
            sound &= not (fourth < 1 - _TOLERANCE or sixth < fourth * fourth * (1 - _TOLERANCE))
        first = second = 0.0
        # An exact sketch gives its sums afresh.
        for i in range(size if digest[UNIFORM_LEVEL] else 0):
            first += cells.counts[i] / n * (cells.means[i] - shift)
            second += (cells.counts[i] * (cells.means[i] - shift) ** 2 + cells.squares[i]) / n
        if _LEAST < second < 1 / _LEAST:
            spread = math.sqrt(second)
            error = _TOLERANCE * spread + _ROUNDING * abs(shift)
            sound &= abs(first - digest[1] / n) <= error and abs(second - variance) <= error * (
                spread + error
            )
    return sound
