"""Kolmogorov's distance between a group's rows and the mixture that is reported for them."""

from ..compiler.jit import helper, inlined
from ..compiler.shuffles import largest, running_total
from ..compiler.simd import WIDE, Mask, Vector, doubles, lane, like, maximum, singles, where
from ..compiler.simd import load_wide as load
from ..compiler.simd import splat_wide as splat
from ..compiler.simd import wide_lane_numbers as lane_numbers
from ..model.mixture import Mixture
from ..model.normal import below_scores, standard_scores
from ..summary.cells import Cells
from ..summary.ranges import Part, first_above, rows_in

_NO_SPREAD = 1e-300


@inlined
def _gap(m: Mixture, x: Vector, through: Vector, share: Vector, is_exact: Mask) -> Vector:
    """At cells with these shares of the rows, and these cumulative shares, both in singles."""
    if m.std1 == 0 or m.std2 == 0:
        is_exact &= ~(((x == m.mean1) & (m.std1 == 0)) | ((x == m.mean2) & (m.std2 == 0)))
    m = Mixture(m[0], m[1], max(m.std1, _NO_SPREAD), m[3], m[4], max(m.std2, _NO_SPREAD))
    z1, z2 = standard_scores(m, x)
    fitted = below_scores(m, singles(z1), singles(z2))
    return abs(through - 0.5 * share - fitted) + where(is_exact, 0.5 * share, 0.0)


@helper
def misfit(
    cells: Cells, start: int, stop: int, before: float, n: float, m: Mixture, mass: Part
) -> float:
    """Of n rows, some come before a range of cells, and a point mass may have been taken out."""
    below, over, worst = before / n, 1 / n, singles(splat(0.0))
    if mass.rows:
        rows = (
            rows_in(cells, start, first_above(cells, start, stop, mass.mean)) + mass.rows + before
        )
        worst = _gap(
            m,
            splat(mass.mean),
            like(worst, rows * over),
            like(worst, mass.rows * over),
            worst == 0.0,
        )
    for i in range(start, stop, WIDE):
        used, x = lane_numbers() < stop - i, load(cells.means, i)
        share = where(used, singles(load(cells.counts, i) * over), 0.0)
        within = running_total(share)
        through, below = within + below, below + lane(within, WIDE - 1)
        through = where(x > mass.mean, through + mass.rows * over, through)
        gap = _gap(m, x, through, share, load(cells.squares, i) == 0.0)
        worst = where(used, maximum(gap, worst), worst)
    return largest(doubles(worst))
