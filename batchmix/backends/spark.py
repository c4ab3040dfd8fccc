"""batchmix on Spark, classic or Connect. Rows are summarised in place, and summaries shuffled."""

import functools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from ..engine import shuffle
from ..engine.job import Job, Plan
from ..engine.shuffle import Batches
from ..sources.source import conforming, of_stream, union_schema
from ..spec.options import Options
from ..spec.results import named_apart
from ..tasks.labels.predict import Request
from . import Backend
from .spark_frames import arrow_schema, mapped
from .spark_labels import labelled


class Spark:
    place, refused = " on Spark", shuffle.NOT_ON_CLUSTERS

    def aggregate(self, inputs: Sequence[DataFrame], plan: Plan) -> DataFrame:
        session = inputs[0].sparkSession
        own = [arrow_schema(one, plan.selection.among(one.columns)) for one in inputs]
        schema = union_schema(own)
        job, destinations = plan.job(schema), _destinations(session)
        for one in inputs:
            arrow_schema(one, (), job.sources)

        def send(batches: Batches) -> Batches:
            return shuffle.send(plan, of_stream(schema, conforming(schema, batches)), destinations)

        sent = [
            mapped(one, given, send, shuffle.PARCELS)
            for one, given in zip(inputs, own, strict=True)
        ]
        if job.without_rows():  # An empty frame may have no partition to send the one group from.
            once = session.range(1, numPartitions=1), pa.schema([("id", pa.int64())])
            sent.append(mapped(*once, lambda _: send([]), shuffle.PARCELS))

        def receive(batches: Batches) -> Batches:
            return (
                batch
                for table in shuffle.receive(plan, schema, batches)
                for batch in table.to_batches()
            )

        together = functools.reduce(lambda a, b: a.union(b), sent).repartition("destination")
        return mapped(together, shuffle.PARCELS, receive, result_schema(job))

    def predict(
        self, data: DataFrame, fits: Any, fallback: Any, request: Request, options: Options
    ) -> DataFrame:
        return labelled(data, [fits] if fallback is None else [fits, fallback], request)


BACKEND: Backend = Spark()


def _destinations(session: SparkSession) -> int:
    return int(session.conf.get("spark.sql.shuffle.partitions", "200").replace("auto", "200"))


def result_schema(job: Job) -> pa.Schema:
    """Spark matches names without regard to case, so `Status` must keep apart from `status`."""
    taken = [key for key in job.keys.names if key.lower() in job.output.schema.names]
    keys = zip(named_apart(job.keys.names, taken), job.keys.types, strict=True)
    return pa.schema([*keys, *job.output.schema])
