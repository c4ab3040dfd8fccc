"""Partition columns, from the `name=value` folders in the files' paths."""

import datetime
import functools
from collections.abc import Collection, Sequence
from urllib.parse import unquote

import pyarrow as pa

from .listing import File

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition(path: str) -> dict[str, str | None]:
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value == _NULL else unquote(value)
        for name, sign, value in folders
        if sign and name
    }


def _is_integer(text: str) -> bool:
    digits = text.removeprefix("-")
    return (
        digits.isdecimal()
        and len(digits) < 20
        and str(int(text)) == text
        and -(2**63) <= int(text) < 2**63
    )


def _is_date(text: str) -> bool:
    try:
        return datetime.date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _inferred_type(texts: Collection[str | None]) -> pa.DataType:
    """Integer or date only if every value prints back unchanged, so that 007 is not 7."""
    present = {text for text in texts if text is not None}
    for kind, prints_back in (pa.int64(), _is_integer), (pa.date32(), _is_date):
        if present and all(map(prints_back, present)):
            return kind
    return pa.string()


def schema_of(files: Sequence[File]) -> pa.Schema:
    texts: dict[str, set[str | None]] = {}
    for file in files:
        for name, text in partition(file.path).items():
            texts.setdefault(name, set()).add(text)
    return pa.schema((name, _inferred_type(found)) for name, found in texts.items())


def names_below_root(files: Sequence[File]) -> list[str]:
    """The partitions inside the folders that were named. Those above count only if asked for."""
    return list(
        dict.fromkeys(name for file in files for name in partition(file.path[len(file.root) :]))
    )


@functools.lru_cache(maxsize=4096)
def value(text: str | None, kind: pa.DataType) -> pa.Array:
    return pa.array([text], pa.string()).cast(kind)
