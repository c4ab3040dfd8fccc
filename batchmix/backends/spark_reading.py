"""A Spark session, classic or Connect, as a `reading_cluster.Cluster`."""

import contextlib
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from ..engine.job import Job
from ..engine.shuffle import PARCELS, Batches, unpacked
from ..sources.frames import library_of
from .reading_cluster import OUTCOMES, Step, Task, outcome
from .spark import result_schema
from .spark_frames import arrow_schema, in_microseconds, mapped, of_bytes, unpacked_items

_MOST_SLOTS = 2**16


@dataclass(frozen=True)
class Reading:
    session: SparkSession

    def slots(self) -> int:
        """Connect does not tell its parallelism, but a range is split that many ways."""
        return self.session.range(_MOST_SLOTS).select(sql.spark_partition_id()).tail(1)[0][0] + 1

    def exchanged(self, sends: Sequence[Task], receive: Step, outputs: int) -> DataFrame:
        together = self.frame(sends, PARCELS).repartition(outputs, "destination")
        outcomes = mapped(together, PARCELS, receive, OUTCOMES).persist()
        # A frame that outlives this one is computed again from the files.
        weakref.finalize(outcomes, _release, outcomes.toDF(*OUTCOMES.names)).atexit = False
        return outcomes

    def brought_back(self, outcomes: DataFrame) -> list[bytes]:
        return [bytes(row[1]) for row in outcomes.where("NOT stays").collect()]

    def result(self, outcomes: DataFrame, more: Sequence[bytes], job: Job) -> DataFrame:
        added, items = of_bytes(self.session, more)
        parcels = outcomes.where("stays").select(sql.col("fits").alias(items.names[0]))
        fits = mapped(
            parcels.union(added) if more else parcels, items, unpacked_items, result_schema(job)
        )
        vars(fits)["_batchmix_outcomes"] = outcomes
        return fits

    def frame(self, tasks: Sequence[Task], schema: pa.Schema) -> DataFrame:
        def run(batches: Batches) -> Batches:
            numbers = (number for batch in batches for number in batch[0].to_pylist())
            return (in_microseconds(batch) for number in numbers for batch in tasks[number]())

        numbered = self.session.range(len(tasks), numPartitions=len(tasks))
        return mapped(numbered, pa.schema([("id", pa.int64())]), run, schema)

    def collected(self, fits: Any) -> Any:
        """Packed, since `toArrow` needs Spark 4 and pandas would round large keys."""
        if library_of(fits) != "pyspark":
            return fits
        schema = arrow_schema(fits, fits.columns)

        def pack(batches: Batches) -> Batches:
            return (outcome(batch, stays=False) for batch in batches)

        parts = self.brought_back(mapped(fits, schema, pack, OUTCOMES))
        return pa.Table.from_batches(map(unpacked, parts), schema)


def _release(outcomes: DataFrame) -> None:
    with contextlib.suppress(Exception):  # The session may have been stopped.
        outcomes.unpersist()
