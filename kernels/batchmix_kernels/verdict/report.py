"""The last stage: from a group's cuts to its status, and the mixture that is reported."""

import math

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, helper, kernel
from ..compiler.memory import Scratch, at
from ..compiler.simd import Pointer
from ..grouping.ragged import Ragged
from ..inference.describe import SIGNIFICANCE
from ..inference.posterior import best_cut, threshold_beside_point_mass
from ..inference.uncertainty import ERRORS, STDS, add_standard_errors
from ..likelihood.censoring import Piles, one_normal_between, piles_of
from ..model import columns as c
from ..model.method import Model, Solved
from ..model.mixture import MIN_ROWS, UNKNOWNS, Mixture, read_mixture
from ..summary.cells import Cells, cells_at, occupied
from ..summary.digest import prefetch_means, sketch_of
from ..summary.ranges import Part, first_above, part_of, rows_in
from . import records as r
from .background import cut_background
from .misfit import misfit
from .records import NONE, Cuts, Findings, OwnCuts, Verdict, Verdicts
from .sides import write_cut, write_parts
from .survey import most_cells

_SCRATCH = Scratch()
_ROWS_OF_ROOM = 6


def report(digests: Ragged, piles: Matrix, found: Findings, model: Model, solved: Solved) -> None:
    """The fits come in as the two normals of the rows that the first stage kept."""
    (room,), fits = _SCRATCH.arrays(_ROWS_OF_ROOM * most_cells(digests)), solved.fits
    verdicts, cuts, members = found
    _report(*digests, piles, verdicts, cuts, members, model.always_cut, room, *solved)
    if model.cut == "background":
        cut_background(digests, found, model, fits)
    if model.std_errors:
        # The sides of a cut have no errors, but for those that a single value leaves certain.
        groups = np.flatnonzero(np.isnan(fits[c.LOG_LIKELIHOOD]))
        sides = fits[:, groups]
        sides[c.TOTAL_WEIGHT] -= sides[c.N_SET_ASIDE]
        add_standard_errors(sides, np.zeros((len(groups), UNKNOWNS, UNKNOWNS)), model)
        fits[np.ix_(ERRORS, groups.tolist())] = np.where(
            (sides[STDS] > 0).all(axis=0), np.nan, sides[ERRORS]
        )


@kernel
def _report(
    offsets: Ints,
    digests: Floats,
    all_piles: Matrix,
    verdicts: Verdicts,
    all_cuts: Cuts,
    all_members: Floats,
    always_cut: bool,
    memory: FloatsOut,
    fits: MatrixOut,
    unresolved_at: FloatsOut,
) -> None:
    length = len(memory) // _ROWS_OF_ROOM
    room, spare = cells_at(at(memory, 0), length), cells_at(at(memory, 3 * length), length)
    for group in range(len(verdicts)):
        verdict, cuts, status = verdicts[group], all_cuts[group], fits[c.STATUS, group]
        (whole, count), members = (
            sketch_of(at(digests, offsets[group])),
            r.column_of(all_members, offsets, group),
        )
        prefetch_means(digests, offsets, group + 1)
        is_plain = verdict.set_aside == 0 and verdict.cuts == 0
        if verdict.set_aside > 0 or (verdict.mass != NONE and count):
            fits[c.TOTAL_WEIGHT, group], fits[c.MEAN, group], fits[c.STD, group] = part_of(
                whole, 0, count
            )
        if status == c.INVALID or (status == c.TOO_FEW and is_plain):
            verdict.cuts = 0
            continue
        fits[c.N_SET_ASIDE, group], fits[c.POPULATIONS, group] = verdict.set_aside, verdict.cuts + 1
        if status == c.CONSTANT and is_plain:
            continue
        (cells, size), piles = (
            r.members_of(whole, count, members, verdict, room),
            piles_of(all_piles, group),
        )
        if verdict.cuts:
            m = _report_cuts(cells, size, piles, verdict, cuts, fits, group)
        else:
            m = _report_one(
                whole, count, members, cells, size, spare, verdict, always_cut, fits, group
            )
        start, stop = int(cells.means[0] == piles.low and piles.below > 0), size
        rows = rows_in(cells, 0, size) if verdict.has_ties else size * 1.0
        stop -= cells.means[size - 1] == piles.high and piles.above > 0
        fits[c.MISFIT, group] = misfit(
            cells, start, stop, start * piles.below, rows, verdict.has_ties > 0, m
        )
        if math.isnan(fits[c.P_VALUE, group]):
            fits[c.P_VALUE, group] = 0.0
        if verdict.narrow != NONE:
            unresolved_at[group] = whole.means[verdict.narrow]
            if (
                fits[c.STATUS, group] == c.DEGENERATE
                and members[verdict.narrow] == whole.counts[verdict.narrow]
            ):
                fits[c.STATUS, group] = c.APPROXIMATE
        elif not verdict.normals_stand:
            unresolved_at[group] = np.nan


@helper
def population_in(cells: Cells, start: int, stop: int, piles: Piles) -> Part:
    """The rows of a range. One cell is a single value, and a pile stands for what lies beyond."""
    if stop - start < 2:
        return Part(rows_in(cells, start, stop), cells.means[min(start, stop - 1)], 0.0)
    below = cells.counts[start] if piles.below > 0 and cells.means[start] == piles.low else 0.0
    above = (
        cells.counts[stop - 1] if piles.above > 0 and cells.means[stop - 1] == piles.high else 0.0
    )
    inside = part_of(cells, start + (below > 0), stop - (above > 0))
    if below + above > 0 and inside.std > 0:
        return one_normal_between(inside, Piles(below, piles.low, above, piles.high))
    return part_of(cells, start, stop) if below + above > 0 else inside


@helper
def _report_cuts(
    cells: Cells,
    size: int,
    piles: Piles,
    verdict: Verdict,
    cuts: OwnCuts,
    fits: MatrixOut,
    group: int,
) -> Mixture:
    cut, m, p = cuts[verdict.main], read_mixture(fits, group), 1.0
    for k in range(verdict.cuts):
        p = min(p, cuts[k].p)
    if not verdict.normals_stand:
        place = min(max(first_above(cells, 0, size, cut.place), 1), size - 1)
        low, high = population_in(cells, 0, place, piles), population_in(cells, place, size, piles)
        m, has_single = write_parts(fits, group, low, high), low.std == 0 or high.std == 0
        fits[c.STATUS, group] = (
            c.SEVERAL if verdict.cuts > 1 else c.DEGENERATE if has_single else c.OK
        )
        if has_single:
            fits[c.P_VALUE, group] = 0.0
        if has_single and cut.basis == c.SINGLE_VALUE and verdict.cuts == 1:
            beside = threshold_beside_point_mass(m, cut.high - cut.low)
            z = (m.mean2 - m.mean1) / max(m.std1, m.std2)
            cut.place, cut.depth = (
                beside if abs(beside) < np.inf else cut.place,
                1 - math.exp(-0.5 * z * z),
            )
        fits[c.MODES, group], fits[c.VALLEY_DEPTH, group] = 1 + (cut.depth > 0), cut.depth
    fits[c.P_SPLIT, group] = p
    write_cut(fits, group, cut.place, cut.low, cut.high, cut.basis)
    return m


@helper
def _report_one(
    whole: Cells,
    count: int,
    members: Pointer,
    cells: Cells,
    size: int,
    spare: Cells,
    verdict: Verdict,
    always_cut: bool,
    fits: MatrixOut,
    group: int,
) -> Mixture:
    """Returns the mixture that the rows of the population are compared with."""
    status, normals = fits[c.STATUS, group], read_mixture(fits, group)
    m, has_normals = normals, status not in (c.CONSTANT, c.TOO_FEW)
    if verdict.set_aside > 0:
        fits[c.P_VALUE, group] = 0.0
    if not has_normals or (
        verdict.wild > 0 and (verdict.wild < MIN_ROWS or status == c.ONE_NORMAL)
    ):
        for i in range(count):
            spare.counts[i] = whole.counts[i] - members[i]
        others = occupied(Cells(whole.means, spare.counts, whole.squares), count, spare)
        bulk = part_of(cells, 0, size)
        parts = write_parts(fits, group, bulk, part_of(spare, 0, others))
        fits[c.STATUS, group] = c.OUTLIERS if verdict.wild > 0 else c.ONE_POPULATION
        fits[c.MODES, group] = fits[c.VALLEY_DEPTH, group] = np.nan
        m, normals = (
            Mixture(0.5, bulk.mean, bulk.std, 0.5, bulk.mean, bulk.std),
            normals if has_normals else parts,
        )
    elif verdict.set_aside > 0 or status not in (c.ONE_NORMAL, c.OUTLIERS):
        fits[c.STATUS, group] = c.ONE_POPULATION
    if math.isnan(fits[c.VALLEY_DEPTH, group]):
        fits[c.VALLEY_DEPTH, group] = 0.0
    fits[c.P_SPLIT, group], fits[c.THRESHOLD, group] = max(verdict.p, SIGNIFICANCE), np.nan
    if always_cut:
        write_cut(fits, group, best_cut(normals), verdict.low, verdict.high, c.FORCED)
    return m
