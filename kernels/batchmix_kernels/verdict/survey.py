"""The first stage, which knows nothing of normals: the ties, the valleys and the wild values."""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, helper, inlined, kernel
from ..compiler.memory import Scratch, at, copy
from ..compiler.shuffles import total
from ..compiler.simd import LANES, WIDE, Pointer, lane_numbers, load, splat, where
from ..grouping.ragged import Ragged
from ..inference.describe import SIGNIFICANCE
from ..inference.one_normal import MOST_WEIGHT, is_too_few
from ..likelihood.censoring import Piles, piles_of
from ..model import columns as c
from ..model.method import Model
from ..model.mixture import MIN_ROWS
from ..summary.cells import CELL, Cells, cells_at, cells_from, has_one_row_each
from ..summary.digest import keep_cells, prefetch_means, sketch_of
from ..summary.moments import WEIGHT
from ..summary.ranges import rows_in
from . import records as r
from .axes import OwnUnits, move_cuts_to_scale, own_cells, room_for_columns
from .combs import blur, comb_spacing
from .constants import COMMON, RARE, TOUCHING
from .knots import Knots, lay_rows, lay_ties, level_heaps
from .records import NONE, Cuts, Findings, OwnCuts, Verdict, Verdicts
from .search import find_valleys
from .ties import Ties, falls_away, no_ties, read_ties, two_states
from .wild_values import set_wild_values_aside

_SCRATCH, _MEMBERS, _KEPT = Scratch(), Scratch(), Scratch()
# A value can be two points of a comb's grid, and each of those two knots.
_KNOTS_PER_CELL, _ROWS_OF_ROOM = 4, 11


class Room(NamedTuple):
    knots: Knots
    spare: Knots
    cells: Cells
    clipped: Pointer
    widths: Pointer


@inlined
def _room_at(memory: FloatsOut) -> Room:
    length = len(memory) // _ROWS_OF_ROOM
    start = at(memory, WIDE)  # Vectors may read from before a row.
    knots, spare = cells_at(start, length), cells_at(at(start, 3 * length), length)
    cells, others = cells_at(at(start, 6 * length), length), cells_at(at(start, 9 * length), length)
    return Room(Knots(*knots[:]), Knots(*spare[:]), cells, others[0], others[1])


def most_cells(digests: Ragged) -> int:
    """Room for the cells of any one group, and for vectors past them."""
    return int(digests.lengths.max(initial=0)) // CELL // WIDE * WIDE + 3 * WIDE


def survey(digests: Ragged, own: OwnUnits, piles: Matrix, model: Model) -> Findings:
    """The valleys are sought in the data's own units, and come back on the scale of the digests.

    The members last until this thread's next survey.
    """
    count = len(digests.offsets) - 1
    found = verdicts, cuts, members = Findings(
        np.empty(count, r.VERDICT),
        np.empty((count, r.MOST_CUTS), r.CUT),
        *_MEMBERS.arrays(room_for_columns(digests)),
    )
    (room,) = _SCRATCH.arrays(_ROWS_OF_ROOM * (_KNOTS_PER_CELL * most_cells(digests) + WIDE // 2))
    _survey(*digests, *own, piles, model.min_count, model.recentred, room, verdicts, cuts, members)
    move_cuts_to_scale(found, model)
    return found


@kernel
def _survey(
    offsets: Ints,
    digests: Floats,
    own_means: Floats,
    own_squares: Floats,
    all_piles: Matrix,
    min_count: float,
    recentred: bool,
    memory: FloatsOut,
    verdicts: Verdicts,
    all_cuts: Cuts,
    all_members: FloatsOut,
) -> None:
    room = _room_at(memory)
    for group in range(len(verdicts)):
        digest, verdict, cuts = at(digests, offsets[group]), verdicts[group], all_cuts[group]
        (cells, size), rows, piles = sketch_of(digest), digest[WEIGHT], piles_of(all_piles, group)
        cells = own_cells(cells, own_means, own_squares, offsets, group)
        members = r.column_of(all_members, offsets, group)
        prefetch_means(digests, offsets, group + 1)
        verdict.has_ties = has_ties = not has_one_row_each(cells, size, rows)
        verdict.cuts = verdict.main = verdict.normals_stand = 0
        verdict.p, verdict.set_aside, verdict.wild = 1.0, 0.0, 0.0
        verdict.mass = verdict.next_mass = verdict.narrow = NONE
        if (
            size < 2
            or is_too_few(rows - piles.below - piles.above, min_count)
            or not rows < MOST_WEIGHT
        ):
            continue
        if has_ties or size <= 3:
            copy(cells.counts, members, size)
        if has_ties:
            ties = read_ties(cells, size, recentred, members, room.clipped, room.widths)
        else:
            ties = no_ties(cells, size)
        verdict.narrow = ties.narrow
        _find_cuts(ties, has_ties, room, verdict, cuts)
        if verdict.cuts == 0 and ties.stop - ties.start <= 3:
            _cut_between_states(cells, size, ties, members, verdict, cuts)
        if ties.has_masses or size <= 3:
            _note_masses(cells, size, ties, piles, members, verdict)
        set_wild_values_aside(cells, size, rows, members, room.cells, verdict, cuts)
        if verdict.cuts and (ties.piles[0] or ties.piles[1]):
            _drop_cuts_beside_rare_piles(cells, size, rows, ties, members, verdict, cuts)
        if verdict.mass != NONE:
            _rejoin(cells, size, rows, ties, members, verdict, cuts)


@helper
def _find_cuts(ties: Ties, has_ties: bool, room: Room, verdict: Verdict, cuts: OwnCuts) -> None:
    cells, size, piles = ties.searched, ties.stop - ties.start, ties.piles
    if has_ties and ties.has_masses:  # They may have been the only ties.
        has_ties = (
            not has_one_row_each(cells, size, rows_in(cells, 0, size)) or piles[0] or piles[1]
        )
    for is_blurred in (False, True):
        knots, spare, count = room.knots, room.spare, 0
        if size > 2 and (has_ties or is_blurred):
            count = lay_ties(cells, size, knots, spare)
        elif size > 2:
            count = lay_rows(cells, size, knots)
        if ties.has_heaps and count > 1 and not is_blurred:
            count, knots = level_heaps(cells, size, ties.widths, knots, count, spare), spare
        find_valleys(cells, size, knots, count, has_ties or is_blurred, piles, verdict, cuts)
        spacing, origin = comb_spacing(cells, size, ties.spikes > 1, verdict, cuts)
        if is_blurred or not spacing > 0:
            break
        cells, size, piles = (
            room.cells,
            blur(cells, size, spacing, origin, room.cells),
            (False, False),
        )


@helper
def _cut_between_states(
    cells: Cells, size: int, ties: Ties, members: Pointer, verdict: Verdict, cuts: OwnCuts
) -> None:
    inner, count = cells_from(cells, ties.start), ties.stop - ties.start
    low, high, p = two_states(inner, count, count == size)
    verdict.p = min(verdict.p, p)
    if p < SIGNIFICANCE:
        r.add_cut(verdict, cuts, (0.5 * low + 0.5 * high, low, high), 1.0, p, c.SINGLE_VALUE)
        copy(inner.counts, at(members, ties.start), count)
    elif count == 2 and min(inner.counts[0], inner.counts[1]) < RARE * rows_in(inner, 0, 2):
        members[ties.start + (inner.counts[1] < inner.counts[0])] = 0.0


@helper
def _note_masses(
    cells: Cells, size: int, ties: Ties, piles: Piles, members: Pointer, verdict: Verdict
) -> None:
    """A pile at a limit that was given stays, since the likelihood knows what it means."""
    if piles.below > 0 and ties.start == 0:
        members[0] = cells.counts[0]
    if piles.above > 0 and ties.stop == size:
        members[size - 1] = cells.counts[size - 1]
    for i in range(size):
        if members[i] < cells.counts[i]:
            verdict.set_aside += cells.counts[i] - members[i]
            if verdict.mass == NONE or cells.counts[i] > cells.counts[verdict.mass]:
                verdict.mass, verdict.next_mass = i, verdict.mass
            elif verdict.next_mass == NONE or cells.counts[i] > cells.counts[verdict.next_mass]:
                verdict.next_mass = i


@helper
def _drop_cuts_beside_rare_piles(
    cells: Cells,
    size: int,
    rows: float,
    ties: Ties,
    members: Pointer,
    verdict: Verdict,
    cuts: OwnCuts,
) -> None:
    """A side that is nearly all one pile is a single value, and must be as common as one."""
    kept = Cells(cells.means, members, cells.squares)
    for is_high, pile in ((True, ties.stop - 1), (False, ties.start)):
        if verdict.cuts and ties.piles[int(is_high)]:
            start, stop = r.cells_of_population(cells, size, verdict, cuts, verdict.cuts * is_high)
            least = (COMMON if verdict.cuts > 1 else RARE) * rows
            if (rows_in(kept, start, stop) - members[pile]) / TOUCHING < cells.counts[pile] < least:
                r.remove_cut(verdict, cuts, (verdict.cuts - 1) * is_high)


@helper
def _rejoin(
    cells: Cells,
    size: int,
    rows: float,
    ties: Ties,
    members: Pointer,
    verdict: Verdict,
    cuts: OwnCuts,
) -> None:
    """A point mass that is most of its population belongs to it, and so does one with no other."""
    kept, fewest = Cells(cells.means, members, cells.squares), min(MIN_ROWS, TOUCHING * rows)
    for k in range(verdict.cuts + 1):
        start, stop = r.cells_of_population(cells, size, verdict, cuts, k)
        others = rows_in(kept, start, stop)
        if others >= max(cells.counts[verdict.mass], verdict.wild):
            continue
        for i in range(max(start, ties.start), min(stop, ties.stop)):
            if (
                members[i] < cells.counts[i]
                and cells.counts[i] > others
                and (verdict.cuts or others < fewest)
            ):
                end = stop - 1 if 2 * rows_in(kept, start, i) < others else start
                if (
                    verdict.cuts
                    and cells.counts[i] >= COMMON * rows
                    and others >= TOUCHING * cells.counts[i]
                    and falls_away(cells.means[i], kept, i, end)
                ):
                    continue
                is_inside = min(rows_in(kept, start, i), rows_in(kept, i + 1, stop)) > 0
                if (
                    is_inside
                    or (i == ties.start and ties.piles[0])
                    or (i == ties.stop - 1 and ties.piles[1])
                ):
                    members[i] = cells.counts[i]
    if verdict.cuts == 0 and rows_in(kept, 0, size) < fewest:
        copy(cells.counts, members, size)
        verdict.wild = 0.0
    verdict.set_aside = rows_set_aside(cells, size, members)


@helper
def rows_set_aside(cells: Cells, size: int, members: Pointer) -> float:
    rows = splat(0.0)
    for i in range(0, size, LANES):
        rows += where(lane_numbers() < size - i, load(cells.counts, i) - load(members, i), 0.0)
    return total(rows)


def members_only(digests: Ragged, found: Findings) -> Ragged:
    """Digests of the rows that belong to a population."""
    if not found.verdicts["set_aside"].any():
        return digests
    digests = Ragged(digests.offsets, _KEPT.copy_of(digests.values))
    _keep_members(*digests, found.verdicts, found.members)
    return digests


@kernel
def _keep_members(offsets: Ints, digests: FloatsOut, verdicts: Verdicts, members: Floats) -> None:
    for group in range(len(verdicts)):
        if verdicts[group].set_aside > 0:
            cells, size = sketch_of(at(digests, offsets[group]))
            copy(r.column_of(members, offsets, group), cells.counts, size)
            keep_cells(at(digests, offsets[group]), 0, size)
