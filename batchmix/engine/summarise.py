"""Step one: from batches to summaries, on every thread, in bounded memory."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from ..columnar.arrow import convert_all, decoded_bytes, plain_type
from ..sources.source import BATCH_BYTES, BATCH_ROWS, Source
from .accumulator import Accumulator
from .exchange import Exchange
from .job import Job
from .resources.workers import SharedReaders
from .resources.workspace import Workspace
from .summary import Summary

# A thread hands its groups over at this size, so that many groups are not held once per thread.
_MOST_THREAD_BYTES = 2**28
_SMALL_BATCH = BATCH_ROWS // 8


def _evened(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches with the same columns, since each costs some Python."""

    def joined(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
        if len(parts) == 1:
            return parts[0]
        plain = pa.schema((field.name, plain_type(field.type)) for field in parts[0].schema)
        return pa.concat_batches([convert_all(part, plain) for part in parts])

    small: list[pa.RecordBatch] = []
    rows = nbytes = 0
    for batch in filter(len, batches):
        size = decoded_bytes(batch) if len(batch) < _SMALL_BATCH else BATCH_BYTES
        if size >= BATCH_BYTES:
            yield batch
            continue
        if small and batch.schema.names != small[0].schema.names:
            yield joined(small)
            small, rows, nbytes = [], 0, 0
        small.append(batch)
        rows, nbytes = rows + len(batch), nbytes + size
        if rows >= BATCH_ROWS // 2 or nbytes > BATCH_BYTES:
            yield joined(small)
            small, rows, nbytes = [], 0, 0
    if small:
        yield joined(small)


def summaries(
    batches: Iterable[pa.RecordBatch], job: Job, workspace: Workspace
) -> Iterator[tuple[Summary, bool]]:
    """One thread's summaries, in order of bucket, and whether each is the last."""
    budget = min(workspace.memory / (3 * workspace.workers.count), _MOST_THREAD_BYTES)
    accumulator = Accumulator(job.held_keys, job.options.cell_limit)
    for batch in _evened(batches):
        workspace.workers.check()
        job.input.feed(accumulator, batch)
        accumulator.fold_if_due()
        if accumulator.nbytes > budget and len(accumulator):
            full = accumulator.summary(by_bucket=True)
            accumulator = Accumulator(
                job.held_keys, job.options.cell_limit, keeps_rows=accumulator.has_tiny_groups
            )
            yield full.shrunk(job.options.cell_limit), False
            del full
    if len(accumulator):
        last = accumulator.summary(by_bucket=True)
        del accumulator
        yield last, True


def summarise(source: Source, job: Job, workspace: Workspace) -> Exchange:
    exchange = Exchange(job.held_keys, job.options.cell_limit, workspace)
    readers = SharedReaders(source.readers())
    threads = workspace.workers.count
    if source.rows is not None:
        threads = min(threads, source.rows // _SMALL_BATCH + 1)
    with workspace.progress("Reading", source.rows, " rows") as advance:

        def counted() -> Iterator[pa.RecordBatch]:
            for batch in readers:
                workspace.workers.check()
                advance(len(batch))
                yield batch

        def work(_: int) -> None:
            for summary, last in summaries(counted(), job, workspace):
                exchange.put(summary, last=last)
                del summary

        list(workspace.workers.map(work, range(threads)))
    for summary in job.without_rows() if exchange.is_empty else ():
        exchange.put(summary)
    return exchange
