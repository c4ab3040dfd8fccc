"""Against a real local Spark and a real local Spark Connect server."""

import datetime as dt
import functools
import gc
import os
import shutil
import socket
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import batchmix as bm
from batchmix.backends import reading_cluster

from .clusters import (
    KEYS,
    MIXED_KEYS,
    assert_same_unsorted,
    awkward_table,
    check_reading,
    write_keyed,
)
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
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }
    if not pyspark.__version__.startswith("3."):  # Which ships without the Connect server.
        settings["spark.plugins"] = "org.apache.spark.sql.connect.SparkConnectPlugin"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        classic = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
        yield {"classic": classic, "connect": f"sc://127.0.0.1:{port}"}
        classic.stop()


@pytest.fixture(scope="module", params=["classic", "connect"])
def spark(request, sessions):
    if request.param == "classic":
        yield sessions["classic"]
        return
    from pyspark.sql.connect.session import SparkSession as ConnectSession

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


@pytest.mark.parametrize("name", MIXED_KEYS)
def test_every_mix_of_engines_agrees(sessions, tmp_path, name, monkeypatch):
    monkeypatch.delenv("SPARK_CONNECT_MODE_ENABLED", raising=False)
    spark, dd = sessions["classic"], pytest.importorskip("dask.dataframe")

    def computed(frame):
        return (
            frame.toPandas()
            if hasattr(frame, "toPandas")
            else frame.compute()
            if hasattr(frame, "compute")
            else frame.to_pandas()
        )

    path = write_keyed(tmp_path, name)
    data = [path, spark.read.parquet(path), dd.read_parquet(path)]
    every = "1d" if name == "days" else None
    made = [bm.fit(one, "v", "k", every=every) for one in data]
    made += [bm.fit_summaries([bm.summarize(one, "v", "k", every=every)] * 2) for one in data]
    local = [
        made[0],
        made[3],
        made[1].toArrow(),
        made[4].toArrow(),
        made[2].compute(),
        made[5].compute(),
    ]
    assert [len(fits) for fits in local] == [3] * 6
    for place, rows in enumerate(data):
        for origin, fits in enumerate([*local[::2], made[place + 3]]):
            # Dask reads INT96 as times with no zone, which a session in Paris cannot place.
            if (name, place, origin) == ("INT96", 1, 2):
                with pytest.raises(ValueError, match="cast it to one type"):
                    bm.predict(rows, fits, "v", "k")
                continue
            found = computed(bm.predict(rows, fits, "v", "k", include="threshold"))
            assert (found["threshold"] == found["v"] // 100 * 100 + 5).all(), (place, origin)
            assert (found["is_high"] == (found["v"] % 100 > 5)).all()


def test_summaries_with_mixed_spellings_and_settings(spark):
    parts = [pa.table({"k": keys, "v": [1, 2]}) for keys in (["007", "7"], [7, 8])]
    summaries = [bm.summarize(spark.createDataFrame(part), "v", "k") for part in parts]
    assert sorted((row.k, row.n) for row in bm.fit_summaries(summaries).collect()) == [
        ("007", 1),
        ("7", 2),
        ("8", 1),
    ]
    unlike = [
        bm.summarize(spark.createDataFrame(part), "v", "k", transform=t)
        for part, t in zip(parts, ("log", "asinh"), strict=True)
    ]
    with pytest.raises(Exception, match="differ in transform"):
        bm.fit_summaries(unlike).collect()


def test_names_collations_and_intervals(spark):
    frame = spark.range(40).select(
        sql.lit("a").alias("Status"), sql.expr("make_dt_interval(0, 0, id % 2)").alias("v")
    )
    fits = bm.fit(frame, "v", "Status")
    assert [(row.Status_key, row.threshold) for row in fits.collect()] == [("a", 30)]
    assert bm.predict(frame, fits, "v", "Status").where("is_high").count() == 20
    assert frame.agg(bm.spark.mixture("v").alias("fit")).first().fit.threshold == 30
    if hasattr(sql, "collate"):
        with pytest.raises(ValueError, match="collation"):
            bm.fit(frame.withColumn("Status", sql.collate("Status", "UTF8_LCASE")), "v", "Status")


def test_a_daily_fit_with_components(spark, tmp_path):
    """Without Arrow tables in or out, so that it also runs on Spark 3.5."""
    random, start = np.random.default_rng(1), dt.datetime(2026, 10, 24, tzinfo=dt.UTC)
    times = pa.array(
        [start + dt.timedelta(minutes=k) for k in range(3500)], pa.timestamp("us", "Europe/Paris")
    )
    table = pa.table({"t": times, "v": random.normal(8.0 * (np.arange(3500) % 3))})
    pq.write_table(table, tmp_path / "a.parquet")
    frame = spark.read.parquet(str(tmp_path))
    for options, label in ({}, "is_high"), ({"components": 3, "std_errors": True}, "component"):
        expected, fits = (
            bm.fit(table, "v", "t", every="1d", **options),
            bm.fit(frame, "v", "t", every="1d", **options),
        )
        assert sorted(row.n for row in fits.collect()) == sorted(expected["n"].to_pylist())
        labels = bm.predict(table, expected, "v", "t", include="mean")
        for given in fits, expected:
            found = bm.predict(frame, given, "v", "t", include="mean").collect()
            assert [row[label] for row in found] == labels[label].to_pylist()
            np.testing.assert_allclose([row["mean"] for row in found], labels["mean"], rtol=1e-5)
    (each,) = frame.agg(bm.spark.mixture("v", components=3)).first()
    assert [round(row["mean"]) for row in each] == [0, 8, 16]


@pytest.mark.parametrize("zone", ["Z", "GMT+08:00", "PST"])
def test_days_of_another_zone_than_the_sessions(sessions, tmp_path, zone, monkeypatch, request):
    monkeypatch.delenv("SPARK_CONNECT_MODE_ENABLED", raising=False)
    spark, setting = sessions["classic"], "spark.sql.session.timeZone"
    request.addfinalizer(functools.partial(spark.conf.set, setting, spark.conf.get(setting)))
    spark.conf.set(setting, zone)
    times = pa.array(np.arange(96) * 1800 * 10**6, pa.timestamp("us", "Europe/Paris"))
    pq.write_table(pa.table({"t": times, "v": np.arange(96) % 2}), path := tmp_path / "a.parquet")
    frame = spark.read.parquet(str(path))
    own = bm.fit(frame, "v", "t", every="1d")
    days = {"Z": [48, 48], "GMT+08:00": [32, 48, 16], "PST": [16, 48, 32]}
    assert [row.n for row in own.orderBy("t").collect()] == days[zone]
    assert bm.predict(frame, bm.fit(path, "v", "t", every="1d"), "v", "t").where("is_high").count()
    with pytest.raises(Exception, match=setting):
        bm.predict(frame, bm.fit(path, "v", "t", every="1d", cluster=spark), "v", "t").collect()


def test_columns_of_types_that_spark_lacks_are_handed_on(spark, tmp_path):
    given = {
        "list": (pa.array([["a"]], pa.large_list(pa.large_string())), ["a"]),
        "instant": (pa.array([1500], pa.timestamp("ns")), dt.datetime(1970, 1, 1, microsecond=1)),
        "clock": (pa.array([dt.time(3, 4)]), "03:04:00.000000"),
        "id": (pa.array([bytes(16)], pa.uuid()), bytes(16)),
        "half": (pa.array(np.float16([0.5])), 0.5),
        "v": (pa.array([1.0]), 1.0),
    }
    table = pa.table({name: column for name, (column, _) in given.items()})
    pq.write_table(table, path := tmp_path / "rows.parquet")
    row = bm.predict(path, bm.fit(path, "v"), "v", cluster=spark).first()
    assert [row[name] for name in given] == [expected for _, expected in given.values()]


def test_tasks_read_the_files(spark, tmp_path):
    check_reading(spark, lambda frame: frame.toArrow(), tmp_path)


@pytest.mark.parametrize("spark", ["classic"], indirect=True)
def test_held_fits_are_let_go_with_their_frame(spark, tmp_path):
    pq.write_table(awkward_table(), path := tmp_path / "rows.parquet", row_group_size=500)
    held = spark.sparkContext._jsc.getPersistentRDDs
    fits = bm.fit(path, *ARGUMENTS, cluster=spark)
    derived, count = fits.where("n >= 0"), len(held())
    del fits
    gc.collect()
    assert len(held()) < count
    assert_same_unsorted(derived.toArrow(), bm.fit(path, *ARGUMENTS))


@pytest.mark.parametrize("step", ["_send", "_first_fits"])
def test_tasks_that_fail_halfway_change_nothing(spark, tmp_path, monkeypatch, step):
    pq.write_table(awkward_table(), path := tmp_path / "rows.parquet", row_group_size=500)
    whole = getattr(reading_cluster, step)

    def failing_once(*arguments):
        task = pyspark.TaskContext.get()
        for batch in whole(*arguments):
            yield batch
            if task.attemptNumber() == 0:
                (tmp_path / f"failed-{task.partitionId()}").touch()
                raise OSError("the disk went away")

    monkeypatch.setattr(reading_cluster, step, failing_once)
    fits = bm.fit(path, *ARGUMENTS, cluster=spark).toArrow()
    assert list(tmp_path.glob("failed-*"))
    assert_same_unsorted(fits, bm.fit(path, *ARGUMENTS))
