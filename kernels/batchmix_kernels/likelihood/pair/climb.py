"""A safeguarded climb of the log-likelihood, for many mixtures in lockstep."""

import numpy as np

from ...compiler.jit import Floats, FloatsOut, helper, inlined
from ...compiler.memory import at, bit_length, in_precision_of, stack
from ...compiler.simd import (
    WIDE,
    Mask,
    Pointer,
    Vector,
    by_precision,
    lane_bits,
    like,
    maximum,
    minimum,
    singles,
    store,
    where,
)
from ...compiler.simd import load_wide as load
from ...compiler.simd import wide_lane_numbers as lane_numbers
from ...model.mixture import (
    ISOLATED,
    Mixture,
    load_mixtures,
    swapped,
)
from .climbers import (
    COLLAPSED,
    CONVERGED,
    DAMPING,
    FLOOR,
    LENGTH,
    LOG_LIKELIHOOD,
    ONE_ROW_EACH,
    OUTCOME,
    PASSES,
    START,
    TO_BEAT,
    UNFINISHED,
    climber,
    end_climb,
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
    score_each,
    score_one,
)

SEARCH_DAMPING, POLISH_DAMPING = 0.01, 1e-3
_SEARCH_TOLERANCE, _ROUGH_TOLERANCE, _EXACT_TOLERANCE = 0.01, 2e-3, 1e-5
_MOST_ROUGH_PASSES = 30.0
# Where EM's step is longer than this, it is safer and quicker than Newton's.
LONG_EM_STEP = 0.5
# Coarse points cannot show how narrow a component on fewer of them is; on one value, it collapses.
_RESOLVED_POINTS, _ONE_VALUE = 2.0, 1.02
# A narrow component that shrinks below this many rows is given up, unless it is isolated.
_DWINDLED_ROWS, _VANISHED_ROWS = 4.0, 0.05
_LAST_DIGIT = 2.0**-53


@inlined
def tidy(m: Mixture, floor: Vector) -> Mixture:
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
    m: Mixture, tile: Pointer, wanted: int, points: Pointer, shared: int, sums: Pointer
) -> None:
    normals = in_precision_of(points, stack(NORMALS_SIZE))
    prepare_normals(m, normals)
    if by_precision(points, False, shared > 0):
        score_each(normals, points, shared, sums)
        return
    while wanted:
        k = bit_length(wanted) - 1
        own, length = at(points, int(tile[START + k])), int(tile[LENGTH + k])
        score_one(at(normals, k), own, length, tile[ONE_ROW_EACH + k] > 0, at(sums, k))
        wanted ^= 1 << k


@inlined
def _unreachable_gain(m: Mixture, sums: Pointer) -> Vector:
    """What a step may promise and never deliver, since a mean moves by at least its last digit."""
    digit1, digit2 = _LAST_DIGIT * m.mean1 / m.std1, _LAST_DIGIT * m.mean2 / m.std2
    return minimum(load(sums, R1) * digit1 * digit1 + load(sums, R2) * digit2 * digit2, 1.0)


@inlined
def climb_tile(
    start: Mixture,
    floor: Vector,
    tile: Pointer,
    active: Mask,
    points: Pointer,
    shared: int,
    equal_variance: bool,
) -> tuple[Mixture, Vector, Vector]:
    """Where each climber ends, its log-likelihood, and how it ended.

    In the search, `shared` counts the floats of the points that lie side by side, and else is 0.
    """
    sums, system = (
        in_precision_of(points, stack(SUMS_SIZE)),
        in_precision_of(points, stack(SYSTEM_SIZE)),
    )
    zero, searching = like(floor, 0.0), shared > 0
    for row in range(0, SUMS_SIZE, WIDE):
        store(sums, row, zero)
    passes, noise = load(tile, PASSES), by_precision(floor, 1e-12, 1e-6)
    passes = by_precision(floor, passes, minimum(passes, _MOST_ROUGH_PASSES))
    best = trial = tidy(start, floor)
    log_likelihood, length, outcome = zero - np.inf, zero, zero + UNFINISHED
    step = zero, zero, zero, zero, zero
    damping = by_precision(floor, load(tile, DAMPING), singles(load(tile, DAMPING)))
    tolerance = (
        _SEARCH_TOLERANCE if searching else by_precision(floor, _EXACT_TOLERANCE, _ROUGH_TOLERANCE)
    )
    while lane_bits(active):
        _score(trial, tile, lane_bits(active), points, shared, sums)
        r1, r2 = load(sums, R1), load(sums, R2)
        rose = (
            active
            & (load(sums, LOG_DENSITY) >= log_likelihood - noise * (r1 + r2))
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
        longest = like(floor, 1.0)
        for part in new_step:
            longest = maximum(abs(part), longest)
        step, length = where(rose, new_step, step), where(rose, 1.0 / longest, 0.3 * length)
        damping = where(active & ~rose, maximum(5.0 * damping, 1e-3), damping)
        damping = where(rose, maximum(0.1 * damping, 1e-9), damping)
        em, em_length = em_step(trial, sums, equal_variance)
        prefer_em = rose & (em_length > LONG_EM_STEP) & ~hold1 & (~hold2 | equal_variance)
        trial = tidy(where(prefer_em, em, moved(best, step, length, equal_variance)), floor)

        enough = where(concave, like(floor, tolerance), 1e-4 * tolerance)
        enough += by_precision(floor, _unreachable_gain(best, sums), noise * (r1 + r2))
        # A component that fades away would take a dozen more steps, and leave one normal.
        vanished = minimum(best.weight1, best.weight2) * (r1 + r2) < _VANISHED_ROWS
        arrived = rose & ((gain < enough) | (vanished & (gain < _VANISHED_ROWS)))
        stuck = (
            active & ~rose & (length < by_precision(floor, 1e-6, 1e-2)) & (log_likelihood > -np.inf)
        )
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
    store(tile, DAMPING, damping)
    return best, log_likelihood, outcome


@helper
def climb(table: FloatsOut, count: int, points: Floats, equal_variance: bool) -> None:
    """Finish in doubles, unless the singles have collapsed or have come to rest too low."""
    for first in range(0, count, WIDE):
        tile, in_use = climber(table, first), lane_numbers() < count - first
        start, floor, rough = load_mixtures(tile), load(tile, FLOOR), load(tile, LOG_LIKELIHOOD)
        outcome = load(tile, OUTCOME)
        has_lost = (outcome == COLLAPSED) | ((outcome == CONVERGED) & (rough < load(tile, TO_BEAT)))
        if lane_bits(in_use & ~has_lost):
            found = climb_tile(
                start, floor, tile, in_use & ~has_lost, at(points, 0), 0, equal_variance
            )
            end_climb(
                tile, found[0], where(has_lost, rough, found[1]), where(has_lost, outcome, found[2])
            )
