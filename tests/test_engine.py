"""However the rows are split, ordered, threaded or spilled, the fits are the same."""

import tempfile
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchmix as bm
from batchmix.backends import local
from batchmix.engine import pipeline, summarise
from batchmix.engine.resources.workers import SharedReaders, Workers
from batchmix.engine.resources.workspace import Workspace
from batchmix.spec.options import Options
from batchmix.spec.query import Query
from batchmix.tasks.fit import FitRows

from .support import assert_same, grouped, mixture


@given(
    seed=st.integers(0, 999),
    pieces=st.integers(1, 6),
    route=st.sampled_from(["files", "batches", "summaries"]),
    ordered=st.booleans(),
    shaping=st.fixed_dictionaries(
        {},
        optional={
            "method": st.sampled_from(["likelihood", "moments"]),
            "cells": st.sampled_from([None, 128]),
            "weight": st.just("w"),
        },
    ),
    running=st.fixed_dictionaries(
        {"threads": st.integers(1, 4)}, optional={"memory_limit": st.sampled_from([1, "2MB"])}
    ),
)
def test_any_split_gives_the_same_fits(seed, pieces, route, ordered, shaping, running):
    random = np.random.default_rng(seed)
    table = grouped(random, [60_000, 20_000, 2000, *random.integers(1, 400, 60)])
    table = table.append_column("w", pa.array(random.integers(1, 4, len(table))))
    expected = bm.fit(table, "v", "k", threads=1, **shaping)
    table = table.sort_by("k") if ordered else table.take(random.permutation(len(table)))
    edges = [0, *np.sort(random.integers(0, len(table), pieces - 1)), len(table)]
    parts = [table[edges[i] : edges[i + 1]] for i in random.permutation(pieces)]
    with tempfile.TemporaryDirectory() as folder:
        if route == "summaries":
            summaries = [bm.summarize(part, "v", "k", **shaping, **running) for part in parts]
            found = bm.fit_summaries(summaries, method=shaping.get("method", "robust"), **running)
        else:
            for index, part in enumerate(parts if route == "files" else ()):
                pq.write_table(part, Path(folder, f"{index}.parquet"), row_group_size=20_000)
            found = bm.fit(
                folder if route == "files" else pa.concat_tables(parts),
                "v",
                "k",
                **shaping,
                **running,
            )
    assert_same(found, expected)


@pytest.fixture
def spills(monkeypatch, tmp_path):
    """The files that get spilled, in a temporary folder of the test's own."""
    paths, spill = [], Workspace.spill
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        Workspace, "spill", lambda *given: paths.append(path := spill(*given)) or path
    )
    return paths


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()], ids=str)
def test_spilled_results_stream_in_order(random, spills, tmp_path, kind):
    keys = pa.array(random.integers(0, 20_000, 400_000), mask=random.random(400_000) < 0.001).cast(
        kind
    )
    table = pa.table(
        {"k": keys, "j": random.integers(0, 2, 400_000), "v": mixture(random, 400_000)}
    )
    query = Query.of("v", ["k", "j"], Options(memory_limit="4MB"))
    parts = list(pipeline.stream(*local.opened(table, FitRows(query))))
    assert len(spills) > 4
    assert max(map(len, parts)) < 10_000
    assert not list(tmp_path.iterdir())
    assert_same(pa.concat_tables(parts), bm.fit(table, "v", ["k", "j"]))


def test_a_failure_removes_what_was_spilled(random, spills, tmp_path):
    table = grouped(random, [100_000] * 4).append_column("w", pa.array(np.r_[np.ones(399_999), -1]))
    with pytest.raises(ValueError, match="negative"):
        bm.fit(table, "v", "k", weight="w", memory_limit=1)
    assert spills
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["likelihood", "moments"])
def test_groups_that_many_summaries_repeat_are_merged_early(random, monkeypatch, spills, method):
    table = grouped(random, [100_000] * 20)
    expected = bm.fit(table, "v", "k", method=method)
    monkeypatch.setattr(summarise, "_MOST_THREAD_BYTES", 1)
    assert_same(bm.fit(table, "v", "k", method=method, memory_limit="3MB", threads=1), expected)
    assert not spills


def test_memory_follows_groups_and_not_rows(random):
    batch = grouped(random, [2000] * 50).to_batches()[0]

    def peak(batches):
        tracemalloc.start()
        bm.fit(
            pa.RecordBatchReader.from_batches(batch.schema, [batch] * batches), "v", "k", threads=1
        )
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) < 1.2 * peak(20)


def test_second_reads_among_other_groups(random):
    narrow = mixture(random, 900_000, 0.3, (100, 103), (1e-3, 1))
    keys = random.choice(["a", "b", "c"], len(narrow))
    values = np.where(keys == "b", mixture(random, len(keys)), narrow + 50 * (keys == "c"))
    table = pa.table({"k": pa.array(keys, mask=keys == "a"), "v": values})
    expected = pa.concat_tables(bm.fit_array(values[keys == key]) for key in "bca")
    assert expected["status"].to_pylist() == ["ok"] * 3
    assert_same(bm.fit(table, "v", "k", memory_limit="1MB").drop_columns("k"), expected)


def test_one_reader_is_shared_by_all_threads():
    readers, meeting = SharedReaders([range(1, 10)]), threading.Barrier(3, timeout=30)
    taken = Workers(3).map(lambda _: [(item, meeting.wait())[0] for item in readers], range(3))
    assert sorted(item for items in taken for item in items) == list(range(1, 10))


def test_the_first_failure_stops_the_other_workers():
    workers = Workers(2)

    def work(index):
        while index == 0:
            workers.check()
        raise KeyError(index)

    with pytest.raises(KeyError, match="1"):
        list(workers.map(work, range(2)))


def test_progress_goes_to_stderr(random, capsys):
    bm.fit(grouped(random), "v", "k")
    assert capsys.readouterr() == ("", "")
    bm.fit(grouped(random), "v", "k", progress=True)
    assert "Reading" in capsys.readouterr().err
