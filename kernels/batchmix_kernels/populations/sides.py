"""The main cut of a group that has several populations, and the rows on each side of it."""

import math
from typing import NamedTuple

from ..compiler.jit import helper
from ..compiler.simd import Pointer
from ..summary.cells import Cells
from ..summary.ranges import NOTHING, Part, cell_past, first_above, part_of, pooled, rows_in
from .set_aside import ABOVE, BELOW, MASS, ROWS, noted
from .valleys import LEAST_VARIANCE_BETWEEN
from .verdict import COUNT, CUTS, DEPTHS, add_cut
from .wild_values import CORE_TAIL, tame_range

# A point mass with this share of the rows is too common to be a fill value.
_TOO_COMMON_FOR_A_FILL = 1 / 3
# In choosing the main cut, the rows in this share at each end count as lying at its edge.
_CLIPPED = 0.02
# A point mass is clear of the rest by this many widths of its flank, from the core to the quartile.
_FLANKS = 1.5


class Populated(NamedTuple):
    """The rows that belong to populations: a range of cells, and any point mass or piles."""

    start: int
    stop: int
    mass: Part
    below: Part
    above: Part


@helper
def lies_apart(cells: Cells, size: int, rest: Part, mass: Part) -> bool:
    """Whether a point mass is clear of the rest, and large or far enough to matter."""
    is_low = mass.mean < rest.mean
    first, last = (0, size - 1) if is_low else (size - 1, 0)
    edge = cells.means[cell_past(cells, first, last, CORE_TAIL * rest.rows)]
    quartile = cells.means[cell_past(cells, first, last, 0.25 * rest.rows)]
    is_clear = (edge - mass.mean if is_low else mass.mean - edge) > _FLANKS * abs(quartile - edge)
    balance = math.sqrt(mass.rows * rest.rows) / (mass.rows + rest.rows)
    return (
        is_clear
        and balance * abs(mass.mean - rest.mean) >= math.sqrt(LEAST_VARIANCE_BETWEEN) * rest.std
    )


@helper
def large_mass(kept: float, notes: Pointer) -> Part:
    mass = Part(noted(notes, MASS).rows, noted(notes, MASS).mean, 0.0)
    return mass if mass.rows >= _TOO_COMMON_FOR_A_FILL * (kept + notes[ROWS]) else NOTHING


@helper
def returning_mass(cells: Cells, size: int, kept: Part, notes: Pointer, verdict: Pointer) -> Part:
    """Beside several populations, only a large point mass comes back; with a cut, if apart."""
    mass = large_mass(kept.rows, notes)
    if mass.rows > 0 and lies_apart(cells, size, kept, mass):
        place = first_above(cells, 0, size, mass.mean)
        nearest = cells.means[min(place, size - 1) if mass.mean < kept.mean else max(place - 1, 0)]
        add_cut(verdict, 0.5 * mass.mean + 0.5 * nearest, 1.0)
    return mass


@helper
def populated(cells: Cells, size: int, notes: Pointer, verdict: Pointer, mass: Part) -> Populated:
    """The outermost populations may have wild values of their own."""
    first = first_above(cells, 0, size, verdict[CUTS])
    last = first_above(cells, 0, size, verdict[CUTS + int(verdict[COUNT]) - 1])
    start = tame_range(cells, 0, first, rows_in(cells, 0, first))[0] if first else 0
    stop = tame_range(cells, last, size, rows_in(cells, last, size))[1] if last < size else size
    return Populated(start, stop, mass, noted(notes, BELOW), noted(notes, ABOVE))


@helper
def between(cells: Cells, rows: Populated, low: float, high: float) -> Part:
    """The rows above one cut and up to another."""
    start = first_above(cells, rows.start, rows.stop, low)
    part = part_of(cells, start, first_above(cells, start, rows.stop, high))
    for other in (rows.mass, rows.below, rows.above):
        part = pooled(part, other) if low < other.mean <= high else part
    return part


@helper
def main_cut(cells: Cells, rows: Populated, n: float, verdict: Pointer) -> tuple[float, float]:
    """The cut with the most variance between its sides, as Otsu's, and its depth."""
    least = cells.means[cell_past(cells, rows.start, rows.stop - 1, _CLIPPED * n)]
    most = cells.means[cell_past(cells, rows.stop - 1, rows.start, _CLIPPED * n)]
    if rows.mass.rows:
        least, most = min(least, rows.mass.mean), max(most, rows.mass.mean)
    best, chosen = -1.0, 0
    for k in range(int(verdict[COUNT]) if verdict[COUNT] > 1 else 0):
        low = between(cells, rows, -math.inf, verdict[CUTS + k])
        high = between(cells, rows, verdict[CUTS + k], math.inf)
        distance = min(max(high.mean, least), most) - min(max(low.mean, least), most)
        if math.sqrt(low.rows * high.rows) * distance > best:
            best, chosen = math.sqrt(low.rows * high.rows) * distance, k
    return verdict[CUTS + chosen], verdict[DEPTHS + chosen]
