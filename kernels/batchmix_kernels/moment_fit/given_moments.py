"""Fits and solutions from moments that were computed elsewhere."""

import numpy as np

from ..compiler.jit import Floats, Ints, Matrix, MatrixOut
from ..inference.one_normal import standardise
from ..model import columns as c
from ..model.method import Model
from ..summary.digest import from_moments
from ..summary.moments import MOMENTS, SHIFT, TALLIES, WEIGHT
from .fit import admissible_solutions
from .method import fit_cumulants

# Moments of few distinct values lie on the edge of the possible, and rounding moves them across.
_TOLERANCE = 1e-9


@np.errstate(all="ignore")
def _standardised(moments: Matrix) -> tuple[MatrixOut, Matrix]:
    """As `standardise`, for (G, 6) moments; those that no distribution has are `invalid`."""
    sums = np.zeros((len(moments), MOMENTS))
    sums[:, WEIGHT], sums[:, SHIFT], sums[:, 2:7] = 1.0, moments[:, 0], moments[:, 1:]
    digests = from_moments(sums, np.zeros((len(moments), TALLIES)))
    fits, cumulants = standardise(digests, 0.0)

    # The Hankel matrix of the moments must be positive semidefinite; these are its last pivots.
    a, m4, m5, m6 = (moments[:, 2:] / moments[:, 1:2] ** (np.arange(3, 7) / 2)).T
    third = m4 - 1 - a * a + _TOLERANCE * m4
    fourth = m6 - a * a - m4 * m4 - (m5 - a - a * m4) ** 2 / third + _TOLERANCE * m6
    possible = ((third > 0) & (fourth >= 0)) | (moments[:, 1:] == 0).all(axis=1)
    invalid = ~(possible & np.isfinite(moments).all(axis=1))
    fits[:, invalid], cumulants[invalid] = np.nan, np.nan
    fits[c.STATUS, invalid] = c.INVALID
    return fits, cumulants


def fit_given(moments: Matrix, sizes: Floats, model: Model) -> MatrixOut:
    """The moment fits, on the scale of the moments. A size is NaN where it is unknown."""
    fits, cumulants = _standardised(moments)
    fits[c.N] = fits[c.TOTAL_WEIGHT] = sizes
    fits[c.STATUS, (sizes < model.min_count) & (fits[c.STATUS] != c.INVALID)] = c.TOO_FEW
    fit_cumulants(cumulants, fits, model)
    return fits


def all_solutions(moments: Matrix, system: int) -> tuple[Ints, Matrix, Floats]:
    """Each solution's input row, its column of fits, and its error in the moment left out."""
    fits, cumulants = _standardised(moments)
    return admissible_solutions(system, cumulants, fits)
