"""Two normals under censoring, in the columns of the likelihood method."""

import numpy as np

from ..compiler.jit import Floats, Matrix, MatrixOut, in_python
from ..grouping.ragged import Ragged
from ..inference.describe import describe
from ..inference.significance import p_values
from ..inference.uncertainty import add_standard_errors
from ..model import columns as c
from ..model.method import MAX_COMPONENTS, Model, Solved
from ..model.mixture import (
    MEAN1,
    MEAN2,
    ODDS,
    PARAMETERS_OF_A_NORMAL,
    STD1,
    STD2,
    UNKNOWNS,
    parameters,
)
from ..summary.digest import SLACK
from .censoring import ABOVE, BELOW, censored
from .many import normals as n
from .many.derivatives import EACH, OF_MEAN, OF_STD, OF_WEIGHT
from .many.errors import information
from .many.ladder import climb_ladder, room_for_points
from .pair.method import LIKELIHOOD, name_of_test

# The same numbers, in the fits and in a row of normals.
_IN_FITS = [
    c.WEIGHT_LOW,
    c.WEIGHT_HIGH,
    c.MEAN_LOW,
    c.MEAN_HIGH,
    c.STD_LOW,
    c.STD_HIGH,
    c.THRESHOLD,
    c.LOG_LIKELIHOOD,
]
_IN_NORMALS = [
    n.WEIGHTS,
    n.WEIGHTS + 1,
    n.MEANS,
    n.MEANS + 1,
    n.STDS,
    n.STDS + 1,
    n.UPPERS,
    n.LOG_LIKELIHOOD,
]


def as_normals(fits: Matrix) -> MatrixOut:
    normals = n.new_normals(fits.shape[1])
    normals[:, _IN_NORMALS], normals[:, n.STATUS] = fits[_IN_FITS].T, fits[c.STATUS]
    normals[:, n.COUNT] = 2 * (fits[c.WEIGHT_LOW] > 0)
    return normals


def fit_pair(digests: Ragged, model: Model) -> Solved:
    """From clamped digests. The total weight, mean and std are of the rows between the limits."""
    if model.limits is None:
        return LIKELIHOOD.fit(digests, model)
    digests, piles = censored(digests, model.limits)
    fits = LIKELIHOOD.fit(digests, model).fits
    groups = np.flatnonzero((piles[:, BELOW] + piles[:, ABOVE] > 0) & (fits[c.WEIGHT_LOW] > 0))
    inner, piles, normals = digests.take(groups, SLACK), piles[groups], n.new_normals(len(groups))
    valleys = np.full((len(groups), MAX_COMPONENTS), np.nan)
    valleys[:, 0] = fits[c.THRESHOLD, groups]
    climb_ladder(
        *inner, piles, 1 << 2, valleys, model.equal_variance, room_for_points(inner), normals
    )

    own, status = np.full((c.COLUMNS, len(groups)), np.nan), normals[:, n.STATUS]
    rows = own[c.TOTAL_WEIGHT] = fits[c.TOTAL_WEIGHT, groups] + piles[:, BELOW] + piles[:, ABOVE]
    own[_IN_FITS] = normals[:, _IN_NORMALS].T
    own[c.STATUS] = np.where(np.isin(status, (c.OUTLIERS, c.DEGENERATE)), c.OK, status)
    statistics = 2 * (normals[:, n.LOG_LIKELIHOOD] - normals[:, n.OF_ONE_NORMAL])
    added = in_python(parameters)(2, model.equal_variance) - PARAMETERS_OF_A_NORMAL
    own[c.DELTA_BIC] = statistics - added * np.log(rows)
    p_values(name_of_test(model), rows, statistics, own[c.P_VALUE])
    describe(own, model.always_cut)
    if model.std_errors:
        add_standard_errors(
            own, _in_five_unknowns(information(inner, piles, normals, 2), normals), model
        )
    kept = [c.N, c.N_MISSING, c.N_OUT_OF_DOMAIN, c.TOTAL_WEIGHT, c.MEAN, c.STD]
    own[kept] = fits[kept][:, groups]
    fits[:, groups] = own
    return Solved(fits, np.full(fits.shape[1], np.nan))


def _in_five_unknowns(information: Floats, normals: Matrix) -> Floats:
    change = np.zeros((len(normals), 2 * EACH, UNKNOWNS))
    change[:, OF_WEIGHT, ODDS], change[:, EACH + OF_WEIGHT, ODDS] = (
        normals[:, n.WEIGHTS + 1],
        -normals[:, n.WEIGHTS],
    )
    change[:, [OF_MEAN, EACH + OF_MEAN, OF_STD, EACH + OF_STD], [MEAN1, MEAN2, STD1, STD2]] = 1
    return change.swapaxes(1, 2) @ information @ change
