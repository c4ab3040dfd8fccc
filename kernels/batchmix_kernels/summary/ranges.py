"""Totals, quantiles and moments of a range of a sketch's cells."""

import math
from typing import NamedTuple

from ..compiler.jit import helper, inlined
from ..compiler.memory import opaque, stack
from ..compiler.shuffles import running_total, swap_lanes, total
from ..compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    count_lanes,
    lane_numbers,
    load,
    load_wide,
    splat,
    store,
    where,
    wide_lane_numbers,
)
from .cells import Cells


class Part(NamedTuple):
    """Some of a group's rows."""

    rows: float
    mean: float
    std: float


NOTHING = Part(0.0, 0.0, 0.0)
_REVERSED = WIDE - 1


@helper
def rows_in(cells: Cells, start: int, stop: int) -> float:
    rows = splat(0.0)
    for i in range(start, stop, LANES):
        rows += where(lane_numbers() < stop - i, load(cells.counts, i), 0.0)
    return total(rows)


@inlined
def take_rows(cells: Cells, edge: int, stop: int, rows: float) -> tuple[int, float]:
    """Move an edge between cells towards `stop` until it has passed so many rows.

    Returns the new edge, and the rows passed.
    """
    side, passed, sums = 1 if stop > edge else -1, 0.0, stack(WIDE)
    while edge != stop and passed < rows:
        counts = (
            load_wide(cells.counts, edge)
            if side > 0
            else swap_lanes(load_wide(cells.counts, edge - WIDE), _REVERSED)
        )
        through = running_total(counts) + passed
        steps = 1 + count_lanes(
            (through < rows) & (wide_lane_numbers() < min(abs(stop - edge), WIDE) - 1)
        )
        store(sums, 0, through)
        edge, passed = edge + side * steps, sums[steps - 1]
    return edge, passed


@helper
def cell_past(cells: Cells, first: int, last: int, rows: float) -> int:
    """The cell reached after so many rows, walking from `first` towards `last`."""
    step = 1 if last > first else -1
    while first != last and cells.counts[first] <= rows:
        rows, first = rows - cells.counts[first], first + step
    return first


@inlined
def first_above(cells: Cells, start: int, stop: int, value: float) -> int:
    return first_past(cells.means, start, stop, value)


@helper
def first_past(rising: Pointer, start: int, stop: int, value: float) -> int:
    """Or `stop`, if nothing in the range is above the value."""
    count = stop - start
    while count > WIDE:  # No branch could be predicted.
        half = count >> 1
        start, count = (
            start + half * opaque(not rising[start + half - 1] > value),
            count - half,
        )
    return start + count_lanes(~(load_wide(rising, start) > value) & (wide_lane_numbers() < count))


@helper
def part_of(cells: Cells, start: int, stop: int) -> Part:
    if stop <= start:
        return NOTHING
    # In units of the range, so that squares stay finite.
    origin, unit = cells.means[start], 0.5 * cells.means[stop - 1] - 0.5 * cells.means[start]
    unit = unit if unit > 1e-300 else 1.0
    over, zero = 1 / unit, splat(0.0)
    rows = offset = squares = zero
    for i in range(start, stop, LANES):
        count, d = load(cells.counts, i), (0.5 * load(cells.means, i) - 0.5 * origin) * over
        rows, offset = where(
            lane_numbers() < stop - i, (rows + count, offset + count * d), (rows, offset)
        )
    half_way = unit * (total(offset) / total(rows))
    mean = origin + half_way + half_way
    for i in range(start, stop, LANES):
        d = (0.5 * load(cells.means, i) - 0.5 * mean) * (2 * over)
        own = load(cells.counts, i) * d * d + load(cells.squares, i) * over * over
        squares += where(lane_numbers() < stop - i, own, 0.0)
    return Part(total(rows), mean, unit * math.sqrt(total(squares) / total(rows)))


@helper
def pooled(a: Part, b: Part) -> Part:
    if a.rows == 0 or b.rows == 0:
        return b if a.rows == 0 else a
    rows = a.rows + b.rows
    p, q = a.rows / rows, b.rows / rows
    within = math.hypot(math.sqrt(p) * a.std, math.sqrt(q) * b.std)
    between = 2 * math.sqrt(p * q) * (0.5 * a.mean - 0.5 * b.mean)
    return Part(rows, p * a.mean + q * b.mean, math.hypot(within, between))
