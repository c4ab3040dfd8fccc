"""Rows at or past a limit, which are known only to lie beyond it."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, helper, inlined, kernel
from ..compiler.memory import at, copy
from ..grouping.ragged import Ragged
from ..model.mixture import LOG_ROOT_TWO_PI
from ..summary.cells import CELL, Cells, copy_cells
from ..summary.digest import HEADER, N_OUT_OF_DOMAIN, N_ROWS, SIZE, SLACK, keep_cells, sketch_of
from ..summary.moments import WEIGHT
from ..summary.ranges import Part

# Past this many standard deviations, a normal's tail is too small for a float.
_FARTHEST = 37.0
_EM_STEPS = 2000


class Piles(NamedTuple):
    below: float
    low: float
    above: float
    high: float


PILES = len(Piles._fields)
BELOW, ABOVE = Piles._fields.index("below"), Piles._fields.index("above")


@inlined
def piles_of(piles: Matrix, group: int) -> Piles:
    return Piles(piles[group, 0], piles[group, 1], piles[group, 2], piles[group, 3])


def clamped(digests: Ragged, limits: tuple[float, float] | None) -> Ragged:
    """With the rows past each limit moved onto it, as a fit from rows has them from the start."""
    if limits is None:
        return digests
    offsets = digests.offsets - digests.offsets[0] + 2 * CELL * np.arange(len(digests.offsets))
    moved = np.empty(offsets[-1] + SLACK)
    _clamp(*digests, *limits, offsets, moved)
    return Ragged(offsets, moved)


@inlined
def _share_below(cells: Cells, index: int, limit: float, inclusive: bool) -> float:
    """A summary's cell may straddle a limit. Its rows are taken to be evenly spread."""
    mean, half = cells.means[index], math.sqrt(3 * cells.squares[index] / cells.counts[index])
    if half > 0:
        return min(max(0.5 + 0.5 * (limit - mean) / half, 0.0), 1.0)
    return 1.0 if mean < limit or (inclusive and mean == limit) else 0.0


@kernel
def _clamp(
    offsets: Ints, digests: Floats, low: float, high: float, new_offsets: Ints, moved: FloatsOut
) -> None:
    for group in range(len(offsets) - 1):
        old, digest = at(digests, offsets[group]), at(moved, new_offsets[group])
        copy(old, digest, HEADER)
        digest[SIZE] += 2
        (given, size), cells = sketch_of(old), sketch_of(digest)[0]
        below = above = 0.0
        if low > -np.inf and digest[WEIGHT] == digest[N_ROWS]:
            # Summaries have only counted the values that the transform refused, which were lower.
            below, digest[N_OUT_OF_DOMAIN] = old[N_OUT_OF_DOMAIN], 0.0
            digest[N_ROWS] += below
        copy_cells(given, 0, cells, 1, size)
        for i in range(size):
            if (0 < i < size - 1) and low < given.means[i - 1] and given.means[i + 1] < high:
                continue
            start, stop = _share_below(given, i, low, True), _share_below(given, i, high, False)
            rows, inside = given.counts[i], stop - start
            below, above = below + rows * start, above + rows * (1 - stop)
            if 0 < inside < 1:
                cells.means[i + 1] += math.sqrt(3 * given.squares[i] / rows) * (start + stop - 1)
            cells.counts[i + 1], cells.squares[i + 1] = rows * inside, given.squares[i] * inside**3
        cells.means[0], cells.counts[0], cells.squares[0] = low, below, 0.0
        cells.means[size + 1], cells.counts[size + 1], cells.squares[size + 1] = high, above, 0.0
        keep_cells(digest, 0, size + 2)


def piles_in(digests: Ragged, limits: tuple[float, float] | None) -> Matrix:
    """Each group's `Piles`, in clamped digests."""
    piles = np.zeros((len(digests.offsets) - 1, PILES))
    if limits:
        _count_piles(*digests, *limits, piles)
    return piles


@kernel
def _count_piles(offsets: Ints, digests: Floats, low: float, high: float, piles: MatrixOut) -> None:
    for group in range(len(piles)):
        cells, size = sketch_of(at(digests, offsets[group]))
        below = cells.counts[0] if size and cells.means[0] == low else 0.0
        above = cells.counts[size - 1] if size and cells.means[size - 1] == high else 0.0
        for field, value in enumerate(Piles(below, low, above, high)):
            piles[group, field] = value


def censored(digests: Ragged, limits: tuple[float, float] | None) -> tuple[Ragged, Matrix]:
    """From clamped digests, those of the rows between the limits, and the piles."""
    piles = piles_in(digests, limits)
    if limits:
        _drop_piles(*(digests := Ragged(digests.offsets, digests.values.copy())), piles)
    return digests, piles


@kernel
def _drop_piles(offsets: Ints, digests: FloatsOut, piles: Matrix) -> None:
    for group in range(len(piles)):
        digest, own = at(digests, offsets[group]), piles_of(piles, group)
        if own.below + own.above > 0:
            keep_cells(digest, int(own.below > 0), sketch_of(digest)[1] - (own.above > 0))


@helper
def beyond(z: float, side: int) -> tuple[float, float, float, float, float]:
    """The log of a standard normal's share below z (side -1) or above, and its moments 1 to 4."""
    t = min(max(-side * z, -_FARTHEST), _FARTHEST)
    log_share = math.log(0.5 * math.erfc(-t / math.sqrt(2)))
    hazard = math.exp(-0.5 * t * t - LOG_ROOT_TWO_PI - log_share)
    return (
        log_share,
        side * hazard,
        1 - t * hazard,
        side * (2 + t * t) * hazard,
        3 - t * (t * t + 3) * hazard,
    )


@helper
def one_normal_between(inside: Part, piles: Piles) -> Part:
    """The normal that best explains some rows and the piles beside them, by EM."""
    rows, (_, mean, std) = inside.rows + piles.below + piles.above, inside
    for _ in range(_EM_STEPS):
        z = (inside.mean - mean) / std
        first, second = inside.rows * z, inside.rows * (z * z + (inside.std / std) ** 2)
        for piled, limit, side in ((piles.below, piles.low, -1), (piles.above, piles.high, 1)):
            if piled > 0:
                moments = beyond((limit - mean) / std, side)
                first, second = first + piled * moments[1], second + piled * moments[2]
        shift = first / rows
        growth = math.sqrt(second / rows - shift * shift)
        mean, std = mean + std * shift, std * growth
        if not abs(shift) + abs(growth - 1) > 1e-7:
            break
    return Part(rows, mean, std)
