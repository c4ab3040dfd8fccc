"""The same answers on every width of vector, and whatever state the compilation cache is in."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

import batchmix as bm
import batchmix_kernels
from batchmix_kernels.compiler.simd import REGISTER_LANES
from bench.harness import rows_of

from .support import assert_same

FIT = """
import sys, batchmix, batchmix_kernels.compiler.simd, pyarrow.parquet
pyarrow.parquet.write_table(batchmix.fit(sys.argv[1], "v", "k", method=sys.argv[3]), sys.argv[2])
print(batchmix_kernels.compiler.simd.REGISTER_LANES, batchmix_kernels.__file__)
"""


def fit_at_once(folder, environments, method):
    """Fit in one process for each environment, check the results, and return what each printed."""
    pq.write_table(rows_of(30_000, 100), rows := folder / "rows.parquet")
    outputs = [folder / f"{index}.parquet" for index in range(len(environments))]
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", FIT, rows, output, method],
            env=os.environ | added,
            stdout=subprocess.PIPE,
            text=True,
        )
        for output, added in zip(outputs, environments, strict=True)
    ]
    printed = [process.communicate()[0].split(maxsplit=1) for process in processes]
    for output in outputs:
        assert_same(pq.read_table(output), bm.fit(rows, "v", "k", method=method), rtol=1e-5)
    return printed


def test_narrower_vectors_agree(tmp_path):
    targets = {"2": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}}
    if platform.machine() == "x86_64" and REGISTER_LANES > 4:
        targets["4"] = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    assert [
        lanes for lanes, _ in fit_at_once(tmp_path, list(targets.values()), "likelihood")
    ] == list(targets)


def test_workers_that_start_together_on_an_empty_cache(tmp_path):
    shared = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    fit_at_once(tmp_path, [shared] * 4, "moments")
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    fit_at_once(tmp_path, [shared], "moments")
    assert written
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}


def test_no_writable_cache_folder(tmp_path):
    package = tmp_path / "batchmix_kernels"
    shutil.copytree(
        Path(batchmix_kernels.__file__).parent,
        package,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (blocked := package / "__pycache__").touch()  # A file, so that not even root can write inside.
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    ((_, loaded),) = fit_at_once(tmp_path, [environment | {"PYTHONPATH": str(tmp_path)}], "moments")
    assert loaded.startswith(str(package))
    assert not list(tmp_path.rglob("*.nbc"))
