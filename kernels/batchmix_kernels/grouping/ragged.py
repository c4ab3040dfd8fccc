"""Lists of floats, one per group, held as values plus offsets; and moving them about."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiler.jit import Floats, FloatsOut, Ids, Ints, IntsOut, kernel
from ..compiler.memory import at, copy, prefetch
from ..compiler.simd import LANES

NO_FLOATS = np.empty(0)
_PREFETCH_ROWS, _CACHED_GROUPS = 32, 4096


class Ragged(NamedTuple):
    """List i is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Ints
    values: Floats

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def flat(self) -> Floats:
        return self.values[self.offsets[0] : self.offsets[-1]]

    def slice(self, start: int, stop: int) -> "Ragged":
        return Ragged(self.offsets[start : stop + 1], self.values)

    def take(self, lists: Ints, room: int = 0) -> "Ragged":
        """A copy, with `room` for so many floats after it."""
        starts, stops = self.offsets[lists], self.offsets[lists + 1]
        offsets, ids = offsets_of(stops - starts), np.arange(len(lists), dtype=np.int32)
        taken = np.empty(offsets[-1] + room)
        _place_lists(ids, starts, stops, self.values, offsets[:-1].copy(), taken)
        return Ragged(offsets, taken)


def empty_lists(count: int) -> Ragged:
    return Ragged(np.zeros(count + 1, np.int64), NO_FLOATS)


def offsets_of(lengths: Ints | NDArray[np.bool_]) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def regroup(
    order: Ints,
    lists: Sequence[tuple[Ids, Ragged]],
    rows: Sequence[tuple[Ids, Floats]] = (),
    empty: Callable[[int], FloatsOut] = np.empty,
) -> Ragged:
    """A counting sort. List i of the result joins every list and row whose id is `order[i]`."""
    lengths = np.zeros(len(order), np.int64)
    for ids, ragged in lists:
        _count(ids, ragged.lengths, lengths)
    for ids, _ in rows:
        _count(ids, lengths[:0], lengths)
    offsets = offsets_of(lengths[order])
    cursors = lengths
    cursors[order] = offsets[:-1]
    joined = empty(offsets[-1])
    for ids, ragged in lists:
        _place_lists(ids, ragged.offsets, ragged.offsets[1:], ragged.values, cursors, joined)
    for ids, values in rows:
        _place_rows(ids, values, cursors, joined)
    return Ragged(offsets, joined)


@kernel
def _count(ids: Ids, amounts: Ints, totals: IntsOut) -> None:
    total_of = at(totals, 0)
    for row in range(len(ids)):
        total_of[ids[row]] += amounts[row] if len(amounts) else 1


@kernel
def _place_lists(
    ids: Ids, starts: Ints, stops: Ints, values: Floats, cursors: IntsOut, joined: FloatsOut
) -> None:
    for index in range(len(ids)):
        length = stops[index] - starts[index]
        if length:
            copy(at(values, starts[index]), at(joined, cursors[ids[index]]), length)
            cursors[ids[index]] += length


@kernel
def _place_rows(ids: Ids, values: Floats, cursors: IntsOut, joined: FloatsOut) -> None:
    id_of, cursor_of, target, last = at(ids, 0), at(cursors, 0), at(joined, 0), len(ids) - 1
    for row in range(len(ids)):
        if len(cursors) > _CACHED_GROUPS:
            prefetch(cursor_of, id_of[min(row + 2 * _PREFETCH_ROWS, last)])
            prefetch(target, cursor_of[id_of[min(row + _PREFETCH_ROWS, last)]])
        group = id_of[row]
        cursor = cursor_of[group]
        if len(cursors) <= _CACHED_GROUPS:
            prefetch(target, cursor + LANES)
        target[cursor], cursor_of[group] = values[row], cursor + 1
