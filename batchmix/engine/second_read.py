"""The rare second pass, for groups with a component too narrow for their first sketch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats

from ..columnar.arrow import from_numpy, view
from ..columnar.keys import KeyIndex
from ..sources.source import Source
from ..spec.query import Query
from .accumulator import Accumulator
from .exchange import Span
from .fitter import Fitter
from .job import Job
from .summarise import summarise
from .workspace import Workspace


@dataclass(frozen=True)
class _CentredInput:
    """The rows of some groups, each less its group's centre, and keyed by its position."""

    query: Query
    index: KeyIndex
    centres: Floats

    def feed(self, accumulator: Accumulator, batch: pa.RecordBatch) -> None:
        for columns, values, weights in self.query.rows(batch):
            ids = self.index.find(columns)
            if len(rows := np.flatnonzero(ids >= 0)):
                moved = values[rows] - self.centres[ids[rows]]
                accumulator.add_rows(
                    [from_numpy(ids[rows])], moved, weights[rows] if len(weights) else weights
                )


def second_read(
    source: Source, job: Job, keys: list[pa.Array], centres: Floats, workspace: Workspace
) -> Iterator[pa.Table]:
    """Sketch some groups again, each centred on the component that was too narrow."""
    query, fits = job.query, job.output
    assert query
    assert isinstance(fits, Fitter)
    index = KeyIndex(job.held_keys)
    centres = centres[np.argsort(index.add(keys))]
    by_position = pa.schema([("id", pa.int32())])
    again = Job(by_position, job.options, _CentredInput(query, index, centres), fits)
    exchange = summarise(source, again, workspace)
    distinct = index.keys()

    def finish(span: Span) -> pa.Table:
        ids, partials = exchange.merged(span)
        solved = fits.solve(partials, workspace.workers, centres[view(ids[0], np.int32)])
        return job.table(distinct.take(ids[0]), fits.results.columns(solved.fits))

    yield from workspace.workers.map(finish, exchange.spans())
