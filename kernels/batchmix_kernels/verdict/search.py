"""Finding all of a group's valleys, on its own axis and on the logs of its positive rows."""

import math
from typing import NamedTuple

from ..compiler.elementary import log
from ..compiler.jit import helper
from ..compiler.simd import LANES, load, maximum, store
from ..inference.describe import SIGNIFICANCE
from ..model import columns as c
from ..summary.cells import Cells
from ..summary.ranges import first_above, first_past, rows_in
from .constants import (
    FAR_PEAKS,
    FEWEST_PLACES,
    LEAST_SCORE,
    LOG_NEGATIVES,
    LOG_SPAN,
    PER_LOG_PLACES,
    SCORE_PER_LOG_P,
)
from .knots import Axis, Knots, spread_piles
from .records import MOST_CUTS, OwnCuts, Verdict, add_cut, remove_cut
from .valley import find_valley

_LEAST_NORMAL_FLOAT = 2.3e-308


class Search(NamedTuple):
    knots: Knots
    stop: int  # How many there are.
    first_log: int  # The first knot of the log axis, or the count if there is none.
    has_ties: bool
    needed: float  # The evidence.
    least: float  # The range of the values, which a pile's spread reaches past.
    most: float


@helper
def _lay_axes(
    cells: Cells,
    size: int,
    rows: float,
    knots: Knots,
    count: int,
    has_ties: bool,
    piles: tuple[bool, bool],
) -> int:
    """Returns the first knot of the log axis."""
    first = first_past(knots.edges, 0, count, _LEAST_NORMAL_FLOAT)
    negative = (
        rows_in(cells, 0, first_above(cells, 0, size, -_LEAST_NORMAL_FLOAT))
        if has_ties
        else first * 1.0
    )
    is_positive = negative <= LOG_NEGATIVES * rows and first < count - 3
    if is_positive and knots.edges[count - 1] > LOG_SPAN * knots.edges[first]:
        for k in range(0, count, LANES):
            store(knots.logs, k, log(maximum(load(knots.edges, k), _LEAST_NORMAL_FLOAT)))
        spread_piles(knots.logs, knots.below, first, count - 1, (piles[0] and first == 0, piles[1]))
    else:
        first = count
    spread_piles(knots.edges, knots.below, 0, count - 1, piles)
    return first


@helper
def _cut_population(search: Search, k: int, verdict: Verdict, cuts: OwnCuts) -> bool:
    """Add a cut in the middle of a valley's floor, if one population has a valley."""
    (edges, logs, below), count, needed = search.knots, search.stop, search.needed
    first = first_past(edges, 0, count, cuts[k - 1].place) if k else 0
    last = (first_past(edges, first, count, cuts[k].place) if k < verdict.cuts else count) - 1
    valley, first = (
        find_valley(Axis(edges, below, first, last, search.has_ties), needed),
        max(first, search.first_log),
    )
    shows, evidence, is_logged = valley.evidence >= needed, valley.evidence, False
    is_wide = first < last and logs[last] - logs[first] > math.log(LOG_SPAN)
    if is_wide and (not shows or 0 < FAR_PEAKS * valley.left < valley.right):
        logged = find_valley(Axis(logs, below, first, last, search.has_ties), needed)
        evidence, is_logged = max(evidence, logged.evidence), logged.evidence >= needed
        valley = logged if is_logged else valley
    p = (
        min(SIGNIFICANCE * math.exp((needed - evidence) / SCORE_PER_LOG_P), 1.0)
        if evidence > 0
        else 1.0
    )
    if not (shows or is_logged):
        verdict.p = min(verdict.p, p)
        return False
    cut, low, high = 0.5 * valley.low + 0.5 * valley.high, valley.low, valley.high
    if is_logged:
        cut, low, high = math.exp(cut), math.exp(low), math.exp(high)
    places = (
        min(max(cut, search.least), search.most),
        max(low, search.least),
        min(high, search.most),
    )
    cuts[
        add_cut(verdict, cuts, places, valley.depth, min(p, 0.999 * SIGNIFICANCE), c.VALLEY)
    ].needs_logs = not shows
    return True


@helper
def find_valleys(
    cells: Cells,
    size: int,
    knots: Knots,
    count: int,
    has_ties: bool,
    piles: tuple[bool, bool],
    verdict: Verdict,
    cuts: OwnCuts,
) -> None:
    verdict.cuts = k = 0
    if count < 4:
        return
    rows = rows_in(cells, 0, size) if has_ties else size * 1.0
    first_log = _lay_axes(cells, size, rows, knots, count, has_ties, piles)
    needed = LEAST_SCORE + PER_LOG_PLACES * math.log(min(rows, max(size, FEWEST_PLACES)))
    search = Search(
        knots, count, first_log, has_ties, needed, cells.means[0], cells.means[size - 1]
    )
    while k <= verdict.cuts < MOST_CUTS:  # Cut, and search each side again.
        k += not _cut_population(search, k, verdict, cuts)
    k = 0
    while 1 < verdict.cuts > k:  # Each is then found afresh between the populations next to it.
        remove_cut(verdict, cuts, k)
        k += _cut_population(search, k, verdict, cuts)
