"""Two normal components, and their place in the array of fits and in tiles."""

import math
from typing import NamedTuple

from ..compiler.jit import Matrix, MatrixOut, helper, inlined
from ..compiler.simd import WIDE, Pointer, Vector, load, load_wide, store
from .columns import (
    APPROXIMATE,
    MEAN_HIGH,
    MEAN_LOW,
    OK,
    STD_HIGH,
    STD_LOW,
    WEIGHT_HIGH,
    WEIGHT_LOW,
)

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# Outside these, squares leave the range of a float.
LEAST_STD, MOST_STD = 1e-140, 1e140
# A component this far behind another adds nothing to a float's digits.
NEGLIGIBLE_LOG_ODDS = 40.0
# A component with fewer rows than this, or a smaller share, is too small to be a population.
MIN_ROWS, MIN_SHARE = 5.0, 0.1
# A component this many of the other's standard deviations away is set apart from it.
ISOLATED = 6.0
PARAMETERS_OF_A_NORMAL = 2


class Mixture(NamedTuple):
    """Numbers, or vectors with one mixture in each lane."""

    weight1: Vector
    mean1: Vector
    std1: Vector
    weight2: Vector
    mean2: Vector
    std2: Vector


MIXTURE = len(Mixture._fields)
# A tile holds `WIDE` mixtures, field by field. A column is a pointer to one of them.
TILE_OF_MIXTURES = MIXTURE * WIDE
# The unknowns of a mixture, as steps and covariances list them. They are in local units: the
# log-odds of component 1, each mean over its std, and each log std.
ODDS, MEAN1, MEAN2, STD1, STD2, UNKNOWNS = range(6)


@inlined
def parameters(components: Vector, equal_variance: bool) -> Vector:
    """How many are free in a mixture, as BIC counts them."""
    return 2 * components if equal_variance else 3 * components - 1


@inlined
def is_fitted(status: float) -> bool:
    """Whether a method has left a mixture, before `describe` refines the status."""
    return (status == OK) | (status == APPROXIMATE)


@inlined
def swapped(m: Mixture) -> Mixture:
    return Mixture(m.weight2, m.mean2, m.std2, m.weight1, m.mean1, m.std1)


@helper
def write_mixture(fits: MatrixOut, group: int, m: Mixture) -> None:
    if m.mean1 > m.mean2 or (m.mean1 == m.mean2 and m.std1 > m.std2):
        m = swapped(m)
    fits[WEIGHT_LOW, group], fits[MEAN_LOW, group], fits[STD_LOW, group] = m[:3]
    fits[WEIGHT_HIGH, group], fits[MEAN_HIGH, group], fits[STD_HIGH, group] = m[3:]


@inlined
def read_mixture(fits: Matrix, group: int) -> Mixture:
    """Component 1 is the low one."""
    return Mixture(
        fits[WEIGHT_LOW, group],
        fits[MEAN_LOW, group],
        fits[STD_LOW, group],
        fits[WEIGHT_HIGH, group],
        fits[MEAN_HIGH, group],
        fits[STD_HIGH, group],
    )


@inlined
def mixture_of(column: Pointer) -> Mixture:
    c = column
    return Mixture(c[0], c[WIDE], c[2 * WIDE], c[3 * WIDE], c[4 * WIDE], c[5 * WIDE])


@inlined
def set_mixture(column: Pointer, m: Mixture) -> None:
    c = column
    c[0], c[WIDE], c[2 * WIDE], c[3 * WIDE], c[4 * WIDE], c[5 * WIDE] = m


@inlined
def store_mixtures(tile: Pointer, m: Mixture) -> None:
    for field, lanes in enumerate(m):
        store(tile, field * WIDE, lanes)


@inlined
def load_mixtures(tile: Pointer) -> Mixture:
    first = load_wide(tile, 0), load_wide(tile, WIDE), load_wide(tile, 2 * WIDE)
    second = load_wide(tile, 3 * WIDE), load_wide(tile, 4 * WIDE), load_wide(tile, 5 * WIDE)
    return Mixture(*(first + second))


@inlined
def eight_mixtures(tile: Pointer) -> Mixture:
    first = load(tile, 0), load(tile, WIDE), load(tile, 2 * WIDE)
    second = load(tile, 3 * WIDE), load(tile, 4 * WIDE), load(tile, 5 * WIDE)
    return Mixture(*(first + second))
