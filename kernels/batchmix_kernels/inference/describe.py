"""What a user wants to know about a fitted mixture: its status, threshold and separation."""

import math

import numpy as np

from ..compiler.jit import MatrixOut, helper, kernel
from ..model import columns as c
from ..model.mixture import MIN_ROWS, MIN_SHARE, Mixture, is_fitted, read_mixture, write_mixture
from .modes import count_modes
from .posterior import best_cut, threshold, threshold_beside_point_mass

SIGNIFICANCE = 0.01


def describe(fits: MatrixOut, always_cut: bool) -> None:
    """Add all that follows from each mixture and its p-value."""
    _describe(fits, always_cut)
    count_modes(fits)


@kernel
def _describe(fits: MatrixOut, always_cut: bool) -> None:
    for group in range(fits.shape[1]):
        status = fits[c.STATUS, group]
        if not is_fitted(status):
            write_mixture(fits, group, Mixture(np.nan, np.nan, np.nan, np.nan, np.nan, np.nan))
            fits[c.P_VALUE, group] = fits[c.SYSTEM, group] = np.nan
            continue
        m = read_mixture(fits, group)
        write_separation(fits, group)
        if m.std1 == 0 or m.std2 == 0:
            status, cut = c.DEGENERATE, fits[c.THRESHOLD, group]
            if math.isnan(cut):  # A method that saw the values next to the point mass has set it.
                cut = threshold_beside_point_mass(m, np.nan)
            # Only a point mass beyond a limit has a likelihood, and so a test.
            has_test = fits[c.LOG_LIKELIHOOD, group] < np.inf
            fits[c.P_VALUE, group], fits[c.MODES, group] = (
                fits[c.P_VALUE, group] if has_test else 0.0,
                2.0,
            )
        else:
            cut = threshold(m)
            cut = cut if cut == cut else best_cut(m)
        lighter = min(m.weight1, m.weight2)
        if fits[c.P_VALUE, group] >= SIGNIFICANCE:
            status, cut = c.ONE_NORMAL, np.nan
        elif (
            lighter * fits[c.TOTAL_WEIGHT, group] < MIN_ROWS - 1e-9 and lighter < MIN_SHARE - 1e-12
        ):
            status, cut = c.OUTLIERS, np.nan
        if always_cut and math.isnan(cut):
            cut = best_cut(m)
        fits[c.STATUS, group], fits[c.THRESHOLD, group] = status, cut


@helper
def write_separation(fits: MatrixOut, group: int) -> None:
    m = read_mixture(fits, group)
    distance, wider = m.mean2 - m.mean1, max(m.std1, m.std2)
    v1, v2 = (m.std1 / wider) * (m.std1 / wider), (m.std2 / wider) * (m.std2 / wider)
    fits[c.ASHMAN_D, group] = distance / wider / math.sqrt(0.5 * (v1 + v2))
    balance = m.weight1 * m.weight2 / (m.weight1 * v1 + m.weight2 * v2)
    fits[c.BIMODALITY_INDEX, group] = distance / wider * math.sqrt(balance)
