"""A group's cumulative count, as a line through knots. Its slope is the density."""

import math
from typing import NamedTuple

from ..compiler.jit import helper, inlined
from ..compiler.memory import copy
from ..compiler.simd import LANES, Pointer, lane_numbers, load, maximum, minimum, store, where
from ..summary.cells import WIDER_THAN_A_STEP, Cells
from ..summary.ranges import first_past
from .constants import PILE_LENGTH


class Knots(NamedTuple):
    edges: Pointer
    logs: Pointer  # Of the edges, where the log axis is used.
    below: Pointer  # The rows below each edge.


class Axis(NamedTuple):
    """Some of the knots, with their edges on one axis."""

    edges: Pointer
    below: Pointer
    first: int
    last: int
    has_ties: bool  # Otherwise each row is a knot.


@inlined
def between_knots(xs: Pointer, ys: Pointer, k: int, x: float) -> float:
    share = (x - xs[k]) / (xs[k + 1] - xs[k]) if xs[k + 1] > xs[k] else 0.0
    return ys[k] + min(max(share, 0.0), 1.0) * (ys[k + 1] - ys[k])


@helper
def interpolate(xs: Pointer, ys: Pointer, first: int, last: int, x: float) -> float:
    """Level beyond the first and the last."""
    return between_knots(xs, ys, first_past(xs, first + 1, last, x) - 1, x)


@inlined
def _append(knots: Knots, count: int, edge: float, below: float) -> int:
    """Unless it does not rise."""
    knots.edges[count], knots.below[count] = edge, below
    return count + (
        count == 0 or (edge > knots.edges[count - 1] and below > knots.below[count - 1] + 1e-9)
    )


@helper
def lay_rows(cells: Cells, size: int, knots: Knots) -> int:
    """A knot on each row, for a group with no ties."""
    copy(cells.means, knots.edges, size)
    for i in range(0, size, LANES):
        store(knots.below, i, lane_numbers() + (i + 0.5))
    return size


@helper
def _stretches(cells: Cells, size: int, lows: Pointer, highs: Pointer) -> None:
    """Each value covers half the way to its neighbours, but does not reach across a gap.

    A cell with a spread is taken to be evenly filled, so that cells of unlike widths meet truly.
    """
    x = cells.means
    for i in range(0, size, LANES):  # For now, each cell's half width.
        store(highs, i, math.sqrt(3.0 * load(cells.squares, i) / load(cells.counts, i)))
    for i in range(0, size - 1, LANES):
        own, following = load(x, i), load(x, i + 1)
        gap, before, after = following - own, own - load(x, i - 1), load(x, i + 2) - following
        before, after = (
            where(lane_numbers() > -i, before, after),
            where(lane_numbers() < size - 2 - i, after, before),
        )
        half, next_half = load(highs, i), load(highs, i + 1)
        shift = minimum(maximum(0.5 * (half - next_half), -0.45 * gap), 0.45 * gap)
        up = minimum(0.5 * gap + shift, maximum(0.5 * WIDER_THAN_A_STEP * before, 1.2 * half))
        down = minimum(0.5 * gap - shift, maximum(0.5 * WIDER_THAN_A_STEP * after, 1.2 * next_half))
        store(highs, i, own + up)
        store(lows, i + 1, following - down)
    lows[0], highs[size - 1] = (
        x[0] - (highs[0] - x[0]),
        x[size - 1] + (x[size - 1] - lows[size - 1]),
    )


@helper
def lay_ties(cells: Cells, size: int, knots: Knots, spare: Knots) -> int:
    """The rows of a tie are evenly spaced over its stretch, with a knot on the first and last."""
    lows, highs, through = spare.edges, spare.logs, 0.0
    _stretches(cells, size, lows, highs)
    for i in range(0, size, LANES):
        rows, low, high = load(cells.counts, i), load(lows, i), load(highs, i)
        inset = (high - low) * (0.5 / rows)
        store(lows, i, where(rows > 1.0, low + inset, load(cells.means, i)))
        store(highs, i, where(rows > 1.0, high - inset, load(cells.means, i)))
    for i in range(size):
        rows, half = cells.counts[i], 0.5 * cells.counts[i] if cells.counts[i] < 1 else 0.5
        knots.edges[2 * i], knots.below[2 * i], through = lows[i], through + half, through + rows
        knots.edges[2 * i + 1], knots.below[2 * i + 1] = highs[i], through - half
    return 2 * size


@helper
def level_heaps(
    cells: Cells, size: int, widths: Pointer, old: Knots, count: int, new: Knots
) -> int:
    """Make the line straight across each heap's stretch, as if all its rows had been rounded."""
    used, k, end = 0, 0, -math.inf
    for i in range(size):
        if widths[i] > 0 and cells.means[i] > end:
            low, end = cells.means[i] - 0.5 * widths[i], cells.means[i] + 0.5 * widths[i]
            while k < count and old.edges[k] < end:
                used = (
                    _append(new, used, old.edges[k], old.below[k]) if old.edges[k] < low else used
                )
                k += 1
            while used and new.edges[used - 1] > low + 0.1 * widths[i]:  # Those of finer heaps.
                used -= 1
            for edge in (low, end):
                used = _append(
                    new, used, edge, interpolate(old.edges, old.below, 0, count - 1, edge)
                )
    for rest in range(k, count):
        used = _append(new, used, old.edges[rest], old.below[rest])
    return used


@helper
def spread_piles(
    edges: Pointer, below: Pointer, first: int, last: int, piles: tuple[bool, bool]
) -> None:
    """A pile is the tail beyond a limit, so clipping makes no valley but a population can."""
    low, high = edges[first], edges[last]
    # The last tenth of the other rows may be a tail of any length.
    if piles[0]:
        rows = min(below[first + 1] - below[first], 0.9 * (below[last] - below[first + 1]))
        inwards = interpolate(below, edges, first, last, below[first + 1] + rows) - edges[first + 1]
        low = edges[first + 1] - PILE_LENGTH * inwards
    if piles[1]:
        rows = min(below[last] - below[last - 1], 0.9 * (below[last - 1] - below[first]))
        inwards = edges[last - 1] - interpolate(below, edges, first, last, below[last - 1] - rows)
        high = edges[last - 1] + PILE_LENGTH * inwards
    edges[first], edges[last] = low, high
