"""How much the matched moments say about a mixture, for its standard errors."""

import numpy as np

from ..compiler.jit import Floats, Matrix
from ..inference.uncertainty import MEANS, STDS, WEIGHTS, inverse
from ..model import columns as c
from ..model.mixture import UNKNOWNS

_MOMENTS_USED = {
    c.S1: [1, 2, 3, 4, 5],
    c.S2: [1, 2, 3, 4, 6],
    c.SYMMETRIC: [1, 2, 3, 4, 5, 6],
    c.EQUAL_VARIANCE: [1, 2, 3, 4],
}


@np.errstate(all="ignore")
def moment_information(fits: Matrix) -> Floats:
    """J' S⁻¹ J, for the Jacobian J and the covariance S of the moments that each fit matched."""
    weights = fits[WEIGHTS]
    means = (fits[MEANS] - fits[c.MEAN]) / fits[c.STD]
    stds = fits[STDS] / fits[c.STD]
    powers = np.ones((13, *means.shape))  # Each component's raw moments.
    powers[1] = means
    for j in range(2, 13):
        powers[j] = means * powers[j - 1] + (j - 1) * stds**2 * powers[j - 2]
    moments = (weights * powers).sum(axis=1).T

    information = np.full((fits.shape[1], UNKNOWNS, UNKNOWNS), np.nan)
    for system, used in _MOMENTS_USED.items():
        k, chosen = np.array(used), fits[c.SYSTEM] == system
        by_odds = weights.prod(axis=0) * (powers[k, :1] - powers[k, 1:])
        by_means = k[:, None, None] * weights * stds * powers[k - 1]
        by_stds = (k * (k - 1))[:, None, None] * weights * stds**2 * powers[k - 2]
        jacobian = np.concatenate([by_odds, by_means, by_stds], axis=1).transpose(2, 0, 1)[chosen]
        own = moments[chosen]
        covariance = own[:, k[:, None] + k] - own[:, k, None] * own[:, None, k]
        information[chosen] = jacobian.swapaxes(1, 2) @ inverse(covariance) @ jacobian
    return information * fits[c.TOTAL_WEIGHT, :, None, None]
