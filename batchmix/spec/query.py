"""What a call asks for: which columns, grouped by which keys, with which options."""

import collections
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.grouping.ragged import NO_FLOATS

from ..columnar.arrow import floats_of, repeated, require_number, text_array
from ..columnar.keys import key_columns, plain_schema
from ..columnar.time_buckets import floored, is_time
from ..errors import require_columns
from .options import Options
from .results import VARIABLE, Results, named_apart

Names = str | Sequence[str]


def names_of(given: Names | None, argument: str) -> tuple[str, ...]:
    many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    names = () if given is None else tuple(given) if many else (given,)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(
                f"{argument} takes a column's name or a list of names, not {name!r:.60}"
            )
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise ValueError(f"{argument} names the column {name!r} twice")
    return names  # type: ignore[return-value]


def value_names(given: Names | None) -> tuple[str, ...]:
    if not (names := names_of(given, "value")):
        raise ValueError("value names no column; say which to use")
    return names


def require_time_key(keys: pa.Schema, every: str | None) -> None:
    # Dask's objects have the null type until a task sees them.
    if every and not any(is_time(key.type) or key.type == pa.null() for key in keys):
        raise ValueError(f"every={every!r} needs a key that is a date or a time, but by has none")


def usable_rows(values: Floats, weights: Floats, options: Options) -> Floats:
    """The values within any limits, on the scale of the fit, and missing where their weight is."""
    values = options.without_missing(values)
    if options.limits:
        values = np.where(np.isinf(values), values, values.clip(*options.bounds))
    values = options.scale.forward(values)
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
    def of(cls, value: Names | None, by: Names | None, options: Options) -> "Query":
        return cls(value_names(value), names_of(by, "by"), options, not isinstance(value, str))

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.values if self.options.weight is None else (*self.values, self.options.weight)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys((*self.by, *self.numbers)))

    @property
    def results(self) -> Results:
        return Results(self.options.model, self.options.weight is not None, self.options.every)

    def key_schema(self, data: pa.Schema) -> pa.Schema:
        """The keys of the result. Raises unless the data has what the query needs."""
        require_columns(self.columns, data.names)
        for name in self.numbers:
            require_number(data.field(name))
        names = named_apart(self.by, [VARIABLE] * self.has_variable)
        fields = [(name, data.field(key).type) for name, key in zip(names, self.by, strict=True)]
        keys = pa.schema(fields + [(VARIABLE, pa.string())] * self.has_variable)
        require_time_key(plain_schema(keys), self.options.every)
        return keys

    def rows(self, batch: pa.RecordBatch) -> Iterator[tuple[list[pa.Array], Floats, Floats]]:
        """The keys, values and weights of a batch, once for each value column that it has."""
        weight, every = self.options.weight, self.options.every
        weights = NO_FLOATS if weight is None else floats_of(batch.column(weight))
        by = [floored(column, every) for column in key_columns(batch, self.by)]
        for name in filter(self._value_names.__contains__, batch.schema.names):
            keys = by
            if self.has_variable:
                keys = [*by[: len(self.by)], repeated(text_array((name,)), len(batch))]
            values = usable_rows(floats_of(batch.column(name)), weights, self.options)
            yield keys, values, weights

    @functools.cached_property
    def _value_names(self) -> frozenset[str]:
        return frozenset(self.values)

    @property
    def separable(self) -> tuple[str, ...]:
        """The value columns that a batch may hold only some of.

        A key or the weight is in every batch, so if one is also a value they all stay together.
        """
        return self.values if self._value_names.isdisjoint((*self.by, self.options.weight)) else ()
