"""The rare second pass, for groups with a component too narrow for their first sketch."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats, Ids

from ..columnar.arrow import floats_of, from_numpy, one_batch, view, whole
from ..columnar.keys import KeyIndex
from ..sources.source import Source
from ..spec.query import Query
from .accumulator import Accumulator
from .exchange import Exchange, Span
from .fitter import Fitter
from .job import Job
from .resources.workspace import Workspace
from .summarise import summarise

_BY_POSITION = pa.schema([("id", pa.int32())])


@dataclass(frozen=True)
class _CentredInput:
    """The rows of some groups, each less its group's centre, and keyed by its position."""

    query: Query
    index: KeyIndex
    positions: Ids  # Of each id.
    centres: Floats

    def feed(self, accumulator: Accumulator, batch: pa.RecordBatch) -> None:
        for columns, values, weights in self.query.rows(batch):
            ids = self.index.find(columns)
            if len(rows := np.flatnonzero(ids >= 0)):
                positions = self.positions[ids[rows]]
                moved = values[rows] - self.centres[positions]
                accumulator.add_rows(
                    [from_numpy(positions)], moved, weights[rows] if len(weights) else weights
                )


def parted(fits: pa.Table, centres: Floats) -> tuple[pa.Table, pa.RecordBatch]:
    """The settled fits; and the unsettled, with a last column of where to centre their sketches."""
    settled = np.isnan(centres)
    unsettled = fits.append_column("", from_numpy(centres)).filter(from_numpy(~settled))
    return fits.filter(from_numpy(settled)), one_batch(unsettled)


def _fits_and_centres(unsettled: pa.RecordBatch) -> tuple[pa.RecordBatch, Floats]:
    last = unsettled.num_columns - 1
    return unsettled.remove_column(last), floats_of(unsettled.column(last))


def centred_job(job: Job, unsettled: pa.RecordBatch) -> Job:
    """Sketches the groups of some first fits again, each centred on its narrow component."""
    assert job.query
    first, centres = _fits_and_centres(unsettled)
    index = KeyIndex(job.held_keys)
    ids = index.add([*map(whole, first.columns[: len(job.keys)])] or [pa.nulls(1)])
    given = _CentredInput(job.query, index, np.argsort(ids).astype(np.int32), centres)
    return Job(_BY_POSITION, job.options, given, job.output)


def refitted(
    exchange: Exchange, job: Job, unsettled: pa.RecordBatch, workspace: Workspace
) -> pa.Table:
    """From the summaries of a `centred_job`."""
    fitter, (first, centres) = job.output, _fits_and_centres(unsettled)
    assert isinstance(fitter, Fitter)

    def finish(span: Span) -> pa.Table:
        ids, partials = exchange.merged(span)
        fits = fitter.solve(partials, workspace.workers, centres[view(ids[0], np.int32)]).fits
        before = first.take(ids[0])
        table = job.table(before, fitter.results.columns(fits))
        _require_same_rows(before, one_batch(table))
        return table

    tables = list(workspace.workers.map(finish, exchange.spans()))
    if sum(map(len, tables)) != len(first):
        raise changed_data()
    return pa.concat_tables(tables)


def second_read(
    source: Source, job: Job, unsettled: pa.RecordBatch, workspace: Workspace
) -> pa.Table:
    exchange = summarise(source, centred_job(job, unsettled), workspace)
    return refitted(exchange, job, unsettled, workspace)


def changed_data() -> ValueError:
    return ValueError(
        "the data had to be read a second time, and gave other rows; if it is still being written, "
        "or can be read only once, pass a finished copy"
    )


def _require_same_rows(first: pa.RecordBatch, second: pa.RecordBatch) -> None:
    (n, mean, std), again = (
        np.array([floats_of(fits[name]) for name in ("n", "mean", "std")])
        for fits in (first, second)
    )
    tolerance = 1e-7 * std + 1e-13 * abs(mean)
    if (again[0] != n).any() or (abs(again[1:] - [mean, std]) > tolerance).any():
        raise changed_data()
