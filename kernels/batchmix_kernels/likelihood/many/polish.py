"""A safeguarded climb to the top: Newton's method, with EM's step while that is long."""

import math

import numpy as np

from ...compiler.jit import helper
from ...compiler.memory import at, copy, stack
from ...compiler.simd import Pointer
from ...model.method import MAX_COMPONENTS
from ...summary.cells import Cells
from ...summary.ranges import rows_in
from ..censoring import Piles
from ..pair.climb import LONG_EM_STEP, POLISH_DAMPING
from ..pair.newton import LEAST_VARIANCE_RATIO, growth
from ..point_masses import STEPS_IN_FLOOR, step_near
from .derivatives import (
    DERIVATIVES,
    EACH,
    GRADIENT,
    OF_MEAN,
    OF_STD,
    POWERS,
    SUMS,
    UNKNOWNS,
    differentiate,
    entry,
)
from .normals import COUNT, LOG_LIKELIHOOD, MEANS, NORMALS, STDS, WEIGHTS, put

_PASSES = 200
# The gain at which a polish stops. A rough one is in singles, whose error grows with the rows.
ROUGH, FINE = 0.01, 1e-5
_NOISE_OF_SINGLES = 1e-6
# A component that has shrunk below this many rows will not come back.
_VANISHED_ROWS = 0.3


@helper
def _tie_spreads(found: Pointer, count: int) -> None:
    """Make the first component's log std stand for all of them."""
    for k in range(1, count):
        d = EACH * k + OF_STD
        for j in range(EACH * count):
            moved = found[entry(max(d, j), min(d, j))]
            if j != d:
                found[entry(max(OF_STD, j), min(OF_STD, j))] += moved * (2 if j == OF_STD else 1)
                found[entry(max(d, j), min(d, j))] = 0.0
        found[entry(OF_STD, OF_STD)] += found[entry(d, d)]
        found[GRADIENT + OF_STD] += found[GRADIENT + d]


@helper
def _newton_step(
    found: Pointer, count: int, damping: float, held: int, step: Pointer
) -> tuple[float, bool]:
    """An LDL' solve with each pivot made positive. Returns the gain, and whether it is concave.

    The bits of `held` are the unknowns that stay as they are.
    """
    size, gain, concave, column = EACH * count, 0.0, True, stack(UNKNOWNS)
    for k in range(size):
        pivot, along, is_held = found[entry(k, k)], found[GRADIENT + k], (held >> k) & 1
        inverse = (
            0.0 if is_held else 1 / (abs(pivot) + damping * found[SUMS + POWERS * (k // EACH)])
        )
        for i in range(k + 1, size):
            column[i] = found[entry(i, k)]
        for i in range(k + 1, size):
            factor = column[i] * inverse
            for j in range(k + 1, i + 1):
                found[entry(i, j)] -= factor * column[j]
            found[GRADIENT + i] -= factor * along
            found[entry(i, k)] = factor
        step[k], gain = along * inverse, gain + 0.5 * along * along * inverse
        concave &= is_held != 0 or pivot > 0
    for k in range(size - 1, 0, -1):
        for i in range(k):
            step[i] -= found[entry(k, i)] * step[k]
    return gain, concave


@helper
def _em_step(best: Pointer, found: Pointer, equal_variance: bool, trial: Pointer) -> float:
    """Returns its length in local units."""
    count, n, pooled, length = int(best[COUNT]), 0.0, 0.0, 0.0
    for k in range(count):
        s = at(found, SUMS + POWERS * k)
        n, pooled = n + s[0], pooled + s[2] - s[1] * s[1] / s[0]
    for k in range(count):
        s = at(found, SUMS + POWERS * k)
        shift = s[1] / s[0]
        ratio = max(
            pooled / n if equal_variance else s[2] / s[0] - shift * shift, LEAST_VARIANCE_RATIO
        )
        put(
            trial,
            k,
            s[0] / n,
            best[MEANS + k] + best[STDS + k] * shift,
            best[STDS + k] * math.sqrt(ratio),
        )
        length = max(length, abs(shift) + abs(ratio - 1))
    return length


@helper
def _move(
    best: Pointer, step: Pointer, length: float, equal_variance: bool, trial: Pointer
) -> None:
    count, share = int(best[COUNT]), 0.0
    for k in range(count):
        own, std = at(step, EACH * k), best[STDS + k]
        spread = growth(length * (step[OF_STD] if equal_variance else own[OF_STD]))
        put(
            trial,
            k,
            best[WEIGHTS + k] * growth(length * own[0]),
            best[MEANS + k] + std * length * own[OF_MEAN],
            std * spread,
        )
        share += trial[WEIGHTS + k]
    for k in range(count):
        trial[WEIGHTS + k] /= share


@helper
def polish(
    best: Pointer,
    cells: Cells,
    size: int,
    points: Pointer,
    length: int,
    piles: Piles,
    equal_variance: bool,
    tolerance: float,
) -> bool:
    """Move some normals uphill, and set their log-likelihood. Says whether they converged."""
    count, trial, found = int(best[COUNT]), stack(NORMALS), stack(DERIVATIVES)
    step, floors, lowest = stack(UNKNOWNS), stack(MAX_COMPONENTS), np.inf
    for k in range(count):
        floors[k] = STEPS_IN_FLOOR * step_near(cells, size, best[MEANS + k]) if count > 1 else 0.0
        lowest = min(lowest, floors[k])
    rows = rows_in(cells, 0, size) + piles.below + piles.above
    roughly = tolerance == ROUGH and _NOISE_OF_SINGLES * rows < ROUGH
    noise = rows * (_NOISE_OF_SINGLES if roughly else 1e-12)
    copy(best, trial, NORMALS)
    best[LOG_LIKELIHOOD], damping, reach = -np.inf, POLISH_DAMPING, 0.0
    for _ in range(_PASSES):
        held, fewest = 0, np.inf
        for k in range(count):
            floors[k] = lowest if equal_variance else floors[k]
            trial[STDS + k] = max(trial[STDS + k], floors[k])
        trial[LOG_LIKELIHOOD] = differentiate(trial, points, length, piles, roughly, found)
        for k in range(count):
            fewest = min(fewest, found[SUMS + POWERS * k])
        if not (trial[LOG_LIKELIHOOD] >= best[LOG_LIKELIHOOD] - noise and fewest > 0):
            reach, damping = 0.3 * reach, max(5 * damping, POLISH_DAMPING)
            if reach < 1e-6:
                return best[LOG_LIKELIHOOD] > -np.inf
            _move(best, step, reach, equal_variance, trial)
            continue
        copy(trial, best, NORMALS)
        if fewest < _VANISHED_ROWS:
            return False
        if equal_variance:
            _tie_spreads(found, count)
        for k in range(count):
            is_on_floor = best[STDS + k] <= floors[k] and found[GRADIENT + EACH * k + OF_STD] < 0
            held |= (is_on_floor or (equal_variance and k > 0)) << (EACH * k + OF_STD)
        is_far = _em_step(best, found, equal_variance, trial) > LONG_EM_STEP
        is_free = not (held >> OF_STD) & 1 if equal_variance else held == 0
        gain, concave = _newton_step(found, count, damping, held, step)
        longest, damping = 1.0, max(0.1 * damping, 1e-9)
        for i in range(EACH * count):
            longest = max(longest, abs(step[i]))
        reach = 1 / longest
        if gain < (tolerance if concave else max(1e-3 * tolerance, 0.1 * noise)):
            if concave and longest == 1:  # The last step is taken on trust.
                _move(best, step, 1.0, equal_variance, best)
                best[LOG_LIKELIHOOD] += gain
            return True
        if not (is_far and is_free):
            _move(best, step, reach, equal_variance, trial)
    return False
