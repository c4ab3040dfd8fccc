"""Standard errors of a mixture and its threshold, from an information matrix.

Covariances are in a mixture's local units, with component 1 the low one.
"""

import numpy as np

from ..compiler.jit import Floats, MatrixOut
from ..model import columns as c
from ..model.method import Model
from ..model.mixture import MEAN1, MEAN2, ODDS, STD1

WEIGHTS, MEANS = [c.WEIGHT_LOW, c.WEIGHT_HIGH], [c.MEAN_LOW, c.MEAN_HIGH]
STDS = [c.STD_LOW, c.STD_HIGH]
ERRORS = [
    *(c.WEIGHT_LOW_SE, c.MEAN_LOW_SE, c.MEAN_HIGH_SE, c.STD_LOW_SE, c.STD_HIGH_SE),
    c.THRESHOLD_SE,
]
# Maps four unknowns, with one standard deviation, to the five.
_TIED = np.eye(4)[[ODDS, MEAN1, MEAN2, STD1, STD1]]
_LEAST_EIGENVALUE = 1e-13


@np.errstate(all="ignore")
def add_standard_errors(fits: MatrixOut, information: Floats, model: Model) -> None:
    """From each group's information matrix, on the scale of the fit."""
    if model.equal_variance:
        covariance = _TIED @ inverse(_TIED.T @ information @ _TIED) @ _TIED.T
    else:
        covariance = inverse(information)

    weights, stds = fits[WEIGHTS], fits[STDS]
    units = np.vstack([weights.prod(axis=0), stds, stds])
    local = np.sqrt(np.einsum("gii->ig", covariance))
    # Beside a single value, each row's component is known.
    rows = weights * fits[c.TOTAL_WEIGHT]
    known = np.vstack([rows[0] * weights[1], rows, 2 * rows]) ** -0.5
    local = np.where((stds == 0).any(axis=0), known, local)

    # The threshold is where the log-odds are zero, so it moves by their change over their slope.
    z1, z2 = (fits[c.THRESHOLD] - fits[MEANS]) / stds
    change = np.stack([np.ones_like(z1), z1, -z2, z1 * z1 - 1, 1 - z2 * z2], axis=1)
    slope = z1 / stds[0] - z2 / stds[1]
    of_threshold = np.sqrt(np.einsum("gi,gij,gj->g", change, covariance, change)) / abs(slope)
    fits[ERRORS] = np.where(
        fits[c.STATUS] == c.APPROXIMATE, np.nan, np.vstack([units * local, of_threshold])
    )


def inverse(matrices: Floats) -> Floats:
    """The inverses of symmetric matrices; NaN for any that is not positive definite."""
    scale = np.einsum("gii->gi", matrices) ** -0.5
    scales = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices * scales, posinf=0, neginf=0))
    values[values < _LEAST_EIGENVALUE] = np.nan
    return (vectors / values[:, None, :]) @ vectors.swapaxes(1, 2) * scales
