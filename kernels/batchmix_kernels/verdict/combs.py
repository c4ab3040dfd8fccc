"""Combs: many peaks at like distances, whose heights rise and fall as one population's would."""

import math

from ..compiler.jit import helper
from ..compiler.memory import stack
from ..summary.cells import WIDER_THAN_A_STEP, Cells
from ..summary.ranges import part_of
from .constants import COMB_GRID, COMB_HUMP, COMB_SMALL, COMB_TEETH
from .records import MOST_POPULATIONS, OwnCuts, Verdict, cells_of_population


@helper
def comb_spacing(
    cells: Cells, size: int, is_spiky: bool, verdict: Verdict, cuts: OwnCuts
) -> tuple[float, float]:
    """The usual distance between the teeth, or 0 for no comb; and the place of the tallest."""
    rows, centres, count, tallest = (
        stack(MOST_POPULATIONS),
        stack(MOST_POPULATIONS),
        verdict.cuts,
        0,
    )
    if count + 1 < COMB_TEETH:
        return 0.0, 0.0
    for k in range(count + 1):
        rows[k], centres[k], _ = part_of(cells, *cells_of_population(cells, size, verdict, cuts, k))
        tallest = k if rows[k] > rows[tallest] else tallest
    usual = math.inf  # The median distance, each with the weight of its lighter tooth.
    for k in range(count):
        distance, balance = centres[k + 1] - centres[k], 0.0
        for j in range(count):
            is_shorter = centres[j + 1] - centres[j] <= distance
            balance += min(rows[j], rows[j + 1]) * (1 if is_shorter else -1)
        usual = min(usual, distance) if balance > 0 else usual
    alike, small = 1, 0
    for k in range(count + 1):
        distance = centres[k + 1] - centres[k] if k < count else 0.0
        alike += distance < WIDER_THAN_A_STEP * usual and usual < WIDER_THAN_A_STEP * distance
        small += rows[k] < COMB_SMALL * rows[tallest]
    is_hump = max(rows[0], rows[count]) < COMB_SMALL * COMB_SMALL * rows[tallest]
    for side, first in ((1, 0), (-1, count)):
        most = 0.0
        for k in range(first, tallest, side):
            most = max(most, rows[k])
            is_hump &= rows[k] >= COMB_HUMP * most
    is_comb = alike >= COMB_TEETH and (is_hump or (is_spiky and 2 * small > count + 1))
    return usual if is_comb else 0.0, centres[tallest]


@helper
def blur(cells: Cells, size: int, spacing: float, origin: float, grid: Cells) -> int:
    """Share each value's rows between the two nearest points of a grid too coarse for the teeth."""
    step, count = COMB_GRID * spacing, 0
    for i in range(size):
        place = (cells.means[i] - origin) / step
        lower = place // 1.0
        for point, share in ((lower, 1 - (place - lower)), (lower + 1, place - lower)):
            mean, k = origin + step * point, count
            while k and grid.means[k - 1] >= mean:
                k -= 1
            if k == count and cells.counts[i] * share > 1e-9:
                grid.means[k], grid.counts[k], grid.squares[k], count = mean, 0.0, 0.0, count + 1
            if k < count:
                grid.counts[k] += cells.counts[i] * share
    return count
