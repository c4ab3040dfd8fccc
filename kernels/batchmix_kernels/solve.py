"""From digests to fits in the data's own units, by any of the methods."""

import numpy as np

from .compiler.jit import Floats, MatrixOut
from .grouping.ragged import Ragged
from .inference.one_normal import standardise
from .likelihood.censored_pair import fit_pair
from .likelihood.censoring import ABOVE, BELOW, censored, clamped, piles_in
from .likelihood.components import by_component, fit_components
from .likelihood.pair.method import LIKELIHOOD
from .model import columns as c
from .model.method import AUTO, Model, Solved
from .moment_fit.method import MOMENTS
from .summary.transforms import Scale
from .verdict.components import deepest_valleys, one_for_each_population
from .verdict.method import ROBUST
from .verdict.sides import keep_cuts_between

METHODS = {"robust": ROBUST, "likelihood": LIKELIHOOD, "moments": MOMENTS}


def solve(digests: Ragged, model: Model, centres: Floats | None = None) -> Solved:
    """`centres` says what was subtracted from each group's values before they were digested."""
    model = model._replace(centres=centres)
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
    if model.between:
        keep_cuts_between(solved.fits, model.between, model.always_cut)
    return solved


def untransform_cuts(fits: MatrixOut, model: Model) -> None:
    if model.transform:
        scale = Scale(model.transform, model.cofactor)
        fits[c.CUTS] = scale.inverse(fits[c.CUTS])
        fits[c.THRESHOLD_SE] *= scale.slope_of_inverse(fits[c.THRESHOLD])


def _solve_in_general(digests: Ragged, model: Model) -> Solved:
    """With `components` or `limits`. There is no second read for these."""
    digests = clamped(digests, model.limits)
    whole, all_piles = standardise(digests, model.min_count)[0], piles_in(digests, model.limits)
    if model.components == AUTO:
        digests, piles, normals, fits = one_for_each_population(digests, model)
    elif model.components:
        valleys = deepest_valleys(digests, model)
        digests, piles = censored(digests, model.limits)
        normals, fits = fit_components(digests, piles, valleys, model)
    else:
        fits = (ROBUST.fit if model.method == "robust" else fit_pair)(digests, model).fits
    fits[[c.TOTAL_WEIGHT, c.MEAN, c.STD]] = whole[[c.TOTAL_WEIGHT, c.MEAN, c.STD]]
    fits[c.N_BELOW], fits[c.N_ABOVE] = all_piles[:, BELOW], all_piles[:, ABOVE]
    fits = by_component(digests, piles, normals, fits, model) if model.components else fits
    return Solved(fits, np.full(fits.shape[1], np.nan))
