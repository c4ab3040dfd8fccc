"""batchmix on Spark, classic or Connect. Rows are summarised in place, and summaries shuffled."""

import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import StringType, StructType, TimestampType

from batchmix_kernels.ragged import offsets_of

from . import local, stored
from .arrow import convert_all, is_text
from .engine import shuffle
from .engine.in_order import fit_groups
from .engine.job import Job
from .errors import require_columns
from .labelling import RULE_COLUMNS, Request, Rules, label_columns, table_of
from .layouts import groups_of
from .options import NOT_ON_CLUSTERS, Options
from .query import Names, Query, names_of
from .schema import TRANSFORM, VARIABLE, Results
from .sources import frames

__all__ = ["mixture", "result_schema"]


def mixture(value: str | Column, **options: Any) -> Column:
    """An aggregate that fits each group: `df.groupBy("k").agg(mixture("v").alias("fit"))`.

    Its result is a struct of the result columns. It takes the options of `fit`. Each group's
    values are gathered in one place, so for very large groups use `fit` itself.
    """
    weight = options.pop("weight", None)
    checked = shuffle.for_tasks(
        Options.of(options, "spark.mixture", (*NOT_ON_CLUSTERS, "memory_limit"))
    )
    results, width = Results(checked.model, weight is not None), 1 if weight is None else 2

    def fit(groups: pd.Series) -> pd.DataFrame:
        rows = np.concatenate([np.empty(0), *groups]).reshape(-1, width)
        offsets = offsets_of(np.fromiter(map(len, groups), np.int64)) // width
        weights = None if weight is None else rows[:, 1]
        fits = fit_groups(groups_of(rows[:, 0], 0, offsets, weights, checked.transform), checked)
        return frames.to_pandas(results.table(fits), {})

    # Spark refuses an aggregating pandas UDF beside its own aggregates, and calls it once per
    # group. A scalar one over `collect_list` has neither fault.
    gathered = sql.collect_list(_number(value))
    if weight is not None:
        gathered = sql.flatten(sql.collect_list(sql.array(_number(value), _number(weight))))
    return sql.pandas_udf(fit, from_arrow_schema(results.schema))(gathered)


def result_schema(
    data: DataFrame, value: Names, by: Names | None = None, **options: Any
) -> StructType:
    """The columns that `fit` gives for these arguments, as `applyInPandas` needs them."""
    query = Query.of(value, by, Options.of(options, "result_schema"))
    return _spark_schema(Job.of_rows(query, _arrow_schema(data, query.columns)).schema)


def from_rows(data: DataFrame, query: Query, planner: local.Planner) -> DataFrame:
    schema = _arrow_schema(data, query.columns)
    job = planner(query, schema)
    destinations = int(
        data.sparkSession.conf.get("spark.sql.shuffle.partitions", "200").replace("auto", "200")
    )

    def send(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return shuffle.send(job, _as(schema, batches), schema, destinations)

    def receive(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parcels = (parcel.as_py() for batch in batches for parcel in batch.column(1))
        return _for_spark(shuffle.receive(job, parcels))

    sent = _by_position(data, query.columns).mapInArrow(send, from_arrow_schema(shuffle.PARCELS))
    if not query.by:  # An empty frame may have no partition to send the one group from.
        sent = sent.union(data.sparkSession.createDataFrame(pa.Table.from_batches(send([]))))
    return sent.repartition("destination").mapInArrow(receive, _spark_schema(job.schema))


def fit_summaries(
    several: Sequence[DataFrame], by: Sequence[str] | None, given: Mapping[str, Any]
) -> DataFrame:
    data = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), several)
    schema, keys = _arrow_schema(data, data.columns), stored.keys_of(data.columns, by)
    result = stored.result_schema(schema, by, Options.of(given, "fit_summaries"))

    def fit(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        stream = pa.RecordBatchReader.from_batches(schema, _as(schema, batches))
        return _for_spark(local.fit_partition(stream, by, given))

    together = data.repartition(*map(_column, keys)) if keys else data.repartition(1)
    return _by_position(together, schema.names).mapInArrow(fit, _spark_schema(result))


def predict(data: DataFrame, fits: Any, fallback: Any, request: Request) -> DataFrame:
    levels = [_as_frame(one, data.sparkSession) for one in (fits, fallback) if one is not None]
    schemas = [_arrow_schema(level, level.columns) for level in levels]
    added = request.added(_arrow_schema(data, request.columns), data.columns, *[*schemas, None][:2])
    keys = [request.by, *(request.fallback_keys(schema) for schema in schemas[1:])]

    def label(values: pd.Series, *rows: pd.DataFrame) -> pd.DataFrame:
        ids, numbers = np.arange(len(values), dtype=np.int32), values.to_numpy(np.float64)
        rules = (Rules(pa.RecordBatch.from_pandas(fit, preserve_index=False)) for fit in rows)
        return frames.to_pandas(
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
                    for c in (*RULE_COLUMNS, TRANSFORM)
                    if c in level.columns
                )
            )
            for name, level in zip(found, levels, strict=True)
        )
        labels = labeller(_number(value), *rules)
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


def _number(given: str | Column) -> Column:
    """With NaN for null, which `collect_list` would drop."""
    column = given if isinstance(given, Column) else _column(*names_of(given, "value"))
    return sql.coalesce(column.cast("double"), sql.lit(np.nan))


def _by_position(data: DataFrame, names: Sequence[str]) -> DataFrame:
    return data.select(
        *(_column(name).alias(f"c{position}") for position, name in enumerate(names))
    )


def _as(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (convert_all(batch, schema) for batch in batches)


def _arrow_schema(data: DataFrame, names: Sequence[str]) -> pa.Schema:
    require_columns(names, data.columns)
    # Spark's versions disagree on how to give `to_arrow_type` the zone, which is always UTC here.
    kinds = (data.schema[name].dataType for name in names)
    arrow = (pa.timestamp("us", "UTC") if k == TimestampType() else to_arrow_type(k) for k in kinds)
    return pa.schema(zip(names, arrow, strict=True))


def _spark_schema(result: pa.Schema) -> StructType:
    return from_arrow_schema(result, prefer_timestamp_ntz=True)
