"""The observed information of each fitted mixture, for its standard errors."""

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, kernel
from ..compiler.memory import aligned_empty, at, stack
from ..compiler.simd import WIDE
from ..compiler.simd import splat_wide as splat
from ..grouping.ragged import Ragged
from ..model import columns as c
from ..model.mixture import MEAN1, MEAN2, ODDS, STD1, STD2, UNKNOWNS, Mixture, read_mixture, swapped
from ..summary.digest import UNIFORM_LEVEL, sketch_of
from .newton import SYSTEM_SIZE, build_system
from .points import fine_points
from .score import NORMALS_SIZE, SUMS_SIZE, prepare_normals, score_one


@np.errstate(all="ignore")
def observed_information(digests: Ragged, fits: Matrix) -> Floats:
    lower = np.zeros((fits.shape[1], UNKNOWNS * UNKNOWNS))
    _measure(*digests, fits, aligned_empty(2 * digests.lengths.max(initial=0) + 2 * WIDE), lower)
    triangle = np.tril(lower.reshape(-1, UNKNOWNS, UNKNOWNS))
    information = triangle + np.tril(triangle, -1).swapaxes(1, 2)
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
            score_one(normals, at(points, 0), length, False, sums)
            build_system(lanes, sums, False, system)
            for entry in range(UNKNOWNS * UNKNOWNS):
                lower[group, entry] = system[entry * WIDE]
