"""Standard errors: from the observed information, or from the sampling error of the moments.

Covariances are in the local units of `newton`, with component 1 the low one.
"""

import numpy as np

from . import columns as c
from .digest import UNIFORM_LEVEL, sketch_of
from .jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, kernel
from .memory import aligned_empty, at, stack
from .mixture import Mixture, read_mixture, swapped
from .newton import MEAN1, MEAN2, ODDS, STD1, STD2, SYSTEM_SIZE, UNKNOWNS, build_system
from .points import fine_points
from .ragged import Ragged
from .score import NORMALS_SIZE, SUMS_SIZE, prepare_normals, score_one
from .simd import WIDE
from .simd import splat_wide as splat

NAMES = ("weight_low", "mean_low", "mean_high", "std_low", "std_high", "threshold")
_MOMENTS_USED = {
    c.S1: [1, 2, 3, 4, 5],
    c.S2: [1, 2, 3, 4, 6],
    c.SYMMETRIC: [1, 2, 3, 4, 5, 6],
    c.EQUAL_VARIANCE: [1, 2, 3, 4],
}
# Maps four unknowns, with one standard deviation, to the five.
_TIED = np.eye(4)[[ODDS, MEAN1, MEAN2, STD1, STD1]]
_LEAST_EIGENVALUE = 1e-13


@np.errstate(all="ignore")
def standard_errors(
    digests: Ragged, fits: Matrix, *, likelihood: bool, equal_variance: bool
) -> Matrix:
    """A row for each of `NAMES`, on the scale of the fit. NaN where there is none."""
    information = _observed_information(digests, fits) if likelihood else _moment_information(fits)
    if equal_variance:
        covariance = _TIED @ _inverse(_TIED.T @ information @ _TIED) @ _TIED.T
    else:
        covariance = _inverse(information)

    weights, stds = fits[c.WEIGHT_LOW : c.WEIGHT_HIGH + 1], fits[c.STD_LOW : c.STD_HIGH + 1]
    units = np.vstack([weights.prod(axis=0), stds, stds])
    local = np.sqrt(np.einsum("gii->ig", covariance))
    # Beside a single value, each row's component is known.
    rows = weights * fits[c.TOTAL_WEIGHT]
    known = np.vstack([rows[0] * weights[1], rows, 2 * rows]) ** -0.5
    local = np.where((stds == 0).any(axis=0), known, local)

    # The threshold is where the log-odds are zero, so it moves by their change over their slope.
    z1, z2 = (fits[c.THRESHOLD] - fits[c.MEAN_LOW : c.MEAN_HIGH + 1]) / stds
    change = np.stack([np.ones_like(z1), z1, -z2, z1 * z1 - 1, 1 - z2 * z2], axis=1)
    slope = z1 / stds[0] - z2 / stds[1]
    of_threshold = np.sqrt(np.einsum("gi,gij,gj->g", change, covariance, change)) / abs(slope)
    return np.where(
        fits[c.STATUS] == c.APPROXIMATE, np.nan, np.vstack([units * local, of_threshold])
    )


def _inverse(matrices: Floats) -> Floats:
    """The inverses of symmetric matrices; NaN for any that is not positive definite."""
    scale = np.einsum("gii->gi", matrices) ** -0.5
    scales = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices * scales, posinf=0, neginf=0))
    values[values < _LEAST_EIGENVALUE] = np.nan
    return (vectors / values[:, None, :]) @ vectors.mT * scales


def _moment_information(fits: Matrix) -> Floats:
    """J' S⁻¹ J, for the Jacobian J and the covariance S of the moments that each fit matched."""
    weights = fits[c.WEIGHT_LOW : c.WEIGHT_HIGH + 1]
    means = (fits[c.MEAN_LOW : c.MEAN_HIGH + 1] - fits[c.MEAN]) / fits[c.STD]
    stds = fits[c.STD_LOW : c.STD_HIGH + 1] / fits[c.STD]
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
        information[chosen] = jacobian.mT @ _inverse(covariance) @ jacobian
    return information * fits[c.TOTAL_WEIGHT, :, None, None]


def _observed_information(digests: Ragged, fits: Matrix) -> Floats:
    lower = np.zeros((fits.shape[1], UNKNOWNS * UNKNOWNS))
    _measure(*digests, fits, aligned_empty(2 * digests.lengths.max(initial=0) + 2 * WIDE), lower)
    triangle = np.tril(lower.reshape(-1, UNKNOWNS, UNKNOWNS))
    information = triangle + np.tril(triangle, -1).mT
    exchange = np.eye(UNKNOWNS)[[ODDS, MEAN2, MEAN1, STD2, STD1]] * [-1, 1, 1, 1, 1]
    high_is_first = (fits[c.STD_LOW] > fits[c.STD_HIGH])[:, None, None]
    return np.where(high_is_first, exchange @ information @ exchange.T, information)


@kernel
def _measure(
    offsets: Ints, digests: Floats, fits: Matrix, points: FloatsOut, lower: MatrixOut
) -> None:
    """The lower triangle of each information matrix, with the narrower component first."""
    normals, sums, system = stack(NORMALS_SIZE), stack(SUMS_SIZE), stack(SYSTEM_SIZE)
    for group in range(len(lower)):
        digest, m = at(digests, offsets[group]), read_mixture(fits, group)
        if m.std1 > 0 and m.std2 > 0:
            m = swapped(m) if m.std1 > m.std2 else m
            lanes = Mixture(
                splat(m[0]), splat(m[1]), splat(m[2]), splat(m[3]), splat(m[4]), splat(m[5])
            )
            cells, size = sketch_of(digest)
            length = fine_points(cells, size, digest[UNIFORM_LEVEL] == 0, at(points, 0))
            prepare_normals(lanes, normals)
            score_one(normals, at(points, 0), length, sums)
            build_system(lanes, sums, False, system)
            for entry in range(UNKNOWNS * UNKNOWNS):
                lower[group, entry] = system[entry * WIDE]
