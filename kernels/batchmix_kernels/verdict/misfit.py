"""Kolmogorov's distance between a group's rows and the mixture that is reported for them."""

from ..compiler.jit import helper, inlined
from ..compiler.shuffles import largest, running_total
from ..compiler.simd import WIDE, Mask, Vector, doubles, lane, maximum, singles, where
from ..compiler.simd import load_wide as load
from ..compiler.simd import splat_wide as splat
from ..compiler.simd import wide_lane_numbers as lane_numbers
from ..model.mixture import Mixture
from ..model.normal import below_scores, standard_scores
from ..summary.cells import Cells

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
    cells: Cells, start: int, stop: int, before: float, n: float, has_ties: bool, m: Mixture
) -> float:
    """Of n rows, some come before a range of cells."""
    below, over, worst = before / n, 1 / n, singles(splat(0.0))
    for i in range(start, stop, WIDE):
        used, x = lane_numbers() < stop - i, load(cells.means, i)
        if has_ties:
            share, is_exact = (
                where(used, singles(load(cells.counts, i) * over), 0.0),
                load(cells.squares, i) == 0.0,
            )
            within = running_total(share)
        else:
            share, within, is_exact = (
                singles(splat(over)),
                singles((lane_numbers() + 1.0) * over),
                used,
            )
        through, below = within + below, below + lane(within, WIDE - 1)
        gap = _gap(m, x, through, share, is_exact)
        worst = where(used, maximum(gap, worst), worst)
    return largest(doubles(worst))
