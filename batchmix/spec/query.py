"""What a call asks for: which columns, grouped by which keys, with which options."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.grouping.ragged import NO_FLOATS
from batchmix_kernels.summary.transforms import Scale

from ..columnar.arrow import floats_of, repeated, require_number, text_array
from ..columnar.keys import key_columns, plain_schema
from ..errors import require_columns
from .options import Options
from .results import VARIABLE, Results

Names = str | Sequence[str]


def names_of(given: Names | None, argument: str) -> tuple[str, ...]:
    many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    names = () if given is None else tuple(given) if many else (given,)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(
                f"{argument} takes a column's name or a list of names, not {name!r:.60}"
            )
        if names.count(name) > 1:
            raise ValueError(f"{argument} names the column {name!r} twice")
    return names  # type: ignore[return-value]


def value_names(given: Names) -> tuple[str, ...]:
    if not (names := names_of(given, "value")):
        raise ValueError("value names no column")
    return names


def require_free_names(keys: Iterable[str], taken: Collection[str]) -> None:
    for name in keys:
        if name in taken:
            raise ValueError(f"the key {name!r} has the name of a result column; rename it")


def usable_rows(values: Floats, weights: Floats, scale: Scale) -> Floats:
    """The values on the scale of the fit, and missing where their weight is."""
    values = scale.forward(values)
    if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        if (weights < 0).any():
            raise ValueError(f"weights must not be negative, but one is {np.nanmin(weights)}")
        return np.where(np.isfinite(weights), values, np.nan)
    return values


@dataclass(frozen=True)
class Query:
    values: tuple[str, ...]
    by: tuple[str, ...]
    options: Options
    has_variable: bool

    @classmethod
    def of(cls, value: Names, by: Names | None, options: Options) -> "Query":
        query = cls(value_names(value), names_of(by, "by"), options, not isinstance(value, str))
        require_free_names(
            query.by, [*query.results.schema.names, *[VARIABLE] * query.has_variable]
        )
        return query

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.values if self.options.weight is None else (*self.values, self.options.weight)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys((*self.by, *self.numbers)))

    @property
    def results(self) -> Results:
        return Results(self.options.model, self.options.weight is not None)

    def key_schema(self, data: pa.Schema) -> pa.Schema:
        """The keys of the result. Raises unless the data has what the query needs."""
        require_columns(self.columns, data.names)
        for name in self.numbers:
            require_number(data.field(name))
        fields = [(name, data.field(name).type) for name in self.by]
        keys = pa.schema(fields + [(VARIABLE, pa.string())] * self.has_variable)
        plain_schema(keys)
        return keys

    def rows(self, batch: pa.RecordBatch) -> Iterator[tuple[list[pa.Array], Floats, Floats]]:
        """The keys, values and weights of a batch, once for each value column."""
        weight = self.options.weight
        weights = NO_FLOATS if weight is None else floats_of(batch.column(weight))
        for name in self.values:
            if self.has_variable:
                keys = [*map(batch.column, self.by), repeated(text_array((name,)), len(batch))]
            else:
                keys = key_columns(batch, self.by)
            values = usable_rows(floats_of(batch.column(name)), weights, self.options.scale)
            yield keys, values, weights
