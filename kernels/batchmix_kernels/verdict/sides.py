"""Writing a cut, and its two sides in place of fitted normals."""

import numpy as np

from ..compiler.jit import MatrixOut, helper, inlined
from ..inference.describe import write_separation
from ..model import columns as c
from ..model.mixture import Mixture, read_mixture, write_mixture
from ..summary.ranges import Part


@helper
def write_parts(fits: MatrixOut, group: int, a: Part, b: Part) -> Mixture:
    rows = a.rows + b.rows
    write_mixture(fits, group, Mixture(a.rows / rows, a.mean, a.std, b.rows / rows, b.mean, b.std))
    write_separation(fits, group)
    fits[c.LOG_LIKELIHOOD, group] = fits[c.DELTA_BIC, group] = np.nan
    return read_mixture(fits, group)


@inlined
def write_cut(fits: MatrixOut, group: int, cut: float, low: float, high: float, basis: int) -> None:
    fits[c.THRESHOLD, group], fits[c.BASIS, group] = cut, basis
    fits[c.THRESHOLD_MIN, group], fits[c.THRESHOLD_MAX, group] = min(cut, low), max(cut, high)


def keep_cuts_between(fits: MatrixOut, bounds: tuple[float, float], always_cut: bool) -> None:
    """All in the data's units. A cut outside is dropped, or is forced to the nearer bound."""
    outside = np.flatnonzero((fits[c.THRESHOLD] < bounds[0]) | (fits[c.THRESHOLD] > bounds[1]))
    fits[c.CUTS] = fits[c.CUTS].clip(*bounds)
    fits[c.THRESHOLD_SE, outside] = np.nan
    if always_cut:
        fits[c.BASIS, outside] = c.FORCED
    else:
        fits[np.ix_([*c.CUTS, c.BASIS], outside.tolist())] = np.nan
