"""The observed information of each fitted mixture, for its standard errors."""

import math

import numpy as np

from ...compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, helper, kernel
from ...compiler.memory import aligned_empty, at, stack
from ...compiler.simd import WIDE, Pointer, lane, lane_bits, store
from ...compiler.simd import splat_wide as splat
from ...grouping.ragged import Ragged
from ...inference.posterior import threshold
from ...model import columns as c
from ...model.mixture import (
    MEAN1,
    MEAN2,
    ODDS,
    STD1,
    STD2,
    UNKNOWNS,
    Mixture,
    read_mixture,
    swapped,
)
from ...summary.digest import UNIFORM_LEVEL, sketch_of
from ..points import fine_points
from .newton import GRADIENT, SYSTEM_SIZE, build_system, newton_step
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


@helper
def _information_of(
    digest: Pointer, m: Mixture, tied: bool, points: Pointer, system: Pointer
) -> None:
    """The lower triangle, in every lane. Component 1 must be the narrower."""
    normals, sums, (cells, size) = stack(NORMALS_SIZE), stack(SUMS_SIZE), sketch_of(digest)
    lanes = Mixture(splat(m[0]), splat(m[1]), splat(m[2]), splat(m[3]), splat(m[4]), splat(m[5]))
    length = fine_points(cells, size, digest[UNIFORM_LEVEL] == 0, points)
    prepare_normals(lanes, normals)
    score_one(normals, points, length, False, sums)
    build_system(lanes, sums, tied, system)


@kernel
def _measure(
    offsets: Ints, digests: Floats, fits: Matrix, points: FloatsOut, lower: MatrixOut
) -> None:
    """The lower triangle of each information matrix, with the narrower component first."""
    system = stack(SYSTEM_SIZE)
    for group in range(len(lower)):
        digest, m = at(digests, offsets[group]), read_mixture(fits, group)
        if m.std1 > 0 and m.std2 > 0:
            m = swapped(m) if m.std1 > m.std2 else m
            _information_of(digest, m, False, at(points, 0), system)
            for entry in range(UNKNOWNS * UNKNOWNS):
                lower[group, entry] = system[entry * WIDE]


@helper
def threshold_error(digest: Pointer, m: Mixture, equal_variance: bool, points: Pointer) -> float:
    """By the delta method; NaN if the likelihood is not concave."""
    system, cut = stack(SYSTEM_SIZE), threshold(m)
    m = swapped(m) if m.std1 > m.std2 else m
    _information_of(digest, m, equal_variance, points, system)
    z1, z2 = (cut - m.mean1) / m.std1, (cut - m.mean2) / m.std2
    of_stds = (z1 * z1 - z2 * z2, 0.0) if equal_variance else (z1 * z1 - 1, 1 - z2 * z2)
    for unknown, change in enumerate((1.0, z1, -z2) + of_stds):
        store(system, (GRADIENT * UNKNOWNS + unknown) * WIDE, splat(change))
    # With the log-odds' gradient in the likelihood's place, the gain is half of their variance.
    zero = splat(0.0)
    _, gain, is_concave = newton_step(system, zero, zero > 0.0, zero < equal_variance)
    slope = abs(z1 / m.std1 - z2 / m.std2)
    return math.sqrt(2 * lane(gain, 0)) / slope if lane_bits(is_concave) else np.nan
