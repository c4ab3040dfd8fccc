"""Partition columns, from the `name=value` folders in the files' paths."""

import datetime
from collections.abc import Collection, Sequence
from urllib.parse import unquote

import pyarrow as pa

from .listing import File

_NULL = "__HIVE_DEFAULT_PARTITION__"


def _pairs(path: str) -> dict[str, str | None]:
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


def inferred_type(texts: Collection[str | None]) -> pa.DataType:
    """Integer or date only if every value prints back unchanged, so that 007 is not 7."""
    present = {text for text in texts if text is not None}
    for kind, prints_back in (pa.int64(), _is_integer), (pa.date32(), _is_date):
        if present and all(map(prints_back, present)):
            return kind
    return pa.string()


def partition_names(files: Sequence[File], *, below_root: bool) -> list[str]:
    paths = (file.path[len(file.root) :] if below_root else file.path for file in files)
    return list(dict.fromkeys(name for path in paths for name in _pairs(path)))


def partitions(files: Sequence[File], names: Collection[str]) -> list[dict[str, str | None]]:
    """For each file, the text of those of the named columns that its path gives."""
    return [
        {name: text for name, text in _pairs(file.path).items() if name in names} for file in files
    ]
