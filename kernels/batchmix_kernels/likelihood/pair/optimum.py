"""From eight starts per group to its best regular optimum: search, then polish what might win."""

import numpy as np

from ...compiler.jit import Floats, FloatsOut, IntsOut, helper, inlined, kernel
from ...compiler.memory import at, bit_length
from ...compiler.shuffles import largest
from ...compiler.simd import LANES, WIDE, Pointer, lane_bits, lane_numbers, load, store, where
from ...model.mixture import ISOLATED, MIN_ROWS, Mixture, eight_mixtures, mixture_of, set_mixture
from .climb import POLISH_DAMPING, climb
from .climbers import (
    COLLAPSED,
    DAMPING,
    FLOOR,
    LOG_LIKELIHOOD,
    OUTCOME,
    PASSES,
    RECORDED,
    ROWS,
    SEARCHED_TO,
    START,
    STARTS,
    TO_BEAT,
    climber,
)
from .rough_climb import climb_roughly

_POLISH_PASSES = 300
# A start is polished if the search put it this near the best, with an allowance for each row.
_RIVAL_MARGIN, _MARGIN_PER_ROW = 0.3, 2e-4
# The singles' polish is good to this share of that.
_ROUGH_SHARE = 0.2
# Two mixtures that differ by less than this, in the narrower component's units, are one.
_ALIKE = 0.7
# Rounding in the weights must not decide between two collapsed fits.
_CLEARLY = 1.3


@kernel
def best_optima(
    searchers: FloatsOut,
    optima: FloatsOut,
    count: int,
    searched: int,
    points: Floats,
    rough_points: Floats,
    equal_variance: bool,
    polishers: FloatsOut,
    groups: IntsOut,
) -> None:
    """Fill in each group's column of `optima`, which says where its fine points are.

    A group whose every optimum collapsed gets one of those, with the log-likelihood -inf. The last
    two arguments are room for a climber and a number for each group.
    """
    climb_roughly(searchers, searched * LANES, rough_points, True, equal_variance)
    for group in range(count):
        groups[group] = group
    count = _next_round(searchers, optima, polishers, groups, count, False)
    while count:
        climb_roughly(polishers, count, rough_points, False, equal_variance)
        climb(polishers, count, points, equal_variance)
        count = _next_round(searchers, optima, polishers, groups, count, True)


@inlined
def _strike_out(starts: Pointer, m: Mixture, taken: int) -> None:
    """Drop one start, and those that would end at `m`."""
    eight = eight_mixtures(starts)
    near = abs(eight.mean1 - m.mean1) + abs(eight.std1 - m.std1) < _ALIKE * m.std1
    alike = near & (abs(eight.weight1 - m.weight1) < _ALIKE * min(m.weight1, m.weight2))
    store(
        starts,
        LOG_LIKELIHOOD,
        where(alike | (lane_numbers() == taken), -np.inf, load(starts, LOG_LIKELIHOOD)),
    )


@inlined
def _record(polisher: Pointer, optimum: Pointer) -> None:
    m, log_likelihood = mixture_of(polisher), polisher[LOG_LIKELIHOOD]
    too_small = m.weight1 * optimum[ROWS] < MIN_ROWS and abs(m.mean1 - m.mean2) < ISOLATED * m.std2
    if polisher[OUTCOME] == COLLAPSED or (too_small and m.std1 < m.std2 and polisher[FLOOR] == 0):
        log_likelihood = -np.inf
    # Of the irregular ones, that on the most rows says best how coarse the rounding is.
    is_heavier = (
        log_likelihood == optimum[LOG_LIKELIHOOD] and m.weight1 > _CLEARLY * optimum[RECORDED]
    )
    if log_likelihood > optimum[LOG_LIKELIHOOD] or is_heavier:
        set_mixture(optimum, m)
        optimum[LOG_LIKELIHOOD] = log_likelihood
        optimum[OUTCOME] = polisher[OUTCOME]
        optimum[RECORDED] = m.weight1


@inlined
def _best_start(starts: Pointer, to_beat: float, collapsed: bool) -> tuple[int, float]:
    """The highest start above `to_beat` among those that did, or did not, collapse; or -1."""
    heights, has_collapsed = load(starts, LOG_LIKELIHOOD), load(starts, OUTCOME) == COLLAPSED
    heights = where(has_collapsed if collapsed else ~has_collapsed, heights, -np.inf)
    best = largest(heights)
    bits = lane_bits((heights == best) & (heights > to_beat))
    return bit_length(bits & -bits) - 1, best


@helper
def _next_round(
    searchers: FloatsOut,
    optima: FloatsOut,
    polishers: FloatsOut,
    groups: IntsOut,
    count: int,
    polished: bool,
) -> int:
    """Record the last round's results, and line up each group's next start that might win."""
    waiting = 0
    for row in range(count):
        group = groups[row]
        optimum = climber(optima, group)
        starts = climber(searchers, int(optimum[STARTS]))
        if polished:
            _record(climber(polishers, row), optimum)
            _strike_out(starts, mixture_of(climber(polishers, row)), -1)
        else:
            optimum[LOG_LIKELIHOOD], optimum[RECORDED], optimum[SEARCHED_TO] = -np.inf, 0.0, np.inf
            set_mixture(optimum, mixture_of(starts))  # In case no start has a likelihood at all.
        margin = _RIVAL_MARGIN + _MARGIN_PER_ROW * optimum[ROWS]
        to_beat = min(optimum[LOG_LIKELIHOOD], optimum[SEARCHED_TO]) - margin
        chosen, log_likelihood = _best_start(starts, to_beat, False)
        if chosen < 0 and not polished:
            chosen, log_likelihood = _best_start(starts, -np.inf, True)[0], -np.inf
        if chosen >= 0:
            polisher, m = climber(polishers, waiting), mixture_of(at(starts, chosen))
            set_mixture(polisher, m)
            for field in range(START, PASSES, WIDE):
                polisher[field] = optimum[field]
            polisher[PASSES], polisher[DAMPING] = _POLISH_PASSES, POLISH_DAMPING
            polisher[TO_BEAT] = optimum[LOG_LIKELIHOOD] - _ROUGH_SHARE * margin
            if optimum[LOG_LIKELIHOOD] == -np.inf:
                optimum[SEARCHED_TO] = log_likelihood
            _strike_out(starts, m, chosen)
            groups[waiting] = group
            waiting += 1
    return waiting
