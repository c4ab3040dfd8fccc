"""The third stage: which single values are populations, and which cut is the threshold."""

import math

import numpy as np

from ..compiler.elementary import log
from ..compiler.jit import Floats, FloatsOut, Ints, helper, inlined, kernel
from ..compiler.memory import Scratch, at, copy
from ..compiler.shuffles import total
from ..compiler.simd import (
    LANES,
    Pointer,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from ..grouping.ragged import NO_FLOATS, Ragged
from ..model import columns as c
from ..model.method import Model
from ..model.mixture import MIN_ROWS
from ..summary.cells import Cells, cells_at
from ..summary.digest import sketch_of
from ..summary.moments import WEIGHT
from ..summary.ranges import cell_past, first_above, rows_in
from ..summary.transforms import Scale
from . import records as r
from .axes import OwnUnits, own_cells
from .constants import COMMON, CORE_TAIL, DEPTH_OF_A_SHOULDER, RARE, TOUCHING
from .records import NONE, Cuts, Findings, OwnCuts, Verdict, Verdicts
from .survey import most_cells, rows_set_aside
from .ties import falls_away, lies_apart

_SCRATCH = Scratch()
_ROWS_OF_ROOM = 7


def choose(digests: Ragged, own: OwnUnits, found: Findings, model: Model) -> None:
    (room,) = _SCRATCH.arrays(_ROWS_OF_ROOM * most_cells(digests))
    ranges = _ranges_on_scale(len(found.verdicts), model) if model.between else NO_FLOATS
    end = {"lowest": -1, "highest": 1}.get(model.cut, 0)
    _choose(*digests, *own, ranges, end, room, found.verdicts, found.cuts, found.members)


def _ranges_on_scale(count: int, model: Model) -> Floats:
    """`between` for each group in turn. Only a bound that is too low can lack a logarithm."""
    bounds = np.array(model.between)
    moved = Scale(model.transform, model.cofactor).forward(bounds)
    moved = np.where(np.isfinite(moved), moved, np.where(bounds == np.inf, np.inf, -np.inf))
    return (moved - (np.zeros(count) if model.centres is None else model.centres)[:, None]).ravel()


@kernel
def _choose(
    offsets: Ints,
    digests: Floats,
    own_means: Floats,
    own_squares: Floats,
    ranges: Floats,
    end: int,
    memory: FloatsOut,
    verdicts: Verdicts,
    all_cuts: Cuts,
    all_members: FloatsOut,
) -> None:
    length = len(memory) // _ROWS_OF_ROOM
    rooms = cells_at(at(memory, 0), length), cells_at(at(memory, 3 * length), length)
    for group in range(len(verdicts)):
        digest, verdict, cuts = at(digests, offsets[group]), verdicts[group], all_cuts[group]
        if verdict.mass == NONE and verdict.cuts < 2:
            continue
        (cells, size), members = sketch_of(digest), r.column_of(all_members, offsets, group)
        own = own_cells(cells, own_means, own_squares, offsets, group)
        for mass in (verdict.mass, verdict.next_mass):
            if mass != NONE and members[mass] < cells.counts[mass]:
                _give_back(cells, own, size, digest[WEIGHT], mass, members, rooms, verdict, cuts)
        if verdict.cuts > 1:
            kept, count = r.members_of(cells, size, members, verdict, rooms[0])
            in_own_units = r.members_of(own, size, members, verdict, rooms[1])[0]
            allowed = 0, verdict.cuts - 1
            if len(ranges):
                allowed = _cuts_within(ranges[2 * group], ranges[2 * group + 1], verdict, cuts)
            if end:
                verdict.main = allowed[int(end > 0)]
            else:
                z = at(memory, 6 * length)
                verdict.main = _main_cut(kept, in_own_units, count, z, allowed, verdict, cuts)


@inlined
def _cuts_within(low: float, high: float, verdict: Verdict, cuts: OwnCuts) -> tuple[int, int]:
    """The first and the last; or, with none, the two on each side."""
    first = stop = 0
    for k in range(verdict.cuts):
        first, stop = first + (cuts[k].place < low), stop + (cuts[k].place <= high)
    return (first, stop - 1) if first < stop else (max(first - 1, 0), min(first, verdict.cuts - 1))


@inlined
def _cut_beside(value: float, other: float, depth: float, verdict: Verdict, cuts: OwnCuts) -> None:
    places = 0.5 * value + 0.5 * other, min(value, other), max(value, other)
    r.add_cut(verdict, cuts, places, depth, 0.0, c.SINGLE_VALUE)


@helper
def _give_back(
    cells: Cells,
    own_cells: Cells,
    size: int,
    rows: float,
    mass: int,
    members: Pointer,
    rooms: tuple[Cells, Cells],
    verdict: Verdict,
    cuts: OwnCuts,
) -> None:
    """Make a point mass a population if it is common enough, for where it lies."""
    kept, count = r.members_of(cells, size, members, verdict, rooms[0])
    own = r.members_of(own_cells, size, members, verdict, rooms[1])[0]
    value, share = cells.means[mass], cells.counts[mass] / rows * (1 + 1e-12)
    above = first_above(kept, 0, count, value)
    below = above - (members[mass] > 0)
    lower, upper = rows_in(kept, 0, below), rows_in(kept, above, count)
    if share * rows < min(MIN_ROWS, TOUCHING * rows) or lower + upper == 0:
        return
    is_low, is_outside = lower < upper, min(lower, upper) <= CORE_TAIL * (rows - verdict.set_aside)
    first, last = (above, count - 1) if is_low else (below - 1, 0)
    is_apart, valley = is_outside and lies_apart(own_cells.means[mass], own, first, last), NONE
    depth = 0.0 if is_outside and not is_apart else 1.0
    if is_outside and verdict.cuts and not is_apart:
        start, stop = r.cells_of_population(
            kept, count, verdict, cuts, 0 if is_low else verdict.cuts
        )
        is_apart = start <= first < stop and falls_away(
            own_cells.means[mass], own, first, stop - 1 if is_low else start
        )
    for k in range(0 if is_outside else verdict.cuts):
        valley = k if cuts[k].low < value < cuts[k].high else valley
    if is_apart or valley != NONE:
        least = COMMON if verdict.cuts else RARE
    else:
        least = TOUCHING if is_outside and not verdict.cuts else np.inf
    if share < least or verdict.cuts == r.MOST_CUTS:
        return
    if is_outside:
        for i in range(0 if is_low else mass, mass if is_low else size):
            members[i] = 0.0
        for k in range(verdict.cuts - 1, -1, -1):
            if (cuts[k].place > kept.means[first]) != is_low:
                r.remove_cut(verdict, cuts, k)
    else:
        r.remove_cut(verdict, cuts, valley)
        _cut_beside(value, kept.means[below - 1 if is_low else above], 1.0, verdict, cuts)
    _cut_beside(value, kept.means[first], depth, verdict, cuts)
    members[mass], verdict.normals_stand = cells.counts[mass], False
    verdict.set_aside = rows_set_aside(cells, size, members)


@helper
def _main_cut(
    cells: Cells,
    own: Cells,
    size: int,
    z: Pointer,
    allowed: tuple[int, int],
    verdict: Verdict,
    cuts: OwnCuts,
) -> int:
    """The greatest variance between the sides, times the depth.

    It is taken on logs if no value is negative, and asinh draws the far rows in. So a wide gap
    beats a ripple, and a few far rows do not beat a large split.
    """
    copy(own.means, z, size)
    offset, rows = own.means[1] if z[0] == 0 else 0.0, rows_in(cells, 0, size)
    for i in range(0, size if z[0] >= 0 else 0, LANES):
        store(z, i, log(maximum(load(z, i) + offset, 1e-300)))
    low, high = (
        cell_past(cells, 0, size - 1, CORE_TAIL * rows),
        cell_past(cells, size - 1, 0, CORE_TAIL * rows),
    )
    low, high = (low, high) if z[high] > z[low] else (0, size - 1)
    median, over = z[cell_past(cells, 0, size - 1, 0.5 * rows)], 1 / (0.5 * z[high] - 0.5 * z[low])
    sums = splat(0.0)
    for i in range(0, size, LANES):
        u = (load(z, i) - median) * over
        far = minimum(abs(u), 1e150)
        drawn = math.copysign(log(far + math.sqrt(far * far + 1.0)), u) * load(cells.counts, i)
        store(z, i, drawn)
        sums += where(lane_numbers() < size - i, drawn, 0.0)
    mean, weighted = total(sums) / rows, Cells(cells.means, z, cells.squares)
    best, chosen, below, summed = 0.0, allowed[0], 0.0, 0.0
    for k in range(allowed[1] + 1):
        start, stop = r.cells_of_population(cells, size, verdict, cuts, k)
        below, summed = below + rows_in(cells, start, stop), summed + rows_in(weighted, start, stop)
        between = (
            (summed - below * mean) ** 2 / (below * (rows - below)) if 0 < stop < size else 0.0
        )
        if k >= allowed[0] and (cuts[k].depth + DEPTH_OF_A_SHOULDER) * between > best:
            best, chosen = (cuts[k].depth + DEPTH_OF_A_SHOULDER) * between, k
    return chosen
