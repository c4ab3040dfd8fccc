"""The table calls on one machine, as the API and the command line share them."""

from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from ..engine import pipeline
from ..engine.job import Job, Plan, job_for
from ..sources import frames, open_source
from ..sources.source import Selection, Source
from ..spec.options import Options
from ..tasks.labels.predict import Labeller, Request
from . import Backend, to_frames


class Local:
    place, refused = "", ()

    def aggregate(self, inputs: Sequence[Any], plan: Plan) -> Any:
        source, job = opened(inputs[0] if len(inputs) == 1 else inputs, plan)
        return to_frames.like(inputs, pipeline.collect(source, job), to_frames.key_names(job))

    def predict(
        self, data: Any, fits: Any, fallback: Any, request: Request, options: Options
    ) -> Any:
        labeller = Labeller(request, fits, fallback)
        if not frames.library_of(data):
            return pa.concat_tables(list(labelled(data, labeller, request, options)))
        frame = with_labels(
            data.collect() if frames.is_lazy(data) else data, labeller, request, options
        )
        labeller.warn_if_nothing_matched()
        return frame


BACKEND: Backend = Local()


def opened(data: Any, plan: Plan) -> tuple[Source, Job]:
    job, _, source = job_for(plan, open_source(data, plan.selection))
    return source, job


def labelled(
    data: Any, labeller: Labeller, request: Request, options: Options
) -> Generator[pa.Table, None, None]:
    """The rows with their labels."""
    source = open_source(data, request.selection(options))
    yield from labeller.stream(source, source.schema.names, options, with_rows=True)
    labeller.warn_if_nothing_matched()


def with_labels(frame: Any, labeller: Labeller, request: Request, options: Options) -> Any:
    """A pandas or polars frame with its labels. Its other columns never pass through Arrow."""
    source = open_source(frame, Selection(request.columns))
    tables = labeller.stream(source, list(frame.columns), options, with_rows=False)
    return to_frames.with_columns(frame, pa.concat_tables(list(tables)))
