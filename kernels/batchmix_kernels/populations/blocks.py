"""A histogram's bins, pooled into blocks until every step between two of them is significant."""

import math

import numpy as np

from ..compiler.jit import helper, inlined
from ..compiler.memory import stack
from ..compiler.shuffles import largest, store_chosen, total
from ..compiler.simd import (
    LANES,
    Vector,
    count_lanes,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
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
def _steps_at(blocks: Histogram, k: int) -> Vector:
    """Freeman and Tukey's statistic, which is near the deviance and needs no logarithm."""
    below, edge, start = load(blocks.below, k), load(blocks.edges, k), load(blocks.edges, k - 1)
    a, b = (
        maximum(below - load(blocks.below, k - 1), 1.0),
        maximum(load(blocks.below, k + 1) - below, 1.0),
    )
    share = (edge - start) / (load(blocks.edges, k + 1) - start)
    a, b = a * (1.0 - share), b * share
    return where(
        (share > 0.0) & (share < 1.0), minimum(4.0 * (a + b - 2.0 * math.sqrt(a * b)), np.inf), 0.0
    )


@helper
def pool(blocks: Histogram, count: int) -> int:
    """Remove the least significant edges, again and again. Counts the blocks that are left.

    Each round takes all that are nearly as weak as the weakest, and weaker than their neighbours.
    """
    steps = stack(ROOM)
    steps[0] = np.inf
    while True:
        least = splat(np.inf)
        for k in range(1, count + 2, LANES):
            found = where(lane_numbers() < count - k, _steps_at(blocks, k), np.inf)
            store(steps, k, found)
            least = minimum(found, least)
        weakest, left = -largest(-least), 1
        if not weakest < _SIGNIFICANT_STEP:
            return count
        most = min(2 * abs(weakest) + 1, _SIGNIFICANT_STEP)
        for k in range(1, count + 1, LANES):
            step = load(steps, k)
            goes = (step < most) & (step < load(steps, k - 1)) & (step <= load(steps, k + 1))
            stays = ~goes & (lane_numbers() <= count - k)
            store_chosen(blocks.edges, left, load(blocks.edges, k), stays)
            store_chosen(blocks.below, left, load(blocks.below, k), stays)
            store_chosen(blocks.cells, left, load(blocks.cells, k), stays)
            left += count_lanes(stays)
        count = left - 1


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
