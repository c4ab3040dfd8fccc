"""What a call makes of a batch of input, and of a merged group. The same on one machine or many."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from batchmix_kernels import columns as c
from batchmix_kernels.jit import Floats, Matrix
from batchmix_kernels.ragged import NO_FLOATS, empty_runs
from batchmix_kernels.runs import Runs, fit_block, of_values

from ..arrow import text_array
from ..keys import held_schema, plain_schema
from ..options import Options
from ..query import Query
from ..schema import Results
from .accumulator import Accumulator
from .summary import Summary
from .workers import Workers


class Output(Protocol):
    @property
    def schema(self) -> pa.Schema:
        """The columns after the keys."""

    def finish(self, runs: Runs, workers: Workers) -> tuple[list[pa.Array], Floats]:
        """Those columns; and where any groups need a second read, each one's centre or NaN."""


@dataclass(frozen=True)
class Fits:
    results: Results
    cell_limit: int

    @property
    def schema(self) -> pa.Schema:
        return self.results.schema

    def solve(self, runs: Runs, workers: Workers, centres: Floats | None = None) -> Matrix:
        blocks, done = [], 0
        for block in runs.blocks():
            workers.check()
            own = None if centres is None else centres[done : done + block.groups]
            blocks.append(fit_block(block, self.cell_limit, self.results.model, own))
            done += block.groups
        return np.hstack(blocks)

    def finish(self, runs: Runs, workers: Workers) -> tuple[list[pa.Array], Floats]:
        fits = self.solve(runs, workers)
        centres = fits[c.UNRESOLVED_AT]
        return self.results.columns(fits), NO_FLOATS if np.isnan(centres).all() else centres


@dataclass(frozen=True)
class Job:
    keys: pa.Schema  # With the input's types. It may have no fields.
    options: Options
    feed: Callable[[Accumulator, pa.RecordBatch], None]
    output: Output
    query: Query | None = None  # If the input is rows.

    @classmethod
    def of_rows(cls, query: Query, data: pa.Schema, output: Output | None = None) -> "Job":
        def feed(accumulator: Accumulator, batch: pa.RecordBatch) -> None:
            for rows in query.rows(batch):
                accumulator.add_rows(*rows)

        output = output or Fits(query.results, query.options.cell_limit)
        return cls(query.key_schema(data), query.options, feed, output, query)

    @property
    def held_keys(self) -> pa.Schema:
        """The keys as summaries hold them."""
        return held_schema(self.keys)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*self.keys, *self.output.schema])

    def table(self, keys: pa.RecordBatch, columns: list[pa.Array]) -> pa.Table:
        """Finished groups, with their keys still as they are held."""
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
        return [Summary(batch, of_values(empty_runs(1))) for batch in batches]


def warn_of_domain(rows: int, transform: str | None) -> None:
    if rows:
        message = (
            f"{rows:,} values lie outside the domain of {transform} and were skipped "
            "(see n_out_of_domain); log1p takes zeros, and asinh takes any value"
        )
        warnings.warn(message, stacklevel=4)
