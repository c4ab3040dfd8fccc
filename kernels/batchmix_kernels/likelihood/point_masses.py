"""Point masses: components that are one value, where the likelihood of a normal has no maximum."""

import math

import numpy as np

from ..compiler.jit import helper, inlined
from ..inference.one_normal import one_normal_log_likelihood
from ..model.mixture import ISOLATED, MIN_ROWS, MIN_SHARE, Mixture
from ..summary.cells import WIDER_THAN_A_STEP, Cells, gap_after
from ..summary.ranges import Part, first_above, part_of, pooled

_TIMES_ITS_NEIGHBOURS = 10.0
# On rounded data, a standard deviation below this many steps rewards a spike on one tie.
STEPS_IN_FLOOR = 0.75


@inlined
def _without(cells: Cells, size: int, skipped: int) -> Part:
    """All cells but one: summed afresh, since a wild value swamps."""
    return pooled(part_of(cells, 0, skipped), part_of(cells, skipped + 1, size))


@helper
def beside_the_rest(cells: Cells, size: int, index: int) -> Mixture:
    """The mixture of one cell's value, as component 1, and all the other rows."""
    weight, mean, std = _without(cells, size, index)
    n = weight + cells.counts[index]
    return Mixture(cells.counts[index] / n, cells.means[index], 0.0, weight / n, mean, std)


@helper
def usual_rows(cells: Cells, size: int, index: int) -> float:
    """The rows that a cell would have if it were like its neighbours. This finds every tie.

    A neighbour counts for less across a gap. A tie can share its cell with a few other rows, but a
    cell with more spread than they can give it is no tie, and all of its rows are usual.
    """
    before = gap_after(cells, size, index - 1) if index > 0 else np.inf
    after = gap_after(cells, size, index) if index < size - 1 else np.inf
    step, usual = min(before, after), 0.0
    if index > 0:
        usual = cells.counts[index - 1] * min(1.0, WIDER_THAN_A_STEP * step / before)
    if index < size - 1:
        usual = max(usual, cells.counts[index + 1] * min(1.0, WIDER_THAN_A_STEP * step / after))
    is_one_value = cells.squares[index] == 0 or cells.squares[index] < usual * step * step
    return usual if is_one_value else cells.counts[index]


@inlined
def towers(rows: float, usual: float) -> bool:
    """Whether a tie is a point mass."""
    return rows >= max(_TIMES_ITS_NEIGHBOURS * usual, MIN_ROWS) * (1 - 1e-12)


@helper
def is_tie(cells: Cells, size: int, index: int, recentred: bool) -> bool:
    """Whether a cell is a point mass. Until it is recentred, one with a spread may be a normal."""
    is_known = recentred or cells.squares[index] == 0
    return is_known and towers(cells.counts[index], usual_rows(cells, size, index))


@helper
def point_mass(cells: Cells, size: int, n: float, recentred: bool) -> int:
    """The index of the commonest tie that has a tenth of the rows, or -1."""
    found, least = -1, max(MIN_SHARE * n, MIN_ROWS) * (1 - 1e-12)
    heavy = 0
    for i in range(size):
        heavy += cells.counts[i] >= least
    for i in range(size if heavy else 0):
        if cells.counts[i] >= least and is_tie(cells, size, i, recentred):
            found, least = i, cells.counts[i]
    return found


@helper
def tie_under(cells: Cells, size: int, n: float, m: Mixture, recentred: bool) -> int:
    """The index of a tie that holds most of component 1, or -1."""
    i = _nearest(cells, size, m.mean1)
    return i if cells.counts[i] > 0.5 * m.weight1 * n and is_tie(cells, size, i, recentred) else -1


@helper
def isolated_value(cells: Cells, size: int, n: float, std: float) -> tuple[int, float]:
    """The index of an extreme value far from the rest, or -1, and a log-likelihood to rank it by.

    That is the one it would have as a normal with the spread of the rest. A tie need only be clear
    of the rest.
    """
    found, best = -1, -np.inf
    for index, neighbour in ((0, 1), (size - 1, size - 2)):
        gap, share = abs(cells.means[index] - cells.means[neighbour]), cells.counts[index] / n
        # The variance that this value accounts for, to rule most groups out without a pass.
        span = cells.means[size - 1] - cells.means[0]
        least_gap = 1.0 if is_tie(cells, size, index, False) else ISOLATED
        if least_gap * least_gap * (std * std - share * (1 - share) * span * span) > gap * gap:
            continue
        rest = beside_the_rest(cells, size, index)
        if gap > least_gap * rest.std2:
            labels = share * math.log(share) + rest.weight2 * math.log(rest.weight2)
            log_likelihood = one_normal_log_likelihood(n, rest.std2, 0.0) + n * (
                labels + 0.5 * share
            )
            if log_likelihood > best:
                found, best = index, log_likelihood
    return found, best


@inlined
def _nearest(cells: Cells, size: int, value: float) -> int:
    i = first_above(cells, 0, size - 1, value)
    return i - 1 if i > 0 and value - cells.means[i - 1] < cells.means[i] - value else i


@helper
def step_near(cells: Cells, size: int, value: float) -> float:
    """The step of the rounding: from the cell nearest to `value` to its nearest neighbour.

    A tie that stands alone says nothing of that, so its step follows those beyond the gap.
    """
    i, step = _nearest(cells, size, value), np.inf
    for side in (-1, 1):
        own = gap_after(cells, size, i - (side < 0))
        beyond = WIDER_THAN_A_STEP * gap_after(cells, size, i - (side < 0) + side)
        own = beyond if beyond < own and cells.counts[i] > 1 and cells.squares[i] == 0 else own
        step = own if own < step else step
    return step
