"""Two normal components, and their place in the array of fits."""

from typing import NamedTuple

from .columns import MEAN_HIGH, MEAN_LOW, STD_HIGH, STD_LOW, WEIGHT_HIGH, WEIGHT_LOW
from .jit import Matrix, MatrixOut, helper, inlined
from .simd import Vector

# A component with fewer rows than this, or a smaller share, is too small to be a population.
MIN_ROWS, MIN_SHARE = 5.0, 0.1
# A component this many of the other's standard deviations away is set apart from it.
ISOLATED = 6.0


class Mixture(NamedTuple):
    """Numbers, or vectors with one mixture in each lane."""

    weight1: Vector
    mean1: Vector
    std1: Vector
    weight2: Vector
    mean2: Vector
    std2: Vector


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
