"""Places in a sketch that even quantile bins would hide from the search: a gap, and a spike."""

import math

from ...compiler.jit import helper, inlined
from ...compiler.memory import at
from ...compiler.shuffles import largest, running_total
from ...compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    Vector,
    lane,
    lane_numbers,
    load,
    load_wide,
    maximum,
    splat,
    splat_wide,
    store,
    where,
    wide_lane_numbers,
)
from ...summary.cells import Cells

# A window is compared with its surroundings, at two widths. These are cells on each side.
_SPIKE_REACHES = ((1, 8), (4, 20))
# The square of its excess in standard errors, which chance alone seldom reaches.
_SPIKE_SCORE = 9.0


@inlined
def _best_lane(scores: Vector, places: Vector) -> tuple[float, int]:
    """The highest score, and its first place."""
    best = largest(scores)
    return best, int(-largest(where(scores == best, -places, -math.inf)))


@helper
def after_widest_gap(cells: Cells, size: int) -> int:
    widest, after, index = splat_wide(0.0), splat_wide(1.0), wide_lane_numbers() + 1.0
    for i in range(1, size, WIDE):
        gaps = where(index < size, load_wide(cells.means, i) - load_wide(cells.means, i - 1), 0.0)
        after, widest, index = (
            where(gaps > widest, index, after),
            maximum(gaps, widest),
            index + WIDE,
        )
    return _best_lane(widest, after)[1]


@helper
def spike(cells: Cells, size: int, scratch: Pointer) -> tuple[int, int]:
    """The range of cells that holds most clearly more than its surroundings suggest, or (0, 0).

    It needs two floats of scratch for each cell, and a hundred or so more.
    """
    margin = _SPIKE_REACHES[-1][1]
    # Padded at both ends, so that every cell has surroundings.
    below, edges = at(scratch, margin), at(scratch, size + 3 * margin + 3 * LANES)
    running = splat(0.0)
    for i in range(0, size + margin + LANES, LANES):
        counts = where(lane_numbers() < size - i, load(cells.counts, min(i, size)), 0.0)
        running = running_total(counts) + lane(running, LANES - 1)
        store(below, i + 1, running)
    for i in range(1, size):
        edges[i] = 0.5 * cells.means[i - 1] + 0.5 * cells.means[i]
    for i in range(margin + 1):
        below[-i], edges[-i], edges[size + i] = 0.0, cells.means[0], cells.means[size - 1]
    found, to_beat = (0, 0), _SPIKE_SCORE
    for near, far in _SPIKE_REACHES:
        scores = places = splat(0.0)
        for i in range(near, size - near, LANES):
            rows = load(below, i + near + 1) - load(below, i - near)
            width = load(edges, i + near + 1) - load(edges, i - near)
            rows_around = load(below, i + far + 1) - load(below, i - far) - rows
            expected = (
                rows_around * width / (load(edges, i + far + 1) - load(edges, i - far) - width)
            )
            score = (rows - expected) * abs(rows - expected) / (rows + expected)
            place = lane_numbers() + i
            scores, places = where(
                (score > scores) & (place < size - near), (score, place), (scores, places)
            )
        highest, centre = _best_lane(scores, places)
        if highest > to_beat:
            found, to_beat = (centre - near, centre + near + 1), highest
    return found
