"""Against each of Dask's schedulers, the distributed one on a real local cluster."""

import dask
import dask.dataframe as dd
import distributed
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batchmix as bm

from .clusters import KEYS, MIXED_KEYS, assert_same_unsorted, awkward_table, check_reading
from .support import assert_same

ARGUMENTS = "a.value", "a.key"


def local_cluster():
    return distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster() as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def spread(table):
    """Groups span partitions, and the last partitions are empty."""
    frame = pa.concat_tables([table, table]).to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype()}.get
    )
    frame.loc[len(table) :, "row"] = -1
    frame = dd.from_pandas(frame, npartitions=7)
    return frame[frame["row"] >= 0]


def computed(frame, **options):
    result = frame.compute(**options)
    assert result.dtypes.astype(str).to_dict() == frame.dtypes.astype(str).to_dict()
    return pa.Table.from_pandas(result, preserve_index=False)


@pytest.mark.parametrize("name", KEYS)
def test_fit(name):
    table = awkward_table(KEYS[name])
    assert_same_unsorted(computed(bm.fit(spread(table), *ARGUMENTS)), bm.fit(table, *ARGUMENTS))


@pytest.mark.parametrize("scheduler", ["threads", "processes", "distributed"])
def test_every_call_on_every_scheduler(client, scheduler):
    table = awkward_table()
    options = {"weight": "w", "transform": "asinh"}
    with dask.config.set(scheduler=client if scheduler == "distributed" else scheduler):
        frame = spread(table)
        fits = bm.fit_summaries(bm.summarize(frame, "a.value", ["a.key", "w"], **options), "a.key")
        found = bm.predict(
            frame, fits, *ARGUMENTS, fallback=bm.fit(frame, "a.value"), include=["status", "n"]
        )
        expected = bm.predict(
            table,
            bm.fit(table, *ARGUMENTS, **options),
            *ARGUMENTS,
            fallback=bm.fit(table, "a.value"),
            include=["status", "n"],
        )
        assert_same(computed(found), expected, rtol=1e-5)


def test_no_key_and_no_rows():
    table = awkward_table()
    frame = spread(table)
    assert_same_unsorted(
        computed(bm.fit(frame, ["a.value", "w"])), bm.fit(table, ["a.value", "w"]), ["variable"]
    )
    assert len(computed(bm.fit(frame[frame["row"] < 0], *ARGUMENTS))) == 0


def test_categories_that_differ_between_partitions():
    table = awkward_table(KEYS["text"])
    frame = spread(table).astype({"a.key": "category"})
    assert_same_unsorted(computed(bm.fit(frame, *ARGUMENTS)), bm.fit(table, *ARGUMENTS))


def test_object_keys_that_are_not_text():
    table = awkward_table(pa.array(range(5), pa.date32()))
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same_unsorted(computed(bm.fit(spread(table), *ARGUMENTS)), bm.fit(table, *ARGUMENTS))


def test_from_a_users_own_apply():
    table = awkward_table(pa.array(list("abcde")))
    frame, expected = spread(table), bm.fit(table, *ARGUMENTS)
    meta = bm.fit(frame._meta, *ARGUMENTS)
    assert_same_unsorted(
        computed(frame.shuffle("a.key").map_partitions(bm.fit, *ARGUMENTS, meta=meta)), expected
    )
    applied = (
        frame.groupby("a.key").apply(bm.fit, "a.value", meta=meta.drop(columns="a.key")).compute()
    )
    assert_same_unsorted(
        pa.Table.from_pandas(applied.reset_index(level=0), preserve_index=False), expected
    )


def test_summaries_pass_between_engines(tmp_path):
    table = awkward_table(pa.array(range(5)))
    bm.summarize(spread(table[:4000]), *ARGUMENTS).to_parquet(tmp_path / "dask")
    pq.write_table(bm.summarize(table[4000:], *ARGUMENTS), tmp_path / "local.parquet")
    paths, expected = [tmp_path / "dask", tmp_path / "local.parquet"], bm.fit(table, *ARGUMENTS)
    assert_same(bm.fit_summaries(paths), expected)
    assert_same_unsorted(
        computed(bm.fit_summaries([dd.read_parquet(path) for path in paths])), expected
    )


def test_every_call_is_lazy_and_checked_at_once():
    frame = spread(awkward_table())
    frame = frame.map_partitions(lambda _: 1 / 0, meta=frame._meta)
    fits = bm.fit_summaries(bm.summarize(frame, *ARGUMENTS))
    assert "is_high" in bm.predict(frame, fits, *ARGUMENTS).columns
    with pytest.raises(ValueError, match="'filter' has no meaning for fit on Dask"):
        bm.fit(frame, *ARGUMENTS, filter=[("w", ">", 0)])


def test_a_worker_that_stops_in_mid_run(client, tmp_path):
    def stop_once(partition, partition_info=None):
        import os

        if partition_info["number"] == 2 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            os._exit(1)
        return partition

    table = awkward_table()
    frame = spread(table)
    fits = bm.fit(frame.map_partitions(stop_once, meta=frame._meta), *ARGUMENTS)
    # Not through dask.config, which the replacement worker would inherit.
    found = computed(fits, scheduler=client)
    client.wait_for_workers(2, timeout=60)  # A cluster that closes during a restart can hang.
    assert (tmp_path / "stopped").exists()
    assert_same_unsorted(found, bm.fit(table, *ARGUMENTS))


def test_no_shuffle_appends_to_files():
    """One would count rows twice after a retry, which the test above catches only by chance."""
    frame = spread(awkward_table())
    assert any("partd" in str(key) for key in frame.shuffle("w").optimize().dask)
    fits = bm.fit_summaries(bm.summarize(frame, *ARGUMENTS))
    assert not any("partd" in str(key) for key in fits.optimize().dask)


@pytest.mark.parametrize("name", ["integers", "zoned"])
def test_categories_keep_their_type(name):
    table = awkward_table(MIXED_KEYS[name].take([0, 1, 2, 0, 1]))
    fits = bm.fit(spread(table).astype({"a.key": "category"}), *ARGUMENTS).compute()
    assert sorted(fits["a.key"]) == sorted(bm.fit(table, *ARGUMENTS)["a.key"].to_pandas())


def test_summaries_meet_by_the_local_rules():
    def summaries(*keys, **options):
        frames = (
            dd.from_pandas(pa.table({"k": one, "v": [1] * len(one)}).to_pandas()) for one in keys
        )
        return [bm.summarize(frame, "v", "k", **options) for frame in frames]

    zones = [MIXED_KEYS["zoned"].cast(pa.timestamp("us", zone)) for zone in ("UTC", "Europe/Paris")]
    assert bm.fit_summaries(summaries(*zones))["n"].compute().tolist() == [2, 2, 2]
    fits = bm.fit_summaries(summaries(["007", "7"], [7])).compute()
    assert dict(zip(fits["k"], fits["n"], strict=True)) == {"007": 1, "7": 2}
    with pytest.raises(ValueError, match="differ in transform"):
        bm.fit_summaries(
            summaries([1], transform="log") + summaries([2], transform="asinh")
        ).compute()


def test_tasks_read_the_files(client, tmp_path):
    check_reading(client, lambda frame: computed(frame, scheduler=client), tmp_path)


def test_held_fits_are_read_again_when_their_worker_is_lost(tmp_path):
    pq.write_table(awkward_table(), path := tmp_path / "rows.parquet", row_group_size=500)
    with local_cluster() as cluster, distributed.Client(cluster) as client:
        fits = bm.fit(path, *ARGUMENTS, cluster=client)
        client.restart_workers([address for address, held in client.has_what().items() if held][:1])
        assert_same_unsorted(computed(fits), bm.fit(path, *ARGUMENTS))


def test_a_cluster_reads_only_paths(client, tmp_path):
    with pytest.raises(TypeError, match="data must be paths, not Table"):
        bm.fit(awkward_table(), *ARGUMENTS, cluster=client)
    with pytest.raises(TypeError, match="a Spark session or a Dask client, not str"):
        bm.fit(tmp_path, *ARGUMENTS, cluster="spark")
