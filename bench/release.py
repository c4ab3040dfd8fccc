"""This checkout beside an earlier commit, on the results for every public table.

Each runs in a process of its own, and they take turns. It needs a clone with the project's history.
"""

import contextlib
import multiprocessing
import subprocess
import tarfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import batchmix as bm

from .harness import Bench, prefer_packages_in, report

RELEASE = "a7ac363"
_ROOT = Path(__file__).parents[1]
# The value, key and weight of each public table.
TABLES: dict[str, tuple[Any, Any, Any]] = {
    "pearson_crabs.csv": ("ratio", None, "count"),
    "old_faithful.csv": (["eruptions", "waiting"], None, None),
    "lake_acidity.csv": ("acidity", None, None),
    "vzv_belgium.csv": ("titre", None, None),
    "marron_wand_two_component.csv": ("mean2", None, None),
    "prostate_expression.parquet": ("expression", "gene", None),
    "citeseq_pbmc.parquet": ("count", "protein", None),
    "crispr_guides.parquet": ("count", "guide", None),
    "hashtags.parquet": ("count", "tag", "rows"),
    "appliance_power.parquet": ("watts", "device", "rows"),
    "server_metrics.parquet": ("value", "series", "rows"),
    "droplets.parquet": ("amplitude", "well", "rows"),
    "parvovirus.parquet": ("titre", "country", "rows"),
}
_SETTINGS: list[dict[str, Any]] = [
    {"method": method, "std_errors": True} | more
    for method in ("likelihood", "moments")
    for more in ({}, {"equal_variance": True}, {"transform": "asinh"})
]


@contextlib.contextmanager
def both_versions(bench: Bench) -> Iterator[tuple[ProcessPoolExecutor, ProcessPoolExecutor]]:
    """One process with the release, and one with this checkout."""
    folder, archive = bench.folder / RELEASE, bench.folder / "release.tar"
    if not folder.exists():
        line = ["git", "archive", "-o", str(archive), RELEASE, "batchmix", "kernels"]
        subprocess.run(line, cwd=_ROOT, check=True)
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, prefer_packages_in, (folder,)) as release,
        ProcessPoolExecutor(1, spawn, prefer_packages_in, (_ROOT,)) as checkout,
    ):
        assert Path(release.submit(_location).result()).is_relative_to(folder)
        yield release, checkout


def _location() -> str:
    return bm.__file__


def _fits(path: Path) -> pa.Table:
    value, by, weight = TABLES[path.name]
    rows = pd.read_csv(path) if path.suffix == ".csv" else path
    fits = (pa.table(bm.fit(rows, value, by, weight=weight, **one)) for one in _SETTINGS)
    return pa.concat_tables(fits, promote_options="permissive")


def _differences(name: str, old: pa.Table, new: pa.Table) -> tuple[object, ...]:
    differs = np.zeros(len(old), bool)
    for column in old.column_names:
        before, after = old[column].to_numpy(), new[column].to_numpy()
        same = (
            np.isclose(before, after, 1e-9, 0, True) if before.dtype == float else before == after
        )
        differs |= ~same
    return (
        name,
        len(old),
        int(differs.sum()),
        int(np.sum(old["status"].to_numpy() != new["status"].to_numpy())),
    )


def main(bench: Bench) -> None:
    assert bench.data
    with both_versions(bench) as versions:
        rows = (
            _differences(name, *(one.submit(_fits, bench.data / name).result() for one in versions))
            for name in TABLES
        )
        report(
            f"Results beside {RELEASE}", ("Table", "Fits", "Differ past 1e-9", "In status"), rows
        )
