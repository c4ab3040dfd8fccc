"""What text files share: their bytes and lines, and errors in a user's terms."""

import abc
import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ..filters import Filter
from ..source import Reader, Selection
from .listing import File

LONGEST_LINE = 2**24


def cure(option: str, value: object) -> str:
    return f"pass {option}={value!r} (--{option.replace('_', '-')} {value})"


class TextPart(abc.ABC):
    """Its text gets its types in `text_types.py`, together with that of the other files."""

    schema: pa.Schema
    is_empty: bool
    is_result: bool  # Whether it holds fits or summaries.
    times_only = False  # Whether only times are written as text.

    def __init__(self, file: File, selection: Selection) -> None:
        self.file, self._options, self.encoding = file, selection.options, "utf8"
        with self.explained(), self.bytes() as stream:
            is_wide = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        self.encoding = self._options.encoding or ("utf-16" if is_wide else "utf8")

    def bytes(self) -> pa.NativeFile:
        """Unpacked, if the name's ending says how."""
        return self.file.system.open_input_stream(self.file.path)

    def lines(self) -> io.TextIOWrapper:
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        return io.TextIOWrapper(self.bytes(), encoding, newline="")

    def pieces(self, bound: Filter | None, schema: pa.Schema) -> dict[int, int | None]:
        return {0: None}

    @abc.abstractmethod
    def read(self, piece: int, names: Sequence[str], use_threads: bool) -> Reader: ...

    @abc.abstractmethod
    def line_of(self, name: str, text: str) -> int | str:
        """The first on which a column holds this text."""

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, FileNotFoundError, MemoryError):
            raise
        except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
            reason = str(error)
            if isinstance(error, UnicodeError) or re.search("invalid UTF8", reason):
                named = self._options.encoding or "UTF-8"
                reason = f"it is not in {named}; {cure('encoding', 'cp1252')}, or utf-16"
            elif "straddl" in reason:
                reason = "it has a line of over 16 MB, or a stray quote"
            raise ValueError(f"cannot read {self.file.path}: {reason:.300}") from None
