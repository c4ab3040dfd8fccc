"""A histogram's bins, pooled into blocks until every step between two of them is significant."""

import math

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.memory import as_integers, stack
from ..compiler.simd import LANES, lane_numbers, largest, load, splat, store, total, where
from ..model.normal import share_below
from .bins import ROOM, Histogram

# The chi-squared of a step that stands: about that of a 1% test.
_SIGNIFICANT_STEP = 7.0
_QUARTILE_RANGE = 1.349


@inlined
def rows_of(blocks: Histogram, start: int, stop: int) -> float:
    """An empty gap counts as one row, as it lies between two."""
    return max(blocks.below[stop] - blocks.below[start], 1.0)


@inlined
def density(blocks: Histogram, k: int) -> float:
    return rows_of(blocks, k, k + 1) / (blocks.edges[k + 1] - blocks.edges[k])


@inlined
def middle(blocks: Histogram, k: int) -> float:
    return 0.5 * blocks.edges[k] + 0.5 * blocks.edges[k + 1]


@helper
def rise(blocks: Histogram, j: int, start: int, stop: int) -> float:
    """The deviance of the step from a block up to a run of others; 0 if it is a step down."""
    a, b = rows_of(blocks, j, j + 1), rows_of(blocks, start, stop)
    u, v = blocks.edges[j + 1] - blocks.edges[j], blocks.edges[stop] - blocks.edges[start]
    if not (b * u > a * v and v > 0):
        return 0.0
    joint = (u + v) / (a + b)
    return 2 * (a * math.log(a / u * joint) + b * math.log(b / v * joint))


@inlined
def _step_at(blocks: Histogram, before: int, k: int, after: int) -> float:
    """Freeman and Tukey's statistic, which is near the deviance and needs no logarithm."""
    a, b = rows_of(blocks, before, k), rows_of(blocks, k, after)
    share = (blocks.edges[k] - blocks.edges[before]) / (blocks.edges[after] - blocks.edges[before])
    a, b = a * (1 - share), b * share
    return 4 * (a + b - 2 * math.sqrt(a * b)) if 0 < share < 1 else 0.0


@helper
def pool(blocks: Histogram, count: int) -> int:
    """Remove the least significant edge, again and again. Counts the blocks that are left."""
    steps = stack(ROOM)
    before, after = as_integers(stack(ROOM)), as_integers(stack(ROOM))
    store(steps, count, splat(np.inf))
    steps[0], before[count], after[0] = np.inf, count - 1, 1
    for k in range(1, count):
        steps[k], before[k], after[k] = _step_at(blocks, k - 1, k, k + 1), k - 1, k + 1
    while True:
        least, places = splat(_SIGNIFICANT_STEP), splat(0.0)
        for k in range(0, count, LANES):
            trial = load(steps, k)
            least, places = where(trial < least, (trial, lane_numbers() + k), (least, places))
        weakest = int(largest(where(least == -largest(-least), places, 0.0)))
        if weakest == 0:
            break
        j, k, steps[weakest] = before[weakest], after[weakest], np.inf
        after[j], before[k] = k, j
        steps[j] = _step_at(blocks, before[j], j, k) if j > 0 else np.inf
        steps[k] = _step_at(blocks, j, k, after[k]) if k < count else np.inf
    k = left = 0
    while k < count:
        k, left = after[k], left + 1
        blocks.edges[left], blocks.below[left] = blocks.edges[k], blocks.below[k]
        blocks.cells[left] = blocks.cells[k]
    return left


@helper
def quartiles(blocks: Histogram, start: int, stop: int) -> tuple[float, float]:
    """The median of some blocks, and their spread by the interquartile range."""
    found, k = stack(LANES), start
    for quarter in range(1, 4):
        rank = blocks.below[start] + 0.25 * quarter * (blocks.below[stop] - blocks.below[start])
        while k < stop - 1 and blocks.below[k + 1] <= rank:
            k += 1
        found[quarter] = blocks.edges[k] + (rank - blocks.below[k]) / density(blocks, k)
    return found[2], (found[3] - found[1]) / _QUARTILE_RANGE


@helper
def blurred(blocks: Histogram, start: int, stop: int, x: float, blur: float) -> float:
    height = splat(0.0)
    for k in range(start, stop, LANES):
        low, high = load(blocks.edges, k), load(blocks.edges, k + 1)
        share = share_below((high - x) / blur) - share_below((low - x) / blur)
        rows = load(blocks.below, k + 1) - load(blocks.below, k)
        height += where(lane_numbers() < stop - k, rows * share / (high - low), 0.0)
    return total(height)


@helper
def densest(blocks: Histogram, start: int, stop: int) -> int:
    peak = start
    for k in range(start + 1, stop):
        peak = k if density(blocks, k) > density(blocks, peak) else peak
    return peak
