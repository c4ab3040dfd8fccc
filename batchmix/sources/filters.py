"""The `filter` option, bound to the types of the data's columns."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..columnar.arrow import convert_all, decoded_type, is_text, workable_type
from ..errors import require_columns

_LISTS = ("in", "not in")
OPERATORS = ("==", "=", "!=", "<=", ">=", "<", ">", *_LISTS)


def _alternatives(given: Any) -> list[Sequence[Any]]:
    """A filter of tuples as lists of conditions, of which any one list must hold."""

    def is_condition(item: Any) -> bool:
        return (
            isinstance(item, list | tuple)
            and len(item) == 3
            and isinstance(item[0], str)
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


def columns_of(given: Any, names: Sequence[str]) -> list[str]:
    """The columns that a filter needs. For an expression, which does not say, possibly more."""
    if given is None:
        return []
    if isinstance(given, pc.Expression):
        text = str(given)
        return [name for name in names if re.search(rf'(?<![\w"]){re.escape(name)}(?![\w"])', text)]
    needed = list(dict.fromkeys(name for one in _alternatives(given) for name, _, _ in one))
    require_columns(needed, names, "the data to filter")
    return needed


def _literal(value: Any, field: pa.Field) -> Any:
    """Text takes the column's type, and anything compared with text is taken by its text."""
    kind = decoded_type(field.type)
    if is_text(kind):
        return value if value is None else str(value)
    if not isinstance(value, str) or pa.types.is_null(kind):
        return value
    attempts = [pa.int64(), pa.float64()] if pa.types.is_integer(kind) else [kind]
    if pa.types.is_timestamp(kind) and kind.tz:
        attempts.append(pa.timestamp(kind.unit))
    for attempt in attempts:
        try:
            literal = pa.scalar(value).cast(attempt)
        except pa.ArrowException:
            continue
        is_local_time = pa.types.is_timestamp(attempt) and attempt != kind
        return pc.assume_timezone(literal, kind.tz) if is_local_time else literal
    raise ValueError(f"cannot compare the column {field.name!r}, which is {kind}, with {value!r}")


def comparable(schema: pa.Schema) -> pa.Schema:
    """The types in which rows are filtered, since Arrow cannot filter every encoding."""
    return pa.schema((f.name, workable_type(f.type)) for f in schema)


def bind(given: Any, schema: pa.Schema) -> pc.Expression:
    import pyarrow.parquet as pq

    def condition(name: str, operator: str, value: Any) -> tuple[str, str, Any]:
        if operator in _LISTS:
            if isinstance(value, str) or not hasattr(value, "__iter__"):
                raise TypeError(f"the filter's {operator!r} needs a list, not {value!r:.60}")
            return name, operator, [_literal(item, schema.field(name)) for item in value]
        return name, operator, _literal(value, schema.field(name))

    try:
        if not isinstance(given, pc.Expression):
            given = pq.filters_to_expression(
                [[condition(*c) for c in one] for one in _alternatives(given)]
            )
        comparable(schema).empty_table().filter(given)
    except pa.ArrowException as error:
        raise ValueError(f"cannot filter by {given}: {str(error).splitlines()[0]}") from None
    return given


def can_trust_statistics(expression: pc.Expression, stored: pa.Schema, read_as: pa.Schema) -> bool:
    """A minimum and maximum say nothing about NaN, or about the order of numbers read as text."""
    keeps_nan = re.search("!=|invert|nan|not|xor", str(expression))
    return not any(
        is_text(stored.field(name).type) != is_text(read_as.field(name).type)
        or (keeps_nan and pa.types.is_floating(stored.field(name).type))
        for name in columns_of(expression, read_as.names)
        if name in stored.names
    )


def kept(
    batch: pa.RecordBatch, expression: pc.Expression, columns: Sequence[str]
) -> list[pa.RecordBatch]:
    table = pa.Table.from_batches([convert_all(batch, comparable(batch.schema))])
    return table.filter(expression).select(columns).to_batches()
