"""Valleys in a histogram, whatever the shape of its peaks.

A block that is lower than both of its neighbours is a valley if it is significantly so, if its
sides differ enough to matter, and if it survives a blur.
"""

import math

from ..compiler.jit import helper, inlined
from ..compiler.memory import stack
from ..compiler.simd import Pointer
from ..inference.describe import SIGNIFICANCE
from ..model.mixture import MIN_ROWS
from .bins import ROOM, Histogram
from .blocks import blurred, densest, density, middle, quartiles, rise, rows_of

MAX_CUTS = 15
# The variance between two populations is at least this share of that within them.
LEAST_VARIANCE_BETWEEN = 0.02
# For Bonferroni's correction: a valley needs a rise on both sides, so few bins could hold one.
_TESTS_PER_BIN = 0.25
# The blur, in spreads of a typical row's side; and the depth that must be left after it.
_BLUR, _COMB_BLUR, _LEAST_DEPTH = 0.35, 0.6, 0.15
# A comb, from heaping or from the steps of a meter, has more peaks than this, or more heaps.
_MOST_PEAKS, _MOST_HEAPS = 8, 1
# A valley's floor reaches this far up its sides, and the cut stays this far from its ends.
_FLOOR, _MARGIN = 0.2, 0.3


@helper
def is_comb(blocks: Histogram, count: int) -> bool:
    peaks = heaps = 0
    for k in range(1, count - 1):
        if density(blocks, k) > max(density(blocks, k - 1), density(blocks, k + 1)):
            peaks, heaps = peaks + 1, heaps + (blocks.cells[k + 1] - blocks.cells[k] == 1)
    return peaks > _MOST_PEAKS or heaps > _MOST_HEAPS


@helper
def _strength(blocks: Histogram, start: int, valley: int, stop: int) -> float:
    """The deviance of the valley against the weaker of its sides."""
    left = right = 0.0
    for k in range(start, valley):
        left = max(left, rise(blocks, valley, k, k + 1), rise(blocks, valley, k, valley))
    for k in range(valley + 2, stop + 1):
        right = max(right, rise(blocks, valley, k - 1, k), rise(blocks, valley, valley + 1, k))
    return min(left, right)


@helper
def _worth(blocks: Histogram, start: int, valley: int, stop: int, blur: float) -> float:
    """The root of the sum of squares between the sides of a valley; 0 if it is not one."""
    left, right = rows_of(blocks, start, valley), rows_of(blocks, valley + 1, stop)
    low, low_spread = quartiles(blocks, start, valley)
    high, high_spread = quartiles(blocks, valley + 1, stop)
    share = left / (left + right)
    between = math.sqrt(share * (1 - share)) * (high - low)
    least = math.sqrt(LEAST_VARIANCE_BETWEEN) * quartiles(blocks, start, stop)[1]
    if min(left, right) < MIN_ROWS or between < least:
        return 0.0
    blur *= low_spread * (high_spread / low_spread) ** (1 - share)
    peaks = math.inf
    for first, last, median in ((start, valley, low), (valley + 1, stop, high)):
        at_peak = blurred(blocks, start, stop, middle(blocks, densest(blocks, first, last)), blur)
        peaks = min(peaks, max(at_peak, blurred(blocks, start, stop, median, blur)))
    survives = (
        blurred(blocks, start, stop, middle(blocks, valley), blur) < (1 - _LEAST_DEPTH) * peaks
    )
    return between * math.sqrt(left + right) if survives else 0.0


@helper
def _cut_and_depth(blocks: Histogram, start: int, valley: int, stop: int) -> tuple[float, float]:
    """The cut lies on the valley's floor, nearer to the narrower side."""
    low, high = densest(blocks, start, valley), densest(blocks, valley + 1, stop)
    peak, bottom = min(density(blocks, low), density(blocks, high)), density(blocks, valley)
    ceiling, first, last = bottom + _FLOOR * (peak - bottom), valley, valley
    while first > low and density(blocks, first - 1) < ceiling:
        first -= 1
    while last < high and density(blocks, last + 1) < ceiling:
        last += 1
    spreads = quartiles(blocks, start, valley)[1], quartiles(blocks, valley + 1, stop)[1]
    share = min(max(spreads[0] / (spreads[0] + spreads[1]), _MARGIN), 1 - _MARGIN)
    is_empty = blocks.below[valley + 1] == blocks.below[valley]
    cut = (1 - share) * blocks.edges[first] + share * blocks.edges[last + 1]
    return cut, 1.0 if is_empty else 1 - bottom / peak


@inlined
def _next_taken(taken: Pointer, k: int, count: int) -> int:
    k += 1
    while k < count and not taken[k]:
        k += 1
    return k


@helper
def find_valleys(
    blocks: Histogram, count: int, bins: int, cuts: Pointer, depths: Pointer
) -> tuple[int, float]:
    """Write the valleys in rising order. Returns their number, and a p-value for the clearest.

    The one that matters most is taken first, and the others are judged within its sides.
    """
    taken, found, p = stack(ROOM), 0, 1.0
    blur = _COMB_BLUR if is_comb(blocks, count) else _BLUR
    for k in range(count):
        taken[k] = 0.0
    while found < MAX_CUTS:
        best, most, start, p_best = -1, 0.0, 0, 1.0
        for k in range(1, count - 1):
            start = k + 1 if taken[k] else start
            if taken[k] or not density(blocks, k) < min(
                density(blocks, k - 1), density(blocks, k + 1)
            ):
                continue
            stop = _next_taken(taken, k, count)
            p_here = bins * _TESTS_PER_BIN * math.exp(-0.5 * _strength(blocks, start, k, stop))
            worth = _worth(blocks, start, k, stop, blur) if p_here < SIGNIFICANCE else 0.0
            if worth > most:
                best, most, p_best = k, worth, p_here
        if best < 0:
            break
        taken[best], found, p = 1.0, found + 1, min(p, p_best)

    start, k = 0, _next_taken(taken, 0, count)
    for place in range(found):
        stop = _next_taken(taken, k, count)
        cuts[place], depths[place] = _cut_and_depth(blocks, start, k, stop)
        start, k = k + 1, stop
    return found, p
