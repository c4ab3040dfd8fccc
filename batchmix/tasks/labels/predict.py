"""`predict`: each row's label, and its probability, from its group's fit."""

import collections
import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats, Ids
from batchmix_kernels.inference import posterior
from batchmix_kernels.model.method import MAX_COMPONENTS

from ...columnar.arrow import common_type, convert_all, floats_of, plain_type, require_number
from ...engine.resources.workspace import Workspace
from ...errors import require_columns, warn
from ...sources.source import Selection, Source
from ...spec.options import Missing, Options
from ...spec.query import Names, names_of, value_names
from .lookup import Lookup, Spellings, by_variable, has_variables, keys_in, names_today, table_of
from .rules import Labels, Rules, first_labels, kind_of


@dataclass(frozen=True)
class Request:
    """The arguments of `predict`, apart from the tables."""

    values: tuple[str, ...]
    by: tuple[str, ...]
    include: tuple[str, ...]
    prefixed: bool
    options: Options = Options()  # Only `missing` counts.

    @classmethod
    def of(
        cls, value: Names | None, by: Names | None, include: Names = (), missing: Missing = ()
    ) -> "Request":
        return cls(
            value_names(value),
            names_of(by, "by"),
            names_of(include, "include"),
            not isinstance(value, str),
            Options(missing=missing),
        )

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys((*self.by, *self.values)))

    def selection(self, options: Options) -> Selection:
        """Whole rows, to hand on with their labels."""
        numbers = [name for name in self.values if name not in self.by]
        return Selection(self.columns, options, numbers, others=True)

    def levels(self, *fits: Sequence[str]) -> list[Sequence[str]]:
        """The keys to match on, given the columns of the fits and of any fallback."""
        fallbacks = (
            [
                name
                for name, key in zip(self.by, keys_in(names, self.by), strict=True)
                if key in names and (key != name or name not in _ALWAYS_RESULTS)
            ]
            for names in fits[1:]
        )
        return [self.by, *fallbacks]

    def added(self, data: pa.Schema, all_names: Sequence[str], *fits: pa.Schema) -> pa.Schema:
        """The new columns. Raises unless the fits, and any fallback, suit the request."""
        require_columns(self.columns, data.names)
        kind, levels = kind_of(fits[0].names), self.levels(*(one.names for one in fits))
        for place, schema, by in zip(("the fits", "the fallback"), fits, levels, strict=False):
            keys = keys_in(schema.names, by)
            require_columns([*keys, *kind.needs], schema.names, place)
            if absent := _ALWAYS_RESULTS.intersection(keys):
                raise ValueError(
                    f"{absent.pop()!r} is a result in {place}, not a key; leave it out of by"
                )
            if len(self.values) > 1 and not has_variables(schema.names, by):
                raise ValueError(
                    f"{place} came from one column; to label several, fit them with a list as value"
                )
            for name, key in zip(by, keys, strict=True):
                common_type(
                    name, [plain_type(one.type) for one in (data.field(name), schema.field(key))]
                )
        require_columns(self.include, fits[0].names, "the fits")
        each, fields = [*kind.gives, *map(fits[0].field, self.include)], []
        for value in self.values:
            require_number(data.field(value))
            fields += [(f"{value}_{f.name}" if self.prefixed else f.name, f.type) for f in each]
        names = collections.Counter([*all_names, *(name for name, _ in fields)])
        for name, _ in fields:
            if names[name] > 1:
                raise ValueError(f"the data already has a column {name!r}; rename or drop it")
        return pa.schema(fields)


# In every result, so that a key of this name would have come back under another.
_ALWAYS_RESULTS = {"n", "n_missing", "status", "mean", "std"}
NO_FIT, NO_THRESHOLD, NO_VALUE = "no fit for their key", "no threshold", "no value"


class Labeller:
    def __init__(self, request: Request, *fits: Any) -> None:
        """The fits, and after them any fallback."""
        tables = (table_of(one) for one in fits if one is not None)
        self.tables = [
            table.rename_columns(names_today(table.column_names, request.by)) for table in tables
        ]
        self.counts: collections.Counter[object] = (
            collections.Counter()
        )  # Of labels, and of reasons.
        self._request, self.kind = request, kind_of(self.tables[0].column_names)
        self._bound: dict[pa.Schema, list[list[Lookup]]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Labeller, (self._request, *self.tables)

    def added(self, data: pa.Schema, all_names: Sequence[str]) -> pa.Schema:
        return self._request.added(data, all_names, *(table.schema for table in self.tables))

    def lookups(self, data: pa.Schema, spellings: Spellings) -> list[list[Lookup]]:
        """For each value column, one for the fits and one for any fallback."""
        request = self._request
        keys = pa.schema((name, plain_type(data.field(name).type)) for name in request.by)
        with self._lock:  # Dask's partitions share a labeller, and may differ in their types.
            if keys not in self._bound:
                levels = zip(
                    self.tables, request.levels(*(t.column_names for t in self.tables)), strict=True
                )
                each = (
                    [
                        Lookup(own, by, keys, spellings)
                        for own in by_variable(table, request.values, by)
                    ]
                    for table, by in levels
                )
                self._bound[keys] = list(map(list, zip(*each, strict=True)))
            return self._bound[keys]

    def _columns(self, batch: pa.RecordBatch, lookups: list[list[Lookup]]) -> list[pa.Array]:
        columns = []
        for name, levels in zip(self._request.values, lookups, strict=True):
            values = self._request.options.without_missing(floats_of(batch.column(name)))
            found = [level.find(batch) for level in levels]
            each = [
                level.rules.label(ids, values) for level, ids in zip(levels, found, strict=True)
            ]
            columns += self.kind.columns(labels := first_labels(each))
            if self._request.include:
                rows = levels[0].rows(found[0], each[0][1])
                columns += [levels[0].fits.column(one).take(rows) for one in self._request.include]
            self._count(labels, found, values)
        return columns

    def _count(self, labels: Labels, found: list[Ids], values: Floats) -> None:
        classes = labels[1]
        unlabelled = classes == posterior.UNLABELLED
        counts: dict[object, Any] = {NO_FIT: 0, NO_VALUE: 0}
        if left := np.count_nonzero(unlabelled):
            has_fit = np.logical_or.reduce([ids >= 0 for ids in found])
            counts[NO_FIT] = len(classes) - np.count_nonzero(has_fit)
            counts[NO_VALUE] = np.count_nonzero(has_fit & ~np.isfinite(values))
        counts[NO_THRESHOLD] = left - sum(counts.values())
        for label in range(2 if self.kind is Rules else MAX_COMPONENTS):
            counts[label] = np.count_nonzero(classes == label)
        with self._lock:
            self.counts.update(counts)

    def stream(
        self, source: Source, all_names: Sequence[str], options: Options, *, with_rows: bool
    ) -> Generator[pa.Table, None, None]:
        """The new columns batch by batch, in order, and `with_rows` the source's before them."""
        schema = pa.schema(
            [*(source.schema if with_rows else ()), *self.added(source.schema, all_names)]
        )
        lookups = self.lookups(source.schema, source.spellings)

        def label(batch: pa.RecordBatch) -> pa.Table:
            rows = convert_all(batch, source.schema).columns if with_rows else []
            return pa.Table.from_arrays([*rows, *self._columns(batch, lookups)], schema=schema)

        yield pa.Table.from_batches([], schema)
        with (
            Workspace(options) as workspace,
            workspace.progress("Labelling", source.rows, " rows") as advance,
        ):
            for table in workspace.workers.map(label, filter(len, source.batches())):
                advance(len(table))
                yield table

    def warn_if_nothing_matched(self) -> None:
        if 0 < self.counts[NO_FIT] == self.counts.total():
            by = list(self._request.by)
            shown = self.tables[0].select(keys_in(self.tables[0].column_names, by))[:1].to_pylist()
            warn(f"no row has a key of the fits, such as {shown!r:.200}, so none was labelled")
