"""The option `every`: times floored to the start of their bucket, on their own zone's clock."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .arrow import decoded_type, whole

_UNITS = {
    "s": "second",
    "m": "minute",
    "h": "hour",
    "d": "day",
    "w": "week",
    "mo": "month",
    "y": "year",
}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_MONTHS = {"month": 1, "year": 12}
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LAST_KNOWN_DAY, _CYCLE_DAYS = 24_472, 10_227  # 2037-01-01, and 28 years.
EXAMPLES = "'15m', '1h', '1d', '1w' or '1mo'"


class Every(NamedTuple):
    multiple: int
    unit: str

    @classmethod
    def of(cls, text: object) -> "Every | None":
        match = isinstance(text, str) and re.fullmatch(r"([1-9][0-9]{0,3})(s|m|h|d|w|mo|y)", text)
        return cls(int(match[1]), _UNITS[match[2]]) if match else None

    @property
    def seconds(self) -> int:
        """Or, for months and years, those of the day that they are made of."""
        return self.multiple * _SECONDS[self.unit] if self.unit in _SECONDS else _SECONDS["day"]

    def is_made_of(self, finer: "Every") -> bool:
        """Whether each of the finer buckets lies within one of these."""
        if finer.unit in _MONTHS:
            months = [one.multiple * _MONTHS.get(one.unit, 0) for one in (self, finer)]
            # Arrow counts months from 1970, but years from 0.
            starts = [12 * (-1970 % one.multiple) * (one.unit == "year") for one in (self, finer)]
            return (
                months[0] > 0 and months[0] % months[1] == 0 == (starts[0] - starts[1]) % months[1]
            )
        if (self.unit == "week") != (finer.unit == "week"):  # Weeks start on their own day.
            return _SECONDS["day"] % finer.seconds == 0 and self.unit == "week"
        return self.seconds % finer.seconds == 0


def is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(decoded_type(kind)) or pa.types.is_date(decoded_type(kind))


def _in_known_years(convert: Callable[[pa.Array], pa.Array], times: pa.Array) -> pa.Array:
    """Arrow knows no summer time after 2037, but until 2100 the calendar repeats every 28 years."""
    per_day, ticks = _SECONDS["day"] * TICKS[times.type.unit], times.view(pa.int64())
    if (pc.max(ticks).as_py() or 0) < _LAST_KNOWN_DAY * per_day:
        return convert(times)
    cycles = pc.divide(
        pc.subtract(pc.divide(ticks, per_day), _LAST_KNOWN_DAY - _CYCLE_DAYS), _CYCLE_DAYS
    )
    shift = pc.multiply(pc.max_element_wise(cycles, 0), _CYCLE_DAYS * per_day).view(
        pa.duration(times.type.unit)
    )
    return pc.add(convert(pc.subtract(times, shift)), shift)


def are_bucket_starts(times: pa.Array, text: str | None) -> bool:
    return floored(times, text).equals(times)


def floored(times: pa.Array, text: str | None) -> pa.Array:
    """Any other kind of column stays as it is. Weeks start on Monday."""
    if not (every := Every.of(text)) or not is_time(times.type):
        return times
    times = whole(times)
    if pa.types.is_date(times.type):
        return floored(times.cast(pa.timestamp("s")), text).cast(times.type, safe=False)
    if not times.type.tz:
        return pc.floor_temporal(times, *every)
    starts = pc.floor_temporal(
        _in_known_years(pc.local_timestamp, times), *every
    ).dictionary_encode()
    early, late = (
        _in_known_years(
            functools.partial(
                pc.assume_timezone, timezone=times.type.tz, ambiguous=choice, nonexistent="latest"
            ),
            starts.dictionary,
        ).take(starts.indices)
        for choice in ("earliest", "latest")
    )
    # The hour that comes twice in autumn is two hours, but a longer bucket starts only once.
    return (
        early
        if every.seconds > _SECONDS["hour"]
        else pc.if_else(pc.less_equal(late, times), late, early)
    )
