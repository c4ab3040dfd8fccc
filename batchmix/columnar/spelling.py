"""The one rule by which text gets a type, from all of its values; and escaped formulas.

A column is the first of these that fits every value: whole numbers, numbers, true and false, dates,
times. Otherwise it is text. 007 is no number, since it would not stay apart from 7.
"""

import contextlib
import datetime as dt
import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .arrow import text_array
from .zones import Offsets

# Among other text these are values like any other.
MISSING = ("", "NA", "N/A", "#N/A", "n/a", "NULL", "null")
_WHOLE = r"^(0|-?[1-9][0-9]*)$"
# A float would round a longer whole number, which is more likely a name.
_NUMBER = (
    r"(?i)^[-+]?((0|[1-9][0-9]*)?[.,][0-9]*(e[-+]?[0-9]+)?|(0|[1-9][0-9]{0,14})(e[-+]?[0-9]+)?"
    r"|inf|infinity|nan)$"
)
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
)
_LIKE_A_DATE = r"(\d\d?[-./]\d\d?[-./]|\d\d?[- ]\w+[- ]|\w+ \d\d?, )\d{4}|\d{4}/"
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"
# Text that starts with apostrophes gets one more, so that the escape can be undone.
_FORMULA = r"'*[-=+@\t\r]"


class Style(NamedTuple):
    """How values are written."""

    decimal: str = "."
    date_format: str | None = None
    missing: tuple[str, ...] = MISSING


class Reading(NamedTuple):
    kind: pa.DataType
    layout: str | None = None  # Of a time that is not in ISO 8601.

    def of(self, texts: pa.Array, style: Style) -> pa.Array:
        """Raises `ValueError` if a text does not spell a value."""
        if pa.types.is_string(self.kind):
            return texts
        if self == NUMBER and style == Style():
            with contextlib.suppress(ValueError):  # Most numbers need no tidying, which is slow.
                return texts.cast(self.kind)
        texts = present(texts, style)
        if pa.types.is_floating(self.kind) and style.decimal == ",":
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
        if self.layout and "%f" in self.layout:  # Arrow has no fractions of a second.
            times = [t and dt.datetime.strptime(t, self.layout) for t in texts.to_pylist()]
            return pa.array(times, self.kind)
        return (pc.strptime(texts, self.layout, "us") if self.layout else texts).cast(self.kind)


TEXT, WHOLE, NUMBER = Reading(pa.string()), Reading(pa.int64()), Reading(pa.float64())
_PATTERNS = {WHOLE: _WHOLE, NUMBER: _NUMBER, Reading(pa.bool_()): "(?i)^(true|false)$"}


def present(texts: pa.Array, style: Style) -> pa.Array:
    """Without spaces around them, and with null for the spellings of a missing value."""
    texts = pc.ascii_trim_whitespace(texts)
    is_missing = pc.is_in(texts, text_array(style.missing).cast(texts.type))
    return pc.if_else(is_missing, None, texts) if is_missing.true_count else texts


def _by_layout(layout: str) -> Reading:
    zone = "UTC" if "%z" in layout else None
    has_clock = re.search("%[HIMTRcz]", layout)
    layout = layout.replace("%H", "%I") if "%p" in layout else layout  # Or PM would be ignored.
    return Reading(pa.timestamp("us", zone) if has_clock else pa.date32(), layout)


def _readings_like(first: str, style: Style, times_only: bool) -> list[Reading]:
    """Those that are worth trying, by the look of one value."""
    found = [_by_layout(style.date_format)] if style.date_format and not first.isdigit() else []
    if (
        style.date_format
        and first.isdigit()
        and len(first) == len(f"{dt.date.max:{style.date_format}}")
    ):
        found = [_by_layout(style.date_format)]
    if re.match(_ISO, first):
        times = (pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns"))
        found += map(Reading, (pa.date32(), *times))
    elif not style.date_format and re.match(_LIKE_A_DATE, first):
        found += (_by_layout(date + clock) for date in _DATES for clock in _CLOCKS)
    return found + [
        one for one, form in _PATTERNS.items() if not times_only and re.match(form, first)
    ]


class Spellings:
    """What a column may be, from the values seen so far."""

    def __init__(self, style: Style, *, is_key: bool = False, times_only: bool = False) -> None:
        self._style, self._times_only, self._offsets = style, times_only, Offsets()
        self._fitting: list[Reading] | None = None
        self._keys: list[pa.Array] | None = [] if is_key else None

    @property
    def is_text(self) -> bool:
        return self._fitting == []

    def add(self, texts: pa.Array) -> None:
        if self.is_text:
            return
        if self._keys is not None:
            self._keys.append(texts := pc.unique(texts))
        if not len(texts := present(texts, self._style).drop_null()):
            return
        if self._fitting is None:
            self._fitting = _readings_like(texts[0].as_py(), self._style, self._times_only)
        self._fitting = [one for one in self._fitting if self._fits(one, texts)]

    def _fits(self, reading: Reading, texts: pa.Array) -> bool:
        form = _PATTERNS.get(reading)
        if form and not pc.all(pc.match_substring_regex(texts, form)).as_py():
            return False
        try:
            values = reading.of(texts, self._style)
        except ValueError:
            return False
        if getattr(reading.kind, "tz", None):
            self._offsets.add(texts, values)
        return True

    @property
    def layouts(self) -> list[str]:
        """Several, if the days and the months could be either way round."""
        return [one.layout for one in self._fitting or () if one.layout]

    @property
    def reading(self) -> Reading:
        if not self._fitting or len(self.layouts) > 1:
            return TEXT
        reading = self._fitting[0]
        if getattr(reading.kind, "tz", None):
            return reading._replace(kind=pa.timestamp(reading.kind.unit, self._offsets.zone))
        if self._keys and reading in _PATTERNS:  # As keys, 1.1 and 1.10 stay apart.
            keys = pc.unique(pa.concat_arrays(self._keys))
            if len(pc.unique(reading.of(keys, self._style))) < len(keys):
                return TEXT
        return reading


def reading_of_keys(parts: Sequence[pa.Array], style: Style) -> Reading:
    spellings = Spellings(style, is_key=True)
    for texts in parts:
        spellings.add(texts.cast(pa.string()))
    return spellings.reading


def without_formulas(texts: pa.Array) -> pa.Array:
    """With an apostrophe before each text that a spreadsheet would run. A number is no formula."""
    escaped = pc.replace_substring_regex(texts, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, escaped)


def with_formulas(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, f"^'({_FORMULA})", r"\1")
