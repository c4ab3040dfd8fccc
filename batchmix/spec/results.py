"""The result columns of a call, and how the kernels' array of fits becomes them."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Ints, Matrix
from batchmix_kernels.model import columns as c
from batchmix_kernels.model.method import Model

from ..columnar.arrow import constant, from_numpy, text_array

VARIABLE, TRANSFORM, COFACTOR = "variable", "transform", "cofactor"
PARAMETERS = ("weight_low", "mean_low", "std_low", "weight_high", "mean_high", "std_high")
_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string()}


class Results(NamedTuple):
    """The columns that follow the keys."""

    model: Model
    weighted: bool

    @property
    def schema(self) -> pa.Schema:
        return _layout(self).schema

    def columns(self, fits: Matrix) -> list[pa.Array]:
        layout, count, finite = _layout(self), fits.shape[1], np.isfinite(fits)
        # Slices of two long arrays cost less than twenty short ones.
        floats = from_numpy(fits, finite)
        whole_numbers = np.fmax(fits.take(layout.whole_rows, 0), 0).clip(max=2.0**62).round()
        wholes = from_numpy(whole_numbers.astype(np.int64), finite.take(layout.whole_rows, 0))
        arrays, wholes_used = [], 0
        for column in layout.columns:
            if column.row is None:
                arrays.append(constant(getattr(self.model, column.name), count))
            elif column.kind is float:
                arrays.append(floats.slice(column.row * count, count))
            else:
                numbers, wholes_used = wholes.slice(wholes_used, count), wholes_used + count
                arrays.append(text_array(column.labels).take(numbers) if column.labels else numbers)
        return arrays

    def table(self, fits: Matrix) -> pa.Table:
        return pa.Table.from_arrays(self.columns(fits), schema=self.schema)


class _Layout(NamedTuple):
    columns: list[c.Column]
    schema: pa.Schema
    whole_rows: Ints


@functools.lru_cache
def _layout(results: Results) -> _Layout:
    options = results.model._asdict() | {
        "weight": results.weighted,
        "cofactor": results.model.cofactor != 1,
    }
    columns = [
        column
        for column in c.TABLE
        if (not column.methods or results.model.method in column.methods)
        and (column.needs is None or options[column.needs])
    ]
    wholes = [one.row for one in columns if one.row is not None and one.kind is not float]
    schema = pa.schema((column.name, _TYPES[column.kind]) for column in columns)
    return _Layout(columns, schema, np.array(wholes))
