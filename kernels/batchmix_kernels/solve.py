"""From digests to fits: the steps in order."""

import math
from typing import NamedTuple

import numpy as np

from . import columns as c
from .describe import describe
from .digest import FIRST_TALLY
from .jit import Floats, Ints, Matrix, MatrixOut, kernel
from .likelihood import fit_by_likelihood
from .memory import at, copy, stack
from .modes import count_modes
from .moment_fit import fit_by_moments
from .moments import MOMENTS, SHIFT, TALLIES, WEIGHT, move_shift
from .ragged import Ragged
from .significance import name_of_test, p_values
from .transforms import TRANSFORMS, in_own_units
from .uncertainty import standard_errors

# Below this spread, sixth powers underflow.
_LEAST_STD = 1e-48


class Model(NamedTuple):
    """The options that decide a fit."""

    likelihood: bool
    equal_variance: bool = False
    min_count: float = 0.0
    transform: str | None = None
    std_errors: bool = False

    @property
    def test(self) -> str:
        return name_of_test(likelihood=self.likelihood, equal_variance=self.equal_variance)


def solve(digests: Ragged, model: Model, centres: Floats | None = None) -> MatrixOut:
    """The (COLUMNS, G) fits, and beneath them any standard errors.

    `centres` says what was subtracted from each group's values before they were digested.
    """
    return conclude(digests, estimate(digests, model), model, centres)


def standardise(digests: Ragged, min_count: float) -> tuple[MatrixOut, Matrix]:
    """Fits that hold only what one normal gives, and the (G, 4) standardised cumulants."""
    count = len(digests.offsets) - 1
    fits, samples = np.empty((c.COLUMNS, count)), np.empty((count, 4))
    fits.fill(np.nan)
    _standardise(*digests, min_count, fits, samples)
    return fits, samples


def estimate(digests: Ragged, model: Model) -> MatrixOut:
    """Each group's mixture and its test statistic."""
    fits, samples = standardise(digests, model.min_count)
    fit_by_moments(samples, fits, equal_variance=model.equal_variance, as_start=model.likelihood)
    if model.likelihood:
        fit_by_likelihood(digests, fits, equal_variance=model.equal_variance)
    return fits


def conclude(
    digests: Ragged, fits: MatrixOut, model: Model, centres: Floats | None = None
) -> MatrixOut:
    """Add all that follows from the mixtures."""
    p_values(model.test, fits[c.TOTAL_WEIGHT], fits[c.STATISTIC], fits[c.P_VALUE])
    describe(fits)
    count_modes(fits)
    if model.std_errors:
        errors = standard_errors(
            digests, fits, likelihood=model.likelihood, equal_variance=model.equal_variance
        )
        fits = np.vstack([fits, errors])
    if centres is not None:
        fits[[c.MEAN_LOW, c.MEAN_HIGH, c.MEAN, c.THRESHOLD]] += centres
        fits[c.UNRESOLVED_AT] = np.nan  # There is no third read.
    if model.transform:
        fits[c.THRESHOLD] = in_own_units(fits[c.THRESHOLD], model.transform)
        if model.std_errors:
            fits[-1] *= TRANSFORMS[model.transform].slope_of_inverse(fits[c.THRESHOLD])
    return fits


@kernel
def _standardise(
    offsets: Ints, digests: Floats, min_count: float, fits: MatrixOut, samples: MatrixOut
) -> None:
    sums = stack(MOMENTS)
    for group in range(len(samples)):
        digest = at(digests, offsets[group])
        for tally in range(TALLIES):
            fits[c.N + tally, group] = digest[FIRST_TALLY + tally]
        copy(digest, sums, MOMENTS)
        n, shift = sums[WEIGHT], sums[SHIFT]
        # Centre in two parts, since the mean itself may not be a float.
        offset, sums[SHIFT] = sums[1] / n, 0.0
        move_shift(sums, offset)
        variance = max(sums[2] / n, 0.0)
        std = math.sqrt(variance)
        fits[c.TOTAL_WEIGHT, group] = n
        fits[c.MEAN, group] = shift + offset
        fits[c.STD, group] = std
        too_few = n < min_count * (1 - 1e-12) or n == 0
        fits[c.STATUS, group] = c.TOO_FEW if too_few else c.CONSTANT if std == 0 else c.OK
        scale = 1 / std if std > _LEAST_STD and not too_few else np.nan
        cube = scale * scale * scale
        a, m4 = sums[3] / n * cube, sums[4] / n * cube * scale
        m5, m6 = sums[5] / n * cube * scale * scale, sums[6] / n * cube * cube
        samples[group, 0], samples[group, 1] = a, m4 - 3
        samples[group, 2], samples[group, 3] = m5 - 10 * a, m6 - 15 * m4 - 10 * a * a + 30
