"""The partial aggregates of some groups: for each, loose values and digests.

Values stay loose while they take less room than a digest would. Merging is then concatenation,
and `condense` folds the result when it is worth it, or when the fit is due.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ids, Ints
from ..grouping.ragged import NO_FLOATS, Ragged, offsets_of, regroup
from .cells import CELL
from .digest import EVERY_VALUE, HEADER, condense, max_cells, shifted

_BLOCK_FLOATS, _FLOATS_PER_FIT = 2**17, 96


class Rows(NamedTuple):
    """Rows in any order, with each one's group. `weights` is empty if there are none."""

    ids: Ids
    values: Floats
    weights: Floats


class Partials(NamedTuple):
    values: Ragged
    weights: Floats  # Empty, or beside `values.values`.
    digests: Ragged

    @property
    def groups(self) -> int:
        return len(self.values.offsets) - 1

    @property
    def float_offsets(self) -> Ints:
        """Offsets that count the floats of all three parts."""
        return self.values.offsets * (2 if len(self.weights) else 1) + self.digests.offsets

    @property
    def nbytes(self) -> int:
        floats = len(self.values.flat) * (2 if len(self.weights) else 1) + len(self.digests.flat)
        return 8 * floats + 16 * self.groups

    @property
    def ragged_weights(self) -> Ragged:
        return Ragged(self.values.offsets, self.weights)

    def slice(self, start: int, stop: int) -> "Partials":
        return Partials(
            self.values.slice(start, stop), self.weights, self.digests.slice(start, stop)
        )

    def take(self, groups: Ints) -> "Partials":
        weights = self.ragged_weights.take(groups).values if len(self.weights) else NO_FLOATS
        return Partials(self.values.take(groups), weights, self.digests.take(groups))

    def blocks(self, limit: int) -> list["Partials"]:
        return [self.slice(start, stop) for start, stop in block_bounds(self.float_offsets, limit)]


def block_bounds(offsets: Ints, limit: int) -> list[tuple[int, int]]:
    """Cut groups into ranges that stay in the cache while they are solved. There is always one."""
    count = len(offsets) - 1
    if offsets[-1] - offsets[0] + count * _FLOATS_PER_FIT <= _BLOCK_FLOATS:
        return [(0, count)]
    # Values past the size of a digest are read once and not kept, so they count for less.
    lengths = np.diff(offsets)
    ends = offsets_of(
        np.minimum(lengths, lengths // 8 + largest_digest(limit) // 3) + _FLOATS_PER_FIT
    )
    cuts = np.searchsorted(ends, np.arange(0, ends[-1], _BLOCK_FLOATS))
    return list(itertools.pairwise(sorted({*cuts.tolist(), count})))


def of_digests(digests: Ragged) -> Partials:
    return Partials(Ragged(np.zeros_like(digests.offsets), NO_FLOATS), NO_FLOATS, digests)


def of_values(values: Ragged, weights: Floats = NO_FLOATS) -> Partials:
    return Partials(values, weights, Ragged(np.zeros(len(values.offsets), np.int64), NO_FLOATS))


def merged(
    order: Ints,
    parts: Sequence[tuple[Ids, Partials]],
    rows: Sequence[Rows],
    empty: Callable[[int], FloatsOut] = np.empty,
) -> Partials:
    """Group i of the result holds all that the parts and rows have under the id `order[i]`.

    `empty` gives the room for its loose values.
    """
    loose = [(ids, partials) for ids, partials in parts if len(partials.values.values)]
    values = regroup(order, [(ids, r.values) for ids, r in loose], [r[:2] for r in rows], empty)
    digests = regroup(order, [(ids, r.digests) for ids, r in parts if len(r.digests.values)])
    weighted = [(ids, r.ragged_weights) for ids, r in loose if len(r.weights)]
    weighted_rows = [(r.ids, r.weights) for r in rows if len(r.weights)]
    weights = (
        regroup(order, weighted, weighted_rows).values if weighted or weighted_rows else NO_FLOATS
    )
    return Partials(values, weights, digests)


def largest_digest(limit: int) -> int:
    return HEADER + CELL * max_cells(limit)


def shrunk(partials: Partials, limit: int) -> Partials:
    """Condense each group that has a digest, or more loose values than a digest has floats."""
    most_loose = 2**16 if limit == EVERY_VALUE else largest_digest(limit)
    due = (partials.values.lengths > most_loose) | (partials.digests.lengths > 0)
    if due.all():
        return of_digests(condense(*partials, limit))
    if not due.any():
        return partials
    digests = condense(*partials.take(np.flatnonzero(due)), limit)
    loose = partials.take(np.flatnonzero(~due))
    values = Ragged(loose.values.offsets[offsets_of(~due)], loose.values.values)
    return Partials(values, loose.weights, Ragged(digests.offsets[offsets_of(due)], digests.values))


def centred(partials: Partials, centres: Floats) -> Partials:
    """With a centre subtracted from each group, whose digest may hold at most one value."""
    values, offsets = partials.values, partials.values.offsets
    moved = Ragged(offsets - offsets[0], values.flat - np.repeat(centres, values.lengths))
    return Partials(
        moved, partials.weights[offsets[0] : offsets[-1]], shifted(partials.digests, centres)
    )
