"""Partition columns, from the `name=value` folders in the files' paths."""

import functools
from collections.abc import Sequence

import pyarrow as pa

from ...columnar.arrow import convert, is_text, text_array
from ...columnar.spelling import TEXT, WHOLE, Reading, Style, reading_of_keys
from .listing import FILENAME, File, partition, path_columns


def spellings_of(files: Sequence[File]) -> dict[str, set[str]]:
    texts: dict[str, set[str]] = {}
    for file in files:
        for name, text in path_columns(file).items():
            texts.setdefault(name, set()).update(() if text is None else [text])
    return texts


def schema_of(spellings: dict[str, set[str]]) -> pa.Schema:
    def kind(name: str) -> pa.DataType:
        if name == FILENAME:
            return TEXT.kind
        found = reading_of_keys([text_array(tuple(spellings[name]))], Style())
        return found.kind if found in (WHOLE, Reading(pa.date32())) else TEXT.kind

    return pa.schema((name, kind(name)) for name in spellings)


def names_below_root(files: Sequence[File]) -> list[str]:
    """The partitions inside the folders that were named. Those above count only if asked for."""
    return list(
        dict.fromkeys(name for file in files for name in partition(file.path[len(file.root) :]))
    )


@functools.lru_cache(maxsize=4096)
def value(text: str | None, kind: pa.DataType) -> pa.Array:
    return (
        pa.nulls(1, kind)
        if text is None
        else convert(
            Reading(kind if not is_text(kind) else TEXT.kind).of(text_array((text,)), Style()), kind
        )
    )
