"""The result columns of a call, and how the kernels' array of fits becomes them."""

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from batchmix_kernels.compiler.jit import Ints, Matrix
from batchmix_kernels.model import columns as c
from batchmix_kernels.model.method import Model

from ..columnar.arrow import constant, floats_of, from_numpy, rows_as_arrays, text_array
from ..columnar.row_template import RowTemplate

VARIABLE, TRANSFORM, COFACTOR, EVERY = "variable", "transform", "cofactor", "every"
PARAMETERS = ("weight_low", "mean_low", "std_low", "weight_high", "mean_high", "std_high")
COLUMN_NAMES = frozenset(column.name for column in c.TABLE)
# Whether or not a fit has these, `predict` must be able to tell them from a key.
REMEMBERED = tuple(column.name for column in c.TABLE if column.row is None)
KEY_SUFFIX, COMPONENT = "_key", "component"
_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string()}


class Results(NamedTuple):
    """The columns that follow the keys."""

    model: Model
    weighted: bool
    every: str | None = None

    @property
    def schema(self) -> pa.Schema:
        return _layout(self).schema

    def columns(self, fits: Matrix) -> list[pa.Array]:
        layout = _layout(self)
        floats, wholes = fits.take(layout.float_rows, 0), fits.take(layout.whole_rows, 0)
        next_float = iter(rows_as_arrays(floats, np.isfinite(floats)))
        next_whole = iter(rows_as_arrays(_rounded(wholes), np.isfinite(wholes)))
        arrays = []
        for column in layout.columns:
            if column.row is None:
                arrays.append(constant(layout.options[column.name], fits.shape[1]))
            elif column.labels:
                arrays.append(text_array(column.labels).take(next(next_whole)))
            else:
                arrays.append(next(next_float if column.kind is float else next_whole))
        return arrays

    def table(self, fits: Matrix) -> pa.Table:
        if fits.shape[1] > 1 or not fits.size:
            return pa.Table.from_arrays(self.columns(fits), schema=self.schema)
        # In a loop over single groups, making the columns would take longer than the fit.
        layout, fit = _layout(self), fits[:, 0]
        template = _template(self, np.isfinite(fit).tobytes(), fit[layout.label_rows].tobytes())
        return template.filled(fit[layout.float_rows], _rounded(fit[layout.number_rows]))


def _rounded(wholes: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.fmin(np.fmax(wholes + 0.5, 0), 2.0**62).astype(np.int64)


@functools.lru_cache(1024)
def _template(results: Results, present: bytes, labels: bytes) -> RowTemplate:
    layout, fit = _layout(results), np.where(np.frombuffer(present, np.bool_), 0.0, np.nan)
    fit[layout.label_rows] = np.frombuffer(labels)
    row = pa.RecordBatch.from_arrays(results.columns(fit[:, None]), schema=layout.schema)
    names = {column.row: column.name for column in layout.columns}
    floats, wholes = ([names[r] for r in rows] for rows in (layout.float_rows, layout.number_rows))
    return RowTemplate(row, floats, wholes)


class _Layout(NamedTuple):
    options: dict[str, Any]
    columns: list[c.Column]
    schema: pa.Schema
    float_rows: Ints
    whole_rows: Ints  # Those of the two below, in the order of the columns.
    number_rows: Ints
    label_rows: Ints


@functools.lru_cache
def _layout(results: Results) -> _Layout:
    model = results.model
    options = model._asdict() | {"weight": results.weighted, EVERY: results.every}
    options[COFACTOR] = None if model.cofactor == 1 else model.cofactor
    columns = [
        column
        for column in c.TABLE
        if (
            not column.methods
            or (c.BY_COMPONENT if model.components else model.method) in column.methods
        )
        and (column.needs is None or options[column.needs])
    ]
    computed = [column for column in columns if column.row is not None]
    floats = np.array([column.row for column in computed if column.kind is float])
    wholes = np.array([column.row for column in computed if column.kind is not float])
    numbers = np.array([column.row for column in computed if column.kind is int])
    labels = np.array([column.row for column in computed if column.labels])
    schema = pa.schema((column.name, _TYPES[column.kind]) for column in columns)
    return _Layout(options, columns, schema, floats, wholes, numbers, labels)


def groups_of_rows(components: pa.Array) -> pa.Array:
    """In a result with a row for each component, the position of each row's group."""
    return from_numpy(np.cumsum(~(floats_of(components) > 0)) - 1)


def named_apart(keys: Sequence[str], taken: Collection[str]) -> list[str]:
    """A key with the name of a result column comes back as `<name>_key`."""
    names = [key + KEY_SUFFIX if key in taken else key for key in keys]
    for key, name in zip(keys, names, strict=True):
        if name != key and name in keys:
            raise ValueError(
                f"the key {key!r} would come back as {name!r}, which is another key; rename one"
            )
    return names


def key_in(name: str, columns: Collection[str], reserved: Collection[str]) -> str:
    """The column of a result that holds the data's key of this name."""
    renamed = name + KEY_SUFFIX
    return (
        renamed
        if renamed in columns and (name.lower() in reserved or name not in columns)
        else name
    )
