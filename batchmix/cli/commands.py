"""One function for each command."""

import contextlib
import tempfile
import time
from argparse import Namespace
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .. import api
from ..backends import local
from ..columnar.arrow import floats_of, one_batch
from ..engine import pipeline
from ..engine.job import Plan
from ..sources.parquet import column_names
from ..spec.keywords import SummaryFitOptions, names_in
from ..spec.options import NAMES, Options
from ..spec.query import Names, Query, names_of
from ..tasks import summary_format
from ..tasks.fit import FitRows
from ..tasks.predict import Request
from ..tasks.summaries import FitSummaries, SummarizeRows
from . import simulation
from .output import Preview, check_parquet_name, check_target, replacing, write_parquet
from .text import aligned
from .where import parse_where


def _options(given: Namespace) -> dict[str, Any]:
    options = {name: value for name, value in vars(given).items() if name in NAMES}
    return options | ({"filter": parse_where(given.where)} if "where" in given else {})


def _value(given: Namespace) -> Names:
    return given.value[0] if len(given.value) == 1 else given.value


def _check_output(given: Namespace) -> None:
    if given.output:
        others = [getattr(given, name) for name in ("fits", "fallback") if name in given]
        check_target(given.output, [*given.data, *others])
        if given.command != "plot":
            check_parquet_name(given.output)


def _deliver(tables: Generator[pa.Table, None, None], given: Namespace, noun: str) -> None:
    preview = Preview()
    with contextlib.closing(tables):
        watched = preview.watch(tables, has_status=noun == "fits")
        if given.output:
            print(f"Wrote {write_parquet(watched, given.output):,} {noun} to {given.output}")
        else:
            for _ in watched:
                pass
            print(preview.table(is_result=noun != "rows"))
    if statuses := preview.statuses():
        print(statuses)


def fit(given: Namespace) -> None:
    _check_output(given)
    by, options = getattr(given, "by", None), _options(given)
    plan: Plan
    if summary_format.are_summaries(column_names(given.data)):
        if "value" in given:
            raise ValueError("these files are stored summaries, so leave --value out")
        checked = Options.of(options, "fit_summaries", names_in(SummaryFitOptions))
        plan = FitSummaries(by and names_of(by, "--by"), checked, options)
    elif "value" in given:
        plan = FitRows(Query.of(_value(given), by, Options.of(options, "fit", NAMES)))
    else:
        raise ValueError("name the column to fit with --value")
    _deliver(pipeline.stream(*local.opened(given.data, plan)), given, "fits")


def summarize(given: Namespace) -> None:
    _check_output(given)
    options = Options.of(_options(given), "summarize", NAMES)
    plan = SummarizeRows(Query.of(_value(given), getattr(given, "by", None), options))
    _deliver(pipeline.stream(*local.opened(given.data, plan)), given, "summaries")


def predict(given: Namespace) -> None:
    _check_output(given)
    request = Request.of(_value(given), getattr(given, "by", None), getattr(given, "include", ()))
    options = Options.of(_options(given), "predict", NAMES)
    _deliver(
        local.labelled(given.data, given.fits, getattr(given, "fallback", None), request, options),
        given,
        "rows",
    )


def plot(given: Namespace) -> None:
    _check_output(given)
    by, weight = getattr(given, "by", None), getattr(given, "weight", None)
    figure = api.plot(given.data, given.fits, _value(given), by, weight=weight)
    with replacing(given.output) as draft:
        figure.savefig(draft, format=draft.suffix[1:] or "png", dpi=120)
    print(f"Wrote {given.output}")


def simulate(given: Namespace) -> None:
    if given.output.exists() and (given.output.is_file() or any(given.output.iterdir())):
        raise FileExistsError(f"{given.output} exists already; name a new or empty folder")
    given.output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(given.output) as draft:
        simulation.write(draft, given.groups, given.rows, given.partitions, given.seed)
    print(f"Wrote {given.rows:,} rows of group and value to {given.output}")
    print(f"The true parameters are in {given.output / simulation.TRUTH}")


def demo(given: Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="batchmix-") as folder:
        print(f"Simulating {given.rows:,} rows in {given.groups:,} groups", flush=True)
        simulation.write(Path(folder), given.groups, given.rows, partitions=4, seed=0, awkward=True)
        api.fit(folder, "value", "group")  # Loads or compiles the kernels, outside the timing.
        start = time.perf_counter()
        fits = api.fit(folder, "value", "group")
        seconds = time.perf_counter() - start
        truth = one_batch(pq.ParquetFile(Path(folder, simulation.TRUTH)).read().take(fits["group"]))

    preview = Preview()
    list(preview.watch([fits], has_status=True))
    print(preview.table(is_result=True), preview.statuses(), sep="\n")
    rates = f"{given.rows / seconds:,.0f} rows and {len(fits) / seconds:,.0f} fits per second"
    print(f"\nRead and fitted in {seconds:.2f} s: {rates}\n")
    fitted, names = one_batch(fits), truth.schema.names[1:]
    kinds = floats_of(fitted["group"]) % len(simulation.KINDS)
    found = floats_of(fitted["populations"])
    of_kind = [found[kinds == k] == count for k, count in enumerate(simulation.KINDS.values())]
    right, groups = [int(one.sum()) for one in of_kind], [len(one) for one in of_kind]
    print(aligned({"kind": [*simulation.KINDS], "groups": groups, "right verdicts": right}))
    print(f"{sum(right):,} of {len(fits):,} verdicts are right\n")
    errors = (abs(floats_of(fitted[name]) - floats_of(truth[name]))[kinds == 0] for name in names)
    medians = [float(np.nanmedian(e)) if not np.isnan(e).all() else None for e in errors]
    print(aligned({"of two normals": names, "median error against the truth": medians}))
