"""The table calls on one machine, as the API, the command line and cluster tasks share them."""

import dataclasses
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from . import stored
from .engine import pipeline
from .engine.job import Job
from .engine.shuffle import for_tasks
from .labelling import Labeller, Request
from .options import Options
from .query import Query
from .sources import frames, open_source
from .sources.source import Selection, Source

# Makes the job for a query on data with this schema: `Job.of_rows`, or `stored.summarizing`.
Planner = Callable[[Query, pa.Schema], Job]


def plan_rows(data: Any, query: Query, planner: Planner) -> tuple[Source, Job]:
    options, numbers = query.options, [name for name in query.numbers if name not in query.by]
    source = open_source(
        data, Selection(query.columns, options.filter, options.thread_count, numbers)
    )
    return source, planner(query, source.schema)


def plan_summaries(
    summaries: Any, by: Sequence[str] | None, given: Mapping[str, Any]
) -> tuple[Source, Job]:
    options = Options.of(given, "fit_summaries")
    first, source = open_source(
        summaries, Selection(by or (), options.filter, options.thread_count, others=True)
    ).peek()
    return source, stored.fitting(source.schema, first, by, given)


def fit_partition(
    summaries: Any, by: Sequence[str] | None, given: Mapping[str, Any]
) -> Iterator[pa.Table]:
    """`fit_summaries` as one task of a cluster."""
    source, job = plan_summaries(summaries, by, given)
    return pipeline.stream(source, dataclasses.replace(job, options=for_tasks(job.options)))


def labelled(
    data: Any, fits: Any, fallback: Any, request: Request, options: Options
) -> Generator[pa.Table, None, None]:
    """The rows with their labels."""
    source = open_source(
        data, Selection(request.columns, options.filter, options.thread_count, others=True)
    )
    labeller = Labeller(request, source.schema, source.schema.names, fits, fallback)
    return labeller.stream(source, options, with_rows=True)


def labelled_frame(frame: Any, fits: Any, fallback: Any, request: Request, options: Options) -> Any:
    """A pandas or polars frame with its labels. Its other columns never pass through Arrow."""
    frame = frame.collect() if hasattr(frame, "collect_batches") else frame
    source = open_source(frame, Selection(request.columns))
    return with_labels(
        frame,
        source,
        Labeller(request, source.schema, list(frame.columns), fits, fallback),
        options,
    )


def with_labels(frame: Any, source: Source, labeller: Labeller, options: Options) -> Any:
    return frames.with_columns(
        frame, pa.concat_tables(list(labeller.stream(source, options, with_rows=False)))
    )
