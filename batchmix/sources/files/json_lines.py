"""A JSON Lines file. Its values have types of their own, but its times are text."""

import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.json

from ..source import Reader, Selection, conformed, union_schema
from .listing import File
from .text import TextPart

_CHUNK_CHARACTERS = 2**23


class JsonLinesPart(TextPart):
    times_only = True

    def __init__(self, file: File, selection: Selection) -> None:
        super().__init__(file, selection)
        with self.explained():  # A field may first appear on any line.
            schemas = [table.schema for table in self._tables()]
            self.schema, self.is_empty = union_schema(schemas), not schemas
        self.is_result = "n_missing" in self.schema.names

    def _tables(self) -> Iterator[pa.Table]:
        line = 1
        with self.lines() as lines:
            while text := lines.read(_CHUNK_CHARACTERS) + lines.readline():
                if not text.isspace():
                    yield _parsed(text, line)
                line += text.count("\n")

    def read(self, piece: int, names: Sequence[str], use_threads: bool) -> Reader:
        schema = pa.schema(map(self.schema.field, names))
        with self.explained():
            for batch in (batch for table in self._tables() for batch in table.to_batches()):
                yield conformed(
                    dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch), schema
                )

    def line_of(self, name: str, text: str) -> int | str:
        with self.lines() as lines:
            rows = ((k, json.loads(line)) for k, line in enumerate(lines, 1) if line.strip())
            return next((k for k, row in rows if _as_text(row.get(name)) == text), "?")


def _parsed(text: str, first_line: int) -> pa.Table:
    content = text.encode()

    def parse(*fields: tuple[str, pa.DataType]) -> pa.Table:
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
        return pyarrow.json.read_json(
            io.BytesIO(content), whole, pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields))
        )

    try:
        table = parse()
    except pa.ArrowInvalid:
        return _line_by_line(text, first_line)
    # Arrow takes some text for times, and drops their offsets.
    times = [(f.name, pa.string()) for f in table.schema if pa.types.is_timestamp(f.type)]
    return parse(*times).select(table.column_names) if times else table


def _line_by_line(text: str, first_line: int) -> pa.Table:
    """To name a bad line; or, where a field mixes kinds of value, to make it text."""
    rows = []
    for number, line in enumerate(text.split("\n"), first_line):
        try:
            rows += [{**json.loads(line)}] if line.strip() else []
        except (ValueError, TypeError):
            raise ValueError(f"line {number} is not a JSON object") from None
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: _column([row.get(name) for row in rows]) for name in names})


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array(map(_as_text, values), pa.string())


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
