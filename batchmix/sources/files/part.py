"""One file, whatever its format."""

from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa

from ..filters import Filter
from ..source import Reader
from .listing import File


class Part(Protocol):
    file: File
    schema: pa.Schema

    @property
    def is_empty(self) -> bool:
        """If so, its columns do not matter."""

    def pieces(self, bound: Filter | None, schema: pa.Schema) -> dict[int, int | None]:
        """The pieces that may hold wanted rows, each with its number of rows if that is known."""

    def read(self, piece: int, names: Sequence[str], use_threads: bool) -> Reader: ...
