"""Where a command writes: a file that appears only when complete, or a pipe."""

import contextlib
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from ..sources.files.listing import would_change

STANDARD = Path("-")


def _is_open_as(target: Path, descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(target.stat(), os.fstat(descriptor))
    return False


def is_standard_output(target: Path | None) -> bool:
    return target is not None and (target == STANDARD or _is_open_as(target, 1))


def is_stream(target: Path) -> bool:
    """Whether it must be written to and never replaced, as /dev/stdout, even if that is a file."""
    if target == STANDARD or _is_open_as(target, 1) or _is_open_as(target, 2):
        return True
    is_descriptor = target.parent.resolve().name == "fd" and target.name.isdigit()
    return target.exists() and (is_descriptor or not stat.S_ISREG(target.stat().st_mode))


def check_target(target: Path, inputs: Sequence[str]) -> None:
    if len(target.parts) > 1 and target.parts[0].endswith(":"):
        raise ValueError(f"-o takes a local path, not {target}")
    if target.is_dir() or target.is_block_device():
        raise ValueError(f"the output {target} is a folder or a disk; name a file")
    if target != STANDARD and inputs and would_change(inputs, target):
        raise ValueError(
            f"the output {target} would overwrite or join the input; write it elsewhere"
        )


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes `target` if the block ends well.

    It lies beside the target, since on Windows it would keep a temporary folder's permissions.
    """
    target = target.resolve()
    new_folders = [folder for folder in target.parents if not folder.exists()]
    draft = target.with_name(f".batchmix-{secrets.token_hex(6)}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_file() and target.exists():
            shutil.copymode(target, draft)
        elif target.is_dir():  # Windows does not replace even an empty one.
            target.rmdir()
        draft.replace(target)
    except BaseException:
        with contextlib.suppress(OSError):
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
            for folder in new_folders:
                folder.rmdir()
        raise


@contextlib.contextmanager
def writing(target: Path) -> Iterator[BinaryIO]:
    if is_standard_output(target):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(target):
        with target.open("ab") as stream:
            yield stream
    else:
        with replacing(target) as draft, draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
