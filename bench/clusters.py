"""Spark and Dask, each beside the least that the same route can cost."""

import os
import sys
from collections.abc import Iterable, Iterator

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

import batchmix as bm
from batchmix.engine import shuffle
from batchmix.sources import open_source
from batchmix.spec.options import MethodName, Options
from batchmix.spec.query import Query
from batchmix.tasks.fit import FitRows

from .harness import Bench, agree, race, report, rows_of
from .tables import POWER_SUMS

ROWS, GROUPS, PEER_GROUPS = 10_000_000, 50_000, 2000


def _session() -> SparkSession:
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "driver.memory": "4g",
        "driver.host": "127.0.0.1",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local[*]")
    return builder.config(map={f"spark.{k}": v for k, v in settings.items()}).getOrCreate()


def run(frame: DataFrame) -> None:
    frame.write.format("noop").mode("overwrite").save()


def _power_sums(spark: SparkSession, folder: str) -> None:
    query = f"SELECT k, count(v), {POWER_SUMS} FROM {{rows}} GROUP BY k"
    run(spark.sql(query, rows=spark.read.parquet(folder)))


def _reading(spark: SparkSession, bench: Bench, rows: int, groups: int) -> tuple[object, ...]:
    folder = bench.dataset(rows, groups)

    def fit() -> DataFrame:
        return bm.fit(folder, "v", "k", cluster=spark)

    agree(fit().toArrow().sort_by("k")["threshold"], bm.fit(folder, "v", "k")["threshold"])
    ours, sums = race(lambda: run(fit()), lambda: _power_sums(spark, folder), rounds=4)
    return rows, groups, ours, sums, ours / sums


def _spark(spark: SparkSession, folder: str) -> Iterator[tuple[object, ...]]:
    rows = spark.read.parquet(folder).select("k", "v")

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"rows": [sum(map(len, batches))]})

    def peer(group: pd.DataFrame) -> pd.DataFrame:
        from sklearn.mixture import GaussianMixture

        return pd.DataFrame({"mean": GaussianMixture(2).fit(group[["v"]].to_numpy()).means_[0]})

    def mean(values: pd.Series) -> float:
        return float(values.mean())

    aggregated = rows.groupBy("k").agg(bm.spark.mixture("v").alias("fit"))
    for frame in bm.fit(rows, "v", "k"), aggregated.select("k", "fit.*"):
        agree(frame.toArrow().sort_by("k")["threshold"], bm.fit(folder, "v", "k")["threshold"])
    fit, counting, sums, looped, udf, mean_udf = race(
        lambda: run(bm.fit(rows, "v", "k")),
        lambda: run(rows.mapInArrow(count, "rows long")),
        lambda: _power_sums(spark, folder),
        lambda: run(
            rows.where(sql.col("k") < PEER_GROUPS).groupBy("k").applyInPandas(peer, "mean double")
        ),
        lambda: run(aggregated),
        lambda: run(rows.groupBy("k").agg(sql.pandas_udf(mean, "double")("v"))),
        rounds=3,
    )
    looped *= GROUPS / PEER_GROUPS
    yield "`fit` on Spark", fit, "`mapInArrow` that counts rows", counting, fit / counting
    yield "`fit` on Spark", fit, "Spark's GROUP BY of power sums", sums, fit / sums
    yield (
        "`fit` on Spark",
        fit,
        "`applyInPandas` with scikit-learn, scaled from 2,000 groups",
        looped,
        fit / looped,
    )
    yield "`spark.mixture`", udf, "a grouped pandas UDF of the mean", mean_udf, udf / mean_udf


def _rows(spark: SparkSession, folder: str) -> Iterator[tuple[object, ...]]:
    def on_dask() -> pd.DataFrame:
        return bm.fit(dd.read_parquet(folder), "v", "k").compute()

    agree(on_dask().sort_values("k")["threshold"], bm.fit(folder, "v", "k")["threshold"])
    dask, local = race(on_dask, lambda: bm.fit(folder, "v", "k"))
    yield "`fit` on Dask, threads", dask, "the local `fit`", local, dask / local
    yield from _spark(spark, folder)


def _task_costs(rows_per_group: int, method: MethodName) -> tuple[object, ...]:
    table = rows_of(4_000_000, 4_000_000 // rows_per_group)
    plan = FitRows(Query.of("v", "k", Options(method=method)))

    def send() -> list[pa.RecordBatch]:
        return list(shuffle.send(plan, open_source(table, plan.selection), 1))

    sent = send()
    parcels = [parcel.as_py() for batch in sent for parcel in batch["parcel"]]
    sending, receiving = race(
        send, lambda: list(shuffle.receive(plan, table.schema, sent)), rounds=2
    )
    groups = len(table) / rows_per_group
    return (
        method,
        rows_per_group,
        sum(map(len, parcels)) / groups,
        1e9 * sending / len(table),
        1e6 * receiving / groups,
    )


def main(bench: Bench) -> None:
    with _session() as spark:
        report(
            "`fit` with `cluster=`, on Spark",
            ("Rows", "Groups", "s", "Spark's GROUP BY of power sums, s", "Ratio"),
            (
                _reading(spark, bench, rows, groups)
                for rows in (20_000_000, 100_000_000)
                for groups in (1000, 20_000)
            ),
        )
        report(
            "Spark and Dask",
            ("10 million rows, 50,000 groups", "s", "Beside", "s", "Ratio"),
            _rows(spark, bench.dataset(ROWS, GROUPS)),
        )
    columns = (
        "Method",
        "Rows per group in a task",
        "Bytes shuffled per group",
        "Summarising, ns per row",
        "Finishing, µs per group",
    )
    report(
        "Costs of one task",
        columns,
        (_task_costs(n, m) for m in ("robust", "moments") for n in (10, 200, 10_000)),
    )
