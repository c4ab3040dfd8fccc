"""The stabilised method of moments: Pearson's system where it is sound, Monfrini's elsewhere."""

import math

import numpy as np

from . import eigen
from .candidates import (
    CANDIDATE,
    Candidate,
    candidate_at,
    difference,
    from_root,
    polished,
    sample_at,
    save,
    with_equal_variances,
)
from .choice import choose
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
from .jit import Floats, Ints, Matrix, MatrixOut, helper, kernel
from .memory import at
from .mixture import Mixture, write_mixture
from .polynomials import back_substitute, cumulants, monfrini_p12, pearson_nonic, variances

DEGREES = {S1: 9, S2: 12}
# Below the first misfit the moments may be exact, so polishing is tried; below the second they are.
_NEARLY_EXACT, _EXACT = 1e-6, 1e-22
_TWO_VALUES_TOLERANCE = 1e-12
_SOLVED = 1e-5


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
    best = np.empty((len(samples), CANDIDATE))
    groups = np.arange(len(samples))
    if equal_variance:
        _solve_equal_variances(samples, best)
    else:
        left = choose(S1, as_start, samples, fits, roots_of(S1, samples, groups), groups, best)
        if not as_start:
            groups = groups[:left]
            choose(S2, False, samples, fits, roots_of(S2, samples, groups), groups, best)
    if not as_start:
        _finish(samples, best, fits)
    _write(best, fits)


def admissible_solutions(system: int, samples: Matrix, fits: Matrix) -> tuple[Ints, Matrix, Floats]:
    """Each real solution's group, its column of fits, and its excess in the moment left out."""
    roots = roots_of(system, samples, np.arange(len(samples)))
    found = np.full((len(samples) * DEGREES[system], CANDIDATE), np.nan)
    _list_solutions(system, samples, roots, found)
    slots = np.flatnonzero(~np.isnan(found[:, 0]))
    groups, solutions = slots // DEGREES[system], found[slots]
    columns = np.ascontiguousarray(fits[:, groups])
    _write(solutions, columns)
    return groups, columns, solutions[:, 3] * columns[STD] ** (6 if system == S1 else 5)


@kernel
def _coefficients(system: int, samples: Matrix, groups: Ints, coefficients: MatrixOut) -> None:
    for row in range(len(groups)):
        a, k4, k5, k6 = sample_at(at(samples, 4 * groups[row]))
        if system == S1:
            for term, coefficient in enumerate(pearson_nonic(a, k4, k5)):
                coefficients[row, term] = coefficient
        else:
            for term, coefficient in enumerate(monfrini_p12(a, k4, k6)):
                coefficients[row, term] = coefficient


@kernel
def _solve_equal_variances(samples: Matrix, best: MatrixOut) -> None:
    for group in range(len(samples)):
        save(at(best, CANDIDATE * group), with_equal_variances(sample_at(at(samples, 4 * group))))


@kernel
def _finish(samples: Matrix, best: MatrixOut, fits: MatrixOut) -> None:
    for group in range(len(samples)):
        if fits[STATUS, group] != OK:
            continue
        sample, saved = sample_at(at(samples, 4 * group)), at(best, CANDIDATE * group)
        a, k4 = sample[:2]
        chosen = candidate_at(saved)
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
        save(saved, chosen)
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
        if fits[STATUS, group] >= APPROXIMATE and best[group, 3] < np.inf:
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
        sample = sample_at(at(samples, 4 * group))
        for k in range(degree):
            if roots[group, 2 * k + 1] == 0 and 0 < roots[group, 2 * k] < 1:
                solution = from_root(roots[group, 2 * k], float(system), sample)
                # Where the formula for s is 0/0, it gives a mixture that solves nothing.
                error = difference(cumulants(*solution[:3]), sample)
                kept, left_out = (error[2], error[3]) if system == S1 else (error[3], error[2])
                if not solution.repaired and abs(error[1]) + abs(kept) < _SOLVED * (
                    1 + abs(sample[3])
                ):
                    row = at(found, CANDIDATE * (group * degree + k))
                    save(row, solution)
                    row[3] = left_out
