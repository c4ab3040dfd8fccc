"""Point masses: components that are one value, where the likelihood of a normal has no maximum."""

import math

import numpy as np

from ..compiler.jit import helper
from ..inference.one_normal import one_normal_log_likelihood
from ..model.mixture import ISOLATED, MIN_ROWS, MIN_SHARE, Mixture
from ..summary.cells import Cells, first_at_least

_TIMES_ITS_NEIGHBOURS = 10.0


@helper
def describe_without(cells: Cells, size: int, skipped: int) -> tuple[float, float, float]:
    """The weight, mean and std of all cells but one: summed afresh, since a wild value swamps."""
    first, last = (1 if skipped == 0 else 0), (size - 2 if skipped == size - 1 else size - 1)
    origin, scale = cells.means[first], 0.5 * cells.means[last] - 0.5 * cells.means[first]
    scale = scale if scale > 0 else 1.0
    weight = offset = squares = 0.0
    for i in range(first, last + 1):
        count = 0.0 if i == skipped else cells.counts[i]
        weight = weight + count
        offset = offset + count * (0.5 * cells.means[i] - 0.5 * origin) / scale
    mean = origin + scale * (offset / weight) + scale * (offset / weight)
    for i in range(first, last + 1):
        d = (cells.means[i] - mean) / scale
        squares += (
            0.0 if i == skipped else cells.counts[i] * d * d + cells.squares[i] / scale / scale
        )
    return weight, mean, scale * math.sqrt(squares / weight)


@helper
def beside_the_rest(cells: Cells, size: int, index: int) -> Mixture:
    """The mixture of one cell's value, as component 1, and all the other rows."""
    weight, mean, std = describe_without(cells, size, index)
    n = weight + cells.counts[index]
    return Mixture(cells.counts[index] / n, cells.means[index], 0.0, weight / n, mean, std)


@helper
def point_mass(cells: Cells, size: int, n: float) -> int:
    """The index of the commonest value that is far commoner than its neighbours, or -1."""
    found, least = -1, max(MIN_SHARE * n, MIN_ROWS) * (1 - 1e-12)
    heavy = 0
    for i in range(size):
        heavy += cells.counts[i] >= least
    for i in range(size if heavy else 0):
        if cells.counts[i] >= least and cells.squares[i] == 0:
            before = cells.counts[i - 1] if i > 0 else 0.0
            after = cells.counts[i + 1] if i < size - 1 else 0.0
            if cells.counts[i] >= _TIMES_ITS_NEIGHBOURS * max(before, after):
                found, least = i, cells.counts[i]
    return found


@helper
def isolated_value(cells: Cells, size: int, n: float, std: float) -> tuple[int, float]:
    """The index of an extreme value far from the rest, or -1, and a log-likelihood to rank it by.

    That is the one it would have as a normal with the spread of the rest.
    """
    found, best = -1, -np.inf
    for index, neighbour in ((0, 1), (size - 1, size - 2)):
        gap, share = abs(cells.means[index] - cells.means[neighbour]), cells.counts[index] / n
        # The variance that this value accounts for, to rule most groups out without a pass.
        span = cells.means[size - 1] - cells.means[0]
        if ISOLATED * ISOLATED * (std * std - share * (1 - share) * span * span) > gap * gap:
            continue
        rest = beside_the_rest(cells, size, index)
        if gap > ISOLATED * rest.std2:
            labels = share * math.log(share) + rest.weight2 * math.log(rest.weight2)
            log_likelihood = one_normal_log_likelihood(n, rest.std2, 0.0) + n * (
                labels + 0.5 * share
            )
            if log_likelihood > best:
                found, best = index, log_likelihood
    return found, best


@helper
def step_near(cells: Cells, size: int, value: float) -> float:
    """The distance from the cell nearest to `value` to its nearest neighbour."""
    means = cells.means
    i = first_at_least(means, size, value)
    if i > 0 and value - means[i - 1] < means[i] - value:
        i -= 1
    before = means[i] - means[i - 1] if i > 0 else np.inf
    return min(before, means[i + 1] - means[i] if i < size - 1 else np.inf)
