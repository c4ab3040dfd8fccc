"""Tables as parquet, CSV, TSV or JSON Lines, by the ending of the output's name."""

import contextlib
import functools
import gzip
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..columnar.arrow import bytes_of, decoded_type, is_text, text_array, whole
from ..columnar.spelling import without_formulas
from .target import is_stream, writing

Writer = Callable[[Iterable[pa.Table], IO[bytes]], None]
_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 2**20, 2**25
_OTHER_FORMATS = (
    ".json",
    ".txt",
    ".xls",
    ".xlsx",
    ".arrow",
    ".feather",
    ".ipc",
    ".zip",
    ".zst",
    ".bz2",
)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        waiting.append(table)
        size += table.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for table in _row_groups(tables):
            if writer is None:
                # Floats seldom repeat, and looking for repeats is most of the cost of writing.
                repeating = [
                    f.name
                    for f in table.schema
                    if not pa.types.is_floating(f.type) and f.name != "summary_sketch"
                ]
                writer = stack.enter_context(
                    pq.ParquetWriter(file, table.schema, use_dictionary=repeating)
                )
            writer.write_table(table, _ROW_GROUP_ROWS)


def _write_csv(tables: Iterable[pa.Table], file: IO[bytes], separator: str) -> None:
    import pyarrow.csv

    for place, table in enumerate(tables):
        for field in table.schema:
            if pa.types.is_nested(decoded_type(field.type)):
                raise ValueError(
                    f"the column {field.name!r} is a {field.type}; write parquet or JSON Lines"
                )
        columns = [
            without_formulas(whole(c)) if is_text(decoded_type(c.type)) else whole(c)
            for c in table.columns
        ]
        names = without_formulas(text_array(tuple(table.column_names))).to_pylist()
        options = pyarrow.csv.WriteOptions(
            include_header=not place, delimiter=separator, batch_size=2**14
        )
        pyarrow.csv.write_csv(pa.table(columns, names), file, options)


def _for_json(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """DuckDB would move a time to its own zone."""
    return (
        whole(column).cast(pa.string())
        if getattr(decoded_type(column.type), "tz", None)
        else column
    )


def _write_json_lines(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    import duckdb

    no_network = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=dict(no_network)) as connection:
        for table in filter(len, tables):
            columns = {f"c{k}": _for_json(column) for k, column in enumerate(table.columns)}
            names = (name.replace("'", "''") for name in table.column_names)
            pairs = ", ".join(f"'{name}', c{k}" for k, name in enumerate(names))
            rows = connection.from_arrow(pa.table(columns))
            for lines in pa.table(rows.select(f"json_object({pairs})::VARCHAR || chr(10)"))[
                0
            ].chunks:
                if pc.any(pc.match_substring_regex(lines, "NaN|Infinity")).as_py():
                    lines = pa.array(map(_without_nan, lines.to_pylist()), lines.type)
                offsets, text = bytes_of(lines)
                file.write(text[offsets[0] : offsets[-1]].data)


def _without_nan(line: str) -> str:
    """JSON has no NaN or infinity, at any depth. Text is matched too, so that it is passed over."""
    return re.sub(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity', lambda found: found[1] or "null", line)


_WRITERS: dict[str, Writer] = {
    ".parquet": _write_parquet,
    ".csv": functools.partial(_write_csv, separator=","),
    ".tsv": functools.partial(_write_csv, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}


def writer_for(target: Path) -> Writer:
    """With no known ending, a file gets parquet and a pipe gets CSV."""
    ending = Path(target.name.lower().removesuffix(".gz")).suffix
    if ending in _OTHER_FORMATS or (
        target.suffix.lower() == ".gz" and ending not in _WRITERS.keys() - {".parquet"}
    ):
        raise ValueError(
            f"-o cannot write {target.name}; end it with .parquet, .csv, .tsv or .jsonl"
        )
    return _WRITERS.get(ending) or _WRITERS[".csv" if is_stream(target) else ".parquet"]


def write_tables(tables: Iterable[pa.Table], target: Path) -> None:
    """There must be at least one table, even if it is empty."""
    writer = writer_for(target)
    with writing(target) as file, contextlib.ExitStack() as stack:
        is_zipped = target.suffix.lower() == ".gz"
        writer(tables, stack.enter_context(gzip.GzipFile("", "wb", 3, file)) if is_zipped else file)  # type: ignore[arg-type]
