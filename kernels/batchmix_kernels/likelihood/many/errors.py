"""Standard errors of several normals, from the observed information."""

import numpy as np

from ...compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, kernel
from ...compiler.memory import at, stack
from ...grouping.ragged import Ragged
from ...inference.uncertainty import inverse
from ...summary.digest import UNIFORM_LEVEL, sketch_of
from ..censoring import piles_of
from ..points import fine_points
from .derivatives import DERIVATIVES, EACH, OF_MEAN, OF_STD, OF_WEIGHT, differentiate, entry
from .ladder import room_for_points
from .normals import COUNT, NORMALS, STDS, WEIGHTS


def information(digests: Ragged, piles: Matrix, normals: Matrix, count: int) -> Floats:
    """For groups that all have so many components; NaN for one with a point mass."""
    lower = np.full((len(normals), (EACH * count) ** 2), np.nan)
    _measure(*digests, piles, normals, room_for_points(digests), lower)
    triangle = np.tril(lower.reshape(len(normals), EACH * count, EACH * count))
    return triangle + np.tril(triangle, -1).swapaxes(1, 2)


@kernel
def _measure(
    offsets: Ints,
    digests: Floats,
    piles: Matrix,
    normals: Matrix,
    points: FloatsOut,
    lower: MatrixOut,
) -> None:
    found = stack(DERIVATIVES)
    for group in range(len(normals)):
        digest, count = at(digests, offsets[group]), int(normals[group, COUNT])
        (cells, size), narrowest = sketch_of(digest), np.inf
        for k in range(count):
            narrowest = min(narrowest, normals[group, STDS + k])
        if narrowest > 0 and size > 0:
            length = fine_points(cells, size, digest[UNIFORM_LEVEL] == 0, at(points, 0))
            differentiate(
                at(normals, group * NORMALS),
                at(points, 0),
                length,
                piles_of(piles, group),
                False,
                found,
            )
            for i in range(EACH * count):
                for j in range(i + 1):
                    lower[group, i * EACH * count + j] = found[entry(i, j)]


@np.errstate(all="ignore")
def standard_errors(
    digests: Ragged, piles: Matrix, normals: Matrix, count: int, rows: Floats, equal_variance: bool
) -> Floats:
    """(3, G, count): of the weights, the means and the standard deviations."""
    weights, stds = normals[:, WEIGHTS : WEIGHTS + count], normals[:, STDS : STDS + count]
    unknowns = np.arange(EACH * count)
    tied = np.where((unknowns % EACH == OF_STD) & equal_variance, OF_STD, unknowns)
    spread = np.eye(EACH * count)[tied][:, np.unique(tied)]
    covariance = (
        spread @ inverse(spread.T @ information(digests, piles, normals, count) @ spread) @ spread.T
    )
    # A weight moves by its own log weight less the average of all.
    change = weights[:, :, None] * (np.eye(count) - weights[:, None, :])
    of_weights = np.einsum(
        "gki,gij,gkj->gk", change, covariance[:, OF_WEIGHT::EACH, OF_WEIGHT::EACH], change
    )
    local = np.einsum("gii->gi", covariance)
    found = np.sqrt(
        [of_weights, local[:, OF_MEAN::EACH] * stds**2, local[:, OF_STD::EACH] * stds**2]
    )
    # Beside point masses, one normal's rows are known.
    own = weights * rows[:, None]
    known = np.sqrt([weights * (1 - weights) / rows[:, None], stds**2 / own, stds**2 / (2 * own)])
    return np.where(
        ((stds > 0).sum(axis=1, keepdims=True) < 2) & (stds == 0).any(axis=1, keepdims=True),
        known,
        found,
    )
