"""What only Spark has: an aggregate for `groupBy`, and the schema for `applyInPandas`."""

import functools
import operator
from typing import Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StructType

from batchmix_kernels.grouping.ragged import offsets_of
from batchmix_kernels.model.columns import COMPONENT, N_MISSING

from .backends import spark as backend
from .backends import to_frames
from .backends.spark_frames import arrow_schema, column, spark_schema
from .columnar.arrow import one_batch
from .engine import shuffle
from .engine.in_order import fit_groups
from .sources.layouts import groups_of
from .spec.keywords import AggregateOptions, FitOptions, names_in, takes
from .spec.options import Options
from .spec.query import Names, Query, names_of
from .spec.results import Results, groups_of_rows
from .tasks.fit import FitRows

__all__ = ["mixture", "result_schema"]


@takes(AggregateOptions)
def mixture(value: str | Column, **options: Unpack[AggregateOptions]) -> Column:
    """An aggregate that fits each group: `df.groupBy("k").agg(mixture("v").alias("fit"))`.

    Each group's values are gathered in one place, so for very large groups use `fit` itself.

    Args:
        value: The numeric column to fit.

    Returns:
        A struct of the result columns; with `components`, an array of them.
    """
    checked = shuffle.for_tasks(Options.of(options, "spark.mixture", names_in(AggregateOptions)))
    results = Results(checked.model, checked.weight is not None)
    given = [
        one if isinstance(one, Column) else column(*names_of(one, "value"))
        for one in (value, checked.weight)
        if one is not None
    ]

    def fit(missing: pd.Series, values: pd.Series, *weights: pd.Series) -> pa.RecordBatch:
        lists = [pa.array(one.tolist()) for one in (values, *weights)]
        groups = groups_of(lists[0], 0, None, lists[1] if weights else None, checked)
        fits = fit_groups(groups, results, checked)
        fits[N_MISSING] += missing.to_numpy()[np.cumsum(~(fits[COMPONENT] > 0)) - 1]
        return one_batch(results.table(fits))

    def as_structs(*columns: pd.Series) -> pd.DataFrame:
        return to_frames.to_pandas(pa.table(fit(*columns)), {})

    def as_lists(*columns: pd.Series) -> pd.Series:
        rows = fit(*columns)
        offsets = offsets_of(np.bincount(groups_of_rows(rows["component"])))
        return pd.Series(pa.LargeListArray.from_arrays(offsets, rows.to_struct_array()).to_pylist())

    # Spark refuses an aggregating pandas UDF beside its own aggregates, and calls it once per
    # group. A scalar one over `collect_list` has neither fault, but that drops nulls.
    is_whole = functools.reduce(operator.and_, (one.isNotNull() for one in given))
    gathered = (
        sql.count_if(~is_whole),
        *(sql.collect_list(sql.when(is_whole, one)) for one in given),
    )
    if checked.model.components:
        return sql.pandas_udf(as_lists, ArrayType(spark_schema(results.schema)))(*gathered)
    return sql.pandas_udf(as_structs, spark_schema(results.schema))(*gathered)


@takes(FitOptions)
def result_schema(
    data: DataFrame, value: Names, by: Names | None = None, **options: Unpack[FitOptions]
) -> StructType:
    """The columns that `fit` gives for these arguments, as `applyInPandas` needs them.

    Args:
        data: The frame whose groups will be fitted.
        value: As for `fit`.
        by: As for `fit`.

    Returns:
        The keys, then the result columns.
    """
    query = Query.of(value, by, Options.of(options, "result_schema", names_in(FitOptions)))
    return spark_schema(
        backend.result_schema(FitRows(query).job(arrow_schema(data, query.columns)))
    )
