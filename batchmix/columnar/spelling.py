"""Keys as paths and text files spell them: which type they stand for, and escaped formulas."""

import pyarrow as pa
import pyarrow.compute as pc

from .arrow import convert, text_array

# How a missing number or date is spelled. Among other text these are keys like any other.
_MISSING = ("NA", "NULL")
_PATTERNS = {pa.int64(): r"^(0|-?[1-9][0-9]{0,18})$", pa.date32(): r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"}
# Text that starts with apostrophes gets one more, so that the escape can be undone.
_FORMULA = r"'*[-=+@\t\r]"
ESCAPED_FORMULA = f"^'({_FORMULA})"


def _without_missing(texts: pa.Array) -> pa.Array:
    return pc.if_else(
        pc.is_in(texts, text_array(_MISSING).cast(texts.type)),
        pa.nulls(len(texts), texts.type),
        texts,
    )


def types_spelled_by(texts: pa.Array) -> set[pa.DataType]:
    """Of integer and date, those in which every value prints back unchanged: 007 is not 7."""
    present, kinds = _without_missing(texts).drop_null(), set()
    for kind, pattern in _PATTERNS.items():
        if pc.all(pc.match_substring_regex(present, pattern), min_count=0).as_py():
            try:
                present.cast(kind)
            except pa.ArrowInvalid:
                continue
            kinds.add(kind)
    return kinds


def spelled_type(*parts: pa.Array) -> pa.DataType:
    """Integer or date if all the texts agree on it, and otherwise text."""
    kinds = set(_PATTERNS).intersection(*map(types_spelled_by, parts))
    # With both, there was no value to tell by.
    return kinds.pop() if len(kinds) == 1 else pa.string()


def from_spelling(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    return convert(_without_missing(texts) if kind in _PATTERNS else texts, kind)


def without_formulas(texts: pa.Array) -> pa.Array:
    """With an apostrophe before each text that a spreadsheet would run. A number is no formula."""
    escaped = pc.replace_substring_regex(texts, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(texts, r"^-[0-9]+(\.[0-9]+)?$"), texts, escaped)
