"""From digests to fits in the data's own units, by any of the methods."""

import numpy as np

from .compiler.jit import Floats, MatrixOut
from .components.method import by_component, fit_components
from .general_fit.censoring import ABOVE, BELOW, censor, no_piles
from .general_fit.pair import fit_pair
from .grouping.ragged import Ragged
from .inference.one_normal import standardise
from .likelihood.method import LIKELIHOOD
from .model import columns as c
from .model.method import Model, Solved
from .moment_fit.method import MOMENTS
from .populations.method import ROBUST, reported
from .summary.transforms import Scale

METHODS = {"robust": ROBUST, "likelihood": LIKELIHOOD, "moments": MOMENTS}


def solve(digests: Ragged, model: Model, centres: Floats | None = None) -> Solved:
    """`centres` says what was subtracted from each group's values before they were digested."""
    model = model._replace(recentred=centres is not None)
    is_general = model.components or model.limits
    solved = (
        _solve_in_general(digests, model)
        if is_general
        else METHODS[model.method].fit(digests, model)
    )
    if centres is not None:
        solved.fits[c.POSITIONS] += centres
        solved.unresolved_at.fill(np.nan)  # There is no third read.
    untransform_cuts(solved.fits, model)
    return solved


def untransform_cuts(fits: MatrixOut, model: Model) -> None:
    if model.transform:
        scale = Scale(model.transform, model.cofactor)
        fits[c.CUTS] = scale.inverse(fits[c.CUTS])
        fits[c.THRESHOLD_SE] *= scale.slope_of_inverse(fits[c.THRESHOLD])


def _solve_in_general(digests: Ragged, model: Model) -> Solved:
    """With `components` or `limits`. There is no second read for these."""
    whole = standardise(digests, model.min_count)[0]
    piles = censor(digests, model.limits) if model.limits else no_piles(whole.shape[1])
    if model.components:
        normals, fits = fit_components(digests, piles, model)
    else:
        fits = (
            reported(digests, model, piles).solved.fits
            if model.method == "robust"
            else fit_pair(digests, piles, model).fits
        )
    fits[[c.TOTAL_WEIGHT, c.MEAN, c.STD]] = whole[[c.TOTAL_WEIGHT, c.MEAN, c.STD]]
    fits[c.N_BELOW], fits[c.N_ABOVE] = piles[:, BELOW], piles[:, ABOVE]
    fits = by_component(digests, piles, normals, fits, model) if model.components else fits
    return Solved(fits, np.full(fits.shape[1], np.nan))
