"""The climb in singles, on points in each group's own units: the search, and most of the polish."""

import numpy as np

from ...compiler.elementary import log
from ...compiler.jit import Floats, FloatsOut, helper, inlined
from ...compiler.memory import as_singles, at, stack
from ...compiler.simd import (
    LANES,
    WIDE,
    Mask,
    Pointer,
    doubles,
    like,
    minimum,
    singles,
    store,
    where,
)
from ...compiler.simd import load_wide as load
from ...compiler.simd import splat_wide as splat
from ...compiler.simd import wide_lane_numbers as lane_numbers
from ...model.mixture import Mixture, load_mixtures
from ..points import MAX_COARSE_FLOATS
from .climb import climb_tile, tidy
from .climbers import FLOOR, LENGTH, ORIGIN, ROWS, START, UNFINISHED, UNIT, climber, end_climb

# Singles can follow a component whose std is this share of its distance from the origin, or more.
_FINEST_IN_SINGLES = 2.0**-14
_SIDE_BY_SIDE = MAX_COARSE_FLOATS * WIDE // 2


@inlined
def _side_by_side(tile: Pointer, is_full: bool, points: Pointer, laid: Pointer) -> int:
    """Give each lane its group's coarse points, and count them. The shorter set is padded."""
    other = LANES if is_full else 0
    one, two = at(points, int(tile[START])), at(points, int(tile[START + other]))
    ones, twos = int(tile[LENGTH]), int(tile[LENGTH + other])
    length, is_one = max(ones, twos), lane_numbers() < LANES
    zero = singles(splat(0.0))
    for i in range(length):
        j, k = min(i, ones - 1), min(i, twos - 1)
        store(laid, i * WIDE, where(is_one, like(zero, one[j]), two[k]))
        weights = where(is_one, like(zero, one[ones + j]), two[twos + k])
        store(
            laid,
            (length + i) * WIDE,
            where(where(is_one, like(zero, ones), twos) > i, weights, 0.0),
        )
    return length * WIDE


@inlined
def _fits_singles(m: Mixture) -> Mask:
    return (m.std1 > _FINEST_IN_SINGLES * abs(m.mean1) + 1e-15) & (
        m.std2 > _FINEST_IN_SINGLES * abs(m.mean2) + 1e-15
    )


@helper
def climb_roughly(
    table: FloatsOut, count: int, rough_points: Floats, searching: bool, equal_variance: bool
) -> None:
    """A climber that singles cannot follow stays where it is, with a log-likelihood of inf."""
    laid = as_singles(stack(_SIDE_BY_SIDE))
    for first in range(0, count, WIDE):
        tile, points, shared = climber(table, first), as_singles(at(rough_points, 0)), 0
        if searching:
            points, shared = laid, _side_by_side(tile, count - first > LANES, points, laid)
        given, origin, unit = load_mixtures(tile), load(tile, ORIGIN), load(tile, UNIT)
        over, floor = 1.0 / unit, load(tile, FLOOR)
        start = Mixture(
            singles(given.weight1),
            singles((given.mean1 - origin) * over),
            singles(given.std1 * over),
            singles(given.weight2),
            singles((given.mean2 - origin) * over),
            singles(given.std2 * over),
        )
        least = singles(floor * over)
        active = (lane_numbers() < count - first) & _fits_singles(tidy(start, least))
        m, log_likelihood, outcome = climb_tile(
            start, least, tile, active, points, shared, equal_variance
        )
        share = 1.0 / (doubles(m.weight1) + doubles(m.weight2))
        reached = Mixture(
            doubles(m.weight1) * share,
            origin + unit * doubles(m.mean1),
            where(m.std1 > least, unit * doubles(m.std1), floor),
            doubles(m.weight2) * share,
            origin + unit * doubles(m.mean2),
            where(m.std2 > least, unit * doubles(m.std2), floor),
        )
        followed = _fits_singles(m) & (abs(log_likelihood) < np.inf)
        exists = (given.weight1 * given.weight2 > 0.0) & (
            minimum(given.std1, given.std2) + floor > 0.0
        )
        height = doubles(log_likelihood) - load(tile, ROWS) * log(unit)
        end_climb(
            tile,
            where(followed, reached, tidy(given, floor)),
            where(followed, height, where(exists, np.inf, -np.inf)),
            where(followed, outcome, UNFINISHED),
        )
