"""One function for each command."""

import contextlib
import shutil
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from batchmix_kernels.compiler import cache
from batchmix_kernels.compiler.ahead import compile_all

from .. import api
from ..backends import local
from ..columnar.arrow import floats_of, one_batch
from ..engine import pipeline
from ..engine.job import Plan
from ..sources.files import column_names
from ..sources.source import Selection
from ..spec.keywords import PlotOptions, SummaryFitOptions, names_in
from ..spec.options import NAMES, Options
from ..spec.query import Names, Query, names_of
from ..tasks import summary_format
from ..tasks.fit import FitRows
from ..tasks.labels.lookup import table_of
from ..tasks.labels.predict import Labeller, Request
from ..tasks.summaries import FitSummaries, SummarizeRows
from . import simulation
from .preview import Preview, label_counts
from .screening import Screen
from .target import check_target, is_standard_output, replacing, writing
from .text import aligned
from .where import parse_where
from .writers import write_tables, writer_for


def _options(given: Namespace) -> dict[str, Any]:
    options = {name: value for name, value in vars(given).items() if name in NAMES}
    return options | ({"filter": parse_where(given.where)} if "where" in given else {})


def _value(given: Namespace) -> Names:
    return given.value[0] if len(given.value) == 1 else given.value


def _by(given: Namespace) -> Names | None:
    return getattr(given, "by", None)


@contextlib.contextmanager
def _inputs(given: Namespace) -> Iterator[list[str]]:
    """The paths to read, once the output is known to be safe. Standard input is saved first."""
    paths = [path for path in given.data if path != "-"]
    if given.output:
        others = [getattr(given, name) for name in ("fits", "fallback") if name in given]
        check_target(given.output, [*paths, *others])
        if given.command != "plot":
            writer_for(given.output)
    if "-" not in given.data:
        yield paths
        return
    with tempfile.TemporaryDirectory(prefix="batchmix-") as folder:
        with (saved := Path(folder, "stdin.csv")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield [*paths, str(saved)]


def _tell(given: Namespace, message: str) -> None:
    """Never among the rows, if those go to standard output."""
    if message:
        print(message, file=sys.stderr if is_standard_output(given.output) else sys.stdout)


def _deliver(
    tables: Generator[pa.Table, None, None],
    given: Namespace,
    noun: str,
    screen: Screen | None = None,
) -> None:
    preview = Preview(noun, screen.top if screen and screen.top else 10)
    with contextlib.closing(tables):
        watched = preview.watch(screen.apply(tables) if screen else tables)
        if given.output:
            write_tables(watched, given.output)
            if not is_standard_output(given.output):
                print(f"Wrote {preview.rows:,} {noun} to {given.output}")
        else:
            for _ in watched:
                pass
            print(preview.table(name for name, _ in (screen.order if screen else ())))
    _tell(given, preview.statuses())


def _fitting(given: Namespace, paths: list[str]) -> Plan:
    by, options = _by(given), _options(given)
    checked = Options.of(options, "fit", NAMES)
    if "value" in given:
        return FitRows(Query.of(_value(given), by, checked))
    if not summary_format.are_summaries(column_names(paths, Selection((), checked))):
        raise ValueError("name the column to fit with --value")
    Options.of(options, "fit_summaries", names_in(SummaryFitOptions))
    return FitSummaries(by and names_of(by, "--by"), checked, options)


def fit(given: Namespace) -> None:
    with _inputs(given) as paths:
        plan = _fitting(given, paths)
        try:
            source, job = local.opened(paths, plan)
        except ValueError:
            if "value" in given and summary_format.are_summaries(
                column_names(paths, plan.selection._replace(columns=()))
            ):
                raise ValueError("these files are stored summaries, so leave --value out") from None
            raise
        _deliver(pipeline.stream(source, job), given, "fits", Screen(given, job.schema))


def summarize(given: Namespace) -> None:
    options = Options.of(_options(given), "summarize", NAMES)
    plan = SummarizeRows(Query.of(_value(given), _by(given), options))
    with _inputs(given) as paths:
        _deliver(pipeline.stream(*local.opened(paths, plan)), given, "summaries")


def predict(given: Namespace) -> None:
    request = Request.of(
        _value(given), _by(given), getattr(given, "include", ()), getattr(given, "missing", ())
    )
    options = Options.of(_options(given), "predict", NAMES)
    with _inputs(given) as paths:
        labeller = Labeller(request, given.fits, getattr(given, "fallback", None))
        _deliver(local.labelled(paths, labeller, request, options), given, "rows")
    _tell(given, label_counts(labeller))


def plot(given: Namespace) -> None:
    from ..tasks.plots.figure import figure

    accepted = (
        [*names_in(PlotOptions), "filter", "threads", "progress"] if "fits" in given else NAMES
    )
    options = Options.of(_options(given), "plot with --fits", accepted)
    with _inputs(given) as paths:
        if "fits" in given:
            fits = table_of(given.fits)
        else:
            fits = pipeline.collect(*local.opened(paths, _fitting(given, paths)))
        chosen = pa.concat_tables(list(Screen(given, fits.schema).apply([fits])))
        picture = figure(paths, chosen, Request.of(_value(given), _by(given)), options)
    with writing(given.output) as file:
        picture.savefig(file, format=given.output.suffix[1:] or "png", dpi=120)
    _tell(given, f"Wrote {given.output}")


def compile(given: Namespace) -> None:
    count = compile_all()
    if not (folders := cache.folders_in_use()):
        raise OSError("no cache folder can be written to; set NUMBA_CACHE_DIR to one")
    print(f"{count} kernels are compiled for this CPU in {', '.join(map(str, folders))}")


def simulate(given: Namespace) -> None:
    if given.output.exists() and (given.output.is_file() or any(given.output.iterdir())):
        raise FileExistsError(f"{given.output} exists already; name a new or empty folder")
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

    preview = Preview("fits")
    list(preview.watch([fits]))
    print(preview.table(), preview.statuses(), sep="\n")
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
