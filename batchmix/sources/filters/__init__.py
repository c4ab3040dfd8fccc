"""The `filter` option, bound to the types of the data's columns.

Every source applies the bound filter to every row that it reads. Skipping only saves reading.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...columnar.arrow import convert, convert_all, decoded_bytes, workable_type
from ...errors import require_columns
from ..source import batch_rows
from .conditions import OPERATORS, condition


def _alternatives(given: Any) -> list[Sequence[Any]]:
    """A filter of tuples as lists of conditions, of which any one list must hold."""

    def is_condition(item: Any) -> bool:
        return (
            isinstance(item, list | tuple)
            and len(item) == 3
            and isinstance(item[0], str)
            and isinstance(item[1], str)
            and item[1] in OPERATORS
        )

    if isinstance(given, list | tuple) and given:
        for alternatives in ([given], given):
            if all(
                isinstance(one, list | tuple) and one and all(map(is_condition, one))
                for one in alternatives
            ):
                return list(alternatives)
    example = "[('day', '>=', '2026-01-01')]"
    raise TypeError(
        f"filter must be a pyarrow expression or a list such as {example}, not {given!r:.60}"
    )


def comparable(schema: pa.Schema) -> pa.Schema:
    """The types in which rows are filtered, since Arrow cannot filter every encoding."""
    return pa.schema((f.name, workable_type(f.type)) for f in schema)


def _evaluate(expression: pc.Expression, table: pa.Table) -> pa.Array:
    from pyarrow import acero

    steps = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(table)),
        acero.Declaration("project", acero.ProjectNodeOptions([expression])),
    ]
    return acero.Declaration.from_sequence(steps).to_table(use_threads=False)[0].combine_chunks()


def _failure(expression: pc.Expression, fields: Sequence[pa.Field]) -> str | None:
    """Why an expression is not a test of rows with these columns, if it is not."""
    try:
        kind = _evaluate(expression, pa.Table.from_batches([], pa.schema(fields))).type
    except pa.ArrowException as error:
        return str(error).splitlines()[0]
    return None if kind in (pa.bool_(), pa.null()) else f"it gives {kind}, not true or false"


def _needed(expression: pc.Expression, fields: list[pa.Field], start: int, stop: int) -> list[str]:
    """An expression does not list its columns, so hide some and see whether it still binds."""
    hidden = [f.with_name(f"\0{k}") if start <= k < stop else f for k, f in enumerate(fields)]
    if not _failure(expression, hidden):
        return []
    if stop - start == 1:
        return [fields[start].name]
    middle = (start + stop) // 2
    return _needed(expression, fields, start, middle) + _needed(expression, fields, middle, stop)


def named_by(given: Any) -> list[str]:
    """The columns of a filter of tuples."""
    if given is None or isinstance(given, pc.Expression):
        return []
    return list(dict.fromkeys(name for one in _alternatives(given) for name, _, _ in one))


def columns_of(given: Any, names: Sequence[str], schema: Callable[[], pa.Schema]) -> list[str]:
    """The columns that a filter needs. Only an expression needs the data's types to tell."""
    if not isinstance(given, pc.Expression):
        needed = named_by(given)
        require_columns(needed, names, "the data to filter")
        return needed
    fields = list(comparable(schema()))
    if failure := _failure(given, fields):
        raise ValueError(f"cannot filter by {given}: {failure}")
    needed = _needed(given, fields, 0, len(fields))
    if not needed and _failure(given, []):
        raise ValueError(f"cannot filter by {given}; give columns by name, not by position")
    return needed


class Filter(NamedTuple):
    expression: pc.Expression
    columns: Sequence[str]
    # Holds wherever the filter does, and for no null or NaN. None if the filter is opaque.
    ranges: pc.Expression | None

    def keep(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        """The rows that pass, with those of `columns` that the batch has, still encoded."""
        tested = batch.select(self.columns)
        step = batch_rows(
            len(batch), decoded_bytes(tested)
        )  # Long text is decoded a part at a time.
        try:
            masks = [self._mask(tested.slice(start, step)) for start in range(0, len(batch), step)]
        except pa.ArrowException as error:
            raise ValueError(
                f"cannot compare the values of {', '.join(self.columns)}: {error}"
            ) from None
        present = set(batch.schema.names)
        kept = batch.select([name for name in columns if name in present])
        schema = pa.schema(
            (f.name, f.type if _can_be_filtered(f.type) else workable_type(f.type))
            for f in kept.schema
        )
        return convert_all(kept, schema).filter(pa.concat_arrays(masks)) if masks else kept

    def _mask(self, batch: pa.RecordBatch) -> pa.Array:
        columns = [convert(column, workable_type(column.type)) for column in batch.columns]
        table = pa.table([*columns, pa.nulls(len(batch))], [*self.columns, "\0"])
        return _evaluate(self.expression, table).cast(pa.bool_())


def _can_be_filtered(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) and kind.value_type != pa.string_view()


def bind(given: Any, schema: pa.Schema, columns: Sequence[str]) -> Filter | None:
    """`columns` are those that `columns_of` gave."""
    if given is None:
        return None
    fields, ranges = comparable(pa.schema(map(schema.field, columns))), None
    if not isinstance(given, pc.Expression):
        bound = [
            [condition(fields.field(n), op, value) for n, op, value in one]
            for one in _alternatives(given)
        ]
        given, ranges = (
            functools.reduce(
                operator.or_,
                (functools.reduce(operator.and_, (c[part] for c in one)) for one in bound),
            )
            for part in (0, 1)
        )
    if failure := _failure(given, list(fields)):
        raise ValueError(f"cannot filter by {', '.join(columns)}: {failure}")
    return Filter(given, columns, ranges)
