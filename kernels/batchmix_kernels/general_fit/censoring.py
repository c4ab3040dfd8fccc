"""Rows at or past a limit, which are known only to lie beyond it."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import FloatsOut, Ints, Matrix, MatrixOut, helper, inlined, kernel
from ..compiler.memory import at
from ..grouping.ragged import Ragged
from ..model.mixture import LOG_ROOT_TWO_PI
from ..summary.cells import Cells
from ..summary.digest import N_OUT_OF_DOMAIN, N_ROWS, keep_cells, sketch_of
from ..summary.moments import WEIGHT
from ..summary.ranges import first_above, rows_in

# Past this many standard deviations, a normal's tail is too small for a float.
_FARTHEST = 37.0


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


def no_piles(groups: int) -> MatrixOut:
    return np.zeros((groups, PILES))


def censor(digests: Ragged, limits: tuple[float, float]) -> Matrix:
    """Take those rows out of the digests, in place. Returns each group's `Piles`."""
    _censor(*digests, *limits, piles := no_piles(len(digests.offsets) - 1))
    return piles


@kernel
def _censor(offsets: Ints, digests: FloatsOut, low: float, high: float, piles: MatrixOut) -> None:
    for group in range(len(piles)):
        digest = at(digests, offsets[group])
        cells, size = sketch_of(digest)
        start, stop = first_above(cells, 0, size, low), first_above(cells, 0, size, high)
        stop -= stop > start and cells.means[stop - 1] == high
        below, above = rows_in(cells, 0, start), rows_in(cells, stop, size)
        if low > -np.inf and digest[WEIGHT] == digest[N_ROWS]:
            # Summaries have only counted the values that the transform refused, which were lower.
            below, digest[N_ROWS] = (
                below + digest[N_OUT_OF_DOMAIN],
                digest[N_ROWS] + digest[N_OUT_OF_DOMAIN],
            )
            digest[N_OUT_OF_DOMAIN] = 0.0
        own = Piles(below, _edge(cells, size, start, low), above, _edge(cells, size, stop, high))
        for field, value in enumerate(own):
            piles[group, field] = value
        if stop - start < size:
            keep_cells(digest, start, stop)


@helper
def _edge(cells: Cells, size: int, after: int, limit: float) -> float:
    """A summary's cell may straddle the limit, so the rows part where that cell ends."""
    if not 0 < after < size or (cells.squares[after - 1] == 0 or cells.squares[after] == 0):
        return limit
    return 0.5 * cells.means[after - 1] + 0.5 * cells.means[after]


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
