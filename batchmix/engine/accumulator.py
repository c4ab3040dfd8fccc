"""One thread's share of the work: it takes rows and summaries, and gives one summary."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats, FloatsOut, Ids
from batchmix_kernels.grouping.ragged import NO_FLOATS, Ragged
from batchmix_kernels.summary.digest import NO_SKETCH
from batchmix_kernels.summary.moments import MOMENTS
from batchmix_kernels.summary.partials import Partials, Rows, merged, of_digests, of_values, shrunk
from batchmix_kernels.summary.running import RunningMoments

from ..columnar.keys import KeyIndex, buckets_of, run_offsets
from .summary import Summary, bucket_order, take_keys

# What waits is folded in when it comes to this many bytes, and to this many for each group.
_LEAST_WAITING, _WAITING_PER_GROUP = 2**23, 2**16


class Accumulator:
    def __init__(self, keys: pa.Schema, cell_limit: int, *, keeps_rows: bool = False) -> None:
        """Rows wait as they are if there is a sketch; without one, only with `keeps_rows`."""
        self._keeps_rows, self._rows_seen = keeps_rows or cell_limit != NO_SKETCH, 0
        self._index, self._cell_limit = KeyIndex(keys), cell_limit
        self._moments = RunningMoments()
        self._parts: list[tuple[Ids, Partials]] = []
        self._rows: list[Rows] = []
        self._folded_bytes = self._waiting_bytes = 0
        self._room = NO_FLOATS

    def __len__(self) -> int:
        return len(self._index)

    @property
    def nbytes(self) -> int:
        return self._index.nbytes + self._moments.nbytes + self._folded_bytes + self._waiting_bytes

    @property
    def has_tiny_groups(self) -> bool:
        """Whether the rows so far take less room than their groups' moments."""
        return self._rows_seen < MOMENTS * len(self)

    def add_rows(self, keys: Sequence[pa.Array], values: Floats, weights: Floats) -> None:
        self._rows_seen += len(values)
        if (offsets := run_offsets(keys)) is not None:
            partials = of_values(Ragged(offsets, values), weights)
            partials = shrunk(partials, NO_SKETCH) if self._cell_limit == NO_SKETCH else partials
            self._add_part(self._index.add(keys, offsets[:-1]), partials)
            return
        ids = self._index.add(keys)
        if self._keeps_rows:
            self._rows.append(Rows(ids, values, weights))
            self._waiting_bytes += ids.nbytes + values.nbytes + weights.nbytes
        else:
            self._moments.add(len(self), ids, values, weights)

    def add_partials(self, keys: Sequence[pa.Array], partials: Partials) -> None:
        self._add_part(self._index.add(keys), partials)

    def fold_if_due(self) -> None:
        """Keeps memory in step with the groups and not the rows."""
        per_group = _WAITING_PER_GROUP if self._cell_limit != NO_SKETCH else 0
        if self._waiting_bytes > max(_LEAST_WAITING, per_group * len(self), 2 * self._folded_bytes):
            self._fold()

    def _fold(self) -> None:
        ids = np.arange(len(self))
        folded = shrunk(merged(ids, self._parts, self._rows, self._room_for), self._cell_limit)
        if folded.values.values.base is self._room:
            self._room = NO_FLOATS
        self._parts, self._rows = [(ids.astype(np.int32), folded)], []
        self._folded_bytes, self._waiting_bytes = folded.nbytes, 0

    def _room_for(self, count: int) -> FloatsOut:
        """The same memory for each fold, since fresh pages cost as much as regrouping does."""
        if count > len(self._room):
            self._room = np.empty(count + count // 8)
        return self._room[:count]

    def summary(self, *, by_bucket: bool) -> Summary:
        """Everything so far. Only a summary in order of bucket can go into an exchange."""
        if len(self._room) and self._waiting_bytes:
            self._fold()
        keys, order = self._index.keys(), np.arange(len(self))
        if by_bucket:
            order = bucket_order(buckets_of(keys))
            keys = take_keys(keys, order)
        parts = self._parts
        if self._moments.groups:
            parts = [
                *parts,
                (
                    np.arange(self._moments.groups, dtype=np.int32),
                    of_digests(self._moments.digests()),
                ),
            ]
        return Summary(keys, merged(order, parts, self._rows))

    def _add_part(self, ids: Ids, partials: Partials) -> None:
        self._parts.append((ids, partials))
        self._waiting_bytes += partials.nbytes
