"""The calls that take tables. Each checks its arguments and hands over to the engine that fits."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import local, stored
from .engine import pipeline
from .engine.job import Job
from .labelling import Request
from .options import NOT_ON_CLUSTERS, OF_THE_FIT, Options
from .query import Names, Query, names_of
from .sources import frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CLUSTERS = {"pyspark": "spark", "dask": "dask"}


def fit(data: Any, value: Names, by: Names | None = None, **options: Any) -> Any:
    """Fit one two-normal mixture per group.

    Args:
        data: A parquet file, folder, pattern or URI, or a list of them; an Arrow table, dataset or
            stream; or a pandas, polars, Spark or Dask frame.
        value: The numeric column to fit. A list fits each, and adds the key `variable`.
        by: The key column or columns. None makes all rows one group.
        **options: `method`, `weight`, `equal_variance`, `transform`, `filter`, `min_count`,
            `std_errors`, `cells`, `threads`, `memory_limit` and `progress`; see the reference.

    Returns:
        One row per group: the keys, `status`, the mixture, `threshold` and measures of
        separation. A frame gives a frame of its own library, and anything else an Arrow table.
        Local results are sorted by key; those of Spark and Dask are lazy and unsorted.
    """
    return _from_rows(data, Query.of(value, by, _options(data, options, "fit")), Job.of_rows)


def summarize(data: Any, value: Names, by: Names | None = None, **options: Any) -> Any:
    """One mergeable summary per group, as a table that can be stored and later fitted.

    The arguments are those of `fit`, less the options that only the fit itself depends on.
    """
    checked = _options(data, options, "summarize", OF_THE_FIT)
    return _from_rows(data, Query.of(value, by, checked), stored.summarizing)


def fit_summaries(summaries: Any, by: Names | None = None, **options: Any) -> Any:
    """Merge summaries and fit them, without reading the rows again.

    Args:
        summaries: A result of `summarize`, the path of one, or a list of either.
        by: The keys to roll up to. None keeps them all, and `[]` pools everything.
        **options: As for `fit`. The weights, `transform` and `cells` are those of the summaries.
    """
    keys = None if by is None else names_of(by, "by")
    several = list(summaries) if isinstance(summaries, list | tuple) and summaries else [summaries]
    _options(several[0], options, "fit_summaries", ("weight",))
    if cluster := _cluster(several[0]):
        return cluster.fit_summaries(several, keys, options)
    source, job = local.plan_summaries(summaries, keys, options)
    one_library = len({frames.library_of(one) for one in several}) == 1
    return frames.like(
        several[0] if one_library else None, pipeline.run(source, job), job.keys.names
    )


def predict(
    data: Any,
    fits: Any,
    value: Names,
    by: Names | None = None,
    *,
    fallback: Any = None,
    include: Names = (),
) -> Any:
    """The rows of `data`, in order, with `p_high` and `is_high` from their group's fit.

    Args:
        data: As for `fit`.
        fits: A result of `fit`, or the path of one.
        value: The column to label. With a list, the new columns are prefixed by each name.
        by: The keys of `fits`.
        fallback: A fit on fewer of the keys, used where a group has no threshold.
        include: Columns of `fits` to copy to each row, such as `status`.
    """
    request = Request.of(value, by, include)
    if cluster := _cluster(data):
        return cluster.predict(data, fits, fallback, request)
    if frames.library_of(data):
        return local.labelled_frame(data, fits, fallback, request, Options())
    return pa.concat_tables(list(local.labelled(data, fits, fallback, request, Options())))


def plot(
    data: Any, fits: Any, value: Names, by: Names | None = None, *, weight: str | None = None
) -> "Figure":
    """For each of the first 24 fits: the histogram, both components, their sum and the threshold.

    To choose the groups, filter `fits`. Give `weight` if they were fitted with one. This needs the
    `plot` extra.
    """
    from .plotting import figure

    return figure(data, fits, Request.of(value, by), weight)


def _cluster(data: Any) -> ModuleType | None:
    adapter = _CLUSTERS.get(frames.library_of(data) or "")
    return importlib.import_module(f".{adapter}", __package__) if adapter else None


def _options(
    data: Any, given: Mapping[str, Any], call: str, refused: tuple[str, ...] = ()
) -> Options:
    if engine := _CLUSTERS.get(frames.library_of(data) or ""):
        return Options.of(given, f"{call} on {engine.title()}", (*refused, *NOT_ON_CLUSTERS))
    return Options.of(given, call, refused)


def _from_rows(data: Any, query: Query, planner: local.Planner) -> Any:
    if cluster := _cluster(data):
        return cluster.from_rows(data, query, planner)
    return frames.like(data, pipeline.run(*local.plan_rows(data, query, planner)), query.by)
