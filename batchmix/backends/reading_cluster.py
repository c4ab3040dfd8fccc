"""`cluster=`: the tasks of Spark or Dask read the files with batchmix's own reader.

Only bytes pass through the cluster until the result is ready. The first fits are computed at once
and held there, since they decide whether the files must be read a second time.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import pyarrow as pa

from ..columnar.arrow import one_batch
from ..engine import second_read, shuffle
from ..engine.job import Job, Plan
from ..engine.shuffle import Batches, packed, unpacked
from ..sources.files import Scan, Share, shares, survey
from ..sources.source import Selection
from ..spec.options import Options
from ..tasks.labels.predict import Labeller, Request

# Packed fits. Some stay on the cluster, and the others are brought back to the driver.
OUTCOMES = pa.schema([("stays", pa.bool_()), ("fits", pa.large_binary())])
Task = Callable[[], Batches]
Step = Callable[[Batches], Batches]
# A longer task would lose much work if it failed; a shorter one would send more summaries.
_TASK_ROWS = 2**27
# Clusters hash destinations to partitions, which evens out only with several to each.
_DESTINATIONS_PER_OUTPUT = 16


class Cluster(Protocol):
    """What differs between Spark and Dask."""

    def slots(self) -> int:
        """How many tasks can run at once."""

    def exchanged(self, sends: Sequence[Task], receive: Step, outputs: int) -> Any:
        """From `PARCELS`, shuffled by destination, to `OUTCOMES`, which the cluster holds."""

    def brought_back(self, outcomes: Any) -> list[bytes]: ...

    def result(self, outcomes: Any, more: Sequence[bytes], job: Job) -> Any:
        """A frame of the fits that stayed, and of some more."""

    def frame(self, tasks: Sequence[Task], schema: pa.Schema) -> Any:
        """A lazy frame with a partition from each task."""

    def collected(self, fits: Any) -> Any:
        """The cluster's own frame in the driver's memory, and anything else as it is."""


@dataclass(frozen=True)
class ReadingCluster:
    cluster: Cluster
    place: ClassVar[str] = " with cluster"
    refused: ClassVar[Collection[str]] = ("progress",)

    def aggregate(self, inputs: Sequence[Any], plan: Plan) -> Any:
        cluster, (scan, parts) = self.cluster, self._shared_out(inputs, plan.selection)
        schema = scan.source([]).schema
        job = plan.job(schema)

        def exchanged(plan: Plan, receive: Callable[..., Batches], outputs: int) -> Any:
            destinations = 1 if outputs == 1 else outputs * _DESTINATIONS_PER_OUTPUT
            sends = [functools.partial(_send, plan, scan, part, destinations) for part in parts]
            return cluster.exchanged(sends, functools.partial(receive, plan, schema), outputs)

        outcomes, more = exchanged(plan, _first_fits, len(parts)), []
        if unsettled := cluster.brought_back(outcomes):
            again = _ReadAgain(plan, pa.concat_batches(list(map(unpacked, unsettled))))
            if not (more := cluster.brought_back(exchanged(again, _second_fits, 1))):
                raise second_read.changed_data()
        return cluster.result(outcomes, more, job)

    def predict(
        self, data: Any, fits: Any, fallback: Any, request: Request, options: Options
    ) -> Any:
        labeller = Labeller(request, *map(self.cluster.collected, (fits, fallback)))
        scan, parts = self._shared_out(data, request.selection(options))
        rows = scan.source([]).schema
        tasks = [functools.partial(_label, labeller, scan, part) for part in parts]
        return self.cluster.frame(tasks, pa.schema([*rows, *labeller.added(rows, rows.names)]))

    def _shared_out(self, paths: Any, selection: Selection) -> tuple[Scan, list[Share]]:
        options = shuffle.for_tasks(selection.options)
        scan, pieces = survey(paths, selection._replace(options=options, typed=True))
        slots = self.cluster.slots()
        rounds = math.ceil(sum(piece.rows or _TASK_ROWS for piece in pieces) / _TASK_ROWS / slots)
        return scan, shares(pieces, slots * rounds) or [[]]


@dataclass(frozen=True)
class _ReadAgain:
    """The plan of the second read."""

    first: Plan
    unsettled: pa.RecordBatch
    setting_columns: ClassVar = ()

    @property
    def options(self) -> Options:
        return self.first.options

    @property
    def selection(self) -> Selection:
        return self.first.selection

    def job(self, schema: pa.Schema, settings: pa.RecordBatch | None = None) -> Job:
        return second_read.centred_job(self.first.job(schema), self.unsettled)


def _send(plan: Plan, scan: Scan, share: Share, destinations: int) -> Batches:
    return shuffle.send(plan, scan.reopened(share), destinations)


def outcome(fits: pa.RecordBatch, *, stays: bool) -> pa.RecordBatch:
    return pa.record_batch([[stays], [packed(fits)]], schema=OUTCOMES)


def _first_fits(plan: Plan, schema: pa.Schema, parcels: Batches) -> Batches:
    has_rows = plan.job(schema).query is not None
    for table, centres in shuffle.first_fits(plan, schema, parcels):
        if len(centres) and has_rows:
            table, unsettled = second_read.parted(table, centres)
            yield outcome(unsettled, stays=False)
        yield from (outcome(batch, stays=True) for batch in table.to_batches())


def _second_fits(plan: _ReadAgain, schema: pa.Schema, parcels: Batches) -> Batches:
    with shuffle.gathered(plan, schema, parcels) as (exchange, _, workspace):
        fits = second_read.refitted(exchange, plan.first.job(schema), plan.unsettled, workspace)
    yield outcome(one_batch(fits), stays=False)


def _label(labeller: Labeller, scan: Scan, share: Share) -> Batches:
    source = scan.reopened(share)
    tables = labeller.stream(source, source.schema.names, scan.selection.options, with_rows=True)
    return (batch for table in tables for batch in table.to_batches())
