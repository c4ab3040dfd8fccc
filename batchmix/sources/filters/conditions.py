"""One comparison of a column with a value, stated exactly in the column's own type.

Left to itself, Arrow would cast one side to the other and round, overflow or refuse.
"""

import datetime as dt
import functools
import math
import numbers
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columnar.arrow import is_text
from ...columnar.spelling import MISSING
from ...columnar.time_buckets import TICKS

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LISTS, _NEGATED = ("in", "not in"), ("!=", "not in")
OPERATORS = ("==", "=", "!=", *_ORDERS, *_LISTS)
_NUMBER = r"^[-+]?([0-9]{1,38}(\.[0-9]{0,38})?|\.[0-9]{1,38})([eE][-+]?[0-9]{1,3})?$"
_TIME = r"^[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([T ][0-9]{1,2}(:[0-9]{2}){0,2}(\.[0-9]{1,6})?)?$"
_WIDE_DECIMAL = pa.decimal256(76, 38)


class Unquoted(str):
    """Text from a command line, which is a number if it looks like one."""


class Condition(NamedTuple):
    holds: pc.Expression
    ranges: pc.Expression  # A test of minima and maxima that fails only where `holds` must.


def condition(field: pa.Field, op: str, given: Any) -> Condition:
    if op in _LISTS and (isinstance(given, str) or not hasattr(given, "__iter__")):
        raise TypeError(f"the filter's {op!r} needs a list, not {given!r:.60}")
    column, values = pc.field(field.name), list(given) if op in _LISTS else [given]
    anywhere, values = pc.scalar(True), list(map(_plain, values))
    present = [value for value in values if value is not None]
    if field.type == pa.null() or (op not in _LISTS and not present):
        holds = column.is_null() & (op in _LISTS and (None in values) != (op == "not in"))
        return Condition(holds, anywhere)
    if op not in (*_LISTS, *_ORDERS) and present[0] != present[0]:  # Only a list finds NaN.
        return Condition(column.is_valid() & (op == "!="), anywhere)
    try:
        test = _test_text if is_text(field.type) else _test_values
        holds, ranges = test(column, field.type, op if op in _ORDERS else "in", present)
    except (ValueError, TypeError, ArithmeticError, pa.ArrowNotImplementedError):
        raise ValueError(
            f"cannot compare the column {field.name!r}, which is {field.type}, with {given!r:.60}"
        ) from None
    if None in values:
        holds, ranges = holds | column.is_null(), anywhere
    if op in _NEGATED:
        return Condition(~holds if op == "not in" else ~holds & column.is_valid(), anywhere)
    return Condition(holds, ranges)


def _plain(value: Any) -> Any:
    """As a Python object, unless that would lose nanoseconds."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.item() if np.datetime_data(value.dtype)[0] != "ns" else pa.array([value])[0]
    if isinstance(value, pa.Scalar):
        return (
            value if getattr(value.type, "unit", "") == "ns" and value.is_valid else value.as_py()
        )
    return value.item() if isinstance(value, np.generic) else value


def _is_one_of(column: pc.Expression, values: pa.Array) -> Condition:
    holds = column.isin(values)
    if not len(values):
        return Condition(holds, pc.scalar(False))
    try:
        bounds = pc.min_max(values)
    except pa.ArrowNotImplementedError:
        return Condition(holds, pc.scalar(True))
    return Condition(holds, (column >= bounds["min"]) & (column <= bounds["max"]))


def _test_values(column: pc.Expression, kind: pa.DataType, op: str, values: list[Any]) -> Condition:
    if steps := _steps_of(kind):
        return _test_steps(column, steps, op, [steps.position(value) for value in values])
    if pa.types.is_floating(kind):
        floats = [float(value) for value in values]
        # Lists are matched by their bits, but both zeros are one number, and so are all NaNs.
        has_nan, floats = (
            any(map(math.isnan, floats)),
            floats + [0.0, -0.0] * (op == "in" and 0 in floats),
        )
        literals = pa.array(floats, pa.float64()).cast(kind, safe=False)
        if has_nan:
            holds = (
                column.isin(literals) | column.is_nan() & column.is_valid()
                if op == "in"
                else _ORDERS[op](column, literals[0])
            )
            return Condition(holds, pc.scalar(True))
    else:
        literals = pa.array([pa.scalar(value).cast(kind) for value in values], kind)
    if op == "in":
        return _is_one_of(column, literals)
    return Condition(_ORDERS[op](column, literals[0]), _ORDERS[op](column, literals[0]))


class _Steps(NamedTuple):
    """A type whose values are a whole number of steps: integers, decimals, dates and times."""

    least: int
    most: int
    position: Callable[[Any], Fraction | float]  # A float only if it is not finite.
    array: Callable[[list[int]], pa.Array]


def _test_steps(
    column: pc.Expression, steps: _Steps, op: str, positions: list[Fraction | float]
) -> Condition:
    if op == "in":
        whole = [int(p) for p in positions if steps.least <= p <= steps.most and p == int(p)]
        return _is_one_of(column, steps.array(whole))
    (position,) = positions
    if not steps.least <= position <= steps.most:
        holds = column.is_valid() & _ORDERS[op](steps.least, position)
        return Condition(holds, pc.scalar(True))
    nearest = math.floor(position) if op in (">", "<=") else math.ceil(position)
    holds = _ORDERS[op](column, steps.array([nearest])[0])
    return Condition(holds, holds)


def _exact(value: Any) -> Fraction | float:
    """A float stands for the decimal that it prints as."""
    if not isinstance(value, str | numbers.Real | Decimal):
        raise TypeError
    number = Decimal(repr(value) if isinstance(value, float) else value)  # type: ignore[arg-type]
    if not number.is_finite() or abs(number.adjusted()) > 400:
        return float(number)
    return Fraction(number)


def _padded(text: str) -> str:
    return re.sub(r"(?<![0-9.])([0-9])(?![0-9])", r"0\1", text)


def _seconds(value: Any, kind: pa.DataType) -> Fraction:
    """Since 1970. A date, or a time without a zone, is taken in the column's zone."""
    zone = getattr(kind, "tz", None)
    if isinstance(value, str):
        text, is_fine = _padded(value), re.search(r"\.[0-9]{7}", value)
        offset = re.search(r"[T ][0-9:.]+(Z|[-+][0-9:]+)$", text)
        value = pa.scalar(text).cast(
            pa.timestamp("ns" if is_fine else "us", "UTC" if offset else None)
        )
    elif not isinstance(value, pa.Scalar):
        value = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        unit = "ns" if getattr(value, "nanosecond", 0) else "us"
        value = pa.scalar(value, pa.timestamp(unit, "UTC" if value.tzinfo else None))
    if value.type.tz and not zone:
        raise TypeError
    if zone and not value.type.tz:
        value = pc.assume_timezone(value, zone, ambiguous="earliest", nonexistent="latest")
    return Fraction(value.value, TICKS[value.type.unit])


def _steps_of(kind: pa.DataType) -> _Steps | None:
    if pa.types.is_integer(kind):
        bounds = np.iinfo(kind.to_pandas_dtype())
        return _Steps(bounds.min, bounds.max, _exact, lambda whole: pa.array(whole, kind))
    if pa.types.is_decimal(kind):
        most, per_unit = 10**kind.precision - 1, Fraction(10) ** kind.scale
        return _Steps(
            -most,
            most,
            lambda value: _exact(value) * per_unit,
            lambda whole: pa.array([Decimal(f"{k}e{-kind.scale}") for k in whole], kind),
        )
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        per_second = (
            Fraction(1, 86_400) if kind == pa.date32() else TICKS[getattr(kind, "unit", "ms")]
        )
        most, storage = (
            2 ** (kind.bit_width - 1) - 1,
            pa.int32() if kind == pa.date32() else pa.int64(),
        )
        return _Steps(
            -most,
            most,
            lambda value: _seconds(value, kind) * per_second,
            lambda whole: pa.array(whole, storage).view(kind),
        )
    return None


def _meaning(value: Any, op: str) -> str:
    """What text is read as, to be compared with this value. Text orders as what it spells."""
    if not isinstance(value, str):
        is_time = isinstance(value, dt.date | pa.TimestampScalar)
        is_number = isinstance(value, numbers.Real | Decimal)
        return (
            "flag"
            if isinstance(value, bool)
            else "time"
            if is_time
            else "number"
            if is_number
            else "text"
        )
    # Nobody pads a number that they mean by value.
    if op == "in" and not (isinstance(value, Unquoted) and not re.match(r"[-+]?0[0-9]", value)):
        return "text"
    return "number" if re.match(_NUMBER, value) else "time" if re.match(_TIME, value) else "text"


def _test_text(column: pc.Expression, kind: pa.DataType, op: str, values: list[Any]) -> Condition:
    """Numbers and times that are held as text, as in `month=01`, are compared by value."""
    by_meaning: dict[str, list[Any]] = {"text": []} if not values else {}
    for value in values:
        by_meaning.setdefault(_meaning(value, op), []).append(value)
    if by_meaning.keys() == {"text"}:
        return _test_values(column, kind, op, list(map(str, values)))
    tests = []
    for meaning, own in by_meaning.items():
        if meaning in ("text", "flag"):
            texts = [str(value).lower() if meaning == "flag" else str(value) for value in own]
            tests.append(
                _test_values(
                    pc.utf8_lower(column) if meaning == "flag" else column, kind, op, texts
                ).holds
            )
            continue
        pattern, parsed_type = (
            (_NUMBER, _WIDE_DECIMAL) if meaning == "number" else (_TIME, pa.timestamp("us"))
        )
        spells = pc.match_substring_regex(column, pattern)
        # Other text is unequal to a number, but to order it by one is an error: the cast raises.
        is_quoted_number = meaning == "number" and type(own[0]) is str
        must_spell = op != "in" and not is_quoted_number
        is_read = ~column.isin(pa.array(MISSING, kind)) if must_spell else spells
        text = pc.if_else(is_read, column, pa.scalar(None, kind))
        for _ in range(2 if meaning == "time" else 0):  # Twice, since matches overlap.
            text = pc.replace_substring_regex(text, r"([-T ])([0-9])([-T :]|$)", r"\10\2\3")
        holds = _test_values(text.cast(parsed_type), parsed_type, op, own).holds
        as_text = _test_values(column, kind, op, list(map(str, own))).holds
        tests.append(
            holds if must_spell else pc.coalesce(pc.if_else(spells, holds, as_text), as_text)
        )
    return Condition(functools.reduce(operator.or_, tests), pc.scalar(True))
