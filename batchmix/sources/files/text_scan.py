"""DuckDB's view of one text file as columns of text, and its errors in a user's terms."""

import codecs
import contextlib
import csv
import glob
import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import require_columns, suggestion
from ..source import Reader, Selection, batch_rows
from .listing import File, partition

NOT_A_NUMBER = "\x1f"
# Left to the sample, a late quote would be read as data and an early # as a comment.
_DIALECT = """header = true, quote = '"', escape = '"', comment = '', hive_partitioning = false"""
# Threads share a file by buffers, which by default would each hold sixteen of the longest lines.
_BUFFER_BYTES = 2**24
_SIZES = f"max_line_size = {_BUFFER_BYTES}, buffer_size = {_BUFFER_BYTES}"
_THREAD_BYTES, _COLUMN_BYTES = 4 * _BUFFER_BYTES, 2**19
_MOST_COLUMNS = 2**17
_WANTED = {"DOUBLE": "a number", "BIGINT": "a whole number", "BOOLEAN": "true or false"}


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def connected(
    in_order: bool = True, threads: int | None = None, columns: int = _MOST_COLUMNS
) -> Any:
    """A connection of its own, which never fetches an extension."""
    import duckdb

    threads = threads or pa.cpu_count()
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "preserve_insertion_order": in_order,
        "threads": threads,
        # It keeps what it has read until it reaches this limit, and then drops it.
        "memory_limit": f"{(threads + 1) * (_THREAD_BYTES + columns * _COLUMN_BYTES)}B",
        "temp_directory": "",
    }
    return duckdb.connect(config=settings).execute(
        "SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET streaming_buffer_size = '16MB'"
    )


def _cure(option: str, value: object) -> str:
    return f"pass {option}={value!r} (--{option.replace('_', '-')} {value})"


class TextScan:
    """Queries name the file `rows`."""

    def __init__(self, file: File, selection: Selection) -> None:
        self._file, self._options = file, selection.options
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self.is_json = bool(re.search(r"\.(jsonl|ndjson)(\.gz)?$", file.path, re.IGNORECASE))
        self.guessed: dict[str, str] = {}  # Each column's type, going by a sample.
        self._formats: dict[str, str | None] = {}
        self._settings, self._path = "", self._readable_path()
        with self._explained(), pa.input_stream(self._path) as content:
            is_blank = not content.read(4096).removeprefix(codecs.BOM_UTF8).strip()
        if not is_blank:
            (self._survey_json if self.is_json else self._survey_csv)(selection)

    def _readable_path(self) -> str:
        """DuckDB reads only local UTF-8 without extensions, so anything else is copied first."""
        file, encoding = self._file, self._options.encoding
        if file.system.type_name == "local" and not encoding:
            return file.path
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; try 'cp1252' or 'utf-16'") from None
        self._copy = tempfile.TemporaryDirectory(prefix="batchmix-")
        path = Path(self._copy.name, "rows")
        with (
            self._explained(),
            file.system.open_input_stream(file.path) as stream,
            path.open("wb") as copy,
        ):
            shutil.copyfileobj(
                pa.transcoding_input_stream(stream, encoding or "utf-8", "utf-8"), copy
            )
        return str(path)

    @property
    def _source(self) -> str:
        return literal(glob.escape(self._path))

    def _survey_csv(self, selection: Selection) -> None:
        options = self._options
        given = "" if options.skip_lines is None else f", skip = {int(options.skip_lines)}"
        if options.date_format:
            kind = "timestampformat" if re.search("%[HIM]", options.date_format) else "dateformat"
            given += f", {kind} = {literal(options.date_format)}"
        wanted = [name for name in selection.columns if name not in partition(self._file.path)]
        # A ragged line hides the separator. Passed over here, it is reported when it is read.
        for lenient in ("false", "true"):
            separator, skipped, columns, *formats = self.row(
                "SELECT Delimiter, SkipRows, Columns, DateFormat, TimestampFormat FROM "
                f"sniff_csv({self._source}, {_DIALECT}{given}, ignore_errors = {lenient})"
            )
            self.guessed = {column["name"]: _short(column["type"]) for column in columns}
            if not (absent := [name for name in wanted if name not in self.guessed]):
                break
        else:
            raise ValueError(
                f"no column {absent[0]!r} in {self._file.path}; "
                f"{suggestion(absent[0], self.guessed)} "
                f"(if lines stand above the header, {_cure('skip_lines', 2)} with their number)"
            )
        self._separator = separator[0]
        self._formats = dict(zip(("DATE", "TIMESTAMP"), formats, strict=True))
        # In batchmix's own output, an empty key is quoted and a null one is not.
        quoted_nulls = "n_missing" not in self.guessed
        self._settings = (
            f"{_DIALECT}, auto_detect = false, delim = {literal(separator)}, skip = {skipped}, "
            f"allow_quoted_nulls = {quoted_nulls}, {_SIZES}"
        )
        self._refuse_repeated_names(wanted)

    def _refuse_repeated_names(self, wanted: list[str]) -> None:
        """DuckDB renames a column that repeats another's name, in any case."""
        if any(f"{name.lower()}_1" in map(str.lower, self.guessed) for name in wanted):
            scan = self._scan().replace("header = true", "header = false")
            header = [str(name).strip() for name in self.row(f"FROM {scan} LIMIT 1")]
            require_columns(wanted, header, self._file.path)

    def _survey_json(self, selection: Selection) -> None:
        self._settings = "format = 'newline_delimited', hive_partitioning = false"
        for sample in (20_480, -1):  # A column may first appear late.
            scan = (
                f"read_json({self._source}, {self._settings}, "
                f"records = true, sample_size = {sample})"
            )
            with self._connection() as connection:
                described = connection.execute(f"DESCRIBE FROM {scan}").fetchall()
            self.guessed = {name: _short(kind) for name, kind, *_ in described}
            if self.guessed.keys() >= set(selection.columns) - partition(self._file.path).keys():
                break

    def _scan(self) -> str:
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in self.guessed)
        reader = "read_json" if self.is_json else "read_csv"
        return f"{reader}({self._source}, {self._settings}, columns = {{{columns}}})"

    @contextlib.contextmanager
    def _connection(self, in_order: bool = True) -> Iterator[Any]:
        # Until the columns are known, only a sample is read.
        threads, columns = self._options.thread_count, len(self.guessed) or _MOST_COLUMNS
        with self._explained(), connected(in_order, threads, columns) as connection:
            yield connection

    def _with_rows(self, query: str) -> str:
        return (
            f"WITH rows AS NOT MATERIALIZED (FROM {self._scan()}) {query}"
            if self._settings
            else query
        )

    def row(self, query: str) -> tuple[Any, ...]:
        with self._connection() as connection:
            return connection.execute(self._with_rows(query)).fetchone() or ()

    def batches(self, query: str, in_order: bool, columns: int) -> Reader:
        with self._connection(in_order) as connection:
            yield from connection.sql(self._with_rows(query)).to_arrow_reader(
                batch_rows(1, 16 * columns)
            )

    def has_years(self, name: str) -> bool:
        """DuckDB also takes 1-2-3 for a date."""
        column = identifier(name)
        first = self.row(f"SELECT {column} FROM rows WHERE {column} NOT IN ('', 'NA') LIMIT 1")
        return bool(self._options.date_format or (first and re.search("[0-9]{4}", first[0])))

    def time_format(self, name: str) -> str | None:
        """None for ISO 8601. Raises if the file does not say whether days or months come first."""
        layout = self._formats.get(self.guessed[name])
        if not layout or layout.startswith("%Y-%m-%d"):
            return None
        if not self._options.date_format and layout[:2] in ("%d", "%m") and layout[2] != ".":
            swapped, column = layout.translate(str.maketrans("dm", "md")), identifier(name)
            misfits = (
                f"{column} NOT IN ('', 'NA') AND try_strptime({column}, {literal(swapped)}) IS NULL"
            )
            if not self.row(f"SELECT 1 FROM rows WHERE {misfits} LIMIT 1"):
                raise ValueError(
                    f"in {self._file.path}, the dates in {name!r} could have the day or the month "
                    f"first; {_cure('date_format', layout)} or {swapped}"
                )
        return layout

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except (PermissionError, FileNotFoundError, MemoryError):
            raise
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            raise ValueError(f"cannot read {self._file.path}{self._reason(str(error))}") from None

    def _reason(self, message: str) -> str:
        if NOT_A_NUMBER in message:
            _, name, kind, text = message.split(NOT_A_NUMBER, 3)
            text, cure = text.splitlines()[0] if text else text, ""
            if kind == "DOUBLE" and re.fullmatch(
                r"\s*[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?\s*", text
            ):
                cure = f"; for decimal commas, {_cure('decimal', ',')}"
            elif kind not in _WANTED:
                cure = f"; {_cure('date_format', '%d/%m/%Y')} with the dates' layout"
            wanted = _WANTED.get(kind, "a time like the others")
            return (
                f", line {self._line_of(name, text)}: {name!r} holds {text!r:.60}, "
                f"which is not {wanted}{cure}"
            )
        if "detect the CSV parsing dialect" in message:
            return (
                ": it mixes kinds of line ending, has a stray quote, or is not in UTF-8; "
                f"save it again, or {_cure('encoding', 'utf-16')}"
            )
        if re.search("(?i)utf-?8|unicode|codec", message.partition("Possible")[0]):
            return (
                f": it is not in {self._options.encoding or 'UTF-8'}; "
                f"{_cure('encoding', 'cp1252')}, or utf-16"
            )
        if "state machine" in message:
            return ": it has a stray quote, or mixes kinds of line ending; save it again"
        lines = re.split(r"\n\s*(?:Possible|LINE \d)", message)[0].splitlines()
        return ": " + "; ".join(filter(None, lines)).partition("Error: ")[2][:300] or message[:300]

    def _line_of(self, name: str, text: str) -> int | str:
        """DuckDB counts rows, but people look for lines."""
        place = list(self.guessed).index(name)
        with io.TextIOWrapper(
            pa.input_stream(self._path), "utf-8-sig", "replace", newline=""
        ) as lines:
            if self.is_json:
                found = (
                    k
                    for k, line in enumerate(lines, 1)
                    if line.strip() and _json_text(json.loads(line).get(name)) == text
                )
                return next(found, "?")
            rows = csv.reader(lines, delimiter=self._separator)
            with contextlib.suppress(csv.Error):
                for row in rows:
                    if row[place : place + 1] and row[place].partition("\n")[0] == text:
                        return rows.line_num
        return "?"


def _short(kind: str) -> str:
    return "TIMESTAMPTZ" if kind == "TIMESTAMP WITH TIME ZONE" else kind


def _json_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
