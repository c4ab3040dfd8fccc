"""From digests to fits in the data's own units, by any of the methods."""

import numpy as np

from .compiler.jit import Floats, MatrixOut
from .grouping.ragged import Ragged
from .likelihood.method import LIKELIHOOD
from .model import columns as c
from .model.method import Model, Solved
from .moment_fit.method import MOMENTS
from .populations.method import ROBUST
from .summary.transforms import Scale

METHODS = {"robust": ROBUST, "likelihood": LIKELIHOOD, "moments": MOMENTS}


def solve(digests: Ragged, model: Model, centres: Floats | None = None) -> Solved:
    """`centres` says what was subtracted from each group's values before they were digested."""
    solved = METHODS[model.method].fit(digests, model._replace(recentred=centres is not None))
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
