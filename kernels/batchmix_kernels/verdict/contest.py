"""The second stage: whether two fitted normals are two populations, or only trace one's shape."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, helper, kernel, records_of
from ..compiler.memory import Scratch, at, stack
from ..grouping.ragged import Ragged
from ..inference.describe import SIGNIFICANCE
from ..inference.posterior import threshold
from ..likelihood.pair.information import threshold_error
from ..model import columns as c
from ..model.method import Model
from ..model.mixture import Mixture, read_mixture
from ..summary.digest import prefetch_means, sketch_of
from ..summary.moments import WEIGHT
from .bins import HISTOGRAM, histogram_at, make_bins
from .constants import DESCRIBES, LEAST_SEPARATION, LEAST_WEIGHT, RIPPLE, TORN
from .deviances import (
    mixture_deviance,
    mixture_freedom,
    p_of_contest,
    past_chance,
    smooth_deviance,
)
from .records import Verdicts
from .survey import most_cells

CONTEST = np.dtype(
    [
        ("p", float),  # Against one population of any usual shape.
        ("describes", int),  # Whether the normals fit the rows.
        ("low", float),  # A 95% interval for their threshold.
        ("high", float),
    ]
)
Contests = Annotated[NDArray[np.void], records_of(CONTEST)]
Contest: TypeAlias = Any

_STANDARD_ERRORS = 1.96
_SCRATCH = Scratch()


def contest(digests: Ragged, fits: Matrix, verdicts: Verdicts, model: Model) -> Contests:
    """A group with no valley gets a p-value. With one, it is only asked if the normals fit."""
    found, (points,) = np.empty(len(verdicts), CONTEST), _SCRATCH.arrays(8 * most_cells(digests))
    is_bent = model.transform == "asinh" and not model.recentred
    _contest(
        *digests, fits, verdicts, model.equal_variance, model.always_cut, is_bent, points, found
    )
    return found


@helper
def _are_two(m: Mixture, rows: float, is_bent: bool) -> bool:
    """asinh tears a population that straddles zero into two humps, one on each side."""
    error = math.hypot(m.std1 / math.sqrt(m.weight1), m.std2 / math.sqrt(m.weight2))
    are_apart = (m.mean2 - m.mean1) * math.sqrt(rows) > LEAST_SEPARATION * error
    is_torn = is_bent and m.mean1 < -TORN and m.mean2 > TORN
    return are_apart and min(m.weight1, m.weight2) >= LEAST_WEIGHT and not is_torn


@kernel
def _contest(
    offsets: Ints,
    digests: Floats,
    fits: Matrix,
    verdicts: Verdicts,
    equal_variance: bool,
    always_cut: bool,
    is_bent: bool,
    points: FloatsOut,
    contests: Contests,
) -> None:
    bins = histogram_at(stack(HISTOGRAM))
    for group in range(len(contests)):
        digest, found, m = at(digests, offsets[group]), contests[group], read_mixture(fits, group)
        (cells, size), rows, cut = sketch_of(digest), digest[WEIGHT], fits[c.THRESHOLD, group]
        found.p, found.describes, valleys = 1.0, False, verdicts[group].cuts
        prefetch_means(digests, offsets, group + 1)
        if size == 0:
            continue
        found.low, found.high = cells.means[0], cells.means[size - 1]
        if valleys > 1 or not (fits[c.LOG_LIKELIHOOD, group] < np.inf and m.std1 * m.std2 > 0):
            continue
        crosses = found.low < cut < found.high and abs(threshold(m) - cut) <= 1e-9 * (
            m.std1 + m.std2
        )
        if crosses and (valleys or _are_two(m, rows, is_bent)):
            count = make_bins(cells, size, rows, verdicts[group].has_ties > 0, bins)
            deviance = mixture_deviance(bins, count, m)
            # A normal that is narrower than the cells cannot be checked.
            is_blurred = fits[c.STATUS, group] == c.APPROXIMATE
            excess = past_chance(deviance - RIPPLE * RIPPLE * rows, mixture_freedom(count))
            found.describes = excess < DESCRIBES or is_blurred
            if not valleys:
                p = p_of_contest(smooth_deviance(bins, count), deviance, count)
                found.p = max(p, fits[c.P_VALUE, group])
        if not valleys and (found.p < SIGNIFICANCE or always_cut):
            error = fits[c.THRESHOLD_SE, group]  # A censored fit brings its own.
            if math.isnan(error):
                error = threshold_error(digest, m, equal_variance, at(points, 0))
            if error < np.inf:
                found.low = max(threshold(m) - _STANDARD_ERRORS * error, found.low)
                found.high = min(threshold(m) + _STANDARD_ERRORS * error, found.high)
