"""From digests to fits that have a column of the array for each component."""

import numpy as np

from ..compiler.jit import Matrix, MatrixOut, in_python
from ..general_fit import normals as n
from ..general_fit.censoring import ABOVE, BELOW
from ..general_fit.errors import standard_errors
from ..general_fit.ladder import climb_ladder, room_for_points
from ..general_fit.pair import as_normals
from ..grouping.ragged import Ragged, offsets_of
from ..likelihood.method import LIKELIHOOD
from ..model import columns as c
from ..model.method import AUTO, MAX_COMPONENTS, Model
from ..model.mixture import parameters
from ..populations.method import reported
from ..summary.digest import SLACK
from .starts import deepest_valleys, one_for_each_population


def fit_components(digests: Ragged, piles: Matrix, model: Model) -> tuple[MatrixOut, MatrixOut]:
    """Each group's row of normals, and its fit as a whole."""
    plain, censored = model._replace(std_errors=False), piles[:, BELOW] + piles[:, ABOVE] > 0
    if model.components == AUTO:
        asides, (fits, _), verdicts = reported(
            digests, plain._replace(always_cut=False), piles if censored.any() else None
        )
        normals, populations = as_normals(fits), fits[c.POPULATIONS].copy()
        one_for_each_population(
            *digests,
            piles,
            asides,
            verdicts,
            populations,
            model.equal_variance,
            room_for_points(digests),
            normals,
        )
        return normals, fits

    fits = LIKELIHOOD.fit(digests, plain._replace(always_cut=True)).fits
    pairs = as_normals(fits)
    pairs[pairs[:, n.STATUS] == c.ONE_NORMAL, n.STATUS] = c.OK
    normals = pairs.copy()
    normals[censored | np.isnan(fits[c.LOG_LIKELIHOOD]), n.COUNT] = 0
    # The fit of two is the likelihood method's own.
    as_they_are = ~censored & (model.components == (2,))
    normals[as_they_are, n.STATUS] = c.INVALID
    valleys, wanted = (
        np.full((len(normals), MAX_COMPONENTS), np.nan),
        sum(1 << k for k in model.components),
    )
    if not as_they_are.all():
        deepest_valleys(*digests, valleys)
    climb_ladder(
        *digests, piles, wanted, valleys, model.equal_variance, room_for_points(digests), normals
    )
    normals[as_they_are] = pairs[as_they_are]
    return normals, fits


@np.errstate(all="ignore")
def by_component(
    digests: Ragged, piles: Matrix, normals: Matrix, fits: Matrix, model: Model
) -> MatrixOut:
    """A group that has no components keeps one column, for its status."""
    counts = normals[:, n.COUNT].astype(np.int64)
    lengths = np.maximum(counts, 1)
    groups, starts = np.repeat(np.arange(len(counts)), lengths), offsets_of(lengths)[:-1]
    each, places, counts_of = (
        fits.take(groups, 1),
        np.arange(len(groups)) - starts[groups],
        counts[groups],
    )
    each[c.STATUS], each[c.COMPONENTS], each[c.COMPONENT] = (
        normals[groups, n.STATUS],
        counts_of,
        places,
    )
    for row, field in (
        (c.WEIGHT, n.WEIGHTS),
        (c.MEAN, n.MEANS),
        (c.STD, n.STDS),
        (c.UPPER, n.UPPERS),
    ):
        each[row] = normals[groups, field + places]
    each[c.UPPER, places == counts_of - 1] = np.nan
    rows = fits[c.TOTAL_WEIGHT] - np.nan_to_num(fits[c.N_SET_ASIDE])
    terms = in_python(parameters)(counts, model.equal_variance)
    each[c.LOG_LIKELIHOOD] = normals[groups, n.LOG_LIKELIHOOD]
    each[c.BIC] = 2 * each[c.LOG_LIKELIHOOD] - (terms * np.log(np.fmax(rows, 1)))[groups]
    described = [
        c.COMPONENTS,
        c.COMPONENT,
        c.WEIGHT,
        c.MEAN,
        c.STD,
        c.UPPER,
        c.LOG_LIKELIHOOD,
        c.BIC,
    ]
    each[np.ix_(described, counts_of == 0)] = np.nan

    has_errors = model.std_errors & (counts > 0) & (normals[:, n.STATUS] != c.APPROXIMATE)
    for count in np.unique(counts[has_errors]).tolist():
        own = np.flatnonzero(has_errors & (counts == count))
        errors = standard_errors(
            digests.take(own, SLACK),
            piles[own],
            normals[own],
            count,
            rows[own],
            model.equal_variance,
        )
        for row, found in zip((c.WEIGHT_SE, c.MEAN_SE, c.STD_SE), errors, strict=True):
            each[row, starts[own, None] + np.arange(count)] = found
    return each
