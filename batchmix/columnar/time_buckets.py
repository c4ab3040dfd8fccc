"""The option `every`: times floored to the start of their bucket, on their own zone's clock."""

import re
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
            return months[0] > 0 and months[0] % months[1] == 0
        if (self.unit == "week") != (finer.unit == "week"):  # Weeks start on their own day.
            return _SECONDS["day"] % finer.seconds == 0 and self.unit == "week"
        return self.seconds % finer.seconds == 0


def is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(decoded_type(kind)) or pa.types.is_date(decoded_type(kind))


def floored(times: pa.Array, text: str | None) -> pa.Array:
    """Any other kind of column stays as it is. Weeks start on Monday."""
    if not (every := Every.of(text)) or not is_time(times.type):
        return times
    times = whole(times)
    if pa.types.is_date(times.type):
        return floored(times.cast(pa.timestamp("s")), text).cast(times.type, safe=False)
    if not times.type.tz:
        return pc.floor_temporal(times, *every)
    starts = pc.floor_temporal(pc.local_timestamp(times), *every).dictionary_encode()
    early, late = (
        pc.assume_timezone(
            starts.dictionary, times.type.tz, ambiguous=choice, nonexistent="latest"
        ).take(starts.indices)
        for choice in ("earliest", "latest")
    )
    # The hour that comes twice in autumn is two hours, but a longer bucket starts only once.
    return (
        early
        if every.seconds > _SECONDS["hour"]
        else pc.if_else(pc.less_equal(late, times), late, early)
    )
