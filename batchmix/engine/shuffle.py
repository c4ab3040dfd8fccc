"""The two tasks of a cluster job, between which the cluster's own shuffle moves summaries.

A summary travels as a parcel of bytes, so keys never meet the cluster's types or its hashing.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ..columnar.keys import BUCKETS, buckets_of
from ..sources.source import Source
from ..spec.options import Options
from .exchange import Exchange
from .job import Plan, job_for
from .pipeline import finished, with_key_types
from .resources.notices import Notices
from .resources.workspace import Workspace
from .summarise import summaries
from .summary import Summary

PARCELS = pa.schema(
    [("destination", pa.int32()), ("settings", pa.large_binary()), ("parcel", pa.large_binary())]
)
# A cluster has its own filters and its own display of progress.
NOT_ON_CLUSTERS = ("filter", "progress")
# Tasks share their machine with others, and with the cluster's own memory.
_TASK_MEMORY = "1GB"


def for_tasks(options: Options) -> Options:
    memory = options.memory_limit or _TASK_MEMORY
    return dataclasses.replace(
        options, threads=options.threads or 1, memory_limit=memory, progress=False
    )


def packed(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def unpacked(parcel: bytes | pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(parcel).read_next_batch()


def send(plan: Plan, source: Source, destinations: int) -> Iterator[pa.RecordBatch]:
    """Summarise one partition, as rows of `PARCELS`. Each group always has the same destination.

    Each parcel carries the settings that its task found in the data. Destination 0 hears from
    every task, so partitions that disagree cannot go unnoticed.
    """
    destinations = min(destinations, BUCKETS)
    job, settings, source = job_for(plan, source)
    found = b"" if settings is None else packed(settings)
    with Workspace(for_tasks(job.options)) as workspace:
        limit, parts = (
            job.options.cell_limit,
            summaries(source.batches(), job, workspace),
        )
        made = (summary.shrunk(limit) if last else summary for summary, last in parts)
        for summary in itertools.chain(made, job.without_rows()):
            bound_for = buckets_of(summary.keys) * destinations // BUCKETS
            used = np.union1d(bound_for, [0])
            bounds = itertools.pairwise([*np.searchsorted(bound_for, used), len(bound_for)])
            parcels = [packed(summary.slice(*bound).to_arrow()) for bound in bounds]
            yield pa.record_batch([used, [found] * len(used), parcels], schema=PARCELS)


def receive(plan: Plan, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Merge and finish all that was sent to some destinations, from data with this schema."""
    rows = (
        row for batch in batches for row in zip(batch["settings"], batch["parcel"], strict=True)
    )
    if (first := next(rows, None)) is None:
        return
    agreed = first[0].as_py()
    job = plan.job(schema, unpacked(agreed) if agreed else None)
    with Workspace(for_tasks(job.options)) as workspace:
        notices = Notices(job.options)
        exchange = Exchange(job.held_keys, job.options.cell_limit, workspace)
        for settings, parcel in itertools.chain([first], rows):
            if settings.as_py() != agreed:  # Raises unless they mean the same.
                plan.job(schema, pa.concat_batches([unpacked(agreed), unpacked(settings.as_py())]))
            if len((summary := Summary.from_arrow(unpacked(parcel.as_buffer()))).keys):
                exchange.put(summary.with_keys(job.held_keys))
        for table, _ in finished(exchange, job, workspace):
            if job.query:
                notices.watch(table)
            yield with_key_types(table, job.schema, len(job.keys))
        notices.give()
