"""What one normal says of each group, which is where every method starts."""

import math

import numpy as np

from ..compiler.jit import Floats, Ints, Matrix, MatrixOut, inlined, kernel
from ..compiler.memory import at, copy, stack
from ..grouping.ragged import Ragged
from ..model import columns as c
from ..model.mixture import LOG_ROOT_TWO_PI
from ..summary.digest import N_MISSING, N_OUT_OF_DOMAIN, N_ROWS
from ..summary.moments import MOMENTS, SHIFT, WEIGHT, move_shift

# The skewness, and the standardised cumulants 4 to 6.
CUMULANTS = 4
# Below this spread, sixth powers underflow.
_LEAST_STD = 1e-48
# Past this total, products of weights overflow.
MOST_WEIGHT = 1e100


def standardise(digests: Ragged, min_count: float) -> tuple[MatrixOut, Matrix]:
    """Fits that hold only what one normal gives, and the (G, 4) standardised cumulants."""
    count = len(digests.offsets) - 1
    fits, cumulants = np.empty((c.COLUMNS, count)), np.empty((count, CUMULANTS))
    fits.fill(np.nan)
    _standardise(*digests, min_count, fits, cumulants)
    return fits, cumulants


@inlined
def is_too_few(n: float, min_count: float) -> bool:
    return n < min_count * (1 - 1e-12) or n == 0


@inlined
def one_normal_log_likelihood(n: float, std: float, floor: float) -> float:
    used = max(std, floor)
    return -n * (math.log(used) + LOG_ROOT_TWO_PI + 0.5 * (std / used) * (std / used))


@kernel
def _standardise(
    offsets: Ints, digests: Floats, min_count: float, fits: MatrixOut, cumulants: MatrixOut
) -> None:
    sums = stack(MOMENTS)
    for group in range(len(cumulants)):
        digest = at(digests, offsets[group])
        fits[c.N, group], fits[c.N_MISSING, group] = digest[N_ROWS], digest[N_MISSING]
        fits[c.N_OUT_OF_DOMAIN, group] = digest[N_OUT_OF_DOMAIN]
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
        too_few = is_too_few(n, min_count)
        fits[c.STATUS, group] = c.TOO_FEW if too_few else c.CONSTANT if std == 0 else c.OK
        if not n < MOST_WEIGHT:
            fits[c.STATUS, group], too_few = c.INVALID, True
        scale = 1 / std if std > _LEAST_STD and not too_few else np.nan
        cube = scale * scale * scale
        a, m4 = sums[3] / n * cube, sums[4] / n * cube * scale
        m5, m6 = sums[5] / n * cube * scale * scale, sums[6] / n * cube * cube
        cumulants[group, 0], cumulants[group, 1] = a, m4 - 3
        cumulants[group, 2], cumulants[group, 3] = m5 - 10 * a, m6 - 15 * m4 - 10 * a * a + 30
