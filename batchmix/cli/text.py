"""Tables and messages for a terminal."""

import os
import re
from collections.abc import Mapping, Sequence

_LONGEST_CELL, _ENDS = 36, 12


def printable(text: str) -> str:
    """With control characters spelled out, so that data cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
    return "-" if value is None else printable(str(value))


def _shortened(cells: list[str]) -> list[str]:
    """Long cells lose their middles, but keep enough to tell them apart."""
    distinct, shortened = sorted(set(cells)), {}
    for place, cell in enumerate(distinct):
        near = distinct[max(place - 1, 0) : place] + distinct[place + 1 : place + 2]
        parts = (len(os.path.commonprefix([cell, other])) for other in near)
        kept = {*range(_ENDS), *range(len(cell) - _ENDS, len(cell))}
        kept.update(k for part in parts for k in range(part - _ENDS // 2, part + _ENDS // 2))
        marked = "".join(c if k in kept else "\0" for k, c in enumerate(cell))
        shortened[cell] = cell if len(cell) <= _LONGEST_CELL else re.sub("\0+", "...", marked)
    return [shortened[cell] for cell in cells]


def aligned(columns: Mapping[str, Sequence[object]]) -> str:
    """Text to the left and numbers to the right, under their names."""
    padded = []
    for name, values in columns.items():
        cells = [_cell(name), *_shortened([*map(_cell, values)])]
        pad = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        padded.append([pad(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))
