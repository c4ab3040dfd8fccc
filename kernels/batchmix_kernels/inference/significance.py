"""p-values against one normal, from the quantiles of each statistic in simulated normal groups.

`python -m bench calibrate` writes the table.
"""

import functools
import json
import math
from pathlib import Path

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Matrix, kernel

TABLE = Path(__file__).with_name("null_quantiles.json")
# Past the table, log p goes on along the line through these many last levels.
_TAIL_LEVELS = 5


@functools.cache
def _table(test: str) -> tuple[Floats, Floats, Matrix]:
    table = json.loads(TABLE.read_text())
    return np.log(table["sizes"]), np.log(table["levels"]), np.array(table[test])


def p_values(test: str, sizes: Floats, statistics: Floats, out: FloatsOut) -> None:
    # One far value drives the moment statistic by its eighth power, and log p by its square.
    _interpolate(*_table(test), test == "moments", sizes, statistics, out)


@kernel
def _interpolate(
    log_sizes: Floats,
    log_levels: Floats,
    quantiles: Matrix,
    fourth_root: bool,
    sizes: Floats,
    statistics: Floats,
    out: FloatsOut,
) -> None:
    last = len(log_levels) - 1
    for group in range(len(sizes)):
        statistic, log_n = statistics[group], math.log(sizes[group])
        row = 0
        while row < len(log_sizes) - 2 and log_sizes[row + 1] < log_n:
            row += 1
        share = min(max((log_n - log_sizes[row]) / (log_sizes[row + 1] - log_sizes[row]), 0.0), 1.0)
        above = 0
        for level in range(last + 1):
            above += (1 - share) * quantiles[row, level] + share * quantiles[
                row + 1, level
            ] < statistic
        upper, lower = (above, max(above - 1, 0)) if above <= last else (last, last - _TAIL_LEVELS)
        start = (1 - share) * quantiles[row, lower] + share * quantiles[row + 1, lower]
        stop = (1 - share) * quantiles[row, upper] + share * quantiles[row + 1, upper]
        if fourth_root:
            start, stop = math.sqrt(math.sqrt(start)), math.sqrt(math.sqrt(stop))
            statistic = math.sqrt(math.sqrt(statistic))
        slope = (log_levels[upper] - log_levels[lower]) / (stop - start) if above else 0.0
        out[group] = math.exp(log_levels[upper] + slope * (statistic - stop))
