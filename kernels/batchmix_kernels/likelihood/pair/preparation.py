"""Laying out each group's points and starts for the climb."""

import math

import numpy as np

from ...compiler.jit import Floats, FloatsOut, Ints, Matrix, inlined, kernel
from ...compiler.memory import as_singles, at
from ...compiler.simd import LANES, WIDE, Pointer, lane_numbers, splat, store, where
from ...model import columns as c
from ...model.mixture import Mixture, read_mixture, set_mixture, store_mixtures, swapped
from ...summary.cells import gap_after, has_one_row_each
from ...summary.digest import UNIFORM_LEVEL, prefetch_means, sketch_of
from ..points import coarse_points, fine_points, in_singles
from .clear_start import is_clear_start
from .climb import SEARCH_DAMPING
from .climbers import (
    DAMPING,
    FLOOR,
    LENGTH,
    LOG_LIKELIHOOD,
    ONE_ROW_EACH,
    ORIGIN,
    OUTCOME,
    PASSES,
    ROWS,
    START,
    STARTS,
    UNFINISHED,
    UNIT,
    WIDEST_GAP,
    climber,
)
from .landmarks import after_widest_gap, spike
from .starts import starts

# A large group's polish costs more, so its search goes further.
_SEARCH_PASSES, _LONG_SEARCH_PASSES, _LARGE_GROUP = 4.0, 8.0, 256
# A bin of a few rows is almost exact, so a small group needs fewer.
_FEWEST_BINS, _FEWEST_SMALL_BINS, _SMALL_GROUP = 8, 6, 32


@kernel
def prepare(
    offsets: Ints,
    digests: Floats,
    groups: Ints,
    floors: Floats,
    equal_variance: bool,
    fits: Matrix,
    points: FloatsOut,
    rough_points: FloatsOut,
    searchers: FloatsOut,
    optima: FloatsOut,
) -> int:
    """Counts the groups that need a search. Their starts come first in `searchers`."""
    used = searched = 0
    rough = as_singles(at(rough_points, 0))
    for row, group in enumerate(groups):
        digest, optimum = at(digests, offsets[group]), climber(optima, row)
        (cells, size), exact = sketch_of(digest), digest[UNIFORM_LEVEL] == 0
        prefetch_means(digests, offsets, groups[min(row + 1, len(groups) - 1)])
        n, mean, std = fits[c.TOTAL_WEIGHT, group], fits[c.MEAN, group], fits[c.STD, group]
        origin = 0.5 * cells.means[(size - 1) // 2] + 0.5 * cells.means[size // 2]
        one_row_each = exact and has_one_row_each(cells, size, n)
        after_gap, length = (
            after_widest_gap(cells, size),
            fine_points(cells, size, exact, at(points, used)),
        )
        in_singles(at(points, used), length, origin, std, at(rough, used))
        optimum[START], optimum[LENGTH], optimum[ONE_ROW_EACH] = used, length, one_row_each
        optimum[ROWS], optimum[ORIGIN], optimum[UNIT], optimum[FLOOR] = n, origin, std, floors[row]
        optimum[WIDEST_GAP] = gap_after(cells, size, after_gap - 1)
        used += 2 * length

        m = read_mixture(fits, group)
        if floors[row] == 0 and is_clear_start(cells, size, one_row_each, n, mean, std, m):
            optimum[STARTS] = (len(groups) + 1 - (row - searched)) * LANES
            _take_on_trust(climber(searchers, int(optimum[STARTS])), m)
            continue
        optimum[STARTS], searched = searched * LANES, searched + 1
        eight, coarse = climber(searchers, int(optimum[STARTS])), at(points, used)
        cuts = (after_gap,) + ((0, 0) if n <= _LARGE_GROUP else spike(cells, size, coarse))
        fewest = _FEWEST_SMALL_BINS if n <= _SMALL_GROUP else _FEWEST_BINS
        length, landmarks = coarse_points(cells, size, n, fewest, cuts, coarse)
        in_singles(coarse, length, origin, std, at(rough, used))
        m = starts(coarse, length, n, mean, std, landmarks, m)
        if equal_variance:
            shared = math.sqrt(m.weight1 * m.std1 * m.std1 + m.weight2 * m.std2 * m.std2)
            m = Mixture(m.weight1, m.mean1, shared, m.weight2, m.mean2, shared)
        _line_up(eight, m, optimum)
        eight[START], eight[LENGTH] = used, length
        used += (2 * length + WIDE - 1) // WIDE * WIDE
    return searched


@inlined
def _line_up(eight: Pointer, m: Mixture, optimum: Pointer) -> None:
    store_mixtures(eight, m)
    for field in (ROWS, ORIGIN, UNIT, FLOOR):
        store(eight, field, splat(optimum[field]))
    store(
        eight,
        PASSES,
        splat(_SEARCH_PASSES if optimum[ROWS] <= _LARGE_GROUP else _LONG_SEARCH_PASSES),
    )
    store(eight, DAMPING, splat(SEARCH_DAMPING))


@inlined
def _take_on_trust(eight: Pointer, m: Mixture) -> None:
    """As if a search had left only this start."""
    set_mixture(eight, swapped(m) if m.std1 > m.std2 else m)
    store(eight, LOG_LIKELIHOOD, where(lane_numbers() == 0, np.inf, -np.inf))
    store(eight, OUTCOME, splat(UNFINISHED))
