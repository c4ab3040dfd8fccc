"""The option `components`: fits that have a column of the array for each component."""

import numpy as np

from ..compiler.jit import Matrix, MatrixOut, in_python
from ..grouping.ragged import Ragged, offsets_of
from ..model import columns as c
from ..model.method import Model
from ..model.mixture import parameters
from ..summary.digest import SLACK
from .censored_pair import as_normals
from .censoring import ABOVE, BELOW
from .many import normals as n
from .many.errors import standard_errors
from .many.ladder import climb_ladder, room_for_points
from .pair.method import LIKELIHOOD


def fit_components(
    digests: Ragged, piles: Matrix, valleys: Matrix, model: Model
) -> tuple[MatrixOut, MatrixOut]:
    """Each group's row of normals, and its fit as a whole. The valleys give starts."""
    censored = piles[:, BELOW] + piles[:, ABOVE] > 0
    fits = LIKELIHOOD.fit(digests, model._replace(std_errors=False, always_cut=True)).fits
    pairs = as_normals(fits)
    pairs[pairs[:, n.STATUS] == c.ONE_NORMAL, n.STATUS] = c.OK
    normals = pairs.copy()
    normals[censored | np.isnan(fits[c.LOG_LIKELIHOOD]), n.COUNT] = 0
    # The fit of two is the likelihood method's own.
    as_they_are = ~censored & (model.components == (2,))
    normals[as_they_are, n.STATUS] = c.INVALID
    wanted = sum(1 << k for k in model.components)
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
