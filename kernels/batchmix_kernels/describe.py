"""What a user wants to know about a fitted mixture: its status, threshold and separation."""

import math

import numpy as np

from . import columns as c
from .jit import MatrixOut, kernel
from .mixture import MIN_ROWS, MIN_SHARE, read_mixture
from .posterior import threshold, threshold_beside_single_value

SIGNIFICANCE = 0.01


@kernel
def describe(fits: MatrixOut) -> None:
    for group in range(fits.shape[1]):
        status = fits[c.STATUS, group]
        if status < c.APPROXIMATE:
            for column in range(c.WEIGHT_LOW, c.STD_HIGH + 1):
                fits[column, group] = np.nan
            fits[c.P_VALUE, group] = fits[c.SYSTEM, group] = np.nan
            continue
        m = read_mixture(fits, group)
        distance, wider = m.mean2 - m.mean1, max(m.std1, m.std2)
        v1, v2 = (m.std1 / wider) * (m.std1 / wider), (m.std2 / wider) * (m.std2 / wider)
        fits[c.ASHMAN_D, group] = distance / wider / math.sqrt(0.5 * (v1 + v2))
        balance = m.weight1 * m.weight2 / (m.weight1 * v1 + m.weight2 * v2)
        fits[c.BIMODALITY_INDEX, group] = distance / wider * math.sqrt(balance)
        if m.std1 == 0 or m.std2 == 0:
            status, cut = c.DEGENERATE, threshold_beside_single_value(m, fits[c.GAP, group])
            fits[c.P_VALUE, group], fits[c.MODES, group] = 0.0, 2.0
        else:
            cut = threshold(m)
        lighter = min(m.weight1, m.weight2)
        if fits[c.P_VALUE, group] >= SIGNIFICANCE:
            status, fits[c.UNRESOLVED_AT, group] = c.ONE_NORMAL, np.nan
        elif (
            lighter * fits[c.TOTAL_WEIGHT, group] < MIN_ROWS - 1e-9 and lighter < MIN_SHARE - 1e-12
        ):
            status = c.OUTLIERS
        fits[c.STATUS, group] = status
        fits[c.THRESHOLD, group] = cut if status >= c.DEGENERATE else np.nan
