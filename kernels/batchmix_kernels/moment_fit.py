"""The stabilised method of moments: Pearson's system where it is sound, Monfrini's elsewhere."""

import math

import numpy as np

from . import eigen
from .candidates import (
    Candidate,
    better,
    difference,
    from_root,
    near_root,
    no_candidate,
    polished,
    symmetric,
    with_equal_variances,
)
from .columns import (
    APPROXIMATE,
    EQUAL_VARIANCE,
    INVALID,
    MEAN,
    OK,
    S1,
    S2,
    STATISTIC,
    STATUS,
    STD,
    SYSTEM,
    TOTAL_WEIGHT,
)
from .jit import Floats, Ints, IntsOut, Matrix, MatrixOut, helper, inlined, kernel
from .memory import at, opaque, stack
from .mixture import Mixture, write_mixture
from .polynomials import (
    Cumulants,
    back_substitute,
    cumulants,
    monfrini_p12,
    pearson_nonic,
    variances,
)
from .simd import Pointer

DEGREES = {S1: 9, S2: 12}
# S1 is sound when d² / |z| is away from 0 (V1) and from this value (V2), and it fits moment 6.
_V2_RATIO = math.sqrt(6 * math.sqrt(6) - 9)
_CLEAR_OF_V1, _CLEAR_OF_V2 = 0.7**2, math.exp(2 * 0.1)
_SAMPLING_ERROR = 4.0
# Below the first misfit the moments may be exact, so polishing is tried; below the second they are.
_NEARLY_EXACT, _EXACT = 1e-6, 1e-22
_TWO_VALUES_TOLERANCE = 1e-12
_SOLVED = 1e-5
_MOST_PARTS = 2 * DEGREES[S2]
_CANDIDATE = len(Candidate._fields)


def roots_of(system: int, samples: Matrix, groups: Ints) -> Matrix:
    """The roots of a system's polynomial for some rows of (G, 4) cumulants, as pairs of floats."""
    coefficients = np.empty((len(groups), DEGREES[system] + 1))
    _coefficients(system, samples, groups, coefficients)
    roots = np.empty((len(groups), 2 * DEGREES[system]))
    eigen.solve(coefficients, roots)
    return roots


def fit_by_moments(
    samples: Matrix, fits: MatrixOut, *, equal_variance: bool, as_start: bool
) -> None:
    """Fill in the mixtures from (G, 4) cumulants. A start for the likelihood needs only S1."""
    best = np.empty((len(samples), _CANDIDATE))
    groups = np.arange(len(samples))
    if equal_variance:
        _solve_equal_variances(samples, best)
    else:
        left = _choose(S1, as_start, samples, fits, roots_of(S1, samples, groups), groups, best)
        if not as_start:
            groups = groups[:left]
            _choose(S2, False, samples, fits, roots_of(S2, samples, groups), groups, best)
    if not as_start:
        _finish(samples, best, fits)
    _write(best, fits)


def admissible_solutions(system: int, samples: Matrix, fits: Matrix) -> tuple[Ints, Matrix, Floats]:
    """Each real solution's group, its column of fits, and its excess in the moment left out."""
    roots = roots_of(system, samples, np.arange(len(samples)))
    found = np.full((len(samples) * DEGREES[system], _CANDIDATE), np.nan)
    _list_solutions(system, samples, roots, found)
    slots = np.flatnonzero(~np.isnan(found[:, 0]))
    groups, solutions = slots // DEGREES[system], found[slots]
    columns = np.ascontiguousarray(fits[:, groups])
    _write(solutions, columns)
    return groups, columns, solutions[:, 3] * columns[STD] ** (6 if system == S1 else 5)


@inlined
def _sample(row: Pointer) -> Cumulants:
    return row[0], row[1], row[2], row[3]


@inlined
def _load(row: Pointer) -> Candidate:
    return Candidate(row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def _save(row: Pointer, chosen: Candidate) -> None:
    row[0], row[1], row[2], row[3], row[4], row[5] = chosen


@kernel
def _coefficients(system: int, samples: Matrix, groups: Ints, coefficients: MatrixOut) -> None:
    for row in range(len(groups)):
        a, k4, k5, k6 = _sample(at(samples, 4 * groups[row]))
        if system == S1:
            for term, coefficient in enumerate(pearson_nonic(a, k4, k5)):
                coefficients[row, term] = coefficient
        else:
            for term, coefficient in enumerate(monfrini_p12(a, k4, k6)):
                coefficients[row, term] = coefficient


@inlined
def _is_sound(solution: Candidate, n: float) -> bool:
    ratio = solution.d * solution.d / abs(solution.z)
    near_v2 = _V2_RATIO / _CLEAR_OF_V2 <= ratio <= _V2_RATIO * _CLEAR_OF_V2
    fits_sixth = n * solution.misfit < _SAMPLING_ERROR
    return ratio > _CLEAR_OF_V1 and not near_v2 and fits_sixth and not solution.repaired


@inlined
def _in_range(roots: Pointer, degree: int, kept: Pointer) -> int:
    """Keep, and count, the roots whose real part could be x: one of each conjugate pair."""
    count = 0
    for k in range(degree):
        real, imaginary = kept[2 * count], kept[2 * count + 1] = roots[2 * k], roots[2 * k + 1]
        count += opaque((real > 0) & (real < 1) & (imaginary >= 0))
    return count


@kernel
def _choose(
    system: int,
    as_start: bool,
    samples: Matrix,
    fits: Matrix,
    roots: Matrix,
    groups: IntsOut,
    best: MatrixOut,
) -> int:
    """Take each group's best candidate so far. Keep in `groups`, and count, those not settled."""
    left, inside = 0, stack(_MOST_PARTS)
    for row in range(len(groups)):
        group = groups[row]
        sample, saved = _sample(at(samples, 4 * group)), at(best, _CANDIDATE * group)
        count = _in_range(at(roots, row * roots.shape[1]), roots.shape[1] // 2, inside)
        chosen = no_candidate() if system == S1 else _load(saved)
        for k in range(count if system == S1 else 0):
            if inside[2 * k + 1] == 0:
                chosen = better(chosen, from_root(inside[2 * k], system, sample))
        settled = not chosen.repaired if as_start else _is_sound(chosen, fits[TOTAL_WEIGHT, group])
        if system == S2 or not settled:
            for k in range(count):
                chosen = better(chosen, near_root(inside[2 * k], system, sample))
            if system == S1:
                chosen = better(symmetric(sample), chosen)
            groups[left] = group
            left += 1
        _save(saved, chosen)
    return left


@kernel
def _solve_equal_variances(samples: Matrix, best: MatrixOut) -> None:
    for group in range(len(samples)):
        _save(at(best, _CANDIDATE * group), with_equal_variances(_sample(at(samples, 4 * group))))


@kernel
def _finish(samples: Matrix, best: MatrixOut, fits: MatrixOut) -> None:
    for group in range(len(samples)):
        if fits[STATUS, group] != OK:
            continue
        sample, saved = _sample(at(samples, 4 * group)), at(best, _CANDIDATE * group)
        a, k4 = sample[:2]
        chosen = _load(saved)
        if chosen.misfit < _NEARLY_EXACT and chosen.system != EQUAL_VARIANCE:
            refined = polished(chosen, sample)
            if refined.misfit < _EXACT:
                chosen = refined
        if k4 + 2 - a * a < _TWO_VALUES_TOLERANCE * (k4 + 3):
            # Kurtosis is at its lower bound, which only two single values reach.
            p, d, _ = back_substitute(1.0, 0.0, a)
            chosen = Candidate(p, d, np.nan, 0.0, chosen.system, 0.0)
        if chosen.repaired:
            fits[STATUS, group] = APPROXIMATE if chosen.misfit < np.inf else INVALID
        _save(saved, chosen)
        fits[SYSTEM, group] = chosen.system
        fits[STATISTIC, group] = fits[TOTAL_WEIGHT, group] * (a * a / 6 + k4 * k4 / 24)


@helper
def standard_mixture(p: float, d: float, z: float) -> Mixture:
    """The mixture with mean 0 and variance 1. A z of NaN stands for two single values."""
    v1, v2 = variances(p, d, z) if z == z else (0.0, 0.0)
    return Mixture(p, (1 - p) * d, math.sqrt(v1), 1 - p, -p * d, math.sqrt(v2))


@kernel
def _write(best: Matrix, fits: MatrixOut) -> None:
    for group in range(len(best)):
        if fits[STATUS, group] >= APPROXIMATE:
            w1, m1, s1, w2, m2, s2 = standard_mixture(
                best[group, 0], best[group, 1], best[group, 2]
            )
            mean, std = fits[MEAN, group], fits[STD, group]
            scaled = Mixture(w1, mean + std * m1, std * s1, w2, mean + std * m2, std * s2)
            write_mixture(fits, group, scaled)


@kernel
def _list_solutions(system: int, samples: Matrix, roots: Matrix, found: MatrixOut) -> None:
    degree = roots.shape[1] // 2
    for group in range(len(samples)):
        sample = _sample(at(samples, 4 * group))
        for k in range(degree):
            if roots[group, 2 * k + 1] == 0 and 0 < roots[group, 2 * k] < 1:
                solution = from_root(roots[group, 2 * k], system, sample)
                # Where the formula for s is 0/0, it gives a mixture that solves nothing.
                error = difference(cumulants(*solution[:3]), sample)
                kept, left_out = (error[2], error[3]) if system == S1 else (error[3], error[2])
                if not solution.repaired and abs(error[1]) + abs(kept) < _SOLVED * (
                    1 + abs(sample[3])
                ):
                    row = at(found, _CANDIDATE * (group * degree + k))
                    _save(row, solution)
                    row[3] = left_out
