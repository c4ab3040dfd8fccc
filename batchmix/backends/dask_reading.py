"""A Dask client as a `reading_cluster.Cluster`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import distributed
import pandas as pd
import pyarrow as pa

from ..columnar.arrow import convert_all, plain_type
from ..engine.job import Job
from ..engine.shuffle import PARCELS, Batches, unpacked
from ..sources import frames
from . import to_frames
from .dask import SHUFFLE, with_bytes
from .reading_cluster import OUTCOMES, Step, Task


@dataclass(frozen=True)
class Reading:
    client: distributed.Client

    def slots(self) -> int:
        return sum(self.client.nthreads().values()) or 1

    def exchanged(self, sends: Sequence[Task], receive: Step, outputs: int) -> dd.DataFrame:
        sent = dd.from_map(_sent, sends, meta=_sent(list))
        together = sent.shuffle("destination", npartitions=outputs, **SHUFFLE)
        meta = with_bytes(OUTCOMES.empty_table())
        return self.client.persist(together.map_partitions(_received, receive, meta=meta))

    def brought_back(self, outcomes: dd.DataFrame) -> list[bytes]:
        return list(self.client.compute(outcomes[~outcomes["stays"]]).result()["fits"])

    def result(self, outcomes: dd.DataFrame, more: Sequence[bytes], job: Job) -> dd.DataFrame:
        stayed = outcomes[outcomes["stays"]]
        if more:
            added = with_bytes(pa.table([[True] * len(more), more], schema=OUTCOMES))
            stayed = dd.concat([stayed, dd.from_pandas(added, npartitions=1)])
        as_frame = functools.partial(_frame, job.schema, len(job.keys))
        return stayed.map_partitions(
            lambda own: as_frame(map(unpacked, own["fits"])),
            meta=as_frame([]),
            clear_divisions=True,
        )

    def frame(self, tasks: Sequence[Task], schema: pa.Schema) -> dd.DataFrame:
        as_frame = functools.partial(_frame, schema, len(schema))
        return dd.from_map(lambda task: as_frame(task()), tasks, meta=as_frame([]))

    def collected(self, fits: Any) -> Any:
        return self.client.compute(fits).result() if isinstance(fits, dd.DataFrame) else fits


def _sent(send: Task) -> pd.DataFrame:
    return with_bytes(pa.Table.from_batches(send(), PARCELS))


def _received(partition: pd.DataFrame, receive: Step) -> pd.DataFrame:
    parcels = frames.from_pandas(partition, PARCELS.names).to_batches()
    return with_bytes(pa.Table.from_batches(receive(parcels), OUTCOMES))


def _frame(schema: pa.Schema, from_files: int, batches: Batches) -> pd.DataFrame:
    """The first columns have Arrow's types, which stay the same with nulls and without."""
    plain = pa.schema((field.name, plain_type(field.type)) for field in schema)
    table = pa.Table.from_batches((convert_all(batch, plain) for batch in batches), plain)
    return to_frames.to_pandas(
        table, {field.name: pd.ArrowDtype(field.type) for field in list(plain)[:from_files]}
    )
