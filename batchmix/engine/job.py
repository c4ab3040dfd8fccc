"""What a call makes of a batch of input, and of a merged group. The same on one machine or many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.grouping.ragged import empty_lists
from batchmix_kernels.summary.partials import Partials, of_values

from ..columnar.arrow import convert_all, text_array
from ..columnar.keys import held_schema, plain_schema
from ..sources.source import Selection, Source
from ..spec.options import Options
from ..spec.query import Query
from ..spec.results import COMPONENT, REMEMBERED, groups_of_rows, named_apart
from .accumulator import Accumulator
from .resources.workers import Workers
from .summary import Summary


class Input(Protocol):
    def feed(self, accumulator: Accumulator, batch: pa.RecordBatch) -> None: ...


@dataclass(frozen=True)
class RowInput:
    query: Query

    def feed(self, accumulator: Accumulator, batch: pa.RecordBatch) -> None:
        for rows in self.query.rows(batch):
            accumulator.add_rows(*rows)


class Output(Protocol):
    @property
    def schema(self) -> pa.Schema:
        """The columns after the keys."""

    def prepare(self, threads: int) -> None:
        """Start on anything that `finish` will need."""

    def finish(self, partials: Partials, workers: Workers) -> tuple[list[pa.Array], Floats]:
        """Those columns; and where any groups need a second read, each one's centre or NaN."""


@dataclass(frozen=True)
class Job:
    keys: pa.Schema  # With the input's types. It may have no fields.
    options: Options
    input: Input
    output: Output
    sources: Sequence[str] = ()  # The input's names for the keys that it has.

    @property
    def query(self) -> Query | None:
        return self.input.query if isinstance(self.input, RowInput) else None

    @classmethod
    def of(
        cls, keys: pa.Schema, sources: Sequence[str], options: Options, given: Input, output: Output
    ) -> "Job":
        """With the keys named apart from the output's columns."""
        names = named_apart(keys.names, {*output.schema.names, *REMEMBERED})
        return cls(pa.schema(zip(names, keys.types, strict=True)), options, given, output, sources)

    @property
    def held_keys(self) -> pa.Schema:
        """The keys as summaries hold them."""
        return held_schema(self.keys)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*self.keys, *self.output.schema])

    def table(self, keys: pa.RecordBatch, columns: list[pa.Array]) -> pa.Table:
        """Finished groups, with their keys still as they are held."""
        if len(columns[0]) > len(keys):
            keys = keys.take(groups_of_rows(columns[self.output.schema.get_field_index(COMPONENT)]))
        schema = pa.schema([*plain_schema(self.keys), *self.output.schema])
        return pa.Table.from_arrays([*keys.columns[: len(self.keys)], *columns], schema=schema)

    def without_rows(self) -> list[Summary]:
        """The groups that exist even if no row does: without `by`, one for each value column."""
        if self.query is None or self.query.by:
            return []
        keys = (
            text_array((name,)) if len(self.keys) else pa.nulls(1) for name in self.query.values
        )
        batches = (
            pa.record_batch([key], self.held_keys.names).cast(self.held_keys) for key in keys
        )
        return [Summary(batch, of_values(empty_lists(1))) for batch in batches]


class Plan(Protocol):
    """A checked call, which becomes a job once its data is known."""

    @property
    def options(self) -> Options: ...

    @property
    def selection(self) -> Selection: ...

    @property
    def setting_columns(self) -> Sequence[str]:
        """Columns whose values, the same in every row, decide the job."""

    def job(self, schema: pa.Schema, settings: pa.RecordBatch | None = None) -> Job:
        """Without rows of `settings`, the job is good only for the columns of its result."""


def job_for(plan: Plan, source: Source) -> tuple[Job, pa.RecordBatch | None, Source]:
    """The job, the row of settings that it follows, and a source that still has that row."""
    settings = None
    if plan.setting_columns:
        first, source = source.peek()
        if first is not None:
            found = first.select([n for n in plan.setting_columns if n in first.schema.names])
            settings = convert_all(
                found, plain_schema(pa.schema(map(source.schema.field, found.schema.names)))
            )
    return plan.job(source.schema, settings), settings, source
