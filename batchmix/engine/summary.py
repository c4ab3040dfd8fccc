"""The keys of some groups beside their mergeable state, in order of hash bucket."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from batchmix_kernels.jit import Ints
from batchmix_kernels.ragged import NO_FLOATS, empty_runs
from batchmix_kernels.runs import Runs, shrunk

from ..arrow import from_numpy, from_ragged, to_ragged

_PARTS = ("values", "weights", "digests")


class Summary(NamedTuple):
    keys: pa.RecordBatch
    runs: Runs

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.runs.nbytes

    def slice(self, start: int, stop: int) -> "Summary":
        return Summary(self.keys.slice(start, stop - start), self.runs.slice(start, stop))

    def shrunk(self, cell_limit: int) -> "Summary":
        return Summary(self.keys, shrunk(self.runs, cell_limit))

    def to_arrow(self) -> pa.RecordBatch:
        """The form in which a summary is spilled or shuffled. It is never stored."""
        runs = self.runs
        weights = runs.ragged_weights if len(runs.weights) else empty_runs(runs.groups)
        parts = [from_ragged(part) for part in (runs.values, weights, runs.digests)]
        return pa.record_batch([*self.keys.columns, *parts], [*self.keys.schema.names, *_PARTS])

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "Summary":
        key_count = batch.num_columns - len(_PARTS)
        values, weights, digests = map(to_ragged, batch.columns[key_count:])
        runs = Runs(values, weights.values if len(weights.values) else NO_FLOATS, digests)
        return cls(batch.select(range(key_count)), runs)


def bucket_order(buckets: Ints) -> Ints:
    return np.argsort(buckets.astype(np.uint16), kind="stable")  # A radix sort.


def take_keys(keys: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
    return keys.take(from_numpy(rows))
