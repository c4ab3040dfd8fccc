"""`method="likelihood"`: the best two normals."""

import numpy as np

from ...compiler.jit import MatrixOut
from ...grouping.ragged import Ragged
from ...inference.describe import describe
from ...inference.one_normal import standardise
from ...inference.significance import p_values
from ...inference.uncertainty import add_standard_errors
from ...model import columns as c
from ...model.method import Method, Model, Solved
from ...moment_fit.fit import start_by_moments
from .fit import Findings, fit_by_likelihood
from .information import observed_information


def estimate(digests: Ragged, model: Model) -> tuple[MatrixOut, Findings]:
    fits, cumulants = standardise(digests, model.min_count)
    start_by_moments(cumulants, fits, equal_variance=model.equal_variance)
    return fits, fit_by_likelihood(digests, fits, model)


def name_of_test(model: Model) -> str:
    return "equal_variance" if model.equal_variance else "likelihood"


def _fit(digests: Ragged, model: Model) -> Solved:
    fits, (statistics, unresolved_at) = estimate(digests, model)
    p_values(name_of_test(model), fits[c.TOTAL_WEIGHT], statistics, fits[c.P_VALUE])
    describe(fits, model.always_cut)
    if model.std_errors:
        add_standard_errors(fits, observed_information(digests, fits), model)
    unresolved_at[fits[c.STATUS] == c.ONE_NORMAL] = np.nan
    return Solved(fits, unresolved_at)


LIKELIHOOD = Method(
    needs_sketch=True, fit=_fit, slow_to_compile=("likelihood.pair.optimum", "inference.modes")
)
