"""pandas and polars frames, to Arrow and back. Neither library is imported unless it is in use."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from ..arrow import convert, plain_type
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


def _holds_bins(dtype: Any) -> bool:
    """Whether these are intervals from `pd.cut`. Arrow cannot compare them, except as text."""
    return hasattr(getattr(dtype, "categories", None), "closed")


def _bins_as_text(column: Any) -> Any:
    return column.array.rename_categories(str) if _holds_bins(column.dtype) else column


def from_pandas(frame: Any, names: Sequence[str]) -> pa.Table:
    require_columns(names, pandas_names(frame))
    arrays = []
    for name in names:
        try:
            arrays.append(pa.array(_bins_as_text(pandas_column(frame, name)), from_pandas=True))
        except (pa.ArrowException, OverflowError) as error:
            raise ValueError(f"the column {name!r} has no single type ({error}); cast it") from None
    return pa.table(arrays, names)


def _to_pandas_dtype(column: pa.ChunkedArray, dtype: Any) -> Any:
    import pandas as pd

    if isinstance(dtype, pd.CategoricalDtype):
        values = _to_pandas_dtype(convert(column.combine_chunks(), plain_type(column.type)), None)
        if _holds_bins(dtype):
            values = values.map({str(interval): interval for interval in dtype.categories})
        known = dtype if set(values.dropna()) <= set(dtype.categories) else "category"
        return values.astype(known)
    if hasattr(dtype, "__from_arrow__"):
        return pd.Series(dtype.__from_arrow__(column))
    values = column.to_pandas(integer_object_nulls=True)
    return values.astype(object).where(values.notna(), None) if dtype == "object" else values


def _pandas_result(name: str, column: pa.ChunkedArray) -> Any:
    """Integers and booleans that can be missing get pandas's nullable types."""
    import pandas as pd

    if column.type == pa.bool_():
        return pd.BooleanDtype().__from_arrow__(column)
    if pa.types.is_integer(column.type) and (column.null_count or name.endswith("modes")):
        return pd.Int64Dtype().__from_arrow__(column)
    return column.to_numpy() if pa.types.is_primitive(column.type) else column.to_pandas().array


def to_pandas(table: pa.Table, key_dtypes: Mapping[str, Any]) -> Any:
    import pandas as pd

    columns = zip(table.column_names, table.columns, strict=True)
    return pd.DataFrame(
        {
            n: _to_pandas_dtype(c, key_dtypes[n]) if n in key_dtypes else _pandas_result(n, c)
            for n, c in columns
        }
    )


def polars_names(frame: Any) -> list[str]:
    return frame.collect_schema().names()


def polars_select(frame: Any, names: Sequence[str]) -> Any:
    import polars as pl

    known = polars_names(frame)
    require_columns(names, known)
    return frame.select(
        pl.nth([known.index(name) for name in names])
    )  # A name could read as a pattern.


def from_polars(frame: Any) -> pa.Table:
    import polars as pl

    return frame.to_arrow(compat_level=pl.CompatLevel.newest())  # Which copies no text.


def like(data: Any, table: pa.Table, keys: Sequence[str]) -> Any:
    """A result in the caller's own type of frame, with its keys' types and their own order."""
    match library_of(data):
        case "pandas":
            dtypes = {
                name: pandas_column(data, name).dtype for name in keys if name in pandas_names(data)
            }
            frame = to_pandas(table, dtypes)
            if any(getattr(dtype, "ordered", False) for dtype in dtypes.values()):
                return frame.sort_values(list(keys), kind="stable", ignore_index=True)
            return frame
        case "polars":
            import polars as pl

            # Keys go over as plain values, since polars can crash on a dictionary of views.
            for position, name in enumerate(keys):
                column = table[name].combine_chunks()
                table = table.set_column(position, name, convert(column, plain_type(column.type)))
            kinds, result = data.collect_schema(), pl.DataFrame(table)
            result = result.with_columns(
                result[name].cast(kinds[name]) for name in keys if name in kinds
            )
            if any(kinds.get(name) == pl.Enum for name in keys):
                return result.sort(pl.nth(range(len(keys))), nulls_last=True, maintain_order=True)
            return result
    return table


def with_columns(frame: Any, table: pa.Table) -> Any:
    """A pandas or polars frame with a table of as many rows beside it."""
    if library_of(frame) == "polars":
        import polars as pl

        return frame.hstack(pl.DataFrame(table))
    result = frame.copy(deep=False)
    for name, column in zip(table.column_names, table.columns, strict=True):
        result[name] = _pandas_result(name, column)
    return result
