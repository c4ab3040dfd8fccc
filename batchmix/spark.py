"""What only Spark has: an aggregate for `groupBy`, and the schema for `applyInPandas`."""

from typing import Unpack

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from batchmix_kernels.grouping.ragged import offsets_of

from .backends import to_frames
from .backends.spark import arrow_schema, number, spark_schema
from .engine import shuffle
from .engine.in_order import fit_groups
from .sources.layouts import groups_of
from .spec.keywords import AggregateOptions, FitOptions, names_in, takes
from .spec.options import Options
from .spec.query import Names, Query
from .spec.results import Results
from .tasks.fit import FitRows

__all__ = ["mixture", "result_schema"]


@takes(AggregateOptions)
def mixture(value: str | Column, **options: Unpack[AggregateOptions]) -> Column:
    """An aggregate that fits each group: `df.groupBy("k").agg(mixture("v").alias("fit"))`.

    Each group's values are gathered in one place, so for very large groups use `fit` itself.

    Args:
        value: The numeric column to fit.

    Returns:
        A struct of the result columns.
    """
    checked = shuffle.for_tasks(Options.of(options, "spark.mixture", names_in(AggregateOptions)))
    weight = checked.weight
    results, width = Results(checked.model, weight is not None), 1 if weight is None else 2

    def fit(groups: pd.Series) -> pd.DataFrame:
        rows = np.concatenate([np.empty(0), *groups]).reshape(-1, width)
        offsets = offsets_of(np.fromiter(map(len, groups), np.int64)) // width
        weights = None if weight is None else rows[:, 1]
        fits = fit_groups(
            groups_of(rows[:, 0], 0, offsets, weights, checked.scale), results, checked
        )
        return to_frames.to_pandas(results.table(fits), {})

    # Spark refuses an aggregating pandas UDF beside its own aggregates, and calls it once per
    # group. A scalar one over `collect_list` has neither fault.
    gathered = sql.collect_list(number(value))
    if weight is not None:
        gathered = sql.flatten(sql.collect_list(sql.array(number(value), number(weight))))
    return sql.pandas_udf(fit, spark_schema(results.schema))(gathered)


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
    return spark_schema(FitRows(query).job(arrow_schema(data, query.columns)).schema)
