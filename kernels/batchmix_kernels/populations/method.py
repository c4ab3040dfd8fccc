"""`method="robust"`: the verdict and the cut that the histogram calls for."""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import Matrix, MatrixOut
from ..general_fit.pair import fit_pair
from ..grouping.ragged import Ragged
from ..inference.uncertainty import ERRORS, STDS, add_standard_errors
from ..likelihood.information import observed_information
from ..likelihood.method import LIKELIHOOD
from ..model import columns as c
from ..model.method import Method, Model, Solved
from . import verdict as v
from . import views
from .report import report, restore_whole_groups
from .set_aside import ABOVE, BELOW, set_aside

# Below this, asinh hardly bends over the values that straddle zero.
_LEAST_COFACTOR = 2.0


class Judged(NamedTuple):
    asides: MatrixOut
    solved: Solved  # The two normals of the rows that were kept.
    verdicts: MatrixOut


def judged(digests: Ragged, model: Model, piles: Matrix | None = None) -> Judged:
    """This leaves in the digests only the rows that were kept."""
    asides = set_aside(digests, model.min_count)
    plain = model._replace(std_errors=False, always_cut=False)
    if piles is None:
        solved = LIKELIHOOD.fit(digests, plain)
    else:
        solved = fit_pair(digests, piles, model._replace(always_cut=False))
        asides[:, [BELOW, BELOW + 1, ABOVE, ABOVE + 1]] = piles
    verdicts = _verdicts(digests, asides, solved.fits, plain)
    if model.transform == "asinh" and not model.recentred:
        _judge_without_the_valley_at_zero(digests, asides, verdicts, plain)
    return Judged(asides, solved, verdicts)


def reported(digests: Ragged, model: Model, piles: Matrix | None = None) -> Judged:
    found = asides, (fits, unresolved_at), verdicts = judged(digests, model, piles)
    report(*digests, asides, verdicts, model.always_cut, model.recentred, fits, unresolved_at)
    if model.std_errors:
        censored = np.ix_(ERRORS, np.flatnonzero(asides[:, BELOW] + asides[:, ABOVE] > 0).tolist())
        known = fits[censored]
        add_standard_errors(fits, observed_information(digests, fits), model)
        fits[censored] = known
        are_sides = np.isnan(fits[c.LOG_LIKELIHOOD]) & (fits[STDS] > 0).all(axis=0)
        fits[np.ix_(ERRORS, np.flatnonzero(are_sides).tolist())] = np.nan
    restore_whole_groups(asides, fits)
    return found


def _verdicts(digests: Ragged, asides: Matrix, fits: Matrix, model: Model) -> MatrixOut:
    verdicts = np.empty((fits.shape[1], v.VERDICT))
    v.judge(*digests, asides, fits, verdicts)
    if len(groups := (verdicts[:, v.LOG_OFFSET] >= 0).nonzero()[0]):
        view = views.logs(digests, groups, verdicts[groups, v.LOG_OFFSET])
        v.judge_again(*view, LIKELIHOOD.fit(view, model).fits, groups, False, verdicts)
    if len(groups := verdicts[:, v.BULK_STOP].nonzero()[0]):
        ranges = verdicts[groups, v.BULK_START], verdicts[groups, v.BULK_STOP]
        view = views.bulks(digests, groups, *ranges)
        v.judge_again(*view, LIKELIHOOD.fit(view, model).fits, groups, True, verdicts)
    return verdicts


def _judge_without_the_valley_at_zero(
    digests: Ragged, asides: Matrix, verdicts: MatrixOut, model: Model
) -> None:
    """asinh tears a population that straddles zero in two, unless its cofactor spans it."""
    cofactors = views.cofactors_around_zero(digests)
    if len(
        groups := np.flatnonzero(
            (cofactors > _LEAST_COFACTOR) & (asides[:, BELOW] + asides[:, ABOVE] == 0)
        )
    ):
        view = views.widened(digests, groups, cofactors[groups])
        found = _verdicts(view, asides[groups], LIKELIHOOD.fit(view, model).fits, model)
        with np.errstate(all="ignore"):  # Past a group's count, the cuts hold anything.
            cuts = np.sinh(found[:, v.CUTS : v.DEPTHS]) * cofactors[groups, None]
            found[:, v.CUTS : v.DEPTHS] = np.arcsinh(cuts)
        found[:, v.DESCRIBED], found[:, v.RESCALED] = verdicts[groups, v.DESCRIBED], 1.0
        verdicts[groups] = found


ROBUST = Method(
    needs_sketch=True,
    fit=lambda digests, model: reported(digests, model).solved,
    slow_to_compile=(
        "likelihood.optimum",
        "populations.verdict",
        "populations.report",
        "inference.modes",
        "likelihood.preparation",
    ),
)
