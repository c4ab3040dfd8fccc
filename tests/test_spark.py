"""Against a real local Spark and a real local Spark Connect server."""

import os
import shutil
import socket
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.connect.session import SparkSession as ConnectSession

import batchmix as bm

from .clusters import KEYS, assert_same_unsorted, awkward_table
from .manual import ROOT, run_examples
from .support import assert_same

ARGUMENTS = "a.value", "a.key"


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    if not shutil.which("java"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "Spark needs Java 17 or later"
        )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.session.timeZone": "Europe/Paris",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "700",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        classic = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
        yield {"classic": classic, "connect": f"sc://127.0.0.1:{port}"}
        classic.stop()


@pytest.fixture(scope="module", params=["classic", "connect"])
def spark(request, sessions):
    if request.param == "classic":
        yield sessions["classic"]
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
        session = ConnectSession.builder.remote(sessions["connect"]).create()
        yield session
        session.stop()


def spread(spark, table):
    """Groups span partitions and batches, and some partitions are empty."""
    return spark.createDataFrame(table).repartition(5, sql.col("row") % 3)


@pytest.mark.parametrize("name", KEYS)
def test_fit(spark, name):
    table = awkward_table(KEYS[name])
    assert_same_unsorted(
        bm.fit(spread(spark, table), *ARGUMENTS).toArrow(), bm.fit(table, *ARGUMENTS)
    )


def test_options_and_several_values(spark):
    table = awkward_table()
    arguments = (["a.value", "row"], "a.key")
    options = {
        "method": "moments",
        "weight": "w",
        "transform": "asinh",
        "std_errors": True,
        "memory_limit": 1,
    }
    assert_same_unsorted(
        bm.fit(spread(spark, table), *arguments, **options).toArrow(),
        bm.fit(table, *arguments, **options),
        ["a.key", "variable"],
    )


def test_no_key_and_no_rows(spark):
    table = awkward_table()
    frame = spread(spark, table)
    assert_same_unsorted(bm.fit(frame, "a.value").toArrow(), bm.fit(table, "a.value"), [])
    assert bm.fit(frame.limit(0), *ARGUMENTS).count() == 0
    assert [fit.status for fit in bm.fit(frame.limit(0), "a.value").collect()] == ["too_few"]


def test_every_call_is_lazy(spark):
    frame = spread(spark, awkward_table()).withColumn(
        "a.value", sql.raise_error("was run").cast("double")
    )
    fits = bm.fit_summaries(bm.summarize(frame, *ARGUMENTS))
    assert (
        "is_high" in bm.predict(frame, fits, *ARGUMENTS, fallback=bm.fit(frame, "a.value")).columns
    )
    with pytest.raises(Exception, match="was run"):
        fits.collect()


def test_mixture_beside_other_aggregates(spark):
    table = awkward_table()
    aggregates = (
        sql.count("*").alias("rows"),
        bm.spark.mixture("a.value").alias("fit"),
        bm.spark.mixture("a.value", weight="w", method="moments").alias("weighted"),
    )
    result = spread(spark, table).groupBy("`a.key`").agg(*aggregates).cache()
    assert_same_unsorted(result.select("`a.key`", "fit.*").toArrow(), bm.fit(table, *ARGUMENTS))
    assert_same_unsorted(
        result.select("`a.key`", "weighted.*").toArrow(),
        bm.fit(table, *ARGUMENTS, weight="w", method="moments"),
    )
    assert sum(row.rows for row in result.collect()) == len(table)


def test_apply_in_pandas(spark):
    table = awkward_table(KEYS["text"]).rename_columns(["k", "v", "w", "row"])
    frame = spread(spark, table)
    fits = frame.groupBy("k").applyInPandas(
        lambda rows: bm.fit(rows, "v", "k"), bm.spark.result_schema(frame, "v", "k")
    )
    assert_same_unsorted(fits.toArrow(), bm.fit(table, "v", "k"), ["k"])


def test_summaries_pass_between_engines(spark, tmp_path):
    table = awkward_table()
    expected = bm.fit(table, *ARGUMENTS, transform="asinh")
    bm.summarize(
        spread(spark, table[:4000]), "a.value", ["a.key", "w"], transform="asinh"
    ).write.parquet(str(tmp_path / "spark"))
    pq.write_table(
        bm.summarize(table[4000:], "a.value", ["a.key", "w"], transform="asinh"), tmp_path / "local"
    )
    paths = [str(tmp_path / "spark"), str(tmp_path / "local")]
    assert_same(bm.fit_summaries(paths, "a.key"), expected)
    assert_same_unsorted(
        bm.fit_summaries([spark.read.parquet(path) for path in paths], "a.key").toArrow(), expected
    )


@pytest.mark.parametrize("lazy_fits", [False, True])
def test_predict(spark, lazy_fits):
    table = awkward_table()
    frame = spark.createDataFrame(table)
    fits, pooled = bm.fit(table, *ARGUMENTS, transform="asinh"), bm.fit(table, "a.value")
    given = bm.fit(frame, *ARGUMENTS, transform="asinh") if lazy_fits else fits
    found = bm.predict(frame, given, *ARGUMENTS, fallback=pooled, include="status")
    assert_same(
        found.toArrow(),
        bm.predict(table, fits, *ARGUMENTS, fallback=pooled, include="status"),
        rtol=1e-5,
    )
    with pytest.raises(Exception, match="several rows for one key"):
        bm.predict(frame, given, "a.value").collect()


def test_partitions_that_spark_wrote(spark, tmp_path):
    table = awkward_table().rename_columns(["k", "v", "w", "row"])
    table = table.set_column(
        0, "k", awkward_table(pa.array(["007", "7", "a/b=c %+", "a:b", None]))["a.key"]
    )
    spread(spark, table).write.partitionBy("k").parquet(str(tmp_path / "rows"))
    assert_same(bm.fit(tmp_path / "rows", "v", "k"), bm.fit(table, "v", "k"))


def test_bad_calls(spark):
    frame = spread(spark, awkward_table(KEYS["text"]))
    for arguments, options, message in [
        (ARGUMENTS, {"filter": [("w", ">", 0)]}, "'filter' has no meaning for fit on Spark"),
        (ARGUMENTS, {"progress": True}, "'progress' has no meaning"),
        (["a.valeu"], {}, r"did you mean 'a\.value'"),
        (["a.key"], {}, "holds text"),
    ]:
        with pytest.raises(ValueError, match=message):
            bm.fit(frame, *arguments, **options)


def test_the_manual(sessions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPARK_CONNECT_MODE_ENABLED", raising=False)
    run_examples(ROOT / "docs" / "clusters.md")
