"""Where compiled kernels are kept between runs: one checked file each.

numba's own cache misses a change to a callee in another file, trusts a damaged file, and does not
read from a folder that it cannot write to.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path

import numba
import platformdirs

_IN_PACKAGE = Path(__file__).parents[1] / "__pycache__"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folders() -> list[Path]:
    """All are read, and the first that allows it is written to."""
    chosen = numba.config.CACHE_DIR
    first = Path(chosen, "batchmix") if chosen else _IN_PACKAGE
    return [first, platformdirs.user_cache_path("batchmix", appauthor=False)]


def folders_in_use() -> list[Path]:
    """Those that hold code from these sources."""
    return [folder for folder in folders() if any(folder.glob(f"*.{_source_digest()}.nbc"))]


def claim(module: str) -> bool:
    """Whether a module has no code yet, and this process is the first ever to offer it."""
    if any(any(folder.glob(f"{module}.*.{_source_digest()}.nbc")) for folder in folders()):
        return False
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                (folder / f"{module}.{_source_digest()}.claimed").touch(exist_ok=False)
            except FileExistsError:
                return False
            return True
    return False


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)
        elif entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()


@functools.cache
def _source_digest() -> str:
    sources = _sources(importlib.resources.files(__name__.partition(".")[0]))
    # With no code to tell releases apart by, nothing that was cached can be trusted.
    return hashlib.sha256(b"".join(sources) or os.urandom(16)).hexdigest()[:16]


class Entry:
    """One kernel's file. Its name holds all that the code depends on, so it is never stale."""

    def __init__(self, kernel: str, variant: object) -> None:
        target = repr((variant, numba.__version__, sys.implementation.cache_tag)).encode()
        self._stem = f"{kernel}.{hashlib.sha256(target).hexdigest()[:12]}"
        self._name = f"{self._stem}.{_source_digest()}.nbc"

    def read(self) -> bytes | None:
        for folder in folders():
            with contextlib.suppress(OSError):
                content = (folder / self._name).read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    return code
        return None

    def write(self, code: bytes) -> None:
        for folder in folders():
            with contextlib.suppress(OSError):  # A full disk costs a compilation, not the run.
                folder.mkdir(parents=True, exist_ok=True)
                # Any other folder may also serve another release.
                for outdated in folder.glob(f"{self._stem}.*") if folder == _IN_PACKAGE else ():
                    outdated.unlink(missing_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as drafts:
                    draft = Path(drafts, self._name)
                    draft.write_bytes(hashlib.sha256(code).digest() + code)
                    draft.replace(folder / self._name)
                return
