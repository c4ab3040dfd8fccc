"""pandas and polars frames, as Arrow. Neither library is imported unless it is in use."""

import contextlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..errors import require_columns


def library_of(data: Any) -> str | None:
    """The library whose frame this is, if it is one that batchmix knows."""
    for kind in type(data).__mro__:
        library = kind.__module__.partition(".")[0]
        if kind.__name__ in ("DataFrame", "LazyFrame") and library in (
            "pandas",
            "polars",
            "pyspark",
            "dask",
        ):
            return library
    return None


def pandas_names(frame: Any) -> list[str]:
    """Its columns, and the named levels of its index."""
    columns = list(frame.columns)
    return [
        name
        for name in (*columns, *(n for n in frame.index.names if n not in columns))
        if isinstance(name, str)
    ]


def pandas_column(frame: Any, name: str) -> Any:
    return frame[name] if name in frame.columns else frame.index.get_level_values(name)


def holds_bins(dtype: Any) -> bool:
    """Whether these are intervals from `pd.cut`. Arrow cannot compare them, except as text."""
    return hasattr(getattr(dtype, "categories", None), "closed")


def _bins_as_text(column: Any) -> Any:
    return column.array.rename_categories(str) if holds_bins(column.dtype) else column


def from_pandas(frame: Any, names: Sequence[str]) -> pa.Table:
    require_columns(names, pandas_names(frame))
    arrays = []
    for name in names:
        try:
            arrays.append(pa.array(_bins_as_text(pandas_column(frame, name)), from_pandas=True))
        except (pa.ArrowException, OverflowError) as error:
            raise ValueError(f"the column {name!r} has no single type ({error}); cast it") from None
    return pa.table(arrays, names)


def pandas_schema(frame: Any) -> pa.Schema:
    """Of the columns that Arrow can hold, going by the first value of each."""
    fields = []
    for name in dict.fromkeys(pandas_names(frame)):
        with contextlib.suppress(pa.ArrowException, OverflowError, ValueError):
            first = _bins_as_text(pandas_column(frame, name).dropna()[:1])
            fields.append((name, pa.array(first, from_pandas=True).type))
    return pa.schema(fields)


def polars_names(frame: Any) -> list[str]:
    return frame.collect_schema().names()


def polars_select(frame: Any, names: Sequence[str]) -> Any:
    import polars as pl

    known = {name: place for place, name in enumerate(polars_names(frame))}
    require_columns(names, list(known))
    return frame.select(pl.nth([known[name] for name in names]))  # A name could read as a pattern.


def from_polars(frame: Any) -> pa.Table:
    import polars as pl

    for name, kind in frame.schema.items():
        if kind == pl.Object:
            raise ValueError(f"the column {name!r} holds Python objects; cast it to one type")
        if str(kind).endswith("Int128"):  # Arrow has no such type.
            frame = frame.with_columns(frame[name].cast(pl.Decimal(38, 0)))
    return frame.to_arrow(compat_level=pl.CompatLevel.newest())  # Which copies no text.


def is_lazy(frame: Any) -> bool:
    """Whether this is a lazy polars frame."""
    return library_of(frame) == "polars" and hasattr(frame, "sink_parquet")
