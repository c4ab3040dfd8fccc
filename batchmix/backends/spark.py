"""batchmix on Spark, classic or Connect. Rows are summarised in place, and summaries shuffled."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import StringType, StructType, TimestampType

from ..columnar.arrow import convert_all, is_text
from ..engine import shuffle
from ..engine.job import Plan
from ..errors import require_columns
from ..sources import frames
from ..sources.source import conforming, of_stream, union_schema
from ..spec.options import Options
from ..spec.query import names_of
from ..spec.results import COFACTOR, TRANSFORM, VARIABLE
from ..tasks.predict import RULE_COLUMNS, Request, Rules, label_columns, table_of
from . import Backend, to_frames


class Spark:
    place, refused = " on Spark", shuffle.NOT_ON_CLUSTERS

    def aggregate(self, inputs: Sequence[DataFrame], plan: Plan) -> DataFrame:
        session = inputs[0].sparkSession
        own = [arrow_schema(one, plan.selection.among(one.columns)) for one in inputs]
        schema = union_schema(own)
        job = plan.job(schema)
        partitions = session.conf.get("spark.sql.shuffle.partitions", "200")
        destinations = int(partitions.replace("auto", "200"))

        def send(given: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            source = of_stream(schema, conforming(schema, _as(given, batches)))
            return _as(_PARCELS, shuffle.send(plan, source, destinations))

        def receive(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return _for_spark(shuffle.receive(plan, schema, batches))

        parcels = from_arrow_schema(_PARCELS)
        sent = [
            _by_position(one, given.names).mapInArrow(functools.partial(send, given), parcels)
            for one, given in zip(inputs, own, strict=True)
        ]
        if job.without_rows():  # An empty frame may have no partition to send the one group from.
            sent.append(session.createDataFrame(pa.Table.from_batches(send(schema, []))))
        together = functools.reduce(lambda a, b: a.union(b), sent).repartition("destination")
        return together.mapInArrow(receive, spark_schema(job.schema))

    def predict(
        self, data: DataFrame, fits: Any, fallback: Any, request: Request, options: Options
    ) -> DataFrame:
        return _labelled(data, fits, fallback, request)


BACKEND: Backend = Spark()
_PARCELS = pa.schema(
    (f.name, pa.binary() if f.type == pa.large_binary() else f.type) for f in shuffle.PARCELS
)


def _labelled(data: DataFrame, fits: Any, fallback: Any, request: Request) -> DataFrame:
    levels = [_as_frame(one, data.sparkSession) for one in (fits, fallback) if one is not None]
    schemas = [arrow_schema(level, level.columns) for level in levels]
    added = request.added(arrow_schema(data, request.columns), data.columns, *[*schemas, None][:2])
    keys = [request.by, *(request.fallback_keys(schema) for schema in schemas[1:])]

    def label(values: pd.Series, *rows: pd.DataFrame) -> pd.DataFrame:
        ids, numbers = np.arange(len(values), dtype=np.int32), values.to_numpy(np.float64)
        rules = (Rules(pa.RecordBatch.from_pandas(fit, preserve_index=False)) for fit in rows)
        return to_frames.to_pandas(
            pa.table(label_columns([one.label(ids, numbers) for one in rules]), ["p", "is"]), {}
        )

    labeller, joined = sql.pandas_udf(label, "p double, is boolean"), data
    columns = []
    for position, value in enumerate(request.values):
        found = [f"batchmix_fit_{position}_{level}" for level in range(len(levels))]
        for name, level, by in zip(found, levels, keys, strict=True):
            joined = _joined(joined, level, value, by, name)
        rules = (
            sql.struct(
                *(
                    sql.col(name)[c].alias(c)
                    for c in (*RULE_COLUMNS, TRANSFORM, COFACTOR)
                    if c in level.columns
                )
            )
            for name, level in zip(found, levels, strict=True)
        )
        labels = labeller(number(value), *rules)
        columns += [
            labels["p"],
            labels["is"],
            *(sql.col(found[0])[name] for name in request.include),
        ]
    named = (column.alias(name) for column, name in zip(columns, added.names, strict=True))
    return joined.select(*map(_column, data.columns), *named)


def _joined(
    data: DataFrame, fits: DataFrame, value: str, by: Sequence[str], name: str
) -> DataFrame:
    """The data with each row's fit in the struct `name`. A broadcast leaves the rows in order."""
    if VARIABLE in fits.columns and VARIABLE not in by:
        fits = fits.where(sql.col(VARIABLE) == value)
    whole_row = sql.struct(*map(_column, fits.columns))
    keys, matches = [], [sql.lit(True)]
    for position, key in enumerate(by):
        as_text = any(isinstance(side.schema[key].dataType, StringType) for side in (data, fits))
        column = _column(key).cast("string") if as_text else _column(key)
        keys.append(column.alias(f"{name}_key{position}"))
        matches.append(column.eqNullSafe(sql.col(f"{name}_key{position}")))
    repeated = sql.raise_error(
        "the fits have several rows for one key; by must name all of their keys"
    )
    only_row = sql.when(sql.count("*") > 1, repeated).otherwise(sql.first(whole_row))
    unique = fits.groupBy(*keys).agg(only_row.alias(name))
    return data.join(sql.broadcast(unique), functools.reduce(operator.and_, matches), "left")


def _as_frame(fits: Any, session: SparkSession) -> DataFrame:
    if frames.library_of(fits) == "pyspark":
        return fits
    return session.createDataFrame(_in_spark_types(table_of(fits)))


def _in_spark_types(table: pa.Table) -> pa.Table:
    """Spark has one type of text, and no unsigned integers."""

    def kind(given: pa.DataType) -> pa.DataType:
        return (
            pa.string()
            if is_text(given)
            else pa.int64()
            if pa.types.is_unsigned_integer(given)
            else given
        )

    return table.cast(pa.schema((field.name, kind(field.type)) for field in table.schema))


def _for_spark(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    return (batch for table in tables for batch in _in_spark_types(table).to_batches())


def _column(name: str) -> Column:
    """By its exact name, which may hold dots."""
    return sql.col("`{}`".format(name.replace("`", "``")))


def number(given: str | Column) -> Column:
    """With NaN for null, which `collect_list` would drop."""
    column = given if isinstance(given, Column) else _column(*names_of(given, "value"))
    return sql.coalesce(column.cast("double"), sql.lit(np.nan))


def _by_position(data: DataFrame, names: Sequence[str]) -> DataFrame:
    return data.select(
        *(_column(name).alias(f"c{position}") for position, name in enumerate(names))
    )


def _as(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (convert_all(batch, schema) for batch in batches)


def arrow_schema(data: DataFrame, names: Sequence[str]) -> pa.Schema:
    require_columns(names, data.columns)
    # Spark's versions disagree on how to give `to_arrow_type` the zone, which is always UTC here.
    kinds = (data.schema[name].dataType for name in names)
    arrow = (pa.timestamp("us", "UTC") if k == TimestampType() else to_arrow_type(k) for k in kinds)
    return pa.schema(zip(names, arrow, strict=True))


def spark_schema(result: pa.Schema) -> StructType:
    return from_arrow_schema(result, prefer_timestamp_ntz=True)
