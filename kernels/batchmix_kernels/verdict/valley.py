"""The one test for a valley: a run of rows that is sparser than a peak on each side.

For one level of density, the best peak, valley and peak come from a single scan. Each lane of a
vector holds a level.
"""

from typing import NamedTuple

import numpy as np

from ..compiler.elementary import log
from ..compiler.jit import helper, inlined
from ..compiler.memory import bit_length, stack
from ..compiler.shuffles import largest
from ..compiler.simd import (
    LANES,
    Mask,
    Vector,
    lane,
    lane_bits,
    lane_numbers,
    maximum,
    minimum,
    splat,
    where,
)
from ..summary.ranges import first_past
from .constants import (
    FLOOR,
    LEAST_SIDE,
    LEVELS,
    PEAK_SHARE,
    RIPPLE,
    STRONGER_CAP,
    STRONGER_ROWS,
    STRONGER_WEIGHT,
    VALLEY_WIDTH,
)
from .dips import COARSE, Coarse, Dip, coarse_at, find_dips, lay_bins, take_deepest_dip
from .knots import Axis, interpolate

_FEWEST_GAPS = 5


class Point(NamedTuple):
    """On the cumulative count, in each lane. The difference of two is a run of rows."""

    edge: Vector
    below: Vector


class Valley(NamedTuple):
    evidence: float
    depth: float
    low: float  # The ends of its floor.
    high: float
    left: float  # The places of its peaks.
    right: float


@inlined
def _run(start: Point, stop: Point) -> tuple[Vector, Vector]:
    """Its rows and its width."""
    return stop.below - start.below, stop.edge - start.edge


@inlined
def _evidence(peak: tuple[Vector, Vector], floor: tuple[Vector, Vector]) -> Vector:
    """Poisson's deviance against one density for both, over the dispersion that ripples add."""
    (a, u), (b, v) = peak, floor
    joint = (u + v) / (a + b)
    deviance = a * log(minimum(a / u * joint, 1e300)) + b * log(maximum(b / v * joint, 1e-300))
    is_denser = (a * v > b * u) & (b > 0.0) & (u > 0.0)
    return where(is_denser, 2.0 * deviance / (1.0 + (2 * RIPPLE * RIPPLE) * a * b / (a + b)), 0.0)


@inlined
def _greatest_shortfall(axis: Axis, first: int, last: int, levels: Vector) -> tuple[Point, Point]:
    """The run between two knots that falls furthest short of each level."""
    origin, top, most = axis.edges[first], splat(-np.inf), splat(-1.0)
    rim = start = stop = Point(splat(0.0), splat(0.0))
    for k in range(first, last + 1):
        here = Point(splat(axis.edges[k]), splat(axis.below[k]))
        surplus = here.below - levels * (axis.edges[k] - origin)
        rim, top = where(surplus > top, here, rim), maximum(surplus, top)
        is_further, most = top - surplus > most, maximum(top - surplus, most)
        start, stop = where(is_further, rim, start), where(is_further, here, stop)
    return start, stop


@inlined
def _end_of_peak(coarse: Coarse, first: int, stop: int, side: int, levels: Vector) -> Point:
    """The coarse knot, going outwards, that leaves the most rows above each level."""
    origin, most, end = coarse.edges[first], splat(-np.inf), Point(splat(0.0), splat(0.0))
    for k in range(first, stop, side):
        surplus = side * coarse.below[k] - levels * (side * (coarse.edges[k] - origin))
        end = where(surplus > most, Point(splat(coarse.edges[k]), splat(coarse.below[k])), end)
        most = maximum(surplus, most)
    return end


@inlined
def _first_lane(chosen: Mask) -> int:
    bits = lane_bits(chosen)
    return bit_length(bits & -bits) - 1


@helper
def _measure(axis: Axis, coarse: Coarse, count: int, dip: Dip, needed: float) -> Valley:
    levels, (edges, below, first, last, _) = splat(0.0), axis
    for k in range(LANES):
        levels = where(lane_numbers() == k, dip.height * LEVELS[k], levels)
    after, before = int(coarse.below[dip.left]), int(coarse.below[dip.right])
    if axis.has_ties:
        after = first_past(below, first + 1, last, coarse.below[dip.left]) - 1
        before = first_past(below, after, last, coarse.below[dip.right] - 1e-9)
    start, stop = _greatest_shortfall(axis, after, before, levels)
    left = _run(_end_of_peak(coarse, dip.left - 1, -1, -1, levels), start)
    right = _run(stop, _end_of_peak(coarse, dip.right, count + 1, 1, levels))

    floor, sides = _run(start, stop), (start.below - below[first], below[last] - stop.below)
    is_valley = (floor[1] >= VALLEY_WIDTH * minimum(left[1], right[1])) & (
        minimum(sides[0], sides[1]) >= LEAST_SIDE - 1
    )
    shown = _evidence(left, floor), _evidence(right, floor)
    held = minimum(minimum(left[0] / sides[0], right[0] / sides[1]) * (1 / PEAK_SHARE), 1.0)
    weaker = where(
        is_valley & (minimum(shown[0], shown[1]) > 0.0), minimum(shown[0], shown[1]) * held, 0.0
    )
    best = _first_lane(weaker == largest(weaker))
    if not largest(weaker) > max(needed - STRONGER_WEIGHT * STRONGER_CAP, 0.0):
        return Valley((1 + STRONGER_WEIGHT) * largest(weaker), 0.0, 0.0, 0.0, 0.0, 0.0)  # About.

    if lane(shown[0], best) < lane(shown[1], best):
        rows = min(STRONGER_ROWS * lane(left[0], best), lane(sides[1], best))
        width = interpolate(below, edges, first, last, lane(stop.below, best) + rows) - lane(
            stop.edge, best
        )
    else:
        rows = min(STRONGER_ROWS * lane(right[0], best), lane(sides[0], best))
        width = lane(start.edge, best) - interpolate(
            below, edges, first, last, lane(start.below, best) - rows
        )
    stronger = min(lane(_evidence((splat(rows), splat(width)), floor), best), STRONGER_CAP)
    bottom, top = (
        lane(floor[0] / floor[1], best),
        lane(minimum(left[0] / left[1], right[0] / right[1]), best),
    )
    rim = _first_lane((levels >= bottom + FLOOR * (top - bottom)) & (floor[1] > 0.0))
    rim, evidence = rim if rim >= 0 else best, lane(weaker, best) + STRONGER_WEIGHT * stronger
    places = coarse.edges[dip.left], coarse.edges[dip.right]
    return Valley(
        evidence,
        1 - bottom / top,
        lane(start.edge, rim),
        lane(stop.edge, rim),
        places[0],
        places[1],
    )


@helper
def find_valley(axis: Axis, needed: float) -> Valley:
    """The deepest dip that has the evidence needed; or else the nearest miss."""
    best, coarse = Valley(0.0, 0.0, 0.0, 0.0, 0.0, 0.0), coarse_at(stack(COARSE))
    if (
        axis.last - axis.first < 3
        or not axis.below[axis.last] - axis.below[axis.first] >= _FEWEST_GAPS
    ):
        return best
    count = lay_bins(axis, coarse)
    if not find_dips(coarse, count):
        return best
    while best.evidence < needed:
        dip = take_deepest_dip(coarse, count)
        if dip.height == 0:
            break
        valley = _measure(axis, coarse, count, dip, needed)
        if valley.evidence > best.evidence:
            best = valley
    return best
