"""Results as pandas and polars frames. Neither library is imported unless it is in use."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from batchmix_kernels.model.columns import TABLE

from ..columnar.arrow import convert, plain_type
from ..engine.job import Job
from ..sources.frames import holds_bins, library_of, pandas_column, pandas_names

_MAY_BE_NULL = tuple(column.name for column in TABLE if column.kind is int and column.nullable)


def _to_pandas_dtype(column: pa.ChunkedArray, dtype: Any) -> Any:
    import pandas as pd

    if isinstance(dtype, pd.CategoricalDtype):
        values = _to_pandas_dtype(convert(column.combine_chunks(), plain_type(column.type)), None)
        if holds_bins(dtype):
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
    if pa.types.is_integer(column.type) and (column.null_count or name.endswith(_MAY_BE_NULL)):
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


def shared_dtypes(frames: Sequence[Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """The pandas type of each key, by its name in the frames, that has the same one in all."""
    found = {
        key: [pandas_column(frame, name).dtype for frame in frames if name in pandas_names(frame)]
        for key, name in keys.items()
    }

    def are_alike(one: Any, other: Any) -> bool:
        return one == other or (one.name == other.name == "category")

    return {
        key: dtypes[0]
        for key, dtypes in found.items()
        if dtypes and all(are_alike(dtypes[0], other) for other in dtypes)
    }


def key_names(job: Job) -> dict[str, str]:
    """The input's name for each key of a result."""
    return dict(itertools.zip_longest(job.keys.names, job.sources, fillvalue=""))


def like(inputs: Sequence[Any], table: pa.Table, keys: Mapping[str, str]) -> Any:
    """A result in the caller's own type of frame, with its keys' types and their own order.

    `keys` maps each to its name in the frames.
    """
    libraries = set(map(library_of, inputs))
    match libraries.pop() if len(libraries) == 1 else None:
        case "pandas":
            dtypes = shared_dtypes(inputs, keys)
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
            schemas, result = [one.collect_schema() for one in inputs], pl.DataFrame(table)
            found = {key: [schema.get(name) for schema in schemas] for key, name in keys.items()}
            kinds = {
                key: own[0]
                for key, own in found.items()
                if own[0] and own.count(own[0]) == len(own)
            }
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
