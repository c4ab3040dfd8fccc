"""Making a sketch the same by every route: free of rounding noise, and in the data's own units."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, helper, inlined, kernel
from ..compiler.memory import Scratch, at, copy
from ..compiler.simd import LANES, lane_bits, lane_numbers, load, maximum, minimum
from ..grouping.ragged import NO_FLOATS, Ragged
from ..model.method import Model
from ..summary.cells import CELL, Cells, gap_after
from ..summary.digest import N_ROWS, SLACK, keep_cells, sketch_of
from ..summary.moments import WEIGHT
from ..summary.ranges import rows_in
from ..summary.transforms import Scale
from .constants import SAME_VALUE
from .records import MOST_CUTS, Findings, column_of

# A transform and its inverse change fewer of a float's last bits than this.
_NOISY_BITS = 8
_POOLED = Scratch()


class OwnUnits(NamedTuple):
    """For each cell. Both are empty if the fit is in the data's own units."""

    means: Floats
    squares: Floats


def room_for_columns(digests: Ragged) -> int:
    return int(digests.offsets[-1] - digests.offsets[0]) // CELL + SLACK


def in_own_units(digests: Ragged, model: Model) -> OwnUnits:
    if model.transform is None and model.centres is None:
        return OwnUnits(NO_FLOATS, NO_FLOATS)
    means, squares = np.zeros((2, room_for_columns(digests)))
    _gather(*digests, NO_FLOATS if model.centres is None else model.centres, means, squares)
    if model.transform is None:
        return OwnUnits(means, squares)
    scale = Scale(model.transform, model.cofactor)
    # Whole numbers come back whole, so that a gap of five steps is that under any transform.
    bits = scale.inverse(means).view(np.int64) + (1 << _NOISY_BITS - 1) & -1 << _NOISY_BITS
    if squares.any():
        with np.errstate(all="ignore"):
            slopes = scale.slope_of_inverse(bits.view(float))
            squares = squares * slopes * slopes
    return OwnUnits(bits.view(float), squares)


@kernel
def _gather(
    offsets: Ints, digests: Floats, centres: Floats, means: FloatsOut, squares: FloatsOut
) -> None:
    for group in range(len(offsets) - 1):
        (cells, size), own = (
            sketch_of(at(digests, offsets[group])),
            column_of(means, offsets, group),
        )
        centre = centres[group] if len(centres) else 0.0
        for i in range(size):
            own[i] = cells.means[i] + centre
        copy(cells.squares, column_of(squares, offsets, group), size)


@inlined
def own_cells(cells: Cells, means: Floats, squares: Floats, offsets: Ints, group: int) -> Cells:
    if len(means) == 0:
        return cells
    return Cells(column_of(means, offsets, group), cells.counts, column_of(squares, offsets, group))


def move_cuts_to_scale(found: Findings, model: Model) -> None:
    """From the data's own units to the scale of the digests."""
    if model.transform is not None or model.centres is not None:
        used = (np.arange(MOST_CUTS) < found.verdicts["cuts"][:, None]).nonzero()
        centres = 0.0 if model.centres is None else model.centres[used[0]]
        for name in ("place", "low", "high"):
            moved = Scale(model.transform, model.cofactor).forward(found.cuts[name][used])
            found.cuts[name][used] = moved - centres


def without_noise(digests: Ragged) -> Ragged:
    """0.1 + 0.2 is not 0.3, but a tie must not be torn in two by that."""
    if not _pool_noise(*digests, False):
        return digests
    _pool_noise(*(digests := Ragged(digests.offsets, _POOLED.copy_of(digests.values))), True)
    return digests


@helper
def _may_have_noise(cells: Cells, size: int) -> bool:
    """A quick test that every run passes: one gap is tiny beside the next, and one beside a tie."""
    beside_gap = beside_tie = 0
    for i in range(0, size - 1, LANES):
        middle, left = load(cells.means, i + 1), size - 1 - i - lane_numbers()
        a, b = middle - load(cells.means, i), load(cells.means, i + 2) - middle
        is_tie = maximum(load(cells.counts, i), load(cells.counts, i + 1)) > 1.0
        beside_gap |= lane_bits((minimum(a, b) < SAME_VALUE * maximum(a, b)) & (left > 1.0))
        beside_tie |= lane_bits((a <= 2 * SAME_VALUE * abs(middle)) & is_tie & (left > 0.0))
    return beside_gap != 0 and beside_tie != 0


@helper
def _run_from(cells: Cells, size: int, first: int) -> tuple[int, bool]:
    """The last value that is all but the same as one, and whether they are one tie with noise."""
    x, last, commonest, variance = cells.means, first - 1, 0.0, 0.0
    while last < size - 1 and x[last + 1] <= x[first] + SAME_VALUE * abs(x[first]):
        last += 1
        commonest = max(commonest, cells.counts[last])
        variance = max(variance, cells.squares[last] / cells.counts[last])
    before = gap_after(cells, size, first - 1) if first else np.inf
    around = min(before, gap_after(cells, size, last) if last < size - 1 else np.inf)
    is_tiny = max(x[last] - x[first], math.sqrt(variance)) < SAME_VALUE * around < np.inf
    return max(last, first), last > first and commonest > 1 and is_tiny


@kernel
def _pool_noise(offsets: Ints, digests: FloatsOut, in_place: bool) -> bool:
    """Says whether there is any. Each run goes to its commonest value."""
    for group in range(len(offsets) - 1):
        digest, first, has_noise = at(digests, offsets[group]), 0, False
        cells, size = sketch_of(digest)
        if digest[N_ROWS] == size == digest[WEIGHT] or not _may_have_noise(cells, size):
            continue
        while first < size - 1:
            (last, is_noise), commonest = _run_from(cells, size, first), first
            if is_noise and not in_place:
                return True
            if is_noise:
                rows, has_noise = rows_in(cells, first, last + 1), True
                for i in range(first, last + 1):
                    commonest = i if cells.counts[i] > cells.counts[commonest] else commonest
                for i in range(first, last + 1):
                    cells.counts[i], cells.squares[i] = rows if i == commonest else 0.0, 0.0
            first = last + 1
        if has_noise:
            keep_cells(digest, 0, size)
    return False
