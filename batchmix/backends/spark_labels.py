"""`predict` on Spark. The fits take the data's key types by the local rule, and are broadcast."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from batchmix_kernels.model.method import MAX_COMPONENTS

from ..columnar.arrow import floats_of, from_numpy, one_batch, plain_type, whole
from ..columnar.time_buckets import floored, is_time
from ..engine.shuffle import Batches
from ..sources import frames
from ..spec.options import Options
from ..spec.results import COFACTOR, COMPONENT, EVERY, TRANSFORM, VARIABLE
from ..tasks.labels import lookup
from ..tasks.labels.predict import Request
from ..tasks.labels.rules import ComponentRules, Rules, first_labels, kind_of
from . import to_frames
from .spark_frames import arrow_schema, column, frame_of, mapped, spark_schema


class _Level:
    """The fits or the fallback, local or lazy."""

    def __init__(self, fits: Any, request: Request) -> None:
        self._is_lazy = frames.library_of(fits) == "pyspark"
        if self._is_lazy:
            self._fits = fits.toDF(*lookup.names_today(fits.columns, request.by))
            self.schema = arrow_schema(self._fits, self._fits.columns)
        else:
            table = lookup.table_of(fits)
            self._fits = table.rename_columns(lookup.names_today(table.column_names, request.by))
            self.schema = self._fits.schema
        self.kind, self._request, self.every = kind_of(self.schema.names), request, None
        if (
            EVERY in self.schema.names
        ):  # The one thing that must be read before the join is planned.
            found = (
                [row[0] for row in self._fits.select(EVERY).distinct().collect()]
                if self._is_lazy
                else pc.unique(self._fits[EVERY]).to_pylist()
            )
            self.every = lookup.every_of(found)

    def key_types(self, by: Sequence[str], data: pa.Schema) -> pa.Schema:
        """Those of the data, with the zones in which it is floored."""
        types = []
        for name, key in zip(by, lookup.keys_in(self.schema.names, by), strict=True):
            kind = plain_type(data.field(name).type)
            types.append(
                (
                    name,
                    kind
                    if self._is_lazy
                    else lookup.bucket_type(name, whole(self._fits[key]), kind, self.every),
                )
            )
        return pa.schema(types)

    def by_key(
        self, data: DataFrame, keys: pa.Schema, value: str, include: Sequence[str]
    ) -> DataFrame:
        """One row for each key: `k0` and so on, and `rows`, the fit's rows by component."""
        names, by, kind, every = self.schema.names, keys.names, self.kind, self.every
        numbers = [*([COMPONENT, "components"] if kind is ComponentRules else []), *kind.needs]
        fields = [
            *((n, pa.float64()) for n in numbers),
            *(f for f in self.schema if f.name in (TRANSFORM, COFACTOR)),
        ]
        fields += [(f"included{k}", self.schema.field(name).type) for k, name in enumerate(include)]
        row = pa.schema(fields)
        result = pa.schema(
            [*((f"k{k}", key.type) for k, key in enumerate(keys)), ("loose", pa.bool_()), *row]
        )

        def align(fits: pa.RecordBatch) -> pa.RecordBatch:
            for key, name in zip(keys, lookup.keys_in(names, by), strict=True):
                lookup.bucket_type(key.name, fits[name], key.type, every)  # Or no row would match.
            rows, found, loose = lookup.aligned(fits, by, keys, {})
            own = [from_numpy(floats_of(fits[name])) for name in numbers]
            own += [
                fits[name] for name in (*(n for n in names if n in (TRANSFORM, COFACTOR)), *include)
            ]
            return pa.record_batch(
                [*found, from_numpy(loose), *(c.take(from_numpy(rows)) for c in own)], result.names
            )

        def align_all(batches: Batches) -> Batches:
            return map(align, batches)

        if not self._is_lazy:
            frame = frame_of(
                data.sparkSession, align(one_batch(lookup.by_variable(self._fits, [value], by)[0]))
            )
        else:
            fits = (
                self._fits.where(sql.col(VARIABLE) == value)
                if lookup.has_variables(names, by)
                else self._fits
            )
            frame = mapped(fits, self.schema, align_all, result)
        positions = result.names[: len(keys)]
        rows = frame.groupBy(*positions, "loose").agg(
            sql.sort_array(sql.collect_list(sql.struct(*row.names))).alias("rows")
        )
        best = sql.min_by("rows", "loose")
        expected = (
            sql.nanvl(best[0]["components"], sql.lit(1)) if kind is ComponentRules else sql.lit(1)
        )
        failure = sql.raise_error(str(lookup.repeated_keys(names, by)))
        return rows.groupBy(*positions).agg(
            sql.when(sql.size(best) != expected, failure).otherwise(best).alias("rows")
        )

    def rule(self, rows: Column) -> Column:
        """The parameters of each component in turn, and the scale."""
        width = MAX_COMPONENTS if self.kind is ComponentRules else 1
        parameters = (
            sql.get(rows, k)[name].alias(f"{name}{k}")
            for k in range(width)
            for name in self.kind.needs
        )
        scale = (
            rows[0][name].alias(name) for name in (TRANSFORM, COFACTOR) if name in self.schema.names
        )
        return sql.struct(*parameters, *scale)


def labelled(data: DataFrame, fits: Sequence[Any], request: Request) -> DataFrame:
    levels, schema = (
        [_Level(one, request) for one in fits],
        arrow_schema(data, request.columns, request.by),
    )
    added, kind = (
        request.added(schema, data.columns, *(level.schema for level in levels)),
        levels[0].kind,
    )
    keys = [
        level.key_types(by, schema)
        for level, by in zip(
            levels, request.levels(*(level.schema.names for level in levels)), strict=True
        )
    ]
    labeller = sql.pandas_udf(_labeller(kind, request.options), spark_schema(kind.gives))
    joined, columns = data, []
    for position, value in enumerate(request.values):
        found = []
        for depth, (level, own) in enumerate(zip(levels, keys, strict=True)):
            name, include = f"batchmix_{position}_{depth}_", () if depth else request.include
            unique = level.by_key(data, own, value, include)
            for k, key in enumerate(own):
                joined = joined.withColumn(f"{name}data{k}", _floored(key, level.every))
            equal = (
                sql.col(f"{name}data{k}").eqNullSafe(sql.col(f"{name}k{k}"))
                for k in range(len(own))
            )
            unique = sql.broadcast(
                unique.toDF(*(name + one for one in unique.columns))
            )  # Which keeps the rows in order.
            joined = joined.join(
                unique, functools.reduce(operator.and_, equal, sql.lit(True)), "left"
            )
            found.append(sql.col(f"{name}rows"))
        number = (
            column(value)
            if pa.types.is_duration(schema.field(value).type)
            else column(value).cast("double")
        )
        labels = labeller(
            number, *(level.rule(rows) for level, rows in zip(levels, found, strict=True))
        )
        own_row = sql.get(
            found[0],
            sql.coalesce(labels[COMPONENT], sql.lit(0)).cast("int")
            if kind is ComponentRules
            else 0,
        )
        columns += [labels[name] for name in kind.gives.names]
        columns += [
            sql.coalesce(own_row, found[0][0])[f"included{k}"] for k in range(len(request.include))
        ]
    named = (one.alias(name) for one, name in zip(columns, added.names, strict=True))
    return joined.select(*map(column, data.columns), *named)


def _labeller(kind: type[Rules], options: Options) -> Any:
    def label(values: pd.Series, *fits: pd.DataFrame) -> pd.DataFrame:
        ids, numbers, each = (
            np.arange(len(values), dtype=np.int32),
            options.without_missing(floats_of(pa.array(values))),
            [],
        )
        for fit in fits:
            scale = fit.filter([TRANSFORM, COFACTOR])
            batch = pa.RecordBatch.from_pandas(scale.assign(id=ids), preserve_index=False)
            rules = kind(batch, np.ascontiguousarray(fit.drop(columns=scale.columns), np.float64))
            each.append(rules.label(ids, numbers))
        return to_frames.to_pandas(pa.table(kind.columns(first_labels(each)), kind.gives.names), {})

    return label


def _floored(key: pa.Field, every: str | None) -> Column:
    """Instants pass as numbers, since pandas loses the hour that comes twice."""
    given, kind = column(key.name), key.type
    if not (every and is_time(kind)):
        return given

    def floor_instants(ticks: pd.Series) -> pd.Series:
        return pd.Series(
            floored(pa.array(ticks.to_numpy(), kind), every).cast(pa.int64()).to_numpy()
        )

    def floor_times(times: pd.Series) -> pd.Series:
        return floored(pa.array(times, kind), every).to_pandas()

    if not getattr(kind, "tz", None):
        return sql.pandas_udf(floor_times, spark_schema(pa.schema([key]))[0].dataType)(given)
    ticks = sql.pandas_udf(floor_instants, "long")(sql.coalesce(sql.unix_micros(given), sql.lit(0)))
    return sql.when(given.isNotNull(), sql.timestamp_micros(ticks))
