"""Datasets as people really write them."""

import datetime as dt

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

import batchmix as bm
from batchmix.sources.source import Source

from .support import assert_same, grouped, mixture

AWKWARD = ["007", "7", "a/b=c %20+", "é東京", None]


def write(path, table=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns) if table is None else table, path, row_group_size=1000)
    return path


WRITERS = {
    "pyarrow": lambda t, path: ds.write_dataset(
        t, path, format="parquet", partitioning=["k"], partitioning_flavor="hive"
    ),
    "pandas": lambda t, path: t.to_pandas().to_parquet(path, partition_cols=["k"]),
    "polars": lambda t, path: pl.DataFrame(t).write_parquet(path, partition_by="k"),
    "duckdb": lambda t, path: duckdb.from_arrow(t).write_parquet(str(path), partition_by=["k"]),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "keys",
    [AWKWARD, [-5, 0, 7, 10, None], [*(dt.date(2026, 1, day) for day in range(1, 5)), None]],
    ids=["text", "int", "date"],
)
def test_partitions_from_each_writer(random, tmp_path, writer, keys):
    table = grouped(random)
    if writer == "pandas" and keys[0] == -5:
        keys = [*keys[:-1], 99]  # pandas holds integers with a null as floats.
    table = table.set_column(0, "k", pa.array(keys).take(table["k"]))
    WRITERS[writer](table, tmp_path / "data")
    for litter in "_SUCCESS", ".part.crc", "_temporary/0/part.parquet":
        (tmp_path / "data" / litter).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / litter).write_text("not data")
    assert_same(bm.fit(tmp_path / "data", "v", "k"), bm.fit(table, "v", "k"))
    assert_same(
        bm.fit(tmp_path / "data", "v", "k", filter=[("k", "=", keys[1])]),
        bm.fit(table, "v", "k").filter(pc.field("k") == keys[1]),
    )


def test_files_folders_patterns_and_lists(random, tmp_path):
    table = grouped(random)
    root = tmp_path / "data [raw]"
    files = [
        write(root / f"day={i}" / "deep" / "part.parquet", table.slice(1200 * i, 1200))
        for i in range(3)
    ]
    for given in (
        root,
        str(root),
        files,
        [root, files[0]],
        f"{root}/*/deep/*.parquet",
        f"{root}/**/*.parquet",
        f"{root}/day=[0-2]",
        f"{root}/**",
        root.as_uri(),
    ):
        assert_same(bm.fit(given, "v", "k"), bm.fit(table, "v", "k"))
    assert bm.fit(files[1:], "v", "day").select(["day", "n"]).to_pydict() == {
        "day": [1, 2],
        "n": [1200, 1095],
    }


def test_files_whose_types_and_order_differ(tmp_path):
    write(tmp_path / "0.parquet", other=pa.array([], pa.string()))
    write(
        tmp_path / "1.parquet", k=pa.array([1, 2], pa.int32()), v=pa.array([0.5, 1], pa.float32())
    )
    write(tmp_path / "2.parquet", v=[0.1, 7], extra=["a", "b"], k=[1, 2**40])
    write(tmp_path / "3.parquet", k=[None], v=[3])
    write(tmp_path / "4.parquet", k=[2], v=[None])
    write(tmp_path / "5.parquet", k=[2], v=[2**60 + 1])
    fits = bm.fit(tmp_path, "v", "k")
    assert fits.select(["k", "mean", "n_missing"]).to_pydict() == {
        "k": [1, 2, 2**40, None],
        "mean": [0.3, 2.0**59, 7, 3],
        "n_missing": [0, 1, 0, 0],
    }
    assert bm.fit(tmp_path, "v", filter=[("k", ">", 2)])["mean"].to_pylist() == [7]


def test_a_key_that_is_text_in_some_files_or_only_in_some_paths(tmp_path):
    write(tmp_path / "a.parquet", k=["7", "007"], v=[1, 2])
    write(tmp_path / "b.parquet", k=[7, 10], v=[3, 4])
    write(tmp_path / "k=7" / "c.parquet", v=[5])
    assert bm.fit(tmp_path, "v", "k").select(["k", "n"]).to_pydict() == {
        "k": ["007", "10", "7"],
        "n": [1, 1, 3],
    }
    assert bm.fit(tmp_path, "v", filter=[("k", "=", "10")])["mean"].to_pylist() == [4]


def test_int96_timestamps_do_not_overflow(tmp_path):
    far = dt.datetime(9999, 1, 1)
    pq.write_table(
        pa.table({"k": [far], "v": [1]}),
        tmp_path / "old.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert bm.fit(tmp_path, "v", "k")["k"].to_pylist() == [far.replace(tzinfo=dt.UTC)]


def test_many_tiny_files_and_one_large_row_group(random, tmp_path):
    table = grouped(random, [100_000] * 3)
    table = table.set_column(0, "k", table["k"].cast(pa.string()))
    pq.write_table(table, tmp_path / "large.parquet", row_group_size=10**9)
    for index in range(300):
        write(tmp_path / "tiny" / f"{index}.parquet", table.slice(1000 * index, 1000))
    for name in "large.parquet", "tiny":
        assert_same(bm.fit(tmp_path / name, "v", "k", threads=3), bm.fit(table, "v", "k"))


def test_a_filter_skips_partitions_and_row_groups(tmp_path):
    (tmp_path / "day=2025-12-31").mkdir()
    (tmp_path / "day=2025-12-31" / "part.parquet").write_text("never opened")
    path = write(
        tmp_path / "day=2026-01-01" / "part.parquet", i=np.arange(3000), v=np.arange(3000.0)
    )
    content = bytearray(path.read_bytes())
    start = pq.read_metadata(path).row_group(0).column(1).dictionary_page_offset
    content[start : start + 50] = b"\xff" * 50
    path.write_bytes(content)
    recent = ("day", ">=", "2026-01-01")
    assert bm.fit(tmp_path, "v", filter=[recent, ("i", ">=", 1500)])["n"].to_pylist() == [1500]
    assert bm.fit(
        tmp_path, "v", filter=(pc.field("day") > dt.date(2025, 12, 31)) & (pc.field("i") >= 1500)
    )["n"].to_pylist() == [1500]
    assert len(bm.fit(tmp_path, "v", "day", filter=[("day", ">", "2030-01-01")])) == 0
    with pytest.raises(ValueError, match=r"2026-01-01/part\.parquet is damaged"):
        bm.fit(tmp_path, "v", filter=[recent])


@pytest.mark.parametrize(
    "condition",
    [("x", "!=", 1), ("x", "not in", [1]), ("x", "in", [1, None]), ("x", "<", 5)],
    ids=str,
)
@pytest.mark.parametrize(
    "x", [[1.0, np.nan], [1.0, None], [1, None], pa.array([None, None], pa.int64())], ids=str
)
def test_skipping_row_groups_loses_no_row(tmp_path, x, condition):
    table = pa.table({"x": x, "v": [1, 2]})
    assert_same(
        bm.fit(write(tmp_path / "a.parquet", table), "v", filter=[condition]),
        bm.fit(table, "v", filter=[condition]),
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.parquet", b"PAR1 and no more", r"cut\.parquet is damaged"),
        ("empty.parquet", b"", r"empty\.parquet is damaged"),
        ("rows.csv", b"k,v\n1,2\n", r"rows\.csv differ in format"),
        ("_spark_metadata/0", b"v1", "Spark stream"),
        ("_delta_log/0.json", b"{}", "Delta.*dataset or stream"),
        ("metadata/v1.metadata.json", b"{}", "Iceberg"),
        (".hoodie/hoodie.properties", b"", "Hudi"),
        ("short.parquet", {"k": [1]}, r"no column 'v' in .*short\.parquet"),
        ("keyless.parquet", {"v": [1]}, r"no column 'k' in .*keyless\.parquet"),
        ("words.parquet", {"k": [1], "v": ["1"]}, "'v' holds text"),
        ("dates.parquet", {"k": [dt.date(2026, 1, 1)], "v": [1]}, "'k' is int64 and date32"),
        (
            "wide.parquet",
            {"k": pa.array([2**63], pa.uint64()), "v": [1]},
            r"wide\.parquet, the column 'k' does not fit",
        ),
    ],
)
def test_a_bad_folder_is_refused_by_name(tmp_path, name, content, message):
    write(tmp_path / "a=1" / "good.parquet", k=[1], v=[1.0])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    if isinstance(content, dict):
        write(tmp_path / name, **content)
    else:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        bm.fit(tmp_path, "v", "k")


def test_a_delta_table_is_refused_from_inside_too(tmp_path):
    file = write(tmp_path / "a=1" / "part.parquet", v=[1.0])
    (tmp_path / "_delta_log").mkdir()
    for given in tmp_path / "a=1", f"{tmp_path}/*/*.parquet":
        with pytest.raises(ValueError, match="Delta"):
            bm.fit(given, "v")
    assert bm.fit([file], "v")["n"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "no such file"), ("*.parquet", "no files match"), ("", "no data files")],
)
def test_nothing_to_read(tmp_path, name, message):
    with pytest.raises(FileNotFoundError, match=message):
        bm.fit(tmp_path / name, "v")


def test_s3(random, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        settings = f"?scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
        settings += "&region=us-east-1&allow_bucket_creation=true"
        system, path = fs.FileSystem.from_uri(f"s3://key:secret@lake/rows{settings}")
        system.create_dir(path)
        table = grouped(random)
        pq.write_to_dataset(table, path, ["k"], filesystem=system)
        for place in "rows", "rows/*/*.parquet":
            assert_same(
                bm.fit(f"s3://key:secret@lake/{place}{settings}", "v", "k"), bm.fit(table, "v", "k")
            )
    finally:
        server.stop()


def test_each_physical_file_is_read_once(tmp_path):
    for day in 1, 2:
        write(tmp_path / f"day={day}" / "a1.parquet", v=[day])
    (tmp_path / "current").symlink_to("day=2")
    (tmp_path / "day=0").symlink_to("day=1")
    (tmp_path / "day=1" / "loop").symlink_to("..")
    (tmp_path / "day=1" / "b.parquet").hardlink_to(tmp_path / "day=1" / "a1.parquet")
    for unfinished in "day=1/x._COPYING_", ".day=1.tmp/a.parquet":
        write(tmp_path / unfinished, v=[9])
    assert bm.fit(tmp_path, "v", "day").select(["day", "n"]).to_pydict() == {
        "day": [1, 2],
        "n": [1, 1],
    }
    write(tmp_path / "day=2" / "a2.parquet", v=[5])
    assert bm.fit(f"{tmp_path.as_uri()}/day=2/?1.parquet", "v")["mean"].to_pylist() == [2]
    (tmp_path / "day=3").symlink_to("gone")
    with pytest.raises(FileNotFoundError, match="leads nowhere"):
        bm.fit(tmp_path, "v")


@pytest.mark.parametrize(
    "rewritten", [lambda t: t[:0], lambda t: t.set_column(0, "v", pc.add(t["v"], 1e-3))]
)
def test_a_second_read_must_see_the_same_rows(random, monkeypatch, rewritten):
    table = pa.table({"v": mixture(random, 3_000_000, 0.3, (100, 104), (1e-3, 1))})
    reads = iter([table, rewritten(table)])
    source = Source(table.schema, lambda: [next(reads).to_batches(2**17)])
    monkeypatch.setattr("batchmix.backends.local.open_source", lambda *_: source)
    with pytest.raises(ValueError, match="gave other rows"):
        bm.fit(table, "v", threads=1)


def test_a_wide_table_is_read_a_few_columns_at_a_time(random, tmp_path):
    names = [f"v{k:02}" for k in range(30)]
    table = pa.table(
        {"k": random.integers(3, size=900)} | {name: mixture(random, 900) for name in names}
    )
    path, given = write(tmp_path / "a.parquet", table), [("v00", ">", 0)]
    for options in {}, {"filter": given}:
        each = [bm.fit(table, [name], "k", **options) for name in names]
        expected = pa.concat_tables(each).sort_by([("k", "ascending"), ("variable", "ascending")])
        for data in table, path, [table[:400], table[400:]]:
            assert_same(bm.fit(data, names, "k", **options), expected)
