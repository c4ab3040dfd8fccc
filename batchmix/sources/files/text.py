"""A CSV, TSV or JSON Lines file, which DuckDB reads as text and batchmix then gives its types.

DuckDB guesses types from a sample, so a late 007 would join 7. Its guesses serve only for times.
"""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from batchmix_kernels.model.columns import TABLE

from ...columnar.spelling import ESCAPED_FORMULA
from ..filters import Filter, named_by
from ..source import Reader, Selection
from .listing import File
from .text_scan import NOT_A_NUMBER, TextScan, identifier, literal

_TYPES = {
    "VARCHAR": pa.string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
}
_RESULT_TYPES = {c.name: {float: "DOUBLE", int: "BIGINT", str: "VARCHAR"}[c.kind] for c in TABLE}


def _present(name: str) -> str:
    """A column with null for the spellings of a missing number or time."""
    column = identifier(name)
    return f"CASE WHEN trim({column}) NOT IN ('', 'NA') THEN {column} END"


class TextPart:
    def __init__(self, file: File, selection: Selection) -> None:
        self.file, self._options = file, selection.options
        self._scan = scan = TextScan(file, selection)
        self.is_empty, self._in_order = not scan.guessed, selection.others
        # Fits and summaries have numbers of known types, and may have had formulas escaped.
        self._is_result = "n_missing" in scan.guessed and selection.others
        types = dict.fromkeys(scan.guessed, "VARCHAR")
        known = {name: kind for name in types if (kind := self._known_type(name, selection))}
        rest = [name for name in types if name not in known]
        # Rows that are handed on, or tested by an expression, need their types in advance.
        typed_now = (
            selection.others or selection.typed or isinstance(selection.filter, pc.Expression)
        )
        self._types = types | known | (self._types_by_spelling(rest) if typed_now else {})
        self.untyped = () if typed_now else rest
        self.schema = pa.schema((name, _TYPES[kind]) for name, kind in self._types.items())

    def _known_type(self, name: str, selection: Selection) -> str | None:
        guess, scan = self._scan.guessed[name], self._scan
        if self._is_result and name.startswith("summary_"):
            return (
                "DOUBLE"
                if re.match(r"summary_(sum|shift|cofactor)", name)
                else "BIGINT"
                if guess == "BIGINT"
                else "VARCHAR"
            )
        if (
            self._is_result
            and name in _RESULT_TYPES
            and list(scan.guessed).index(name) >= list(scan.guessed).index("n_missing") - 1
        ):
            return (
                "DOUBLE"
                if guess == "DOUBLE" and _RESULT_TYPES[name] == "BIGINT"
                else _RESULT_TYPES[name]
            )
        if name in selection.numbers:
            return "DOUBLE"
        is_used = name in selection.columns or name in named_by(selection.filter) or self._is_result
        if guess in ("DATE", "TIMESTAMP", "TIMESTAMPTZ") and is_used:
            is_plain_date = guess == "DATE" and not scan.time_format(name)
            return (
                None
                if (is_plain_date and not self._options.every) or not scan.has_years(name)
                else guess
            )
        return guess if scan.is_json and guess in ("VARCHAR", "DOUBLE", "BOOLEAN") else None

    def _types_by_spelling(self, names: Sequence[str]) -> dict[str, str]:
        """By one pass over the file: the first type in which every value prints back unchanged."""
        if not names:
            return {}
        text, columns = _present("text"), ", ".join(map(identifier, names))
        cases = " ".join(
            f"WHEN bool_and(CASE WHEN {text} IS NOT NULL THEN text "
            f"IS NOT DISTINCT FROM TRY_CAST(text AS {kind})::VARCHAR END) THEN '{kind}'"
            for kind in ("BIGINT", "DATE", "DOUBLE")
        )
        # As one long column, since thousands of aggregates take minutes to plan.
        places = f"unnest(range({len(names)})) AS place"
        cells = f"SELECT unnest([{columns}]) AS text, {places} FROM rows"
        kinds = f"SELECT place, CASE {cases} ELSE 'VARCHAR' END AS kind FROM ({cells}) GROUP BY 1"
        (found,) = self._scan.row(f"SELECT list(kind ORDER BY place) FROM ({kinds})")
        return dict(zip(names, found or (), strict=False))

    def _typed(self, name: str) -> str:
        column, kind = identifier(name), self._types[name]
        if kind == "VARCHAR":
            return (
                f"regexp_replace({column}, {literal(ESCAPED_FORMULA)}, '\\1')"
                if self._is_result and not self._scan.is_json
                else column
            )
        if kind == "DOUBLE" and self._options.decimal == ",":
            parsed = f"TRY_CAST(translate({column}, ',.', '.?') AS DOUBLE)"
        elif kind in ("DATE", "TIMESTAMP") and (layout := self._scan.time_format(name)):
            parsed = f"try_strptime({column}, {literal(layout)})::{kind}"
        else:
            parsed = f"TRY_CAST({column} AS {kind})"
        failure = (
            f"error({literal(NOT_A_NUMBER + name + NOT_A_NUMBER + kind + NOT_A_NUMBER)} "
            f"|| {column})"
        )
        return f"coalesce({parsed}, CASE WHEN {_present(name)} IS NOT NULL THEN {failure} END)"

    def pieces(self, bound: Filter | None, schema: pa.Schema) -> dict[int, int | None]:
        return {0: None}

    def read(self, piece: int, names: Sequence[str], use_threads: bool) -> Reader:
        columns = ", ".join(f"{self._typed(name)} AS c{k}" for k, name in enumerate(names))
        # Spreadsheets save empty rows as bare separators.
        filled = (
            " OR ".join(f"{identifier(n)} IS NOT NULL" for n in names) if len(names) > 1 else "true"
        )
        for batch in self._scan.batches(
            f"SELECT {columns} FROM rows WHERE {filled}", self._in_order, len(names)
        ):
            yield batch.rename_columns(list(names))
