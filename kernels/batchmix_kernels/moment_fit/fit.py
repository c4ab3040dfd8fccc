"""The stabilised method of moments: Pearson's system where it is sound, Monfrini's elsewhere."""

import math

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, helper, kernel
from ..compiler.memory import at
from ..inference.one_normal import CUMULANTS
from ..model.columns import (
    APPROXIMATE,
    EQUAL_VARIANCE,
    INVALID,
    MEAN,
    OK,
    S1,
    S2,
    STATUS,
    STD,
    SYSTEM,
    TOTAL_WEIGHT,
)
from ..model.mixture import Mixture, is_fitted, write_mixture
from .candidates import (
    CANDIDATE,
    Candidate,
    candidate_at,
    cumulants_at,
    difference,
    from_root,
    polished,
    save,
    with_equal_variances,
)
from .choice import choose
from .polynomials import back_substitute, mixture_cumulants, monfrini_p12, pearson_nonic, variances
from .roots import find_roots

DEGREES = {S1: 9, S2: 12}
# Below the first misfit the moments may be exact, so polishing is tried; below the second they are.
_NEARLY_EXACT, _EXACT = 1e-6, 1e-22
_TWO_VALUES_TOLERANCE = 1e-12
_SOLVED = 1e-5
# The fifth moment of fewer rows is mostly noise.
FEWEST_ROWS_FOR_A_START = 48


def roots_of(system: int, cumulants: Matrix, groups: Ints, roughly: bool = False) -> Matrix:
    """The roots of a system's polynomial for some rows of (G, 4) cumulants, as pairs of floats."""
    coefficients = np.empty((len(groups), DEGREES[system] + 1))
    _coefficients(system, cumulants, groups, coefficients)
    roots = np.empty((len(groups), 2 * DEGREES[system]))
    find_roots(coefficients, roots, roughly=roughly)
    return roots


def fit_by_moments(cumulants: Matrix, fits: MatrixOut, *, equal_variance: bool) -> None:
    """Fill in the mixtures from (G, 4) cumulants."""
    best, groups = np.empty((len(cumulants), CANDIDATE)), np.arange(len(cumulants))
    if equal_variance:
        _solve_equal_variances(cumulants, best)
    else:
        left = choose(S1, False, cumulants, fits, roots_of(S1, cumulants, groups), groups, best)
        groups = groups[:left]
        choose(S2, False, cumulants, fits, roots_of(S2, cumulants, groups), groups, best)
    _finish(cumulants, best, fits)
    _write(best, fits)


def start_by_moments(cumulants: Matrix, fits: MatrixOut, *, equal_variance: bool) -> None:
    """The same as a start for the likelihood, which needs only the rough roots of S1."""
    best = np.empty((len(cumulants), CANDIDATE))
    if equal_variance:
        _solve_equal_variances(cumulants, best)
    elif len(groups := (fits[TOTAL_WEIGHT] >= FEWEST_ROWS_FOR_A_START).nonzero()[0]):
        best.fill(np.nan)
        choose(S1, True, cumulants, fits, roots_of(S1, cumulants, groups, True), groups, best)
    else:
        return
    _write(best, fits)


def admissible_solutions(
    system: int, cumulants: Matrix, fits: Matrix
) -> tuple[Ints, Matrix, Floats]:
    """Each real solution's group, its column of fits, and its excess in the moment left out."""
    roots = roots_of(system, cumulants, np.arange(len(cumulants)))
    found = np.empty((len(cumulants) * DEGREES[system], CANDIDATE))
    residuals = np.full(len(found), np.nan)
    _list_solutions(system, cumulants, roots, found, residuals)
    slots = np.flatnonzero(~np.isnan(residuals))
    groups, solutions = slots // DEGREES[system], found[slots]
    columns = np.ascontiguousarray(fits[:, groups])
    _write(solutions, columns)
    return groups, columns, residuals[slots] * columns[STD] ** (6 if system == S1 else 5)


@kernel
def _coefficients(system: int, cumulants: Matrix, groups: Ints, coefficients: MatrixOut) -> None:
    for row in range(len(groups)):
        a, k4, k5, k6 = cumulants_at(at(cumulants, CUMULANTS * groups[row]))
        if system == S1:
            for term, coefficient in enumerate(pearson_nonic(a, k4, k5)):
                coefficients[row, term] = coefficient
        else:
            for term, coefficient in enumerate(monfrini_p12(a, k4, k6)):
                coefficients[row, term] = coefficient


@kernel
def _solve_equal_variances(cumulants: Matrix, best: MatrixOut) -> None:
    for group in range(len(cumulants)):
        save(
            at(best, CANDIDATE * group),
            with_equal_variances(cumulants_at(at(cumulants, CUMULANTS * group))),
        )


@kernel
def _finish(cumulants: Matrix, best: MatrixOut, fits: MatrixOut) -> None:
    for group in range(len(cumulants)):
        if fits[STATUS, group] != OK:
            continue
        observed, saved = (
            cumulants_at(at(cumulants, CUMULANTS * group)),
            at(best, CANDIDATE * group),
        )
        a, k4 = observed[:2]
        chosen = candidate_at(saved)
        if chosen.misfit < _NEARLY_EXACT and chosen.system != EQUAL_VARIANCE:
            refined = polished(chosen, observed)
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


@helper
def standard_mixture(p: float, d: float, z: float) -> Mixture:
    """The mixture with mean 0 and variance 1. A z of NaN stands for two single values."""
    v1, v2 = variances(p, d, z) if z == z else (0.0, 0.0)
    return Mixture(p, (1 - p) * d, math.sqrt(v1), 1 - p, -p * d, math.sqrt(v2))


@kernel
def _write(best: Matrix, fits: MatrixOut) -> None:
    for group in range(len(best)):
        chosen = candidate_at(at(best, CANDIDATE * group))
        if is_fitted(fits[STATUS, group]) and chosen.misfit < np.inf:
            w1, m1, s1, w2, m2, s2 = standard_mixture(chosen.p, chosen.d, chosen.z)
            mean, std = fits[MEAN, group], fits[STD, group]
            scaled = Mixture(w1, mean + std * m1, std * s1, w2, mean + std * m2, std * s2)
            write_mixture(fits, group, scaled)


@kernel
def _list_solutions(
    system: int, cumulants: Matrix, roots: Matrix, found: MatrixOut, residuals: FloatsOut
) -> None:
    degree = roots.shape[1] // 2
    for group in range(len(cumulants)):
        observed = cumulants_at(at(cumulants, CUMULANTS * group))
        for k in range(degree):
            if roots[group, 2 * k + 1] == 0 and 0 < roots[group, 2 * k] < 1:
                solution = from_root(roots[group, 2 * k], float(system), observed)
                # Where the formula for s is 0/0, it gives a mixture that solves nothing.
                error = difference(mixture_cumulants(*solution[:3]), observed)
                kept, left_out = (error[2], error[3]) if system == S1 else (error[3], error[2])
                if not solution.repaired and abs(error[1]) + abs(kept) < _SOLVED * (
                    1 + abs(observed[3])
                ):
                    save(at(found, CANDIDATE * (group * degree + k)), solution)
                    residuals[group * degree + k] = left_out
