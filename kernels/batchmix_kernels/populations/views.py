"""Other views of some groups, as digests of their own: the bulk alone, or another scale."""

import math

import numpy as np

from ..compiler.elementary import LN2, exp2, log
from ..compiler.jit import Floats, FloatsOut, Ints, inlined, kernel
from ..compiler.memory import at
from ..compiler.simd import LANES, Vector, lane_numbers, load, maximum, minimum, store, where
from ..grouping.ragged import Ragged
from ..summary.digest import SLACK, keep_cells, sketch_of, sum_cells
from ..summary.moments import WEIGHT
from ..summary.ranges import cell_past

_LARGEST_EXPONENT, _OUTERMOST = 300.0, 0.01


def bulks(digests: Ragged, groups: Ints, starts: Floats, stops: Floats) -> Ragged:
    _trim(*(view := digests.take(groups, SLACK)), starts, stops)
    return view


def logs(digests: Ragged, groups: Ints, offsets: Floats) -> Ragged:
    """log(x + offset)."""
    _rescale(*(view := digests.take(groups, SLACK)), offsets, True)
    return view


def widened(digests: Ragged, groups: Ints, cofactors: Floats) -> Ragged:
    """From asinh(x) to asinh(x / cofactor)."""
    _rescale(*(view := digests.take(groups, SLACK)), cofactors, False)
    return view


def cofactors_around_zero(digests: Ragged) -> Floats:
    """For values under asinh, cofactors at which it is near linear where they straddle zero."""
    reaches = np.empty(len(digests.offsets) - 1)
    _reach_around_zero(*digests, reaches)
    return 2 * np.sinh(reaches.clip(0, _LARGEST_EXPONENT))


@kernel
def _reach_around_zero(offsets: Ints, digests: Floats, reaches: FloatsOut) -> None:
    for group in range(len(reaches)):
        digest, reaches[group] = at(digests, offsets[group]), 0.0
        cells, size = sketch_of(digest)
        if size > 2:
            low = cell_past(cells, 0, size - 1, _OUTERMOST * digest[WEIGHT])
            high = cell_past(cells, size - 1, 0, _OUTERMOST * digest[WEIGHT])
            reaches[group] = min(-cells.means[low], cells.means[high])


@kernel
def _trim(offsets: Ints, digests: FloatsOut, starts: Floats, stops: Floats) -> None:
    for group in range(len(starts)):
        keep_cells(at(digests, offsets[group]), int(starts[group]), int(stops[group]))


@inlined
def _moved(x: Vector, constant: float, to_logs: bool) -> tuple[Vector, Vector]:
    """A value on the new scale, and the slope there."""
    if to_logs:
        shifted = maximum(x + constant, 1e-300)
        return log(shifted), 1.0 / shifted
    growth = exp2(minimum(abs(x), _LARGEST_EXPONENT) * (1 / LN2))
    u = (growth - 1.0 / growth) * (0.5 / constant)
    root = math.sqrt(u * u + 1.0)
    return math.copysign(log(u + root), x), (growth + 1.0 / growth) * (0.5 / constant) / root


@kernel
def _rescale(offsets: Ints, digests: FloatsOut, constants: Floats, to_logs: bool) -> None:
    for group in range(len(constants)):
        digest = at(digests, offsets[group])
        cells, size = sketch_of(digest)
        for i in range(0, size, LANES):
            used, old = lane_numbers() < size - i, load(cells.means, i)
            mean, slope = _moved(old, constants[group], to_logs)
            store(cells.means, i, where(used, mean, old))
            squares = load(cells.squares, i)
            store(cells.squares, i, where(used, squares * slope * slope, squares))
        sum_cells(digest)
