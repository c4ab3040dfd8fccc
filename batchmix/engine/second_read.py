"""The rare second pass, for groups with a component too narrow for their first sketch."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from batchmix_kernels.jit import Floats

from ..arrow import from_numpy, view
from ..keys import KeyIndex
from ..sources.source import Source
from .accumulator import Accumulator
from .job import Fits, Job
from .store import Span
from .summarise import summarise
from .workspace import Workspace


def second_read(
    source: Source, job: Job, keys: list[pa.Array], centres: Floats, workspace: Workspace
) -> Iterator[pa.Table]:
    """Sketch some groups again, each centred on the component that was too narrow."""
    query, fits = job.query, job.output
    assert query
    assert isinstance(fits, Fits)
    index = KeyIndex(job.held_keys)
    centres = centres[np.argsort(index.add(keys))]

    def feed(accumulator: Accumulator, batch: pa.RecordBatch) -> None:
        for columns, values, weights in query.rows(batch):
            ids = index.find(columns)
            if len(rows := np.flatnonzero(ids >= 0)):
                moved = values[rows] - centres[ids[rows]]
                accumulator.add_rows(
                    [from_numpy(ids[rows])], moved, weights[rows] if len(weights) else weights
                )

    store = summarise(
        source, Job(pa.schema([("id", pa.int32())]), job.options, feed, fits), workspace
    )
    distinct = index.keys()

    def finish(span: Span) -> pa.Table:
        ids, runs = store.merged(span)
        solved = fits.solve(runs, workspace.workers, centres[view(ids[0], np.int32)])
        return job.table(distinct.take(ids[0]), fits.results.columns(solved))

    yield from workspace.workers.map(finish, store.spans())
