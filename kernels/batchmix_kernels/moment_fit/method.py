"""`method="moments"`: two normals from six power sums."""

import numpy as np

from ..compiler.jit import Floats, Matrix, MatrixOut
from ..grouping.ragged import Ragged
from ..inference.describe import describe
from ..inference.one_normal import standardise
from ..inference.significance import p_values
from ..inference.uncertainty import add_standard_errors
from ..model import columns as c
from ..model.method import Method, Model, Solved
from .fit import fit_by_moments
from .information import moment_information


def jarque_bera(cumulants: Matrix, sizes: Floats) -> Floats:
    skewness, kurtosis = cumulants.T[:2]
    return sizes * (skewness * skewness / 6 + kurtosis * kurtosis / 24)


def fit_cumulants(cumulants: Matrix, fits: MatrixOut, model: Model) -> None:
    """Complete the fits that `standardise` began."""
    fit_by_moments(cumulants, fits, equal_variance=model.equal_variance)
    sizes = fits[c.TOTAL_WEIGHT]
    p_values("moments", sizes, jarque_bera(cumulants, sizes), fits[c.P_VALUE])
    describe(fits, model.always_cut)
    if model.std_errors:
        add_standard_errors(fits, moment_information(fits), model)


def _fit(digests: Ragged, model: Model) -> Solved:
    fits, cumulants = standardise(digests, model.min_count)
    fit_cumulants(cumulants, fits, model)
    return Solved(fits, np.full(len(cumulants), np.nan))


MOMENTS = Method(
    needs_sketch=False,
    fit=_fit,
    slow_to_compile=("moment_fit.choice", "inference.modes", "inference.describe"),
)
