"""`--having`, `--sort` and `--top`, which act on the fits."""

from argparse import Namespace
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columnar.arrow import from_numpy, one_batch, view, whole
from ..errors import require_columns
from ..sources import filters
from ..spec.results import COMPONENT, groups_of_rows
from ..tasks.labels.rules import Rules, kind_of
from .where import parse_where


class Screen:
    """A group with a row for each component is kept whole, and ranked by its best row."""

    def __init__(self, given: Namespace, schema: pa.Schema) -> None:
        having = parse_where(given.having, "--having") if "having" in given else None
        self.order: list[tuple[str, bool]] = [
            (n.removeprefix("-"), n[:1] == "-") for n in getattr(given, "sort", [])
        ]
        self.top: int | None = getattr(given, "top", None)
        require_columns(
            [*filters.named_by(having), *(name for name, _ in self.order)], schema.names, "the fits"
        )
        self._bound, self._has_components = (
            filters.bind(having, schema, filters.named_by(having)),
            kind_of(schema.names) is not Rules,
        )

    def apply(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        if not (self._bound or self.order or self.top):
            yield from tables
        elif not (self._has_components or self.order or self.top):
            yield from map(self._chosen, tables)
        elif self.top and not self._has_components:
            best: list[pa.Table] = []
            for table in tables:
                best = [self._chosen(pa.concat_tables([*best, table]))]
            yield from best
        else:
            yield self._chosen(pa.concat_tables(list(tables)))

    def _chosen(self, table: pa.Table) -> pa.Table:
        rows = np.arange(len(table))
        groups = (
            view(groups_of_rows(whole(table[COMPONENT])), np.int64)
            if self._has_components
            else rows
        )
        if self._bound:
            tested = one_batch(table.select(self._bound.columns)).append_column(
                "", from_numpy(rows)
            )
            rows = view(self._bound.keep(tested, [""])[0], np.int64)
        if self.order:
            keys = pa.table(
                {
                    f"key{k}": whole(table[name]).take(from_numpy(rows))
                    for k, (name, _) in enumerate(self.order)
                }
            )
            order = [
                (f"key{k}", "descending" if falling else "ascending")
                for k, (_, falling) in enumerate(self.order)
            ]
            rows = rows[view(pc.sort_indices(keys, order), np.int64)]
        if self._has_components:
            ranked = groups[rows][np.sort(np.unique(groups[rows], return_index=True)[1])][
                : self.top
            ]
            starts, stops = (
                np.searchsorted(groups, ranked),
                np.searchsorted(groups, ranked, "right"),
            )
            return table.take(
                from_numpy(np.concatenate([rows[:0], *map(np.arange, starts, stops)]))
            )
        return table.take(from_numpy(rows[: self.top]))
