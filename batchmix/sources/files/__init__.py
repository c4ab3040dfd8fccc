"""Files as a source: which to read, the one schema that they add up to, and their pieces.

`pyarrow.dataset` is not used to read, because it would take the first file's schema for all.
"""

import contextlib
import functools
import itertools
import re
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from ...columnar.arrow import is_text, repeated, workable_type
from ...errors import require_columns
from .. import filters
from ..filters import Filter, skipping
from ..source import Reader, Selection, Source, conformed, still_untyped, union_schema
from . import hive
from .delimited import DelimitedPart
from .ipc import IpcPart
from .json_lines import JsonLinesPart
from .listing import FILENAME, File, PathLike, list_files, path_columns
from .parquet import ParquetPart
from .part import Part
from .text import TextPart
from .text_types import Types, typed, types_of

Format = Callable[[File, Selection], Part]
_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("csv", "tsv", "tab", "txt"), DelimitedPart),
    **dict.fromkeys(("jsonl", "ndjson"), JsonLinesPart),
    **dict.fromkeys(("arrow", "arrows", "feather", "ipc"), IpcPart),
}
_ENDING = re.compile(r"\.([a-z]+?)(\.(gz|bz2|zst|lz4))?$")


def _format_of(file: File, selection: Selection) -> Format:
    """Any other name is taken for parquet, which is often written with no ending."""
    found = _ENDING.search(file.path.lower())
    ending = selection.options.format or (found[1] if found else "")
    if ending in ("json", "xls", "xlsx"):
        raise ValueError(
            f"{file.path} has no known format; save it as .csv, .tsv, .jsonl or .parquet, "
            "or say which it is with format (--format)"
        )
    return _FORMATS.get(ending, ParquetPart)


class Piece(NamedTuple):
    part: Part
    number: int
    rows: int | None


Share = list[tuple[File, dict[int, int | None]]]  # Pieces as they travel: rows by number.


def shares(pieces: Sequence[Piece], count: int) -> list[Share]:
    """At most so many runs of pieces, with about as many rows in each."""
    ends = list(itertools.accumulate(piece.rows or 1 for piece in pieces))
    runs: dict[int, list[Piece]] = {}
    for piece, end in zip(pieces, ends, strict=True):
        middle = end - (piece.rows or 1) / 2
        runs.setdefault(int(middle * count / ends[-1]), []).append(piece)
    return [
        [
            (part.file, {piece.number: piece.rows for piece in own})
            for part, own in itertools.groupby(run, lambda piece: piece.part)
        ]
        for run in runs.values()
    ]


@dataclass(frozen=True)
class Scan:
    """How to read any of the pieces. It can be sent to a cluster's tasks."""

    selection: Selection
    schema: pa.Schema  # Of what is read.
    kept: Sequence[str]
    bound: Filter | None
    types: Types  # Of the columns of any text files.
    untyped: Collection[str]
    spellings: Mapping[str, Collection[str]]
    # Spark and Dask serve a plan that they have seen from memory, whatever the files now hold.
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def source(self, pieces: Sequence[Piece]) -> Source:
        # A filter's columns are read with every set, and a text file would be parsed for each.
        is_apart = not (
            (self.bound and set(self.bound.columns).intersection(self.selection.separable))
            or any(isinstance(piece.part, TextPart) for piece in pieces)
        )
        sets = self.selection.column_sets(self.schema.names) if is_apart else [self.schema.names]
        schemas = [pa.schema(map(self.schema.field, names)) for names in sets]
        # With too few pieces to go round, Arrow's threads share out the columns.
        use_threads = len(pieces) * len(sets) < self.selection.options.thread_count
        sizes = [piece.rows for piece in pieces]
        return Source(
            pa.schema(map(self.schema.field, self.kept)),
            lambda: (
                self._read(piece, schema, use_threads) for schema in schemas for piece in pieces
            ),
            None if None in sizes else sum(filter(None, sizes)) * len(sets),
            untyped=self.untyped,
            spellings=self.spellings,
        )

    def reopened(self, share: Share) -> Source:
        pieces = []
        for file, wanted in share:
            part = _format_of(file, self.selection)(file, self.selection)
            if not wanted.items() <= part.pieces(None, self.schema).items():
                raise ValueError(f"{file.path} changed while it was being read")
            pieces += [Piece(part, *piece) for piece in wanted.items()]
        return self.source(pieces)

    def _read(self, piece: Piece, schema: pa.Schema, use_threads: bool) -> Reader:
        part = piece.part
        own = {name for name in schema.names if part.schema.get_field_index(name) >= 0}
        stored = [name for name in schema.names if name in own] or part.schema.names[:1]
        in_path = {
            n: text
            for n, text in path_columns(part.file).items()
            if n in schema.names and n not in own
        }
        for batch in part.read(piece.number, stored, use_threads):
            if isinstance(part, TextPart):
                batch = typed(batch, part, self.types, self.selection.options)
            if in_path or batch.schema != schema:
                batch = self._completed(batch, in_path, schema, part.file.path)
            yield self.bound.keep(batch, self.kept) if self.bound else batch

    def _completed(
        self, batch: pa.RecordBatch, in_path: Mapping[str, str | None], schema: pa.Schema, path: str
    ) -> pa.RecordBatch:
        try:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name, text in in_path.items():
                value = hive.value(text, workable_type(schema.field(name).type))
                columns[name] = repeated(value, len(batch))
            return conformed(columns, len(batch), schema, self.selection.numbers)
        except ValueError as error:
            raise ValueError(f"in {path}, {error}") from None


def open_files(paths: PathLike | Sequence[PathLike], selection: Selection) -> Source:
    scan, pieces = survey(paths, selection)
    return scan.source(pieces)


def column_names(paths: PathLike | Sequence[PathLike], selection: Selection) -> list[str]:
    return _sample(
        list_files(paths), lambda file: _format_of(file, selection)(file, selection)
    ).schema.names


def _sample(files: Sequence[File], opened: Callable[[File], Part]) -> Part:
    """The first file with rows. A bad file is passed over, since a filter may skip it."""
    part = None
    for file in files:
        with contextlib.suppress(ValueError):
            if not (part := opened(file)).is_empty:
                break
    return part or opened(files[0])


def _require_one_format(files: Sequence[File], selection: Selection) -> None:
    """A stray export in a folder of parquet is not more rows."""
    first: dict[str, File] = {}
    for file in files:
        other = first.setdefault(file.root, file)
        if _format_of(file, selection) is not _format_of(other, selection):
            raise ValueError(
                f"{other.path} and {file.path} differ in format; give a pattern for one kind"
            )


def survey(paths: PathLike | Sequence[PathLike], selection: Selection) -> tuple[Scan, list[Piece]]:
    files, known = list_files(paths), dict[str, Part]()

    def opened(file: File) -> Part:
        if file.path not in known:
            known[file.path] = _format_of(file, selection)(file, selection)
        return known[file.path]

    _require_one_format(every_file := files, selection)
    sample, spellings = _sample(files, opened).schema, hive.spellings_of(files)
    in_paths = hive.schema_of(spellings)
    offered = pa.schema([*sample, *(one for one in in_paths if one.name not in sample.names)])

    @functools.cache
    def typed_schema() -> pa.Schema:
        """An expression shows which columns it needs only against their types."""
        if not isinstance(part := _sample(files, opened), TextPart):
            return offered
        own = types_of([part], sample.names, (), selection._replace(typed=True)).schema_of(part)
        return pa.schema([*own, *list(offered)[len(own) :]])

    tested = filters.columns_of(selection.filter, offered.names, typed_schema)
    if tested_paths := [name for name in tested if name not in sample.names]:
        sure = typed_schema() if set(tested) - set(tested_paths) else offered
        bound = filters.bind(selection.filter, sure, tested)
        assert bound
        texts = (path_columns(file).items() for file in files)
        values = [
            {n: hive.value(t, offered.field(n).type)[0] for n, t in one if n in tested_paths}
            for one in texts
        ]
        files = [files[index] for index in skipping.partitions(bound, sure, values)]

    parts = [part for part in map(opened, files) if not part.is_empty]
    schemas = [schema for schema, _ in itertools.groupby(part.schema for part in parts)] or [sample]
    stored = dict.fromkeys(name for schema in schemas for name in schema.names)
    in_folders = [name for name in in_paths.names if name != FILENAME or name in selection.columns]
    require_columns(selection.columns, list(dict.fromkeys([*stored, *in_folders])))
    for part in parts:
        names = part.schema.names
        names += [name for name in path_columns(part.file) if name not in names]
        require_columns([*selection.columns, *tested], names, part.file.path)

    kept = selection.among(
        [*stored, *hive.names_below_root(files), *(n for n in selection.asked if n in spellings)]
    )
    needed = dict.fromkeys([*kept, *tested])
    described = parts or [_sample(files or every_file, opened)]  # With no rows, for their types.
    types = Types({}, ())
    if texts_read := [part for part in described if isinstance(part, TextPart)]:
        types = types_of(texts_read, list(needed), tested, selection)
        schemas = [types.schema_of(p) if isinstance(p, TextPart) else p.schema for p in described]
    joint = union_schema([pa.schema(f for f in schema if f.name in needed) for schema in schemas])
    schema = pa.schema((joint if name in stored else in_paths).field(name) for name in needed)
    bound = filters.bind(selection.filter, schema, tested)
    each = (types.untyped if isinstance(part, TextPart) else () for part in parts)
    untyped = still_untyped(zip(schemas, each, strict=False)) if types.untyped else ()
    text_partitions = {
        n: texts
        for n, texts in spellings.items()
        if n not in stored and is_text(in_paths.field(n).type)
    }
    pieces = [Piece(part, *piece) for part in parts for piece in part.pieces(bound, schema).items()]
    return Scan(selection, schema, kept, bound, types, untyped, text_partitions), pieces
