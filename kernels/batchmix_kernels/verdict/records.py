"""What the stages of the verdict hand on: a record for each group, and one for each of its cuts."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..compiler.jit import FloatsOut, Ints, helper, inlined, records_of
from ..compiler.memory import at
from ..compiler.simd import Pointer
from ..summary.cells import CELL, Cells, occupied
from ..summary.ranges import first_above

MOST_CUTS = 15
MOST_POPULATIONS = MOST_CUTS + 1
NONE = -1

CUT = np.dtype(
    [
        ("place", float),
        ("low", float),  # The range of cuts that are as good.
        ("high", float),
        ("depth", float),
        ("p", float),
        ("basis", int),
        ("needs_logs", int),  # Whether its valley shows only on the log axis.
    ]
)
VERDICT = np.dtype(
    [
        ("has_ties", int),  # Otherwise each cell is one row.
        ("cuts", int),  # How many there are.
        ("main", int),  # Which of them is the threshold.
        ("p", float),  # The least p-value of the tests that gave no cut.
        ("set_aside", float),  # Rows that belong to no population.
        ("wild", float),  # Those of them that are wild values.
        ("mass", int),  # The cells of the two commonest point masses, or NONE.
        ("next_mass", int),
        ("narrow", int),  # A cell that may be a point mass or a narrow population, or NONE.
        ("normals_stand", int),  # Whether the two normals are the populations.
        ("low", float),  # The range of a cut that is forced.
        ("high", float),
    ]
)
Verdicts = Annotated[NDArray[np.void], records_of(VERDICT)]
Cuts = Annotated[NDArray[np.void], records_of(CUT, 2)]
# One group's record, and its cuts in rising order.
Verdict: TypeAlias = Any
OwnCuts: TypeAlias = Any


class Findings(NamedTuple):
    verdicts: Verdicts
    cuts: Cuts
    # For each cell of a group that has rows set aside, those that are not. See `column_of`.
    members: FloatsOut


@inlined
def column_of(columns: Any, offsets: Ints, group: int) -> Pointer:
    """A group's part of an array that has a number for each cell of some digests."""
    return at(columns, (offsets[group] - offsets[0]) // CELL)


@helper
def members_of(
    cells: Cells, size: int, members: Pointer, verdict: Verdict, room: Cells
) -> tuple[Cells, int]:
    """The cells of the rows that belong to a population."""
    if verdict.set_aside == 0:
        return cells, size
    return room, occupied(Cells(cells.means, members, cells.squares), size, room)


@helper
def cells_of_population(
    cells: Cells, size: int, verdict: Verdict, cuts: OwnCuts, k: int
) -> tuple[int, int]:
    """The range of cells between two cuts."""
    start = first_above(cells, 0, size, cuts[k - 1].place) if k > 0 else 0
    return start, first_above(cells, start, size, cuts[k].place) if k < verdict.cuts else size


@helper
def add_cut(
    verdict: Verdict, cuts: OwnCuts, places: tuple[float, ...], depth: float, p: float, basis: int
) -> int:
    """`places` are the cut and the ends of its range. There must be room. Returns its index."""
    k = verdict.cuts
    while k and cuts[k - 1].place > places[0]:
        cuts[k], k = cuts[k - 1], k - 1
    cut, verdict.cuts = cuts[k], verdict.cuts + 1
    cut.place, cut.low, cut.high = places
    cut.depth, cut.p, cut.basis, cut.needs_logs = depth, p, basis, 0
    return k


@helper
def remove_cut(verdict: Verdict, cuts: OwnCuts, k: int) -> None:
    verdict.cuts -= 1
    for later in range(k, verdict.cuts):
        cuts[later] = cuts[later + 1]
