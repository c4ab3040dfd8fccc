"""What the histogram says before the general fit: its valleys, or its populations."""

import math

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, helper, kernel
from ..compiler.memory import at, copy, stack
from ..compiler.simd import Pointer
from ..general_fit import normals as n
from ..general_fit.censoring import piles_of
from ..general_fit.derivatives import DERIVATIVES, differentiate
from ..general_fit.normals import NORMALS
from ..general_fit.polish import FINE, polish
from ..likelihood.points import fine_points
from ..model import columns as c
from ..model.method import MAX_COMPONENTS
from ..populations.bins import HISTOGRAM, histogram_at, make_bins
from ..populations.blocks import pool
from ..populations.detail import in_detail
from ..populations.set_aside import ASIDE
from ..populations.sides import between, large_mass, populated
from ..populations.valleys import MAX_CUTS, find_valleys
from ..populations.verdict import COUNT, CUTS, DEPTHS, VERDICT
from ..summary.cells import Cells
from ..summary.digest import UNIFORM_LEVEL, sketch_of
from ..summary.moments import WEIGHT
from ..summary.ranges import Part, part_of


@kernel
def deepest_valleys(offsets: Ints, digests: Floats, valleys: MatrixOut) -> None:
    bins, detail = histogram_at(stack(HISTOGRAM)), histogram_at(stack(HISTOGRAM))
    cuts, depths = stack(MAX_CUTS), stack(MAX_CUTS)
    for group in range(len(valleys)):
        digest = at(digests, offsets[group])
        cells, size = sketch_of(digest)
        if size < 3 or not digest[WEIGHT] < np.inf:
            continue
        count = in_detail(cells, size, bins, make_bins(cells, size, digest[WEIGHT], bins), detail)
        found = find_valleys(detail, pool(detail, count), count, cuts, depths)[0]
        for place in range(min(found, MAX_COMPONENTS)):
            deepest = _first_with(depths, found, 1)
            valleys[group, place], depths[deepest] = cuts[deepest], -np.inf


@helper
def _first_with(depths: Pointer, count: int, sign: int) -> int:
    """The deepest valley or, with the sign -1, the shallowest."""
    found = 0
    for k in range(count):
        found = k if sign * depths[k] > sign * depths[found] else found
    return found


@helper
def _between_cuts(
    cells: Cells, size: int, rows: float, notes: Pointer, verdict: Pointer, normals: Pointer
) -> None:
    while verdict[COUNT] >= MAX_COMPONENTS:
        shallowest, verdict[COUNT] = (
            _first_with(at(verdict, DEPTHS), int(verdict[COUNT]), -1),
            verdict[COUNT] - 1,
        )
        for field in (CUTS + shallowest, DEPTHS + shallowest):
            copy(at(verdict, field + 1), at(verdict, field), int(verdict[COUNT]) - shallowest)
    own, low = populated(cells, size, notes, verdict, large_mass(rows, notes)), -math.inf
    rows, normals[n.COUNT] = between(cells, own, -math.inf, math.inf).rows, 0.0
    for k in range(int(verdict[COUNT]) + 1):
        high = verdict[CUTS + k] if k < verdict[COUNT] else math.inf
        part, place = between(cells, own, low, high), int(normals[n.COUNT])
        if part.rows:
            n.insert(normals, Part(part.rows / rows, part.mean, part.std))
            normals[n.UPPERS + place], low = high, high


@kernel
def one_for_each_population(
    offsets: Ints,
    digests: Floats,
    all_piles: Matrix,
    asides: Matrix,
    verdicts: MatrixOut,
    populations: Floats,
    equal_variance: bool,
    points: FloatsOut,
    all_normals: MatrixOut,
) -> None:
    """The normals come in as the default method's pair, and the digests as the rows it kept."""
    found = stack(DERIVATIVES)
    for group in range(len(all_normals)):
        digest, normals = at(digests, offsets[group]), at(all_normals, group * NORMALS)
        (cells, size), piles = sketch_of(digest), piles_of(all_piles, group)
        if normals[n.COUNT] == 0 or (
            populations[group] == 2 and normals[n.LOG_LIKELIHOOD] < np.inf
        ):
            continue
        if populations[group] > 2:
            notes, verdict = at(asides, group * ASIDE), at(verdicts, group * VERDICT)
            _between_cuts(cells, size, digest[WEIGHT], notes, verdict, normals)
        elif populations[group] == 1:
            heavier = n.component(normals, int(normals[n.WEIGHTS + 1] > normals[n.WEIGHTS]))
            bulk = heavier if normals[n.STATUS] == c.OUTLIERS else part_of(cells, 0, size)
            n.put(normals, 0, 1.0, bulk.mean, bulk.std)
            normals[n.COUNT] = 1.0

        narrowest, normals[n.LOG_LIKELIHOOD] = np.inf, np.nan
        for k in range(int(normals[n.COUNT])):
            narrowest = min(narrowest, normals[n.STDS + k])
        if narrowest > 0:
            length = fine_points(cells, size, digest[UNIFORM_LEVEL] == 0, at(points, 0))
            normals[n.LOG_LIKELIHOOD] = differentiate(
                normals, at(points, 0), length, piles, False, found
            )
            # Only a fit can say what lies beyond a limit, or what one spread serves them all.
            if piles.below + piles.above > 0 or (equal_variance and normals[n.COUNT] > 1):
                for k in range(int(normals[n.COUNT]) if equal_variance else 0):
                    normals[n.STDS + k] = narrowest
                polish(normals, cells, size, at(points, 0), length, piles, equal_variance, FINE)
