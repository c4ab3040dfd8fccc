"""Partition columns, from the `name=value` folders in the files' paths."""

import functools
from collections.abc import Sequence

import pyarrow as pa

from ...columnar.arrow import text_array
from ...columnar.spelling import from_spelling, spelled_type
from .listing import File, partition


def spellings_of(files: Sequence[File]) -> dict[str, set[str]]:
    texts: dict[str, set[str]] = {}
    for file in files:
        for name, text in partition(file.path).items():
            texts.setdefault(name, set()).update(() if text is None else [text])
    return texts


def schema_of(spellings: dict[str, set[str]]) -> pa.Schema:
    return pa.schema(
        (name, spelled_type(text_array(tuple(texts)))) for name, texts in spellings.items()
    )


def names_below_root(files: Sequence[File]) -> list[str]:
    """The partitions inside the folders that were named. Those above count only if asked for."""
    return list(
        dict.fromkeys(name for file in files for name in partition(file.path[len(file.root) :]))
    )


@functools.lru_cache(maxsize=4096)
def value(text: str | None, kind: pa.DataType) -> pa.Array:
    return pa.nulls(1, kind) if text is None else from_spelling(text_array((text,)), kind)
