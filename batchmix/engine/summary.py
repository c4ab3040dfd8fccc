"""The keys of some groups beside their mergeable state, in order of hash bucket."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Ints
from batchmix_kernels.grouping.ragged import NO_FLOATS, empty_lists
from batchmix_kernels.summary.partials import Partials, shrunk

from ..columnar.arrow import convert_all, from_numpy, from_ragged, to_ragged

_PARTS = ("values", "weights", "digests")


class Summary(NamedTuple):
    keys: pa.RecordBatch
    partials: Partials

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.partials.nbytes

    def slice(self, start: int, stop: int) -> "Summary":
        return Summary(self.keys.slice(start, stop - start), self.partials.slice(start, stop))

    def with_keys(self, schema: pa.Schema) -> "Summary":
        return Summary(convert_all(self.keys, schema), self.partials)

    def shrunk(self, cell_limit: int) -> "Summary":
        return Summary(self.keys, shrunk(self.partials, cell_limit))

    def to_arrow(self) -> pa.RecordBatch:
        """The form in which a summary is spilled or shuffled. It is never stored."""
        partials = self.partials
        weights = partials.ragged_weights if len(partials.weights) else empty_lists(partials.groups)
        parts = [from_ragged(part) for part in (partials.values, weights, partials.digests)]
        return pa.record_batch([*self.keys.columns, *parts], [*self.keys.schema.names, *_PARTS])

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "Summary":
        key_count = batch.num_columns - len(_PARTS)
        values, weights, digests = map(to_ragged, batch.columns[key_count:])
        partials = Partials(values, weights.values if len(weights.values) else NO_FLOATS, digests)
        return cls(batch.select(range(key_count)), partials)


def bucket_order(buckets: Ints) -> Ints:
    return np.argsort(buckets.astype(np.uint16), kind="stable")  # A radix sort.


def take_keys(keys: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
    return keys.take(from_numpy(rows))
