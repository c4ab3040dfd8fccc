"""A CSV or TSV file, as columns of text. Every row is read, or the call fails with its line."""

import collections
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import require_columns, suggestion
from ..source import Reader, Selection
from .listing import File, path_columns
from .text import LONGEST_LINE, TextPart, cure

_SEPARATORS = ",\t;| "
# Arrow reads many blocks ahead, so they are large only for a file with long lines.
_BLOCK_SIZE, _SMALL_FILE = 2**20, 2**16
_SAMPLED_ROWS = 20
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


class _MayBeBlankError(Exception):
    """Only the other columns can tell."""


class DelimitedPart(TextPart):
    def __init__(self, file: File, selection: Selection) -> None:
        super().__init__(file, selection)
        options = selection.options
        wanted = [name for name in selection.columns if name not in path_columns(file)]
        with self.explained(), self.lines() as lines:
            self._skipped, self._separator = options.skip_lines or 0, ""
            for line in (rest := itertools.islice(lines, self._skipped, None)):
                if stated := re.fullmatch(r'"?sep=(.)"?[\r\n]*', line):  # As Excel writes it.
                    self._separator = stated[1]
                elif line.strip():
                    break
                self._skipped += 1
            else:
                line = ""
            self._separator = self._separator or self._separator_of(line, wanted)
            rows = csv.reader(itertools.chain([line], rest), delimiter=self._separator)
            written = options.columns or next(rows)
            header = [name.strip() for name in written]
            self._is_padded = {name[:1] for name in written[1:]} == {" "}  # As in "a, b, c".
            self._skipped += rows.line_num
            sample = list(itertools.islice(filter(None, rows), _SAMPLED_ROWS))
        if sample and {len(row) for row in sample} == {len(header) + 1} and not options.columns:
            # Each row ends with a separator; or starts with its name, as R writes it.
            if not any(row[-1] for row in sample):
                header.append("")
            elif line.startswith('"'):
                header.insert(0, "")
        if header and (absent := [name for name in wanted if name not in header]):
            raise ValueError(
                f"no column {absent[0]!r} in {file.path}; {suggestion(absent[0], header)} "
                f"(if lines stand above the header, {cure('skip_lines', 2)} with their number; "
                "if there is no header, name the columns with --columns)"
            )
        require_columns(wanted if header else (), header, file.path)
        self.is_empty, self.is_result = not sample, "n_missing" in header
        self.schema = pa.schema((name, pa.string()) for name in _distinct(header))

    def _separator_of(self, line: str, wanted: list[str]) -> str:
        """The one that shows the wanted columns, and then the most."""

        def worth(separator: str) -> tuple[int, int]:
            cells = next(csv.reader([line], delimiter=separator), [])
            found = set(wanted).intersection(map(str.strip, cells))
            return len(found), len(cells) if separator != " " or self._options.columns else 0

        if names := self._options.columns:
            return min(_SEPARATORS, key=lambda separator: abs(worth(separator)[1] - len(names)))
        best = max(_SEPARATORS, key=worth)
        return ";" if worth(best)[1] == 1 and self._options.decimal == "," else best

    def read(self, piece: int, names: Sequence[str], use_threads: bool) -> Reader:
        # A stray quote can swallow the rest of any file, or some lines of one that needs no quotes.
        every = self.schema.names
        read = every if self._separator == "\t" else [*dict.fromkeys([*names, every[0], every[-1]])]
        done, size = 0, _BLOCK_SIZE
        with self.explained():
            while True:
                try:
                    to_skip = done
                    for batch in self._batches(read, size):
                        done += len(rest := batch.slice(min(to_skip, len(batch))))
                        to_skip -= len(batch) - len(rest)
                        yield rest.select(names)
                    return
                except _MayBeBlankError:
                    read = every
                except pa.ArrowInvalid as error:
                    if "columns, got" in str(error):
                        raise self._ragged() from None
                    if size == LONGEST_LINE or not re.search("straddl|skip", str(error)):
                        raise
                    size = LONGEST_LINE

    def _opened(self) -> pa.NativeFile:
        """A small file is parsed from memory, since Arrow would wait for a thread to read it."""
        with self.bytes() as stream:
            head = stream.read_buffer(_SMALL_FILE)
            return self.bytes() if stream.read(1) else pa.BufferReader(head)

    def _batches(self, read: Sequence[str], block_size: int) -> Iterator[pa.RecordBatch]:
        every, last = self.schema.names, ""
        with self._opened() as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=block_size,
                    skip_rows=self._skipped,
                    column_names=every,
                    encoding=self.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(" \t,;") else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=read,
                    column_types=dict.fromkeys(read, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    # In batchmix's own output, an empty key is quoted and a null one is not.
                    quoted_strings_can_be_null=not self.is_result,
                ),
            ):
                if self._separator == "\t":
                    self._refuse_swallowed_rows(batch)
                last = (batch[every[-1]][-1].as_py() or "") if len(batch) else last
                if len(every) > 1 and all(column.null_count for column in batch.columns):
                    # Spreadsheets save blank rows as bare separators.
                    is_filled = pc.is_valid(pc.coalesce(*batch.columns))
                    if is_filled.false_count and len(read) < len(every):
                        raise _MayBeBlankError
                    batch = batch.filter(is_filled)
                yield _unpadded(batch) if self._is_padded else batch
        if last.count("\n") > 1 and last.endswith("\n"):
            raise self._stray_quote(last)

    def _refuse_swallowed_rows(self, batch: pa.RecordBatch) -> None:
        for column in batch.columns:
            if (text := column.buffers()[2]) and b"\t" in text.to_pybytes():
                spans = pc.match_substring(column, "\n")
                swallows = pc.greater_equal(pc.count_substring(column, "\t"), len(batch.schema) - 1)
                for cell in column.filter(pc.and_(spans, swallows))[:1].to_pylist():
                    raise self._stray_quote(cell)

    def _stray_quote(self, cell: str) -> ValueError:
        line = self._line_where(lambda row: cell in row)
        return ValueError(f"line {line}: a stray quote joins several rows; remove it, or double it")

    def _ragged(self) -> ValueError:
        count = len(self.schema)
        line = self._line_where(lambda row: len(row) != count and bool("".join(row).strip()))
        return ValueError(f"line {line} does not have the {count} columns of the header")

    def line_of(self, name: str, text: str) -> int | str:
        place = self.schema.names.index(name)
        return self._line_where(lambda row: row[place : place + 1] == [text])

    def _line_where(self, is_it: Callable[[list[str]], bool]) -> int | str:
        with self.lines() as lines:
            rest = itertools.islice(lines, self._skipped, None)
            rows, before = csv.reader(rest, delimiter=self._separator), 0
            for row in rows:
                if is_it(row):
                    return self._skipped + before + 1
                before = rows.line_num
        return "?"


def _unpadded(batch: pa.RecordBatch) -> pa.RecordBatch:
    trimmed = (pc.ascii_ltrim(column, " ") for column in batch.columns)
    return pa.record_batch([pc.if_else(pc.equal(c, ""), None, c) for c in trimmed], batch.schema)


def _distinct(header: list[str]) -> Iterator[str]:
    seen = collections.Counter[str]()
    for place, name in enumerate(header):
        yield f"{name}_{seen[name]}" if name and seen[name] else name or f"column{place}"
        seen[name] += 1
