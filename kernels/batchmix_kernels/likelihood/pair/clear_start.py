"""Whether the moment solution is so plainly right that no search is needed.

Two mixtures that are both much nearer to the data than one normal is are near to each other, and
climb to the same optimum. Nearness is the deviance on a few bins.
"""

import numpy as np

from ...compiler.elementary import log
from ...compiler.jit import helper, inlined
from ...compiler.memory import stack
from ...compiler.shuffles import shift_up, total
from ...compiler.simd import WIDE, Vector, lane_bits, maximum, singles, where
from ...compiler.simd import load_wide as load
from ...compiler.simd import wide_lane_numbers as lane_numbers
from ...model.mixture import MIN_ROWS, Mixture
from ...model.normal import below_scores, share_below, standard_scores
from ...summary.cells import Cells
from ...summary.ranges import first_above, rows_in

_FEWEST_CELLS = 3 * WIDE
# The shares of the cells below each inner edge. The bins are finer in the tails.
_INNER = tuple(float(t) for t in 0.5 - 0.5 * np.cos(np.linspace(0.12, 0.88, WIDE - 3) * np.pi))
# Chance gives about 10. A worse fit may hide a third cluster, which could join either component.
_MOST_DEVIANCE = 32.0
_TIMES_NEARER, _LEAST_LEAD = 3.0, 25.0
# An extreme value that is less likely than this may deserve a component.
_UNLIKELY = 0.002
_STRAY = 3.0


@inlined
def _has_stray_between(cells: Cells, size: int, m: Mixture) -> bool:
    """Such rows could join either component, and each choice is an optimum of its own."""
    low = min(m.mean1 + _STRAY * m.std1, m.mean2 + _STRAY * m.std2)
    high = max(m.mean1 - _STRAY * m.std1, m.mean2 - _STRAY * m.std2)
    return low < high and cells.means[first_above(cells, 0, size - 1, low)] < high


@inlined
def _in_bins(below: Vector, whole: float) -> Vector:
    below = where(lane_numbers() < WIDE - 1, below, whole)
    return below - shift_up(below, 1, 0.0)


@helper
def is_clear_start(
    cells: Cells, size: int, one_row_each: bool, n: float, mean: float, std: float, m: Mixture
) -> bool:
    if size < _FEWEST_CELLS or not (m.std1 > 0 and m.std2 > 0):
        return False
    if min(m.weight1, m.weight2) * n < 2 * MIN_ROWS or _has_stray_between(cells, size, m):
        return False
    edges, below, done = stack(WIDE), stack(WIDE), 1
    edges[0], below[0] = cells.means[0], cells.counts[0]
    for k in range(1, WIDE - 2):
        place = int(_INNER[k - 1] * size + 1.0)
        edges[k] = 0.5 * cells.means[place - 1] + 0.5 * cells.means[place]
        below[k], done = (
            place if one_row_each else below[k - 1] + rows_in(cells, done, place),
            place,
        )
    edges[WIDE - 2] = edges[WIDE - 1] = cells.means[size - 1]
    below[WIDE - 2] = n - cells.counts[size - 1]

    rows, x = singles(_in_bins(load(below, 0), n)), load(edges, 0)
    z1, z2 = standard_scores(m, x)
    by_two = maximum(n * _in_bins(below_scores(m, singles(z1), singles(z2)), 1.0), 1e-9)
    by_one = maximum(n * _in_bins(share_below(singles((x - mean) * (1 / std))), 1.0), 1e-9)
    two, one = 2 * total(rows * log(rows / by_two)), 2 * total(rows * log(rows / by_one))
    is_near = two < _MOST_DEVIANCE and not lane_bits(by_two < _UNLIKELY)
    return is_near and one > _TIMES_NEARER * two + _LEAST_LEAD
