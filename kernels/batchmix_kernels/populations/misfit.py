"""Kolmogorov's distance between a group's rows and the mixture that is reported for them."""

from ..compiler.jit import helper, inlined
from ..compiler.simd import (
    LANES,
    Mask,
    Vector,
    lane,
    lane_numbers,
    largest,
    load,
    maximum,
    running_total,
    splat,
    where,
)
from ..model.mixture import Mixture
from ..model.normal import mixture_below
from ..summary.cells import Cells
from ..summary.ranges import Part, first_above, rows_in

_NO_SPREAD = 1e-300


@inlined
def _gap(m: Mixture, x: Vector, through: Vector, share: Vector, is_exact: Mask) -> Vector:
    """At cells with these shares of the rows, and these cumulative shares."""
    on_point_mass = ((x == m.mean1) & (m.std1 == 0)) | ((x == m.mean2) & (m.std2 == 0))
    m = Mixture(m[0], m[1], max(m.std1, _NO_SPREAD), m[3], m[4], max(m.std2, _NO_SPREAD))
    jump = where(is_exact & ~on_point_mass, 0.5 * share, 0.0)
    return abs(through - 0.5 * share - mixture_below(m, x)) + jump


@helper
def misfit(
    cells: Cells, start: int, stop: int, before: float, n: float, m: Mixture, mass: Part
) -> float:
    """Of n rows, some come before a range of cells, and a point mass may have been taken out."""
    below, over, worst = before / n, 1 / n, splat(0.0)
    if mass.rows:
        rows = (
            rows_in(cells, start, first_above(cells, start, stop, mass.mean)) + mass.rows + before
        )
        worst = _gap(m, splat(mass.mean), splat(rows * over), splat(mass.rows * over), worst == 0.0)
    for i in range(start, stop, LANES):
        used, x = lane_numbers() < stop - i, load(cells.means, i)
        share = where(used, load(cells.counts, i) * over, 0.0)
        through = running_total(share) + below
        below = lane(through, LANES - 1)
        through += where(x > mass.mean, mass.rows * over, 0.0)
        gap = _gap(m, x, through, share, load(cells.squares, i) == 0.0)
        worst = where(used, maximum(gap, worst), worst)
    return largest(worst)
