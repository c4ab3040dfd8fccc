"""From eight starts per group to its best regular optimum: search, then polish what might win."""

import numpy as np

from ..compiler.jit import Floats, FloatsOut, IntsOut, inlined, kernel
from ..compiler.memory import at
from ..compiler.simd import LANES, Pointer, load, store, where
from ..model.mixture import ISOLATED, MIN_ROWS, Mixture, eight_mixtures, mixture_of, set_mixture
from .climb import (
    COLLAPSED,
    FLOOR,
    LENGTH,
    LOG_LIKELIHOOD,
    OUTCOME,
    PASSES,
    RECORDED,
    SEARCHED_TO,
    START,
    climb,
    climber,
    new_climbers,
)

_POLISH_PASSES = 300
# A start is polished if the search put it this near the best, with an allowance for each row.
_RIVAL_MARGIN, _MARGIN_PER_ROW = 0.3, 2e-4
# Two mixtures that differ by less than this, in the narrower component's units, are one.
_ALIKE = 0.7


def best_optima(
    searchers: FloatsOut, optima: FloatsOut, sizes: Floats, points: Floats, equal_variance: bool
) -> None:
    """Fill in each group's column of `optima`, which says where its fine points are.

    A group whose every optimum collapsed gets one of those, with the log-likelihood -inf.
    """
    count = len(sizes)
    climb(searchers, count * LANES, points, True, equal_variance)
    polishers, groups = new_climbers(count), np.arange(count)
    polished = 0
    while count := _next_round(searchers, optima, sizes, polishers, groups, count, polished):
        climb(polishers, count, points, False, equal_variance)
        polished = count


@inlined
def _strike_out(starts: Pointer, m: Mixture) -> None:
    """Drop the starts that would end at `m`."""
    eight = eight_mixtures(starts)
    near = abs(eight.mean1 - m.mean1) + abs(eight.std1 - m.std1) < _ALIKE * m.std1
    alike = near & (abs(eight.weight1 - m.weight1) < _ALIKE * min(m.weight1, m.weight2))
    store(starts, LOG_LIKELIHOOD, where(alike, -np.inf, load(starts, LOG_LIKELIHOOD)))


@inlined
def _record(polisher: Pointer, n: float, optimum: Pointer) -> None:
    m, log_likelihood = mixture_of(polisher), polisher[LOG_LIKELIHOOD]
    too_small = m.weight1 * n < MIN_ROWS and abs(m.mean1 - m.mean2) < ISOLATED * m.std2
    if polisher[OUTCOME] == COLLAPSED or (too_small and m.std1 < m.std2 and polisher[FLOOR] == 0):
        log_likelihood = -np.inf
    if log_likelihood > optimum[LOG_LIKELIHOOD] or optimum[RECORDED] == 0:
        set_mixture(optimum, m)
        optimum[LOG_LIKELIHOOD] = log_likelihood
        optimum[OUTCOME] = polisher[OUTCOME]
        optimum[RECORDED] = 1.0


@inlined
def _best_start(starts: Pointer, to_beat: float, collapsed: bool) -> tuple[int, float]:
    """The highest start above `to_beat` among those that did, or did not, collapse; or -1."""
    chosen = -1
    for k in range(LANES):
        if (starts[LOG_LIKELIHOOD + k] > to_beat) & (
            (starts[OUTCOME + k] == COLLAPSED) == collapsed
        ):
            chosen, to_beat = k, starts[LOG_LIKELIHOOD + k]
    return chosen, to_beat


@kernel
def _next_round(
    searchers: FloatsOut,
    optima: FloatsOut,
    sizes: Floats,
    polishers: FloatsOut,
    groups: IntsOut,
    count: int,
    polished: int,
) -> int:
    """Record the last round's results, and line up each group's next start that might win."""
    waiting = 0
    for row in range(count):
        group = groups[row]
        starts, optimum = climber(searchers, group * LANES), climber(optima, group)
        if polished:
            _record(climber(polishers, row), sizes[group], optimum)
            _strike_out(starts, mixture_of(climber(polishers, row)))
        else:
            optimum[LOG_LIKELIHOOD], optimum[RECORDED], optimum[SEARCHED_TO] = -np.inf, 0.0, np.inf
            set_mixture(optimum, mixture_of(starts))  # In case no start has a likelihood at all.
        margin = _RIVAL_MARGIN + _MARGIN_PER_ROW * sizes[group]
        to_beat = min(optimum[LOG_LIKELIHOOD], optimum[SEARCHED_TO]) - margin
        chosen, log_likelihood = _best_start(starts, to_beat, False)
        if chosen < 0 and not polished:
            chosen, log_likelihood = _best_start(starts, -np.inf, True)[0], -np.inf
        if chosen >= 0:
            polisher, m = climber(polishers, waiting), mixture_of(at(starts, chosen))
            set_mixture(polisher, m)
            polisher[START], polisher[LENGTH] = optimum[START], optimum[LENGTH]
            polisher[FLOOR], polisher[PASSES] = starts[FLOOR], _POLISH_PASSES
            if optimum[LOG_LIKELIHOOD] == -np.inf:
                optimum[SEARCHED_TO] = log_likelihood
            _strike_out(starts, m)
            starts[LOG_LIKELIHOOD + chosen] = -np.inf
            groups[waiting] = group
            waiting += 1
    return waiting
