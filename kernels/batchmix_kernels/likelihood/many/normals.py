"""Up to eight normals, as a row of floats."""

import math

import numpy as np

from ...compiler.jit import MatrixOut, helper, inlined
from ...compiler.simd import Pointer
from ...inference.posterior import best_cut, threshold_beside_point_mass
from ...model.method import MAX_COMPONENTS
from ...model.mixture import Mixture
from ...summary.cells import Cells
from ...summary.ranges import Part, first_above

# Each of the first four fields has a place for every component.
WEIGHTS, MEANS, STDS, UPPERS, COUNT = (k * MAX_COMPONENTS for k in range(5))
STATUS, LOG_LIKELIHOOD, OF_ONE_NORMAL, NORMALS = range(COUNT + 1, COUNT + 5)


def new_normals(groups: int) -> MatrixOut:
    normals = np.full((groups, NORMALS), np.nan)
    normals[:, COUNT] = 0
    return normals


@inlined
def put(normals: Pointer, k: int, weight: float, mean: float, std: float) -> None:
    normals[WEIGHTS + k], normals[MEANS + k], normals[STDS + k] = weight, mean, std


@inlined
def component(normals: Pointer, k: int) -> Part:
    return Part(normals[WEIGHTS + k], normals[MEANS + k], normals[STDS + k])


@helper
def insert(normals: Pointer, new: Part) -> None:
    """Add a component in order of mean."""
    k = int(normals[COUNT])
    while k and normals[MEANS + k - 1] > new.mean:
        put(normals, k, *component(normals, k - 1)[:])
        k -= 1
    put(normals, k, *new[:])
    normals[COUNT] += 1


@helper
def place_cuts(normals: Pointer, cells: Cells, size: int) -> None:
    """Between each two neighbours, as for a pair; but within their means, if there are others."""
    count = int(normals[COUNT])
    for k in range(count - 1):
        m = Mixture(*(component(normals, k)[:] + component(normals, k + 1)[:]))
        cut = best_cut(m)
        if m.std1 == 0 or m.std2 == 0:
            value = m.mean1 if m.std1 == 0 else m.mean2
            place = first_above(cells, 0, size, value) - (m.std1 != 0)
            gap = abs(cells.means[place] - value) if 0 <= place < size else m.mean2 - m.mean1
            cut = threshold_beside_point_mass(m, min(gap, m.mean2 - m.mean1))
        is_between = m.mean1 <= cut <= m.mean2 or (count == 2 and not math.isnan(cut))
        normals[UPPERS + k] = cut if is_between else 0.5 * m.mean1 + 0.5 * m.mean2
