"""From paths, folders, patterns and URIs to the files that they name."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pyarrow import fs

PathLike = str | os.PathLike[str]
_WILDCARD = re.compile(r"[*?\[]")
_LOCAL = fs.LocalFileSystem()


class File(NamedTuple):
    system: fs.FileSystem
    path: str
    root: str  # The file or folder that was named, or the fixed start of the pattern.


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def are_paths(data: Any) -> bool:
    return is_path(data) or (isinstance(data, list | tuple) and all(map(is_path, data)))


def _locate(given: PathLike) -> tuple[fs.FileSystem, str]:
    text = os.fspath(given)
    if not text:
        raise FileNotFoundError("the path is empty")
    if "://" in text:
        system, path = fs.FileSystem.from_uri(text)
        return system, path.rstrip("/")
    return _LOCAL, Path(os.path.abspath(os.path.expanduser(text))).as_posix()


def _is_hidden(name: str) -> bool:
    """Markers, checksums and unfinished output. A partition's name may start with anything."""
    return (name.startswith(("_", ".")) and "=" not in name) or name.endswith(("_$folder$", ".crc"))


def _children(system: fs.FileSystem, folder: str, *, recursive: bool = False) -> list[fs.FileInfo]:
    found = system.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))
    return sorted(found, key=lambda info: info.path)


def _matches(
    system: fs.FileSystem, here: fs.FileInfo, parts: Sequence[str]
) -> Iterator[fs.FileInfo]:
    if not parts:
        yield here
    elif here.type == fs.FileType.Directory:
        if parts[0] == "**":
            yield from _matches(system, here, parts[1:])
        for child in _children(system, here.path):
            if child.base_name == parts[0] or (
                fnmatch.fnmatchcase(child.base_name, parts[0]) and not _is_hidden(child.base_name)
            ):
                yield from _matches(system, child, parts if parts[0] == "**" else parts[1:])


def _split_pattern(system: fs.FileSystem, pattern: str) -> tuple[str, tuple[str, ...]]:
    """The longest start of a path that exists or has no wildcard, and the parts after it."""
    root = PurePosixPath(pattern)
    while (
        _WILDCARD.search(str(root)) and system.get_file_info(str(root)).type == fs.FileType.NotFound
    ):
        root = root.parent
    return str(root), PurePosixPath(pattern).relative_to(root).parts


def _refuse_table_formats(system: fs.FileSystem, root: str, files: Sequence[str]) -> None:
    """Their folders keep deleted rows, which only their logs tell from live ones."""
    folders = {PurePosixPath(root), *PurePosixPath(root).parents}
    for folder in {PurePosixPath(file).parent for file in files}:
        folders.update(above for above in (folder, *folder.parents) if "=" not in above.name)
    for folder in sorted(folders - {PurePosixPath(".")}):
        try:
            delta, hudi, metadata = system.get_file_info(
                [f"{folder}/{name}" for name in ("_delta_log", ".hoodie", "metadata")]
            )
            is_folder = metadata.type == fs.FileType.Directory
            iceberg = is_folder and any(
                c.path.endswith(".metadata.json") for c in _children(system, metadata.path)
            )
        except OSError:  # No right to look above the data.
            continue
        for name, found in (
            ("Delta", delta.type.value > 1),
            ("Hudi", hudi.type.value > 1),
            ("Iceberg", iceberg),
        ):
            if found:
                cure = "open it with its own library and pass the Arrow dataset or stream"
                raise ValueError(f"{folder} is a table in the {name} format; {cure}")


def _files_of(given: PathLike) -> list[File]:
    system, path = _locate(given)
    root, parts = _split_pattern(system, path)
    start = system.get_file_info(root)
    if start.type == fs.FileType.File and not parts:
        return [File(system, path, path)]
    if start.type == fs.FileType.NotFound and not parts:
        raise FileNotFoundError(f"no such file or folder: {given}")
    paths = []
    for match in _matches(system, start, parts):
        inside = [match] if match.is_file else _children(system, match.path, recursive=True)
        paths += [
            i.path
            for i in inside
            if i.is_file and not any(map(_is_hidden, i.path[len(match.path) :].split("/")))
        ]
    _refuse_table_formats(system, root, paths)
    if not paths:
        raise FileNotFoundError(f"no files match {given}" if parts else f"no data files in {given}")
    return [File(system, path, root) for path in paths]


def _all(given: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else given


def list_files(given: PathLike | Sequence[PathLike]) -> list[File]:
    """Each file once, even if several of the paths name it."""
    if not _all(given):
        raise FileNotFoundError("the list of files is empty")
    return list(
        {
            (file.system.type_name, file.path): file
            for one in _all(given)
            for file in _files_of(one)
        }.values()
    )


def would_change(given: PathLike | Sequence[PathLike], output: Path) -> bool:
    """Whether writing `output` would replace one of these files, or add to them."""
    for system, path in map(_locate, _all(given)):
        if system.type_name != "local":
            continue
        root, parts = _split_pattern(system, path)
        if output.resolve().is_relative_to(Path(root).resolve()):
            below = output.resolve().relative_to(Path(root).resolve()).parts
            if _could_match(below, parts) and not any(map(_is_hidden, below)):
                return True
    return output.exists() and any(
        f.system.type_name == "local" and output.samefile(f.path) for f in list_files(given)
    )


def _could_match(names: Sequence[str], parts: Sequence[str]) -> bool:
    if not parts or not names:
        return not parts
    if parts[0] == "**":
        return _could_match(names, parts[1:]) or _could_match(names[1:], parts)
    return fnmatch.fnmatchcase(names[0], parts[0]) and _could_match(names[1:], parts[1:])
