"""Where a valley might be: a coarse bin that is sparser than two bins on each side of it."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.elementary import nearest_whole
from ..compiler.jit import helper, inlined
from ..compiler.memory import at
from ..compiler.shuffles import largest
from ..compiler.simd import (
    LANES,
    Pointer,
    lane_bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from .constants import DOUBT, MANY_ROWS
from .knots import Axis, interpolate

FEW_BINS, MANY_BINS = 32, 64
_ROOM = MANY_BINS + 2 * LANES
COARSE = 6 * _ROOM


class Coarse(NamedTuple):
    edges: Pointer
    below: Pointer
    peaks: Pointer  # The density of each two bins, with the doubt against it.
    up_to: Pointer  # The greatest of those up to each, and from each on.
    from_on: Pointer
    dips: Pointer  # For each bin, how many times denser its lower peak is.


class Dip(NamedTuple):
    left: int  # The coarse knots in the middle of its peaks.
    right: int
    height: float  # The lower peak's density; 0 for no dip.


@inlined
def coarse_at(memory: Pointer) -> Coarse:
    first = memory, at(memory, _ROOM), at(memory, 2 * _ROOM)
    return Coarse(*(first + (at(memory, 3 * _ROOM), at(memory, 4 * _ROOM), at(memory, 5 * _ROOM))))


@helper
def lay_bins(axis: Axis, coarse: Coarse) -> int:
    """Each bin has one row, and the other rows are shared out along a cubic from each end."""
    edges, below, first, last, has_ties = axis
    start, stop = below[first], below[last]
    count = int(min(stop - start + 1e-6, FEW_BINS if stop - start < MANY_ROWS else MANY_BINS))
    spare = 4 * (stop - start - count) / (count * count * count)
    for k in range(0, count + 1, LANES):
        step = lane_numbers() + k
        nearer = minimum(step, count - step)
        inwards = nearest_whole(nearer + spare * nearer * nearer * nearer - 0.001)
        store(coarse.below, k, where(2.0 * step <= count, start + inwards, stop - inwards))
    for k in range(0 if has_ties else count + 1):
        coarse.edges[k] = edges[int(coarse.below[k])]
    for k in range(count + 1 if has_ties else 0):
        coarse.edges[k] = interpolate(below, edges, first, last, coarse.below[k])
    return count


@helper
def find_dips(coarse: Coarse, count: int) -> bool:
    edges, below, peaks, up_to, from_on, dips = coarse
    for k in range(0, count - 1, LANES):
        root = math.sqrt(load(below, k + 2) - load(below, k)) - DOUBT
        store(peaks, k, root * root / (load(edges, k + 2) - load(edges, k)))
    left = right = 0.0
    for k in range(count - 1):
        left, right = (
            peaks[k] if peaks[k] > left else left,
            peaks[count - 2 - k] if peaks[count - 2 - k] > right else right,
        )
        up_to[k], from_on[count - 2 - k] = left, right
    found = 0
    for k in range(2, count - 2, LANES):
        root = math.sqrt(load(below, k + 1) - load(below, k)) + DOUBT
        height = minimum(load(up_to, k - 2), load(from_on, k + 1))
        ratio = height * (load(edges, k + 1) - load(edges, k)) / (root * root)
        is_dip = (ratio > 1.0) & (lane_numbers() < count - 2 - k)
        store(dips, k, where(is_dip, ratio, 0.0))
        found |= lane_bits(is_dip)
    return found != 0


@helper
def take_deepest_dip(coarse: Coarse, count: int) -> Dip:
    """And strike out all that lie between the same peaks."""
    _, _, peaks, up_to, from_on, dips = coarse
    most = splat(0.0)
    for k in range(2, count - 2, LANES):
        most = maximum(load(dips, k), most)
    deepest, place = largest(most), 2
    if not 1 < deepest < np.inf:
        return Dip(0, 0, 0.0)
    while dips[place] != deepest:
        place += 1
    heights, left, right = (up_to[place - 2], from_on[place + 1]), 0, count - 2
    for k in range(2, count - 2, LANES):
        is_same = (load(up_to, k - 2) == heights[0]) & (load(from_on, k + 1) == heights[1])
        store(dips, k, where(is_same, 0.0, load(dips, k)))
    while peaks[left] != heights[0]:
        left += 1
    while peaks[right] != heights[1]:
        right -= 1
    return Dip(left + 1, right + 1, min(heights[0], heights[1]))
