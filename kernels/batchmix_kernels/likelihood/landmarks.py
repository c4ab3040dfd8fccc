"""Places in a sketch that even quantile bins would hide from the search: a gap, and a spike."""

from ..compiler.jit import helper, inlined
from ..compiler.memory import at
from ..compiler.simd import LANES, Pointer, Vector, lane, lane_numbers, load, splat, where
from ..summary.cells import Cells

# A window is compared with its surroundings, at two widths. These are cells on each side.
_SPIKE_REACHES = ((1, 8), (4, 20))
# The square of its excess in standard errors, which chance alone seldom reaches.
_SPIKE_SCORE = 9.0


@inlined
def _best_lane(scores: Vector, places: Vector) -> tuple[float, int]:
    best = 0
    for k in range(1, LANES):
        best = k if lane(scores, k) > lane(scores, best) else best
    return lane(scores, best), int(lane(places, best))


@helper
def after_widest_gap(cells: Cells, size: int) -> int:
    widest, after = splat(0.0), splat(1.0)
    for i in range(1, size, LANES):
        index, gaps = lane_numbers() + i, load(cells.means, i) - load(cells.means, i - 1)
        widest, after = where((gaps > widest) & (index < size), (gaps, index), (widest, after))
    return _best_lane(widest, after)[1]


@helper
def spike(cells: Cells, size: int, scratch: Pointer) -> tuple[int, int]:
    """The range of cells that holds most clearly more than its surroundings suggest, or (0, 0).

    It needs two floats of scratch for each cell, and a hundred or so more.
    """
    margin = _SPIKE_REACHES[-1][1]
    # Padded at both ends, so that every cell has surroundings.
    below, edges = at(scratch, margin), at(scratch, size + 3 * margin + 2 * LANES)
    running = 0.0
    for i in range(-margin, size + margin + LANES):
        below[i] = running
        running += cells.counts[i] if 0 <= i < size else 0.0
        edges[i] = (
            0.5 * cells.means[min(max(i - 1, 0), size - 1)]
            + 0.5 * cells.means[min(max(i, 0), size - 1)]
        )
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
