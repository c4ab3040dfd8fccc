"""What `components` takes from the verdict: its populations, or its valleys as starts."""

import math

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, helper, kernel
from ..compiler.memory import at, stack
from ..compiler.simd import Pointer
from ..grouping.ragged import Ragged
from ..likelihood.censored_pair import as_normals
from ..likelihood.censoring import Piles, censored, piles_in, piles_of
from ..likelihood.many import normals as n
from ..likelihood.many.derivatives import DERIVATIVES, differentiate
from ..likelihood.many.ladder import room_for_points
from ..likelihood.many.polish import FINE, polish
from ..likelihood.points import fine_points
from ..model import columns as c
from ..model.method import MAX_COMPONENTS, Model
from ..summary.cells import Cells
from ..summary.digest import UNIFORM_LEVEL, sketch_of
from ..summary.ranges import part_of, rows_in
from . import records as r
from .axes import in_own_units
from .method import reach_verdict
from .records import Cuts, OwnCuts, Verdict, Verdicts
from .report import population_in
from .survey import members_only, survey


def deepest_valleys(digests: Ragged, model: Model) -> MatrixOut:
    """For each group, the deepest first, and then NaN."""
    piles = piles_in(digests, model.limits)
    verdicts, cuts, _ = survey(digests, in_own_units(digests, model), piles, model)
    used = np.arange(r.MOST_CUTS) < verdicts["cuts"][:, None]
    order = np.argsort(np.where(used, -cuts["depth"], 1), axis=1)[:, :MAX_COMPONENTS]
    return np.take_along_axis(np.where(used, cuts["place"], np.nan), order, 1)


def one_for_each_population(
    digests: Ragged, model: Model
) -> tuple[Ragged, Matrix, MatrixOut, MatrixOut]:
    """The rows that were fitted and their piles; each group's row of normals; and its fit."""
    digests, found, (fits, _) = reach_verdict(
        digests, model._replace(std_errors=False, always_cut=False)
    )
    members, normals = members_only(digests, found), as_normals(fits)
    inner, piles = censored(members, model.limits)
    room = room_for_points(members)
    _fill_in(*members, inner.values, piles, *found[:2], model.equal_variance, room, normals)
    return inner, piles, normals, fits


@helper
def _between_cuts(
    cells: Cells, size: int, piles: Piles, verdict: Verdict, cuts: OwnCuts, normals: Pointer
) -> None:
    while verdict.cuts >= MAX_COMPONENTS:  # The shallowest go, but never the threshold.
        shallowest = int(verdict.main == 0)
        for k in range(verdict.cuts):
            shallowest = (
                k if k != verdict.main and cuts[k].depth < cuts[shallowest].depth else shallowest
            )
        r.remove_cut(verdict, cuts, shallowest)
        verdict.main -= shallowest < verdict.main
    rows, count = rows_in(cells, 0, size), 0
    for k in range(verdict.cuts + 1):
        start, stop = r.cells_of_population(cells, size, verdict, cuts, k)
        if stop > start:
            part = population_in(cells, start, stop, piles)
            n.put(normals, count, part.rows / rows, part.mean, part.std)
            normals[n.UPPERS + count], count = (
                cuts[k].place if k < verdict.cuts else math.inf,
                count + 1,
            )
    normals[n.COUNT] = count


@kernel
def _fill_in(
    offsets: Ints,
    members: Floats,
    inner: Floats,
    all_piles: Matrix,
    verdicts: Verdicts,
    all_cuts: Cuts,
    equal_variance: bool,
    points: FloatsOut,
    all_normals: MatrixOut,
) -> None:
    """The normals come in as the default method's pair."""
    found = stack(DERIVATIVES)
    for group in range(len(all_normals)):
        digest, normals = at(inner, offsets[group]), at(all_normals, group * n.NORMALS)
        (cells, size), piles, verdict = (
            sketch_of(digest),
            piles_of(all_piles, group),
            verdicts[group],
        )
        if normals[n.COUNT] == 0 or verdict.normals_stand:
            continue
        if verdict.cuts > 1:
            whole, count = sketch_of(at(members, offsets[group]))
            _between_cuts(whole, count, piles, verdict, all_cuts[group], normals)
        elif verdict.cuts == 0:
            heavier = n.component(normals, int(normals[n.WEIGHTS + 1] > normals[n.WEIGHTS]))
            bulk = heavier if normals[n.STATUS] == c.OUTLIERS else part_of(cells, 0, size)
            n.put(normals, 0, 1.0, bulk.mean, bulk.std)
            normals[n.COUNT] = 1.0

        narrowest, normals[n.LOG_LIKELIHOOD] = np.inf, np.nan
        for k in range(int(normals[n.COUNT])):
            narrowest = min(narrowest, normals[n.STDS + k])
        if narrowest > 0 and size > 0:
            length = fine_points(cells, size, digest[UNIFORM_LEVEL] == 0, at(points, 0))
            normals[n.LOG_LIKELIHOOD] = differentiate(
                normals, at(points, 0), length, piles, False, found
            )
            # Only a fit can say what lies beyond a limit, or what one spread serves them all.
            if piles.below + piles.above > 0 or (equal_variance and normals[n.COUNT] > 1):
                for k in range(int(normals[n.COUNT]) if equal_variance else 0):
                    normals[n.STDS + k] = narrowest
                polish(normals, cells, size, at(points, 0), length, piles, equal_variance, FINE)
