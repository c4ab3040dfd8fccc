"""The two tasks of a cluster job, between which the cluster's own shuffle moves summaries.

A summary travels as a parcel of bytes, so keys never meet the cluster's types or its hashing.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats

from ..columnar.keys import BUCKETS, buckets_of
from ..sources.source import Source
from ..spec.options import Options
from .exchange import Exchange
from .job import Job, Plan, job_for
from .pipeline import finished, with_key_types
from .resources.notices import Notices
from .resources.workspace import Workspace
from .summarise import summaries
from .summary import Summary

Batches = Iterable[pa.RecordBatch]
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


@contextlib.contextmanager
def gathered(
    plan: Plan, schema: pa.Schema, batches: Batches
) -> Iterator[tuple[Exchange, Job, Workspace]]:
    """All that was sent to some destinations, from data with this schema."""
    rows = (
        row for batch in batches for row in zip(batch["settings"], batch["parcel"], strict=True)
    )
    first = list(itertools.islice(rows, 1))
    agreed = first[0][0].as_py() if first else b""
    job = plan.job(schema, unpacked(agreed) if agreed else None)
    with Workspace(for_tasks(job.options)) as workspace:
        exchange = Exchange(job.held_keys, job.options.cell_limit, workspace)
        for settings, parcel in itertools.chain(first, rows):
            if settings.as_py() != agreed:  # Raises unless they mean the same.
                plan.job(schema, pa.concat_batches([unpacked(agreed), unpacked(settings.as_py())]))
            if len((summary := Summary.from_arrow(unpacked(parcel.as_buffer()))).keys):
                exchange.put(summary.with_keys(job.held_keys))
        yield exchange, job, workspace


def first_fits(
    plan: Plan, schema: pa.Schema, batches: Batches
) -> Iterator[tuple[pa.Table, Floats]]:
    """The `gathered` groups, as `pipeline.finished` gives them."""
    with gathered(plan, schema, batches) as (exchange, job, workspace):
        notices = Notices(job.options)
        for table, centres in finished(exchange, job, workspace):
            if job.query:
                notices.watch(table)
            yield table, centres
        notices.give()


def receive(plan: Plan, schema: pa.Schema, batches: Batches) -> Iterator[pa.Table]:
    """The results of some destinations, where rows cannot be read again."""
    job = plan.job(schema)
    for table, _ in first_fits(plan, schema, batches):
        yield with_key_types(table, job.schema, len(job.keys))
