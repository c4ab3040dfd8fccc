"""The best mixture for each number of components in turn, and the choice among them by BIC.

Point masses follow the rules of the two-normal fit, and each takes the place of a normal.
"""

import math

import numpy as np

from ...compiler.jit import FloatsOut, Ints, Matrix, MatrixOut, helper, kernel
from ...compiler.memory import aligned_empty, at, copy, stack
from ...compiler.simd import LANES, WIDE, Pointer, store
from ...grouping.ragged import Ragged
from ...inference.one_normal import one_normal_log_likelihood
from ...model import columns as c
from ...model.method import MAX_COMPONENTS
from ...model.mixture import ISOLATED, LEAST_STD, MIN_ROWS, MIN_SHARE, MOST_STD, Mixture, parameters
from ...summary.cells import Cells
from ...summary.digest import UNIFORM_LEVEL, keep_cells, sketch_of
from ...summary.moments import WEIGHT
from ...summary.ranges import Part, part_of
from ..censoring import Piles, beyond, piles_of
from ..point_masses import isolated_value, point_mass, tie_under
from ..points import fine_points
from .normals import (
    COUNT,
    LOG_LIKELIHOOD,
    MEANS,
    NORMALS,
    OF_ONE_NORMAL,
    STATUS,
    STDS,
    WEIGHTS,
    component,
    insert,
    place_cuts,
    put,
)
from .polish import FINE, ROUGH, polish
from .search import COARSE, STARTS, lay_starts, search, stand_ins

# A start is polished if the search put it this near the best, with an allowance for each row.
_RIVAL_MARGIN, _MARGIN_PER_ROW, _MOST_POLISHED = 1.0, 1e-3, 3
# Two mixtures whose components all differ by less than this many spreads are one.
_ALIKE = 0.5
# With less than this share between the limits, a component is only known to lie beyond one.
_HIDDEN_SHARE = 0.02


def room_for_points(digests: Ragged) -> FloatsOut:
    return aligned_empty(2 * digests.lengths.max(initial=0) + 2 * WIDE)


@helper
def _is_regular(normals: Pointer, n: float) -> bool:
    """No component under 5 rows lies inside a wider one."""
    for k in range(int(normals[COUNT])):
        weight, mean, std = component(normals, k)
        for j in range(int(normals[COUNT]) if weight * n < MIN_ROWS else 0):
            is_inside = abs(mean - normals[MEANS + j]) < ISOLATED * normals[STDS + j]
            if weight * n < 0.5 or (is_inside and std < normals[STDS + j]):
                return False
    return normals[LOG_LIKELIHOOD] > -np.inf


@helper
def _start_in(starts: Pointer, lane: int, count: int, normals: Pointer) -> None:
    normals[COUNT] = 0.0
    for k in range(count):
        own = at(starts, k * LANES + lane)
        insert(normals, Part(own[WEIGHTS * LANES], own[MEANS * LANES], own[STDS * LANES]))


@helper
def _are_alike(one: Pointer, other: Pointer) -> bool:
    for k in range(int(one[COUNT])):
        a, b = component(one, k), component(other, k)
        if not abs(a.mean - b.mean) + abs(a.std - b.std) < _ALIKE * min(a.std, b.std):
            return False
    return True


@helper
def _add_component(
    best: Pointer,
    cells: Cells,
    size: int,
    n: float,
    coarse: Pointer,
    coarse_length: int,
    points: Pointer,
    length: int,
    piles: Piles,
    valleys: Pointer,
    equal_variance: bool,
) -> None:
    """Replace the best normals by the best that have one component more."""
    starts, reached, trial, other = stack(STARTS), stack(LANES), stack(NORMALS), stack(NORMALS)
    count, fewer, rows = int(best[COUNT]) + 1, best[LOG_LIKELIHOOD], n + piles.below + piles.above
    lay_starts(starts, cells, size, n, best, valleys)
    store(reached, 0, search(starts, count, coarse, coarse_length, equal_variance))
    # If nothing better is found, the heaviest component is counted as two.
    heaviest = 0
    for k in range(count - 1):
        heaviest = k if best[WEIGHTS + k] > best[WEIGHTS + heaviest] else heaviest
    best[WEIGHTS + heaviest] *= 0.5
    insert(best, component(best, heaviest))
    best[STATUS], to_beat, polished = c.APPROXIMATE, -np.inf, 0
    while polished < _MOST_POLISHED:
        lane = 0
        for k in range(LANES):
            lane = k if reached[k] > reached[lane] else lane
        if not reached[lane] > to_beat:
            break
        _start_in(starts, lane, count, trial)
        margin = reached[lane] - _RIVAL_MARGIN - _MARGIN_PER_ROW * rows
        for k in range(LANES):
            _start_in(starts, k, count, other)
            reached[k] = -np.inf if k == lane or _are_alike(trial, other) else reached[k]
        converged = polish(trial, cells, size, points, length, piles, equal_variance, ROUGH)
        if _is_regular(trial, rows) and trial[LOG_LIKELIHOOD] > fewer - ROUGH:
            to_beat, polished = max(to_beat, margin), polished + 1
            if polished == 1 or trial[LOG_LIKELIHOOD] > best[LOG_LIKELIHOOD]:
                copy(trial, best, NORMALS)
                best[STATUS] = c.OK if converged else c.APPROXIMATE


@helper
def _best_of(
    digest: Pointer,
    piles: Piles,
    wanted: int,
    pair: Pointer,
    valleys: Pointer,
    equal_variance: bool,
    points: Pointer,
    chosen: Pointer,
) -> None:
    """Bit k of `wanted` asks for k normals. `pair` is the fit of two, if that is known."""
    (cells, size), n, coarse, rung = (
        sketch_of(digest),
        digest[WEIGHT],
        stack(COARSE),
        stack(NORMALS),
    )
    rows, most, whole = n + piles.below + piles.above, 0, part_of(cells, 0, size)
    for count in range(1, MAX_COMPONENTS + 1):
        is_supported = count <= size and (count == 1 or count * MIN_ROWS <= rows)
        most = count if (wanted >> count) & 1 and is_supported else most
    chosen[COUNT], chosen[STATUS], best = 0.0, c.TOO_FEW if most == 0 else c.INVALID, -np.inf
    if most == 0 or not LEAST_STD < whole.std < MOST_STD:
        return
    length = fine_points(cells, size, digest[UNIFORM_LEVEL] == 0, points)
    coarse_length = stand_ins(cells, size, n, piles, most, coarse)
    for count in range(1, most + 1):
        if count == 2 and pair[COUNT] == 2:
            copy(pair, rung, NORMALS)
        elif count > 1:
            _add_component(
                rung,
                cells,
                size,
                n,
                coarse,
                coarse_length,
                points,
                length,
                piles,
                valleys,
                equal_variance,
            )
        else:
            put(rung, 0, 1.0, whole.mean, whole.std)
            rung[COUNT], rung[STATUS] = 1.0, c.OK
            rung[LOG_LIKELIHOOD] = one_normal_log_likelihood(n, whole.std, 0.0)
            if rows > n:
                polish(rung, cells, size, points, length, piles, False, FINE)
            chosen[OF_ONE_NORMAL] = rung[LOG_LIKELIHOOD]
        bic = 2 * rung[LOG_LIKELIHOOD] - parameters(count, equal_variance) * math.log(rows)
        if (wanted >> count) & 1 and bic > best:
            best, rung[OF_ONE_NORMAL] = bic, chosen[OF_ONE_NORMAL]
            copy(rung, chosen, NORMALS)
    if chosen[STATUS] == c.OK and chosen[COUNT] > (2 if pair[COUNT] == 2 else 1):
        polish(chosen, cells, size, points, length, piles, equal_variance, FINE)


@helper
def _next_point_mass(cells: Cells, size: int, n: float, rows: float, normals: Pointer) -> int:
    """The cell of a tie with a tenth of the rows, an isolated value, or a tie under a normal."""
    if size <= 2:
        return 0 if rows == n else -1
    found = point_mass(cells, size, n, False)
    if found < 0 and rows == n:
        found = isolated_value(cells, size, n, part_of(cells, 0, size).std)[0]
        found = found if cells.counts[max(found, 0)] < MIN_ROWS else -1
    for k in range(int(normals[COUNT]) if found < 0 else 0):
        own = component(normals, k)
        found = max(found, tie_under(cells, size, rows, Mixture(*(own[:] + own[:])), False))
    return found


@helper
def finish(normals: Pointer, masses: Pointer, rows: float, piles: Piles) -> None:
    """Join the normals of so many rows and the point masses, by mean, and set the status."""
    joined, n = stack(NORMALS), rows
    for k in range(int(masses[COUNT])):
        n += masses[WEIGHTS + k]
    copy(normals, joined, NORMALS)
    normals[COUNT] = 0.0
    for k in range(int(masses[COUNT])):
        insert(normals, Part(masses[WEIGHTS + k] / n, masses[MEANS + k], 0.0))
    for k in range(int(joined[COUNT])):
        weight, mean, std = component(joined, k)
        for piled, limit, side in ((piles.below, piles.low, -1), (piles.above, piles.high, 1)):
            if (
                piled
                and std > 0
                and joined[COUNT] > 1
                and math.exp(beyond((limit - mean) / std, side)[0]) > 1 - _HIDDEN_SHARE
            ):
                mean, std = limit, 0.0
        insert(normals, Part(weight * rows / n, mean, std))
    for k in range(int(normals[COUNT])):
        if normals[WEIGHTS + k] < min(MIN_ROWS / n, MIN_SHARE) - 1e-12:
            normals[STATUS] = c.OUTLIERS
        elif normals[STDS + k] == 0 and normals[STATUS] != c.OUTLIERS:
            normals[STATUS] = c.DEGENERATE
    if masses[COUNT]:
        normals[LOG_LIKELIHOOD] = np.nan


@kernel
def climb_ladder(
    offsets: Ints,
    digests: FloatsOut,
    all_piles: Matrix,
    wanted: int,
    valleys: Matrix,
    equal_variance: bool,
    points: FloatsOut,
    all_normals: MatrixOut,
) -> None:
    """Fit each group that can be, and take their point masses out of the digests.

    A row of normals may come in as the fit of two. `valleys` are the deepest first, and then NaN.
    """
    masses, pair = stack(NORMALS), stack(NORMALS)
    for group in range(len(all_normals)):
        digest, normals = at(digests, offsets[group]), at(all_normals, group * NORMALS)
        piles, is_fitted = piles_of(all_piles, group), False
        if normals[STATUS] in (c.INVALID, c.TOO_FEW, c.CONSTANT):
            continue
        copy(normals, pair, NORMALS)
        masses[COUNT] = normals[COUNT] = 0.0
        while True:
            (cells, size), n, left = sketch_of(digest), digest[WEIGHT], wanted >> int(masses[COUNT])
            rows, is_last = n + piles.below + piles.above, size == 1 and (left >> 1) & 1 == 1
            cell = -1
            if size > 0 and (is_last or left >> 2 != 0) and (size <= 2 or not equal_variance):
                cell = _next_point_mass(cells, size, n, rows, normals)
            if cell >= 0:
                insert(masses, Part(cells.counts[cell], cells.means[cell], 0.0))
                cells.counts[cell], is_fitted = 0.0, False
                keep_cells(digest, 0, size)
                pair[COUNT] = normals[COUNT] = 0.0
            elif size == 0 and left & 1:
                normals[STATUS] = c.DEGENERATE
                break
            elif is_fitted:
                break
            else:
                own = at(valleys, group * MAX_COMPONENTS)
                _best_of(digest, piles, left, pair, own, equal_variance, at(points, 0), normals)
                is_fitted = True
        if normals[STATUS] not in (c.INVALID, c.TOO_FEW):
            finish(normals, masses, rows, piles)
            place_cuts(normals, cells, size)
