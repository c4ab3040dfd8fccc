"""The table calls on one machine, as the API and the command line share them."""

from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from ..engine import pipeline
from ..engine.job import Job, Plan, job_for
from ..sources import frames, open_source
from ..sources.source import Selection, Source
from ..spec.options import Options
from ..tasks.predict import Labeller, Request
from . import Backend, to_frames


class Local:
    place, refused = "", ()

    def aggregate(self, inputs: Sequence[Any], plan: Plan) -> Any:
        source, job = opened(inputs[0] if len(inputs) == 1 else inputs, plan)
        return to_frames.like(inputs, pipeline.collect(source, job), job.keys.names)

    def predict(
        self, data: Any, fits: Any, fallback: Any, request: Request, options: Options
    ) -> Any:
        if not frames.library_of(data):
            return pa.concat_tables(list(labelled(data, fits, fallback, request, options)))
        # The frame's other columns never pass through Arrow.
        frame = data.collect() if frames.is_lazy(data) else data
        source = open_source(frame, Selection(request.columns))
        labeller = Labeller(request, source.schema, list(frame.columns), fits, fallback)
        return with_labels(frame, source, labeller, options)


BACKEND: Backend = Local()


def opened(data: Any, plan: Plan) -> tuple[Source, Job]:
    job, _, source = job_for(plan, open_source(data, plan.selection))
    return source, job


def labelled(
    data: Any, fits: Any, fallback: Any, request: Request, options: Options
) -> Generator[pa.Table, None, None]:
    """The rows with their labels."""
    source = open_source(
        data, Selection(request.columns, options.filter, options.thread_count, others=True)
    )
    labeller = Labeller(request, source.schema, source.schema.names, fits, fallback)
    return labeller.stream(source, options, with_rows=True)


def with_labels(frame: Any, source: Source, labeller: Labeller, options: Options) -> Any:
    return to_frames.with_columns(
        frame, pa.concat_tables(list(labeller.stream(source, options, with_rows=False)))
    )
