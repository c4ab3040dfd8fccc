"""The calls that take tables. Each checks its arguments and hands over to its data's backend."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, Unpack, overload

import pyarrow as pa

from .backends import Backend, annotated, backend_for
from .sources import frames
from .sources.layouts import is_anndata
from .spec.keywords import (
    FitOptions,
    PlotOptions,
    PredictOptions,
    SummarizeOptions,
    SummaryFitOptions,
    names_in,
    takes,
)
from .spec.options import Options
from .spec.query import Names, Query, names_of, value_names
from .tasks.fit import FitRows
from .tasks.labels.predict import Request
from .tasks.summaries import FitSummaries, SummarizeRows

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from distributed import Client
    from matplotlib.figure import Figure
    from pyspark.sql import SparkSession


class _Frame(Protocol):
    """What pandas, polars, Spark and Dask frames have, and Arrow data does not."""

    @property
    def dtypes(self) -> Any: ...
    @property
    def head(self) -> Any: ...


class _Annotated(Protocol):
    """An AnnData."""

    @property
    def var_names(self) -> Any: ...
    @property
    def n_obs(self) -> int: ...


_Cluster: TypeAlias = "SparkSession | Client"
Frame = TypeVar("Frame", bound=_Frame)
Annotated = TypeVar("Annotated", bound=_Annotated)


@overload
def fit(
    data: _Annotated,
    value: Names | None = None,
    by: Names | None = None,
    *,
    layer: str | None = None,
    **options: Unpack[FitOptions],
) -> "pd.DataFrame": ...
@overload
def fit(
    data: "pl.LazyFrame", value: Names, by: Names | None = None, **options: Unpack[FitOptions]
) -> "pl.DataFrame": ...
@overload
def fit(
    data: Frame, value: Names, by: Names | None = None, **options: Unpack[FitOptions]
) -> Frame: ...
@overload
def fit(
    data: object, value: Names, by: Names | None = None, **options: Unpack[FitOptions]
) -> pa.Table: ...
@overload
def fit(
    data: object,
    value: Names,
    by: Names | None = None,
    *,
    cluster: _Cluster,
    **options: Unpack[FitOptions],
) -> Any: ...
@takes(FitOptions)
def fit(
    data: Any,
    value: Names | None = None,
    by: Names | None = None,
    *,
    layer: str | None = None,
    cluster: "_Cluster | None" = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Say of each group whether it holds two populations, what they are, and where to cut.

    Args:
        data: A file, folder, pattern or URI of parquet, CSV, TSV, JSON Lines or Arrow IPC, or a
            list of them; an Arrow table, dataset or stream; a pandas, polars, Spark or Dask frame;
            or an AnnData.
        value: The numeric column to fit. A list fits each, and adds the key `variable`. For an
            AnnData, the variables to fit; by default, all.
        by: The key column or columns. None makes all rows one group.
        layer: The layer of an AnnData to use in place of `X`.
        cluster: A Spark session or a Dask client, whose tasks then read the paths themselves.

    Returns:
        One row per group: the keys, `status`, the mixture, `threshold` and measures of
        separation. A frame gives a frame of its own library, and anything else an Arrow table.
        Local results are sorted by key; those of Spark and Dask are lazy and unsorted.

    Example:
        >>> import pyarrow as pa
        >>> rows = pa.table({"lamp": ["hall"] * 40, "watts": [0, 60] * 20})
        >>> fit(rows, "watts", by="lamp").select(["lamp", "threshold"]).to_pylist()
        [{'lamp': 'hall', 'threshold': 30.0}]
    """
    inputs, backend = _inputs(data, cluster)
    checked = _checked(options, "fit", FitOptions, backend)
    if _is_annotated(data, layer):
        return annotated.fit(data, _variables(value), names_of(by, "by"), layer, checked)
    return backend.aggregate(inputs, FitRows(Query.of(value, by, checked)))


@overload
def summarize(
    data: "pl.LazyFrame", value: Names, by: Names | None = None, **options: Unpack[SummarizeOptions]
) -> "pl.DataFrame": ...
@overload
def summarize(
    data: Frame, value: Names, by: Names | None = None, **options: Unpack[SummarizeOptions]
) -> Frame: ...
@overload
def summarize(
    data: object, value: Names, by: Names | None = None, **options: Unpack[SummarizeOptions]
) -> pa.Table: ...
@overload
def summarize(
    data: object,
    value: Names,
    by: Names | None = None,
    *,
    cluster: _Cluster,
    **options: Unpack[SummarizeOptions],
) -> Any: ...
@takes(SummarizeOptions)
def summarize(
    data: Any,
    value: Names,
    by: Names | None = None,
    *,
    cluster: "_Cluster | None" = None,
    **options: Unpack[SummarizeOptions],
) -> Any:
    """Reduce each group to a summary that can be stored, merged with others and fitted later.

    Args:
        data: As for `fit`.
        value: The numeric column to summarise, or a list of them.
        by: The finest keys that a later fit will need.
        cluster: A Spark session or a Dask client, whose tasks then read the paths themselves.

    Returns:
        One row per group, in a table of the same kind as `fit` gives.

    Example:
        >>> import pyarrow as pa
        >>> summarize(pa.table({"watts": [0, 60, None]}), "watts")["n"].to_pylist()
        [2]
    """
    inputs, backend = _inputs(data, cluster)
    checked = _checked(options, "summarize", SummarizeOptions, backend)
    if is_anndata(data):
        value, obs = value_names(value), frames.pandas_names(data.obs)
        inputs = [annotated.as_frame(data, value, obs, None)]
    return backend.aggregate(inputs, SummarizeRows(Query.of(value, by, checked)))


@overload
def fit_summaries(
    summaries: "pl.LazyFrame", by: Names | None = None, **options: Unpack[SummaryFitOptions]
) -> "pl.DataFrame": ...
@overload
def fit_summaries(
    summaries: Frame | list[Frame], by: Names | None = None, **options: Unpack[SummaryFitOptions]
) -> Frame: ...
@overload
def fit_summaries(
    summaries: object, by: Names | None = None, **options: Unpack[SummaryFitOptions]
) -> pa.Table: ...
@overload
def fit_summaries(
    summaries: object,
    by: Names | None = None,
    *,
    cluster: _Cluster,
    **options: Unpack[SummaryFitOptions],
) -> Any: ...
@takes(SummaryFitOptions)
def fit_summaries(
    summaries: Any,
    by: Names | None = None,
    *,
    cluster: "_Cluster | None" = None,
    **options: Unpack[SummaryFitOptions],
) -> Any:
    """Merge summaries and fit them, without reading the rows again.

    The weights, `transform` and `cells` are those of the summaries.

    Args:
        summaries: A result of `summarize`, the path of one, or a list of either.
        by: The keys to roll up to. None keeps them all, and `[]` pools everything.
        cluster: A Spark session or a Dask client, whose tasks then read the paths themselves.

    Returns:
        What `fit` would give on the rows.

    Example:
        >>> import pyarrow as pa
        >>> days = [summarize(pa.table({"watts": [w] * 20}), "watts") for w in (0, 60)]
        >>> fit_summaries(days)["threshold"].to_pylist()
        [30.0]
    """
    inputs, backend = _inputs(summaries, cluster)
    checked = _checked(options, "fit_summaries", SummaryFitOptions, backend)
    keys = None if by is None else names_of(by, "by")
    return backend.aggregate(inputs, FitSummaries(keys, checked, dict(options)))


@overload
def predict(
    data: Annotated,
    fits: Any,
    value: Names | None = None,
    by: Names | None = None,
    *,
    fallback: Any = None,
    layer: str | None = None,
    **options: Unpack[PredictOptions],
) -> Annotated: ...
@overload
def predict(
    data: "pl.LazyFrame",
    fits: Any,
    value: Names,
    by: Names | None = None,
    *,
    fallback: Any = None,
    include: Names = (),
    **options: Unpack[PredictOptions],
) -> "pl.DataFrame": ...
@overload
def predict(
    data: Frame,
    fits: Any,
    value: Names,
    by: Names | None = None,
    *,
    fallback: Any = None,
    include: Names = (),
    **options: Unpack[PredictOptions],
) -> Frame: ...
@overload
def predict(
    data: object,
    fits: Any,
    value: Names,
    by: Names | None = None,
    *,
    fallback: Any = None,
    include: Names = (),
    **options: Unpack[PredictOptions],
) -> pa.Table: ...
@overload
def predict(
    data: object,
    fits: Any,
    value: Names,
    by: Names | None = None,
    *,
    fallback: Any = None,
    include: Names = (),
    cluster: _Cluster,
    **options: Unpack[PredictOptions],
) -> Any: ...
@takes(PredictOptions)
def predict(
    data: Any,
    fits: Any,
    value: Names | None = None,
    by: Names | None = None,
    *,
    fallback: Any = None,
    include: Names = (),
    layer: str | None = None,
    cluster: "_Cluster | None" = None,
    **options: Unpack[PredictOptions],
) -> Any:
    """Label each row as low or high, by its group's fit.

    Args:
        data: As for `fit`.
        fits: A result of `fit`, or the path of one.
        value: The column to label. With a list, the new columns are prefixed by each name.
        by: The keys of `fits`.
        fallback: A fit on fewer of the keys, used where a group has no threshold.
        include: Columns of `fits` to copy to each row, such as `status`.
        layer: The layer of an AnnData to use in place of `X`.
        cluster: A Spark session or a Dask client, whose tasks then read the paths themselves.

    Returns:
        The rows of `data`, in order, with `p_high` and `is_high`. Both are null without a cut.
        Fits with `components` give `component` and `p_component`. An AnnData gives them as layers.

    Example:
        >>> import pyarrow as pa
        >>> fits = fit(pa.table({"watts": [0, 60] * 20}), "watts")
        >>> predict(pa.table({"watts": [2, 55]}), fits, "watts")["is_high"].to_pylist()
        [False, True]
    """
    backend = backend_for(data, cluster)
    checked = _checked(options, "predict", PredictOptions, backend)
    if _is_annotated(data, layer):
        if include:
            raise ValueError("include has no meaning for an AnnData; join the fits to its var")
        return annotated.predict(
            data, [fits, fallback], _variables(value), names_of(by, "by"), layer, checked
        )
    return backend.predict(
        data, fits, fallback, Request.of(value, by, include, checked.missing), checked
    )


@takes(PlotOptions)
def plot(
    data: Any,
    fits: Any,
    value: Names,
    by: Names | None = None,
    *,
    layer: str | None = None,
    **options: Unpack[PlotOptions],
) -> "Figure":
    """Draw the first 24 fits, each over its group's histogram. This needs the `plot` extra.

    Args:
        data: Local rows, as for `fit`.
        fits: A result of `fit`, or the path of one. Filter or sort it to choose the groups.
        value: The column that was fitted, or a list of them.
        by: The keys of `fits`.
        layer: The layer of an AnnData to use in place of `X`.

    Returns:
        A matplotlib figure.

    Example:
        >>> import pyarrow as pa
        >>> rows = pa.table({"watts": [0, 60] * 20})
        >>> len(plot(rows, fit(rows, "watts"), "watts").axes)
        1
    """
    from .tasks.plots.figure import figure

    request, checked = Request.of(value, by), Options.of(options, "plot", names_in(PlotOptions))
    if _is_annotated(data, layer):
        others = [*request.by, *names_of(checked.weight, "weight")]
        data = annotated.as_frame(data, request.values, others, layer)
    return figure(data, fits, request, checked)


def _is_annotated(data: Any, layer: str | None) -> bool:
    if layer is not None and not is_anndata(data):
        raise ValueError("layer has a meaning only for an AnnData; leave it out")
    return is_anndata(data)


def _variables(value: Names | None) -> tuple[str, ...] | None:
    return None if value is None else value_names(value)


def _inputs(data: Any, cluster: Any) -> tuple[list[Any], Backend]:
    inputs = list(data) if isinstance(data, list | tuple) and data else [data]
    if len({backend_for(one) for one in inputs}) > 1:
        raise TypeError("a list of inputs must be all local, all on Spark or all on Dask")
    return inputs, backend_for(inputs[0], cluster)


def _checked(given: Mapping[str, Any], call: str, keywords: type, backend: Backend) -> Options:
    accepted = [name for name in names_in(keywords) if name not in backend.refused]
    return Options.of(given, call + backend.place, accepted)
