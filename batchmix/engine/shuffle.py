"""The two tasks of a cluster job, between which the cluster's own shuffle moves summaries.

A summary travels as a parcel of bytes, so keys never meet the cluster's types or its hashing.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ..keys import BUCKETS, buckets_of
from ..options import Options
from .job import Job
from .pipeline import finished, with_key_types
from .store import Store
from .summarise import summaries
from .summary import Summary
from .workspace import Workspace

PARCELS = pa.schema([("destination", pa.int32()), ("parcel", pa.binary())])
# Tasks share their machine with others, and with the cluster's own memory.
_TASK_MEMORY = "1GB"


def for_tasks(options: Options) -> Options:
    memory = options.memory_limit or _TASK_MEMORY
    return dataclasses.replace(
        options, threads=options.threads or 1, memory_limit=memory, progress=False
    )


def _packed(summary: Summary) -> bytes:
    batch, sink = summary.to_arrow(), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def send(
    job: Job, batches: Iterable[pa.RecordBatch], schema: pa.Schema, destinations: int
) -> Iterator[pa.RecordBatch]:
    """Summarise one partition, as rows of `PARCELS`. Each group always has the same destination."""
    destinations = min(destinations, BUCKETS)
    with Workspace(for_tasks(job.options)) as workspace:
        limit, parts = job.options.cell_limit, summaries(batches, schema, job, workspace)
        made = (summary.shrunk(limit) if last else summary for summary, last in parts)
        for summary in itertools.chain(made, job.without_rows()):
            bound_for = buckets_of(summary.keys) * destinations // BUCKETS
            used, starts = np.unique(bound_for, return_index=True)
            bounds = itertools.pairwise([*starts, len(bound_for)])
            yield pa.record_batch(
                [used, [_packed(summary.slice(*b)) for b in bounds]], schema=PARCELS
            )


def receive(job: Job, parcels: Iterable[bytes | pa.Buffer]) -> Iterator[pa.Table]:
    """Merge and finish all that was sent to some destinations."""
    with Workspace(for_tasks(job.options)) as workspace:
        store = Store(job.held_keys, job.options.cell_limit, workspace)
        for parcel in parcels:
            store.put(Summary.from_arrow(pa.ipc.open_stream(parcel).read_next_batch()))
        for table, _ in finished(store, job, workspace):
            yield with_key_types(table, job.schema, len(job.keys))
