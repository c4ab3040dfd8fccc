"""A whole call on one machine: summarise, merge, finish, read again if need be, and sort."""

import math
from collections.abc import Generator, Iterator

import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats

from ..columnar.arrow import convert
from ..sources.source import Source
from ..spec.results import COMPONENT
from .exchange import Exchange, Span
from .job import Job
from .key_types import KeyTypes
from .resources.notices import Notices
from .resources.workspace import Workspace
from .second_read import parted, second_read
from .sorter import Sorter
from .summarise import summarise


def collect(source: Source, job: Job) -> pa.Table:
    return pa.concat_tables(list(stream(source, job, share_of_memory=math.inf)))


def stream(
    source: Source, job: Job, share_of_memory: float = 1 / 8
) -> Generator[pa.Table, None, None]:
    """The result in order of key, as one or more tables. It spills past its share of memory."""
    with Workspace(job.options) as workspace:
        key_types, notices, order = (
            KeyTypes(source, job),
            Notices(job.options),
            [*range(len(job.keys))],
        )
        if order and COMPONENT in job.output.schema.names:
            order.append(job.schema.get_field_index(COMPONENT))
        sorter = Sorter(order, workspace, share_of_memory * workspace.memory)
        job.output.prepare(workspace.workers.count)
        exchange = summarise(key_types.watched(), job, workspace)
        key_types.settle(exchange)
        for table in _unsorted(source, exchange, job, workspace):
            sorter.add(key_types.sortable(table))
            if job.query:
                notices.watch(table)
        notices.give()
        for table in sorter.tables() if sorter.rows else [job.schema.empty_table()]:
            yield key_types.final(table, sorter.rows)


def with_key_types(table: pa.Table, schema: pa.Schema, key_count: int) -> pa.Table:
    keys = [
        convert(column.combine_chunks(), field.type)
        for column, field in zip(table.columns[:key_count], schema, strict=False)
    ]
    return pa.Table.from_arrays([*keys, *table.columns[key_count:]], schema=schema)


def finished(
    exchange: Exchange, job: Job, workspace: Workspace
) -> Iterator[tuple[pa.Table, Floats]]:
    """The exchange's groups span by span, each with the centres for any second read."""

    def finish(span: Span) -> tuple[pa.Table, Floats]:
        keys, partials = exchange.merged(span)
        columns, centres = job.output.finish(partials, workspace.workers)
        return job.table(keys, columns), centres

    spans = exchange.spans()
    with workspace.progress("Finishing", len(spans), " parts") as advance:
        for result in workspace.workers.map(finish, spans):
            advance(1)
            yield result


def _unsorted(
    source: Source, exchange: Exchange, job: Job, workspace: Workspace
) -> Iterator[pa.Table]:
    unsettled = []
    for table, centres in finished(exchange, job, workspace):
        if len(centres) and source.repeatable and job.query:
            table, rest = parted(table, centres)
            unsettled.append(rest)
        yield table
    if unsettled:
        yield second_read(source, job, pa.concat_batches(unsettled), workspace)
