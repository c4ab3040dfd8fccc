"""The one rule by which the keys of fits meet those of data: they take the data's types.

A key that the data's type cannot hold matches nothing. One that needs rounding or another spelling
matches loosely, which counts only where no fit matches exactly.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from batchmix_kernels.compiler.jit import Ints

from .arrow import booleans, common_type, from_numpy, is_text, plain_type, validity, whole

_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]+)?"
_NUMBER = r"(?i)^[-+]?([0-9]+\.?[0-9]*(e[-+]?[0-9]+)?|\.[0-9]+|inf|nan)$"


class Matches(NamedTuple):
    rows: Ints  # Of the fits. One can have several keys, or none.
    keys: pa.Array
    loose: NDArray[np.bool_]


def _cast_or_null(values: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return values.cast(kind)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return pa.nulls(1, kind)
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        return pa.concat_arrays([_cast_or_null(half, kind) for half in halves])


def _parsed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """With null for what does not spell a value of this type."""

    def only(pattern: str) -> pa.Array:
        return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)

    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        zone = getattr(kind, "tz", None)
        times = only(_TIME + (r"(Z|[-+][0-9:]+)$" if zone else "$"))
        return _cast_or_null(
            _cast_or_null(times, pa.timestamp(getattr(kind, "unit", "s"), zone)), kind
        )
    if pa.types.is_integer(kind):
        digits = pc.replace_substring_regex(only(r"^-?[0-9]+(\.0*)?$"), r"\.0*$", "")
        return _cast_or_null(digits, kind)
    is_number = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return _cast_or_null(only(_NUMBER) if is_number else texts, kind)


def _differ(a: pa.Array, b: pa.Array) -> NDArray[np.bool_]:
    """Nulls are alike, and so are NaNs."""
    differ = pc.and_kleene(pc.not_equal(a, b), pc.or_kleene(pc.equal(a, a), pc.equal(b, b)))
    return booleans(differ.fill_null(False)) | (validity(a) != validity(b))


def matches(
    name: str, keys: pa.Array, kind: pa.DataType, spellings: Collection[str] = ()
) -> Matches:
    """`spellings` are all the texts that the data's key has, where those are known."""
    keys, kind, rows = whole(keys), plain_type(kind), np.arange(len(keys))
    if keys.type == kind or keys.type == pa.null():
        return Matches(rows, keys.cast(kind), np.zeros(len(keys), bool))
    if kind == pa.null():
        nulls = rows[~validity(keys)]
        return Matches(nulls, pa.nulls(len(nulls)), np.zeros(len(nulls), bool))
    common_type(name, [kind, keys.type])  # Raises if no value of one could be one of the other.
    try:
        found = [_converted(keys, kind), *_aliases(keys, kind, spellings)]
    except pa.ArrowNotImplementedError:
        raise ValueError(
            f"the key {name!r} is {kind} in the data and {keys.type} in the fits; cast one"
        ) from None
    rows, loose = np.concatenate([m.rows for m in found]), np.concatenate([m.loose for m in found])
    return Matches(rows, pa.concat_arrays([m.keys for m in found]), loose)


def _converted(keys: pa.Array, kind: pa.DataType) -> Matches:
    if is_text(keys.type):
        moved = _parsed(keys, kind)
        loose, usable = _differ(moved.cast(keys.type), keys), validity(moved) == validity(keys)
    elif is_text(kind):
        moved, loose = keys.cast(kind), np.zeros(len(keys), bool)
        usable = ~loose
    else:
        moved = keys.cast(kind, safe=False)
        loose = _differ(moved.cast(keys.type, safe=False), keys)
        if pa.types.is_integer(kind) and pa.types.is_integer(keys.type):  # Signs wrap both ways.
            loose |= _differ(pc.less(pc.sign(moved), 0), pc.less(pc.sign(keys), 0))
        usable = ~loose | (pa.types.is_floating(kind) and pa.types.is_floating(keys.type))
    return Matches(np.flatnonzero(usable), moved.filter(from_numpy(usable)), loose[usable])


def _aliases(keys: pa.Array, kind: pa.DataType, spellings: Collection[str]) -> list[Matches]:
    if (keys.type, kind) == (pa.float32(), pa.float64()):  # 0.1 is printed alike by both.
        printed = keys.cast(pa.string()).cast(kind)
        rows = np.flatnonzero(_differ(printed, keys.cast(kind)))
        return [Matches(rows, printed.take(from_numpy(rows)), np.ones(len(rows), bool))]
    if not (is_text(kind) and spellings):
        return []
    # Other readers take the folder month=01 for the number 1, so their fits say 1. But beside k=7,
    # k=007 is another key.
    texts = pa.array(sorted(spellings), kind)
    values = _parsed(texts, keys.type)
    if pc.count_distinct(values).as_py() < len(values) - values.null_count:
        return []
    places = pc.index_in(keys, values, skip_nulls=True)
    rows = np.flatnonzero(validity(places))
    spelled = texts.take(places.drop_null())
    other = _differ(spelled, keys.take(from_numpy(rows)).cast(kind))
    return [Matches(rows[other], spelled.filter(from_numpy(other)), np.ones(other.sum(), bool))]
