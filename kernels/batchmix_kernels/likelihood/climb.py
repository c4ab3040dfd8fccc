"""A safeguarded climb of the log-likelihood, for many mixtures in lockstep.

A climber is a column of a table that is stored in tiles of `WIDE` columns. In the search, eight
neighbours share a group's coarse points. In the polish, each has its group's full points.
"""

import numpy as np

from ..compiler.jit import Floats, FloatsOut, inlined, kernel
from ..compiler.memory import aligned_empty, at, stack
from ..compiler.simd import (
    LANES,
    WIDE,
    Mask,
    Pointer,
    Vector,
    lane_bits,
    maximum,
    minimum,
    store,
    where,
)
from ..compiler.simd import load_wide as load
from ..compiler.simd import splat_wide as splat
from ..compiler.simd import wide_lane_numbers as lane_numbers
from ..model.mixture import (
    ISOLATED,
    TILE_OF_MIXTURES,
    Mixture,
    load_mixtures,
    store_mixtures,
    swapped,
)
from .newton import SYSTEM_SIZE, build_system, em_step, moved, newton_step
from .score import (
    LOG_DENSITY,
    NORMALS_SIZE,
    R1,
    R1_SQUARED,
    R1_ZZ,
    R2,
    R2_ZZ,
    SUMS_SIZE,
    prepare_normals,
    score_eight,
    score_one,
)

# After the mixture's fields: where its points are, the least std (with 0, it may collapse instead),
# and the most passes. The climb adds the log-likelihood and how it ended. A group's optimum also
# notes what the search gave its start, and whether any polish has been recorded.
START, LENGTH, FLOOR, PASSES, LOG_LIKELIHOOD, OUTCOME, SEARCHED_TO, RECORDED, TILE = (
    TILE_OF_MIXTURES + field * WIDE for field in range(9)
)
UNFINISHED, CONVERGED, COLLAPSED = 0.0, 1.0, 2.0

_SEARCH_DAMPING, POLISH_DAMPING = 0.01, 1e-3
_SEARCH_TOLERANCE, _POLISH_TOLERANCE = 0.01, 1e-5
# Where EM's step is longer than this, it is safer and quicker than Newton's.
LONG_EM_STEP = 0.5
# Coarse points cannot show how narrow a component on fewer of them is; on one value, it collapses.
_RESOLVED_POINTS, _ONE_VALUE = 2.0, 1.02
# A narrow component that shrinks below this many rows is given up, unless it is isolated.
_DWINDLED_ROWS = 4.0
_LAST_DIGIT = 2.0**-53


def new_climbers(count: int) -> FloatsOut:
    return aligned_empty((count // WIDE + 1) * TILE)


@inlined
def climber(table: FloatsOut, index: int) -> Pointer:
    return at(table, index // WIDE * TILE + index % WIDE)


@inlined
def _tidy(m: Mixture, floor: Vector) -> Mixture:
    m = Mixture(m[0], m[1], maximum(m.std1, floor), m[3], m[4], maximum(m.std2, floor))
    return where(m.std1 > m.std2, swapped(m), m)


@inlined
def _restraints(
    m: Mixture, sums: Pointer, floor: Vector, searching: bool, equal_variance: bool
) -> tuple[Mask, Mask, Mask]:
    """Where each standard deviation may not shrink, and where component 1 has collapsed."""
    r1, r1_zz, r2, r2_zz = load(sums, R1), load(sums, R1_ZZ), load(sums, R2), load(sums, R2_ZZ)
    if equal_variance:
        return (r1_zz + r2_zz < r1 + r2) & (m.std1 <= floor), floor >= 0.0, floor < 0.0
    shrinking = ~(r1_zz >= r1)  # Also where a standard score has overflowed.
    on_few_points = r1 * r1 < (_RESOLVED_POINTS if searching else _ONE_VALUE) * load(
        sums, R1_SQUARED
    )
    dwindled = (r1 < _DWINDLED_ROWS) & (abs(m.mean1 - m.mean2) < ISOLATED * m.std2)
    hold1 = shrinking & ((m.std1 <= floor) | (on_few_points & searching))
    collapsed = shrinking & (floor == 0.0) & (dwindled | (on_few_points & (not searching)))
    return hold1, (r2_zz < r2) & (m.std2 <= floor), collapsed


@inlined
def _score(
    m: Mixture, tile: Pointer, wanted: int, points: Floats, searching: bool, sums: Pointer
) -> None:
    normals = stack(NORMALS_SIZE)
    prepare_normals(m, normals)
    for k in range(0, WIDE, LANES if searching else 1):
        if (wanted >> k) & (255 if searching else 1):
            own_points, length = at(points, int(tile[START + k])), int(tile[LENGTH + k])
            if searching:
                score_eight(at(normals, k), own_points, length, at(sums, k))
            else:
                score_one(at(normals, k), own_points, length, at(sums, k))


@inlined
def _unreachable_gain(m: Mixture, sums: Pointer) -> Vector:
    """What a step may promise and never deliver, since a mean moves by at least its last digit."""
    digit1, digit2 = _LAST_DIGIT * m.mean1 / m.std1, _LAST_DIGIT * m.mean2 / m.std2
    return minimum(load(sums, R1) * digit1 * digit1 + load(sums, R2) * digit2 * digit2, 1.0)


@inlined
def _climb_tile(
    tile: Pointer, active: Mask, points: Floats, searching: bool, equal_variance: bool
) -> None:
    sums, system, zero = stack(SUMS_SIZE), stack(SYSTEM_SIZE), splat(0.0)
    for row in range(0, SUMS_SIZE, WIDE):
        store(sums, row, zero)
    floor, passes = load(tile, FLOOR), load(tile, PASSES)
    best = trial = _tidy(load_mixtures(tile), floor)
    log_likelihood, length, outcome = zero - np.inf, zero, zero + UNFINISHED
    step = zero, zero, zero, zero, zero
    damping = splat(_SEARCH_DAMPING if searching else POLISH_DAMPING)
    tolerance = _SEARCH_TOLERANCE if searching else _POLISH_TOLERANCE
    while lane_bits(active):
        _score(trial, tile, lane_bits(active), points, searching, sums)
        r1, r2 = load(sums, R1), load(sums, R2)
        rose = (
            active
            & (load(sums, LOG_DENSITY) >= log_likelihood - 1e-12 * (r1 + r2))
            & (r1 * r2 > 0.0)
        )
        best, log_likelihood = (
            where(rose, trial, best),
            where(rose, load(sums, LOG_DENSITY), log_likelihood),
        )
        hold1, hold2, collapsed = _restraints(trial, sums, floor, searching, equal_variance)

        # After a rise, step from the new point. After a fall, retry the old step, shorter.
        build_system(trial, sums, equal_variance, system)
        new_step, gain, concave = newton_step(system, damping, hold1, hold2)
        longest = splat(1.0)
        for part in new_step:
            longest = maximum(abs(part), longest)
        step, length = where(rose, new_step, step), where(rose, 1.0 / longest, 0.3 * length)
        damping = where(rose, maximum(0.1 * damping, 1e-9), maximum(5.0 * damping, 1e-3))
        em, em_length = em_step(trial, sums, equal_variance)
        prefer_em = rose & (em_length > LONG_EM_STEP) & ~hold1 & (~hold2 | equal_variance)
        trial = _tidy(where(prefer_em, em, moved(best, step, length, equal_variance)), floor)

        enough = where(concave, tolerance, 1e-4 * tolerance) + _unreachable_gain(best, sums)
        arrived = rose & (gain < enough)
        stuck = active & ~rose & (length < 1e-6) & (log_likelihood > -np.inf)
        outcome = where(rose & collapsed, COLLAPSED, where(arrived | stuck, CONVERGED, outcome))
        passes -= 1.0
        # The last step is taken on trust where the quadratic model can be believed.
        is_last = arrived | ((passes == 0.0) & searching)
        trusted = is_last & rose & concave & (longest == 1.0) & ~collapsed
        best, log_likelihood = (
            where(trusted, trial, best),
            where(trusted, log_likelihood + gain, log_likelihood),
        )
        active &= (outcome == UNFINISHED) & (passes > 0.0) & (log_likelihood > -np.inf)
    store_mixtures(tile, best)
    store(tile, LOG_LIKELIHOOD, log_likelihood)
    store(tile, OUTCOME, outcome)


@kernel
def climb(
    table: FloatsOut, count: int, points: Floats, searching: bool, equal_variance: bool
) -> None:
    """Move the first `count` climbers uphill until a step promises too little."""
    for first in range(0, count, WIDE):
        in_use = lane_numbers() < count - first
        _climb_tile(climber(table, first), in_use, points, searching, equal_variance)
