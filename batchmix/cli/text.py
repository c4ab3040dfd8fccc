"""Tables and messages for a terminal."""

from collections.abc import Mapping, Sequence

_LONGEST_CELL = 32


def printable(text: str) -> str:
    """With control characters spelled out, so that data cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
    text = "-" if value is None else printable(str(value))
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."


def aligned(columns: Mapping[str, Sequence[object]]) -> str:
    """Text to the left and numbers to the right, under their names."""
    padded = []
    for name, values in columns.items():
        cells = [_cell(name), *map(_cell, values)]
        pad = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        padded.append([pad(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))
