"""A whole call on one machine: summarise, merge, finish, read again if need be, and sort."""

import math
from collections.abc import Generator, Iterator

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats

from ..columnar.arrow import convert, from_numpy, one_batch
from ..sources.source import Source
from .exchange import Exchange, Span
from .job import Job
from .notices import Notices
from .second_read import second_read
from .sorter import Sorter
from .summarise import summarise
from .workspace import Workspace


def collect(source: Source, job: Job) -> pa.Table:
    return pa.concat_tables(list(stream(source, job, share_of_memory=math.inf)))


def stream(
    source: Source, job: Job, share_of_memory: float = 1 / 8
) -> Generator[pa.Table, None, None]:
    """The result in order of key, as one or more tables. It spills past its share of memory."""
    with Workspace(job.options) as workspace:
        sorter = Sorter(len(job.keys), workspace, share_of_memory * workspace.memory)
        notices = Notices(job.options)
        for table in _unsorted(source, job, workspace):
            sorter.add(table)
            if job.query:
                notices.watch(table)
        notices.give()
        schema = pa.schema(_with_room_for(sorter.rows, field) for field in job.schema)
        for table in sorter.tables() if sorter.rows else ():
            yield with_key_types(table, schema, len(job.keys))
        if not sorter.rows:
            yield schema.empty_table()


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


def _with_room_for(groups: int, field: pa.Field) -> pa.Field:
    """Many small dictionaries can add up to more entries than their index type can count."""
    kind = field.type
    if pa.types.is_dictionary(kind) and groups >= 2 ** (kind.index_type.bit_width - 1):
        return field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    return field


def _unsorted(source: Source, job: Job, workspace: Workspace) -> Iterator[pa.Table]:
    unresolved, all_centres = [], []
    for table, centres in finished(summarise(source, job, workspace), job, workspace):
        if len(centres) and source.repeatable and job.query:
            settled = np.isnan(centres)
            unresolved.append(table.select(range(len(job.keys) or 1)).filter(from_numpy(~settled)))
            all_centres.append(centres[~settled])
            table = table.filter(from_numpy(settled))
        yield table
    if unresolved:
        keys = one_batch(pa.concat_tables(unresolved)).columns if len(job.keys) else [pa.nulls(1)]
        yield from second_read(source, job, keys, np.concatenate(all_centres), workspace)
