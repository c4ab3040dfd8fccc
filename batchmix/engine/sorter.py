"""Puts tables in order of key, through sorted runs on disk when they outgrow a budget."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columnar.arrow import from_numpy, view
from .resources.workspace import Workspace, read_spilled

_BATCHES_PER_RUN = 128
_ROWS_WORTH_THREADS = 2**15


class Sorter:
    def __init__(self, columns: Sequence[int], workspace: Workspace, budget: float) -> None:
        self._columns, self._workspace, self._budget = columns, workspace, budget
        self._held: list[pa.Table] = []
        self._held_bytes = self.rows = 0
        self._batches: list[tuple[str, int]] = []
        self._first_keys: list[pa.Table] = []
        self._runs = 0

    def add(self, table: pa.Table) -> None:
        self._held.append(table)
        self._held_bytes, self.rows = self._held_bytes + table.nbytes, self.rows + len(table)
        if self._held_bytes > self._budget and self._columns:
            self._spill()

    def tables(self) -> Iterator[pa.Table]:
        """All the rows in order, nulls last."""
        if self._runs:
            self._spill()
            yield from self._merged_runs()
        elif self._held:
            yield self._sorted(self._held)

    def _order(self, table: pa.Table) -> pa.Array:
        if (
            table.num_columns == 1
            and pa.types.is_integer(table[0].type)
            and not table[0].null_count
        ):
            # Several times quicker than Arrow's stable sort, and a lone key has no ties.
            return from_numpy(np.argsort(view(table[0].combine_chunks(), str(table[0].type))))
        # By position, since Arrow would read a dot in a name as a path.
        names = [f"key{position}" for position in range(table.num_columns)]
        keys = pa.table([column.combine_chunks() for column in table.columns], names)
        return pc.sort_indices(keys, [(name, "ascending") for name in names])

    def _take(self, table: pa.Table, order: pa.Array) -> pa.Table:
        each = self._workspace.workers.map if len(table) > _ROWS_WORTH_THREADS else map
        columns = list(
            each(lambda column: pc.take(column, order, boundscheck=False), table.columns)
        )
        return pa.Table.from_arrays(columns, schema=table.schema)

    def _sorted(self, tables: list[pa.Table]) -> pa.Table:
        table = pa.concat_tables(tables)
        return (
            self._take(table, self._order(table.select(self._columns)))
            if len(table) > 1 and self._columns
            else table
        )

    def _spill(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if any(map(len, held)):
            run = self._sorted(held)
            batches = run.to_batches(max(len(run) // _BATCHES_PER_RUN, 64))
            path = self._workspace.spill(run.schema, batches)
            self._batches += [(path, index) for index in range(len(batches))]
            starts = np.cumsum([0, *map(len, batches[:-1])])
            self._first_keys.append(run.select(self._columns).take(from_numpy(starts)))
            self._runs += 1

    def _merged_runs(self) -> Iterator[pa.Table]:
        """Load batches in order of first key. All before the latest such key is then final."""
        schedule = view(self._order(pa.concat_tables(self._first_keys)), np.int64)
        step = max(self._runs, _BATCHES_PER_RUN // 4)
        carried: list[pa.Table] = []
        for start in range(0, len(schedule), step):
            loaded = [
                read_spilled(*self._batches[index]) for index in schedule[start : start + step]
            ]
            table = pa.concat_tables([*carried, pa.Table.from_batches(loaded)])
            order = self._order(table.select(self._columns))
            final = int(np.argmax(view(order, np.int64) == len(table) - len(loaded[-1])))
            table = self._take(table, order)
            yield table.slice(0, final)
            carried = [table.slice(final)]
        yield from carried
