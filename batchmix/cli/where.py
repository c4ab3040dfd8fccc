"""`--where`: comparisons joined by `and` and `or`, as the `filter` option's tuples."""

import re
from typing import Any

from ..sources.filters.conditions import Unquoted

_QUOTED = r"""'[^']*'|"[^"]*\""""
_CONDITION = re.compile(
    rf"""\s*(?P<column>{_QUOTED}|[^\s<>=!'"()]+)\s*
    (?: (?P<listed>(?<=\s)(?:not\s+)?in)\s*[(\[] (?P<items>(?:{_QUOTED}|[^'")\]])+) [)\]]
      | (?P<operator>==|!=|<=|>=|=|<|>) \s* (?P<value>{_QUOTED}|[^\s<>=!'"()]+) )
    \s*(?:(?<=\s)(?P<joint>and|or)\s+(?=\S)|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_ITEM = re.compile(rf"{_QUOTED}|[^\s,]+")

_MOST_ALTERNATIVES = 1000
Alternatives = list[list[tuple[str, str, Any]]]


def _unquoted(text: str) -> str:
    return text[1:-1] if text[0] in "'\"" and len(text) > 1 else Unquoted(text)


def _parse(clause: str, flag: str) -> Alternatives:
    alternatives: Alternatives = [[]]
    position = 0
    while position < len(clause) or not position:
        if not (match := _CONDITION.match(clause, position)):
            example = "\"day >= 2026-01-01 and region in (eu, 'us east')\""
            raise ValueError(
                f"cannot read {flag} at {clause[position:]!r:.80}; write it like {example}"
            )
        value = (
            [*map(_unquoted, _ITEM.findall(match["items"]))]
            if match["listed"]
            else _unquoted(match["value"])
        )
        operator = match["operator"] or " ".join(match["listed"].lower().split())
        alternatives[-1].append((str(_unquoted(match["column"])), operator, value))
        if (match["joint"] or "").lower() == "or":
            alternatives.append([])
        position = match.end()
    return alternatives


def parse_where(clauses: list[str], flag: str = "--where") -> Alternatives:
    """All clauses must hold. Values stay text until the types of their columns are known."""
    combined: Alternatives = [[]]
    for clause in clauses:
        combined = [before + added for before in combined for added in _parse(clause, flag)]
        if len(combined) > _MOST_ALTERNATIVES:
            raise ValueError(
                f"{flag} has over {_MOST_ALTERNATIVES:,} alternatives; use `in` with a list"
            )
    return combined
