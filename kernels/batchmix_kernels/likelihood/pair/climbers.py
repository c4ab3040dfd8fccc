"""The table of climbers: each is a column, and they are stored in tiles of `WIDE`.

In the search, eight neighbours share a group's coarse points. In the polish, each has its group's
fine points. Each group also has a column for its best optimum.
"""

import itertools

from ...compiler.jit import FloatsOut, inlined
from ...compiler.memory import at
from ...compiler.simd import WIDE, Pointer, Vector, store
from ...model.mixture import TILE_OF_MIXTURES, Mixture, store_mixtures

_FIELDS = iter(range(TILE_OF_MIXTURES, 2**10, WIDE))
# After the mixture's fields come the group's: where its points are, and whether each is one row;
# its rows; the origin and unit of its singles; and the least std. With 0, it may collapse instead.
START, LENGTH, ONE_ROW_EACH, ROWS, ORIGIN, UNIT, FLOOR = itertools.islice(_FIELDS, 7)
# Then the climb's: its most passes, its damping, the height that matters, and how it ended.
PASSES, DAMPING, TO_BEAT, LOG_LIKELIHOOD, OUTCOME = itertools.islice(_FIELDS, 5)
# An optimum also notes where the group's starts are, what the search gave its own, the weight of
# its narrower component (0 until a polish is recorded), and the widest gap between two cells.
STARTS, SEARCHED_TO, RECORDED, WIDEST_GAP, TILE = itertools.islice(_FIELDS, 5)
UNFINISHED, CONVERGED, COLLAPSED = 0.0, 1.0, 2.0


def room_for_climbers(count: int) -> int:
    return (count // WIDE + 1) * TILE


@inlined
def climber(table: FloatsOut, index: int) -> Pointer:
    return at(table, index // WIDE * TILE + index % WIDE)


@inlined
def end_climb(tile: Pointer, m: Mixture, log_likelihood: Vector, outcome: Vector) -> None:
    store_mixtures(tile, m)
    store(tile, LOG_LIKELIHOOD, log_likelihood)
    store(tile, OUTCOME, outcome)
