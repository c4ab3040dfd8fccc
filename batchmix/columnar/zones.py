"""Time zones, from the offsets that times were written with, or from another system's names."""

import re
import zoneinfo

import pyarrow as pa
import pyarrow.compute as pc

# Any zone with the same offsets has the same days, but these names are better known.
_WELL_KNOWN = (
    *("Europe/London", "Europe/Paris", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland"),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
)
# From java.time.ZoneId.SHORT_IDS, but for those that are names of zones already.
_JAVA_NAMES = dict(
    pair.split("=")
    for pair in """Z=UTC UT=UTC ACT=Australia/Darwin AET=Australia/Sydney ART=Africa/Cairo
    AGT=America/Argentina/Buenos_Aires AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka
    CAT=Africa/Harare CNT=America/St_Johns CST=America/Chicago CTT=Asia/Shanghai ECT=Europe/Paris
    EAT=Africa/Addis_Ababa IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo
    MIT=Pacific/Apia NET=Asia/Yerevan NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix
    PRT=America/Puerto_Rico PST=America/Los_Angeles SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh
    """.split()
)
_OFFSET = r"(?P<sign>[-+])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]{2})?$"


class Offsets:
    """For each day and offset, the first and the last time that had it."""

    def __init__(self) -> None:
        self._seen: set[tuple[int, int]] = set()  # Seconds since 1970, and minutes east.

    def add(self, texts: pa.Array, times: pa.Array) -> None:
        seconds = times.cast(pa.timestamp("s", "UTC"), safe=False).cast(pa.int64())
        ends = pc.utf8_slice_codeunits(texts, -6)
        table = pa.table({"end": ends, "day": pc.divide(seconds, 86_400), "at": seconds})
        days = table.group_by(["end", "day"], use_threads=False).aggregate(
            [("at", "min"), ("at", "max")]
        )
        offsets = pc.extract_regex(days["end"], _OFFSET).to_pylist()
        for found, *both in zip(
            offsets, days["at_min"].to_pylist(), days["at_max"].to_pylist(), strict=True
        ):
            sign, hours, minutes = found.values() if found else ("+", "0", "")
            self._seen.update(
                (at, int(f"{sign}1") * (60 * int(hours) + int(minutes or 0))) for at in both
            )

    @property
    def zone(self) -> str:
        """The one offset; or a zone that has them all at those times; or else UTC."""
        instants, minutes = zip(*sorted(self._seen), strict=True)
        if len(set(minutes)) == 1:
            hours, rest = divmod(abs(minutes[0]), 60)
            return f"{'-' if minutes[0] < 0 else '+'}{hours:02}:{rest:02}" if minutes[0] else "UTC"
        clocks = pa.array(
            [at + 60 * east for at, east in zip(instants, minutes, strict=True)], pa.timestamp("s")
        )
        times = pa.array(instants, pa.int64())
        for name in (
            *_WELL_KNOWN,
            *sorted(name for name in zoneinfo.available_timezones() if "/" in name),
        ):
            if pc.local_timestamp(times.view(pa.timestamp("s", name))).equals(clocks):
                return name
        return "UTC"


def arrow_zone(name: str) -> str:
    """From a zone as Java spells it, such as GMT+8, Z or PST."""
    if found := re.fullmatch(r"(?:GMT|UTC?)?([-+])([0-9]{1,2})(?::?([0-9]{2}))?(?::?00)?", name):
        return f"{found[1]}{int(found[2]):02}:{found[3] or '00'}"
    return _JAVA_NAMES.get(name, name)
