"""Messages that name a cause and a cure."""

import collections
import difflib
import itertools
import sys
import traceback
import warnings
from collections.abc import Collection, Iterable, Sequence

_MOST_NAMES_LISTED = 12


def suggestion(name: object, known: Collection[str]) -> str:
    """The closest known name, or else the first of them."""
    by_lower_case = {str(other).lower(): other for other in known}
    if closest := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[closest[0]]!r}?"
    if not known:
        return "it has no columns"
    listed = ", ".join(map(repr, list(known)[:_MOST_NAMES_LISTED]))
    return f"choose from {listed}{', ...' if len(known) > _MOST_NAMES_LISTED else ''}"


def require_columns(wanted: Iterable[str], present: Sequence[str], place: str = "the data") -> None:
    counts = collections.Counter(present)
    for name in wanted:
        if name not in counts:
            raise ValueError(f"no column {name!r} in {place}; {suggestion(name, present)}")
        if counts[name] > 1:
            raise ValueError(f"{place} has several columns named {name!r}; rename all but one")


def warn(message: str) -> None:
    """Warn at the first line outside batchmix, which is the caller's."""
    frames = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    inside = itertools.takewhile(lambda name: name.partition(".")[0] == __package__, frames)
    warnings.warn(message, stacklevel=len(list(inside)) + 1)
