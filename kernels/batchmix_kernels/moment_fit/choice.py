"""The choice among the roots of a system's polynomial, for one group in each lane."""

import math

import numpy as np

from ..compiler.jit import IntsOut, Matrix, MatrixOut, inlined, kernel
from ..compiler.memory import at, opaque, stack
from ..compiler.simd import WIDE, Mask, Pointer, Vector, lane_bits, store, where
from ..compiler.simd import load_wide as load
from ..compiler.simd import splat_wide as splat
from ..inference.one_normal import CUMULANTS
from ..model.columns import S1, TOTAL_WEIGHT
from .candidates import (
    CANDIDATE,
    Candidate,
    better,
    from_fourth_moment,
    from_root,
    only_if,
    symmetric,
)
from .eigen import MAX_DEGREE

# S1 is sound when d² / |z| is away from 0 (V1) and from this value (V2), and it fits moment 6.
_V2_RATIO = math.sqrt(6 * math.sqrt(6) - 9)
_CLEAR_OF_V1, _CLEAR_OF_V2 = 0.7**2, math.exp(2 * 0.1)
_SAMPLING_ERROR = 4.0

# The rows of a tile: four cumulants, the size, the best candidate, then the roots' two parts.
_SIZE = CUMULANTS * WIDE
_BEST = _SIZE + WIDE
_COUNT = _BEST + CANDIDATE * WIDE
_REAL = _COUNT + WIDE
_IMAGINARY = _REAL + MAX_DEGREE * WIDE
_TILE = _IMAGINARY + MAX_DEGREE * WIDE


@kernel
def choose(
    system: int,
    as_start: bool,
    cumulants: Matrix,
    fits: Matrix,
    roots: Matrix,
    groups: IntsOut,
    best: MatrixOut,
) -> int:
    """Take each group's best candidate so far. Keep in `groups`, and count, those not settled."""
    tile, degree, left = stack(_TILE), roots.shape[1] // 2, 0
    for row in range(0, _TILE, WIDE):
        store(tile, row, splat(0.0))
    for first in range(0, len(groups), WIDE):
        used, most_roots = min(WIDE, len(groups) - first), 0
        for k in range(used):
            group, column = groups[first + k], at(tile, opaque(k))
            for field in range(CUMULANTS):
                column[field * WIDE] = cumulants[group, field]
            for field in range(0 if system == S1 else CANDIDATE):
                column[_BEST + field * WIDE] = best[group, field]
            column[_SIZE] = fits[TOTAL_WEIGHT, group]
            most_roots = max(
                most_roots, _keep_in_range(at(roots, (first + k) * 2 * degree), degree, column)
            )
        settled = lane_bits(_choose_in_tile(tile, system, as_start, most_roots))
        for k in range(used):
            group = groups[left] = groups[first + k]
            left += 1 - ((settled >> k) & 1)
            for field in range(CANDIDATE):
                best[group, field] = tile[_BEST + field * WIDE + opaque(k)]
    return left


@inlined
def _keep_in_range(roots: Pointer, degree: int, column: Pointer) -> int:
    """Keep, and count, the roots whose real part could be x: one of each conjugate pair."""
    count = 0
    for k in range(degree):
        real, imaginary = roots[2 * k], roots[2 * k + 1]
        column[_REAL + count * WIDE], column[_IMAGINARY + count * WIDE] = real, imaginary
        count += opaque((real > 0) & (real < 1) & (imaginary >= 0))
    column[_COUNT] = count
    return count


@inlined
def _is_sound(solution: Candidate, n: Vector) -> Mask:
    ratio = solution.d * solution.d / abs(solution.z)
    near_v2 = (ratio >= _V2_RATIO / _CLEAR_OF_V2) & (ratio <= _V2_RATIO * _CLEAR_OF_V2)
    return (ratio > _CLEAR_OF_V1) & ~near_v2 & (n * solution.misfit < _SAMPLING_ERROR)


@inlined
def _choose_in_tile(tile: Pointer, system: int, as_start: bool, most_roots: int) -> Mask:
    """Update the best candidates. Returns where a real root of S1 settles the matter."""
    observed = load(tile, 0), load(tile, WIDE), load(tile, 2 * WIDE), load(tile, 3 * WIDE)
    nan, kept = splat(np.nan), at(tile, _BEST)
    real = Candidate(nan, nan, nan, splat(np.inf), nan, splat(1.0))
    if system == S1:
        chosen = symmetric(observed)
    else:
        solution = load(kept, 0), load(kept, WIDE), load(kept, 2 * WIDE)
        chosen = Candidate(
            *(solution + (load(kept, 3 * WIDE), load(kept, 4 * WIDE), load(kept, 5 * WIDE)))
        )
    for k in range(most_roots):
        x = where(load(tile, _COUNT) > k, load(tile, _REAL + k * WIDE), np.nan)
        own = from_root(x, splat(system), observed)
        real = better(real, only_if(load(tile, _IMAGINARY + k * WIDE) == 0.0, own))
        chosen = better(better(chosen, own), from_fourth_moment(x, splat(system), observed))
    # Any admissible root will do as a start for the likelihood.
    settled = (
        (real.repaired == 0.0) & (_is_sound(real, load(tile, _SIZE)) | as_start) & (system == S1)
    )
    for field, lanes in enumerate(where(settled, real, chosen)):
        store(kept, field * WIDE, lanes)
    return settled
