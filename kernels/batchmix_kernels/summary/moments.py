"""Six power sums per group, about a shift that follows the mean.

A group's moments fill one cache line: its total weight, the sums of powers 1 to 6 of
(value - shift), and the shift. Sums about zero would lose every digit at an offset like 1.7e9.
"""

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ids, helper, inlined, kernel
from ..compiler.memory import at, copy, float_bits, prefetch, stack
from ..compiler.shuffles import total
from ..compiler.simd import LANES, Pointer, fenced, lane_numbers, load, splat, store, where

WEIGHT, SHIFT, MOMENTS = 0, 7, 8
ROWS, MISSING, OUT_OF_DOMAIN, TALLIES = range(4)

# A NaN of its own kind stands for a value that the transform has no result for.
OUT_OF_DOMAIN_BITS = 0x7FF8_0000_0D0A_1A00
_PREFETCH_ROWS, _CACHED_FLOATS = 48, 2**17
# Above this bit of a weight's float, a change means that it has grown up to sixteenfold.
_SIXTEENFOLD_BIT = 54


@inlined
def is_out_of_domain(value: float) -> bool:
    return float_bits(value) == OUT_OF_DOMAIN_BITS


@inlined
def tally_of(value: float) -> int:
    """Which of a group's three tallies a row adds to."""
    if abs(value) < np.inf:
        return ROWS
    return OUT_OF_DOMAIN if is_out_of_domain(value) else MISSING


@helper
def move_shift(moments: Pointer, shift: float) -> None:
    """Restate the sums about a new shift, by the binomial theorem."""
    step = moments[SHIFT] - shift
    for lowest in range(1, 7):
        for power in range(6, lowest - 1, -1):
            moments[power] += step * moments[power - 1]
    moments[SHIFT] = shift


@inlined
def _joint_mean(moments: Pointer, weight: float, mean: float) -> float:
    joint = moments[WEIGHT] + weight
    return moments[SHIFT] + (moments[1] + weight * (mean - moments[SHIFT])) / joint


@helper
def merge_moments(moments: Pointer, other: Pointer) -> None:
    if moments[WEIGHT] == 0:
        copy(other, moments, MOMENTS)
    elif other[WEIGHT] > 0:
        shift = _joint_mean(moments, other[WEIGHT], other[SHIFT] + other[1] / other[WEIGHT])
        moved = stack(MOMENTS)
        copy(other, moved, MOMENTS)
        move_shift(moved, shift)
        move_shift(moments, shift)
        for power in range(7):
            moments[power] += moved[power]


@helper
def add_values(
    moments: Pointer, values: Pointer, weights: Pointer, count: int, upcoming: Pointer
) -> None:
    """Add finite values of one group. Both buffers need a vector's room after `count`.

    Meanwhile as many `upcoming` values are brought into the cache.
    """
    zero = splat(0.0)
    store(values, count, splat(values[0]))
    store(weights, count, zero)
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = zero
    for i in range(0, count, LANES):
        s0 += load(weights, i)
        s1 += load(weights, i) * (load(values, i) - values[0])
    added = stack(MOMENTS)
    added[WEIGHT] = total(s0)
    added[SHIFT] = values[0] + total(s1) / added[WEIGHT]
    s1 = zero
    for i in range(0, count, LANES):
        prefetch(upcoming, i)
        d = load(values, i) - added[SHIFT]
        first = load(weights, i) * d
        second, third = first * d, first * d * d
        s1 += first
        s2 += second
        s3 += third
        s4 += third * d
        s5 += third * (d * d)
        s6 += third * (d * d * d)
    added[1], added[2], added[3] = total(s1), total(s2), total(s3)
    added[4], added[5], added[6] = total(s4), total(s5), total(s6)
    merge_moments(moments, added)


@kernel
def add_rows(
    ids: Ids, values: Floats, weights: Floats, moments: FloatsOut, tallies: FloatsOut
) -> None:
    """Add rows of many groups. Without weights, usable rows are counted by the weight alone."""
    # The flags are constants, so each call compiles to a loop that does not test them.
    if len(weights):
        _add_rows(ids, values, weights, moments, tallies, True, True)
    elif len(moments) < _CACHED_FLOATS:
        _add_rows(ids, values, weights, moments, tallies, False, False)
    else:
        _add_rows(ids, values, weights, moments, tallies, False, True)


@inlined
def _add_rows(
    ids: Ids,
    values: Floats,
    weights: Floats,
    moments: FloatsOut,
    tallies: FloatsOut,
    weighted: bool,
    is_large: bool,
) -> None:
    power = lane_numbers()
    has_one = (power == 1) | (power == 3) | (power == 5)
    has_two = (power == 2) | (power == 3) | (power == 6)
    ones, last = where(power == SHIFT, 0.0, 1.0), len(ids) - 1
    id_of, value_of = at(ids, 0), at(values, 0)
    for row in range(len(ids)):
        if is_large:
            prefetch(moments, id_of[min(row + _PREFETCH_ROWS, last)] * MOMENTS)
        group, value = id_of[row], value_of[row]
        weight = weights[row] if weighted else 1.0
        line = at(moments, group * MOMENTS)
        # A value that is not finite makes this NaN, which passes for a great growth.
        after = line[WEIGHT] + (weight + 0.0 * value)
        is_special = weighted or _has_grown(line[WEIGHT], after)
        if is_special and not _admit(line, at(tallies, group * TALLIES), value, weight, weighted):
            continue
        d = fenced(splat(value) - line[SHIFT])  # Or each choice below would be several shuffles.
        d2 = d * d
        powers = (
            where(has_one, d, ones)
            * where(has_two, d2, ones)
            * where((power >= 4) & (power < SHIFT), d2 * d2, ones)
        )
        store(line, 0, load(line, 0) + powers * weight)


@inlined
def _has_grown(before: float, after: float) -> bool:
    return (float_bits(before) ^ float_bits(after)) >> _SIXTEENFOLD_BIT != 0


@inlined
def _admit(line: Pointer, tallies: Pointer, value: float, weight: float, weighted: bool) -> bool:
    """Tally a row, and move the shift if that is due. Says whether the row counts."""
    if weighted or tally_of(value) != ROWS:
        tallies[tally_of(value)] += 1
    if tally_of(value) != ROWS or weight == 0:
        return False
    if line[WEIGHT] == 0:
        line[SHIFT] = value
    elif _has_grown(line[WEIGHT], line[WEIGHT] + weight):
        move_shift(line, _joint_mean(line, weight, value))
    return True
