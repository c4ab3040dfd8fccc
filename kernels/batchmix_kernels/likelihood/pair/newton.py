"""The steps of Newton's method and of EM, for one mixture in each lane.

Steps are in local units (log-odds, each mean over its std, log std), so that neither the data's
scale nor a far-off component costs any digits. Component 1 is the narrower.
"""

import math

from ...compiler.jit import inlined
from ...compiler.simd import WIDE, Mask, Pointer, Vector, like, maximum, store, where
from ...compiler.simd import load_wide as load
from ...model.mixture import MEAN1, MEAN2, ODDS, STD1, STD2, UNKNOWNS, Mixture
from .score import H0, H1, H2, H3, H4, R1, R1_Z, R1_ZZ, R2, R2_Z, R2_ZZ

# After a row for each unknown, the system has the gradient, and the information that there would
# be if each row's component were known.
GRADIENT, COMPLETE, _SYSTEM_ROWS = range(UNKNOWNS, UNKNOWNS + 3)
SYSTEM_SIZE = _SYSTEM_ROWS * UNKNOWNS * WIDE
LEAST_VARIANCE_RATIO = 1e-12


@inlined
def _get(system: Pointer, row: int, column: int) -> Vector:
    return load(system, (row * UNKNOWNS + column) * WIDE)


@inlined
def _set(system: Pointer, row: int, column: int, value: Vector) -> None:
    store(system, (row * UNKNOWNS + column) * WIDE, value)


@inlined
def _add(system: Pointer, row: int, column: int, amount: Vector) -> None:
    _set(system, row, column, _get(system, row, column) + amount)


@inlined
def _build_row(
    system: Pointer, i: int, quadratic: Vector, gradient: Vector, complete: Vector, shared: Vector
) -> None:
    h, a, b, of_std2 = shared
    u = quadratic[0] * h[0] + quadratic[1] * h[1] + quadratic[2] * h[2]
    v = quadratic[0] * h[1] + quadratic[1] * h[2] + quadratic[2] * h[3]
    w = quadratic[0] * h[2] + quadratic[1] * h[3] + quadratic[2] * h[4]
    _set(system, i, ODDS, -u)
    _set(system, i, MEAN1, -v)
    _set(system, i, MEAN2, a * u + b * v)
    _set(system, i, STD1, u - w)
    _set(system, i, STD2, -(u * of_std2[0] + v * of_std2[1] + w * of_std2[2]))
    _add(system, i, i, complete)
    _set(system, GRADIENT, i, gradient)
    _set(system, COMPLETE, i, complete)


@inlined
def build_system(m: Mixture, sums: Pointer, equal_variance: bool, system: Pointer) -> None:
    """The lower triangle of the observed information: the complete less the missing (Louis)."""
    zero, one = like(m.std1, 0.0), like(m.std1, 1.0)
    h = load(sums, H0), load(sums, H1), load(sums, H2), load(sums, H3), load(sums, H4)
    r1, r1_z, r1_zz = load(sums, R1), load(sums, R1_Z), load(sums, R1_ZZ)
    r2, r2_z, r2_zz = load(sums, R2), load(sums, R2_Z), load(sums, R2_ZZ)
    # The components' scores differ by a quadratic in z1 for each unknown, since z2 = a + b z1.
    a, b = where(h[0] > 0.0, (m.mean1 - m.mean2) / m.std2, 0.0), m.std1 / m.std2
    of_std2 = 1.0 - a * a, -2.0 * a * b, -b * b
    shared = h, a, b, of_std2
    odds_gradient = r1 * m.weight2 - r2 * m.weight1
    odds_complete = (r1 + r2) * m.weight1 * m.weight2
    _build_row(system, ODDS, (one, zero, zero), odds_gradient, odds_complete, shared)
    _build_row(system, MEAN1, (zero, one, zero), r1_z, r1, shared)
    _build_row(system, MEAN2, (-a, -b, zero), r2_z, r2, shared)
    _build_row(system, STD1, (-one, zero, one), r1_zz - r1, 2.0 * r1_zz, shared)
    _build_row(system, STD2, of_std2, r2_zz - r2, 2.0 * r2_zz, shared)
    _add(system, STD1, MEAN1, 2.0 * r1_z)
    _add(system, STD2, MEAN2, 2.0 * r2_z)
    if equal_variance:  # STD1 then stands for both.
        for j in range(STD2):
            _add(system, STD1, j, _get(system, STD2, j))
        _add(system, STD1, STD1, _get(system, STD2, STD1) + _get(system, STD2, STD2))
        _add(system, GRADIENT, STD1, _get(system, GRADIENT, STD2))
        _add(system, COMPLETE, STD1, _get(system, COMPLETE, STD2))


@inlined
def _eliminate(
    system: Pointer, k: int, damping: Vector, held: Mask, so_far: tuple[Vector, Mask]
) -> tuple[Vector, Mask]:
    pivot, along = _get(system, k, k), _get(system, GRADIENT, k)
    inverse = where(held, 0.0, 1.0 / (abs(pivot) + damping * _get(system, COMPLETE, k)))
    for i in range(k + 1, UNKNOWNS):
        factor = _get(system, i, k) * inverse
        for j in range(k + 1, UNKNOWNS):
            if j <= i:
                _add(system, i, j, -factor * _get(system, j, k))
        _add(system, GRADIENT, i, -factor * along)
        _set(system, k, i, factor)
    _set(system, GRADIENT, k, along * inverse)
    return so_far[0] + 0.5 * along * along * inverse, so_far[1] & (held | (pivot > 0.0))


@inlined
def newton_step(
    system: Pointer, damping: Vector, hold1: Mask, hold2: Mask
) -> tuple[Vector, Vector, Mask]:
    """The step, the gain that it promises, and where the likelihood is concave.

    This is an LDL' solve with each pivot made positive, so that the step always points uphill.
    The masks say where each standard deviation stays as it is.
    """
    free = damping < 0.0
    # Written out, because the compiler would not unroll it.
    so_far = _eliminate(system, ODDS, damping, free, (like(damping, 0.0), ~free))
    so_far = _eliminate(system, MEAN1, damping, free, so_far)
    so_far = _eliminate(system, MEAN2, damping, free, so_far)
    so_far = _eliminate(system, STD1, damping, hold1, so_far)
    gain, concave = _eliminate(system, STD2, damping, hold2, so_far)
    for k in range(UNKNOWNS - 1, 0, -1):
        for i in range(k):
            _add(system, GRADIENT, i, -_get(system, i, k) * _get(system, GRADIENT, k))
    means = _get(system, GRADIENT, MEAN1), _get(system, GRADIENT, MEAN2)
    stds = _get(system, GRADIENT, STD1), _get(system, GRADIENT, STD2)
    return (_get(system, GRADIENT, ODDS),) + means + stds, gain, concave


@inlined
def growth(step: Vector) -> Vector:
    """exp(step) to second order, for steps of at most 1."""
    return 1.0 + step * (1.0 + step * (0.5 + step * (1 / 6)))


@inlined
def moved(m: Mixture, step: Vector, length: Vector, equal_variance: bool) -> Mixture:
    heavier = m.weight1 * growth(length * step[ODDS])
    share = 1.0 / (heavier + m.weight2)
    mean1, mean2 = m.mean1 + m.std1 * length * step[MEAN1], m.mean2 + m.std2 * length * step[MEAN2]
    std1 = m.std1 * growth(length * step[STD1])
    std2 = std1 if equal_variance else m.std2 * growth(length * step[STD2])
    return Mixture(heavier * share, mean1, std1, m.weight2 * share, mean2, std2)


@inlined
def em_step(m: Mixture, sums: Pointer, equal_variance: bool) -> tuple[Mixture, Vector]:
    """Where EM goes next, and how far that is in local units."""
    r1, r2 = load(sums, R1), load(sums, R2)
    over1, over2, share = 1.0 / r1, 1.0 / r2, 1.0 / (r1 + r2)
    shift1, shift2 = load(sums, R1_Z) * over1, load(sums, R2_Z) * over2
    ratio1 = maximum(load(sums, R1_ZZ) * over1 - shift1 * shift1, LEAST_VARIANCE_RATIO)
    ratio2 = maximum(load(sums, R2_ZZ) * over2 - shift2 * shift2, LEAST_VARIANCE_RATIO)
    if equal_variance:
        ratio1 = ratio2 = (r1 * ratio1 + r2 * ratio2) * share
    length = maximum(abs(shift1) + abs(ratio1 - 1.0), abs(shift2) + abs(ratio2 - 1.0))
    mean1, std1 = m.mean1 + m.std1 * shift1, m.std1 * math.sqrt(ratio1)
    mean2, std2 = m.mean2 + m.std2 * shift2, m.std2 * math.sqrt(ratio2)
    return Mixture(r1 * share, mean1, std1, r2 * share, mean2, std2), length
