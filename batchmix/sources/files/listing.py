"""From paths, folders, patterns and URIs to the files that they name."""

import fnmatch
import functools
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from pyarrow import fs

PathLike = str | os.PathLike[str]
_WILDCARD = re.compile(r"[*?\[]")
_LOCAL = fs.LocalFileSystem()
_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {
    "_delta_log": "a table in the Delta format",
    ".hoodie": "a table in the Hudi format",
    "metadata": "a table in the Iceberg format",
    "_spark_metadata": "the output of a Spark stream, with a log of its valid files",
}


FILENAME = "filename"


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
    if text.startswith("file://"):
        from urllib.request import url2pathname  # Which takes long to import.

        text = url2pathname(text.removeprefix("file://").removeprefix("localhost"))
    elif "://" in text:
        # A question mark is a wildcard, unless settings follow it.
        place, *settings = re.split(
            r"\?(?=\w+=[^/]*$|\w+=.*&|endpoint_override=)", text, maxsplit=1
        )
        escaped = re.sub(r"[?#\[\] ]", lambda match: quote(match[0]), place)
        system, path = fs.FileSystem.from_uri("?".join([escaped, *settings]))
        return system, path.rstrip("/")
    return _LOCAL, Path(os.path.abspath(os.path.expanduser(text))).as_posix()


def _is_hidden(name: str) -> bool:
    """Markers, checksums and unfinished output. A partition's name may start with anything."""
    if name.startswith(".") or name.endswith(("_$folder$", ".crc", "._COPYING_")):
        return True
    return "=" not in name and (name.startswith("_") or name.endswith((".tmp", ".inprogress")))


def _children(system: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    """A local link that leads back up the tree is left out, and one that leads nowhere is kept."""
    if system is not _LOCAL:
        found = system.get_file_info(fs.FileSelector(folder, allow_not_found=True))
        return sorted(found, key=lambda info: info.path)
    children = []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            kind = fs.FileType.Directory if entry.is_dir() else fs.FileType.File
            if not (entry.is_symlink() and entry.is_dir() and _leads_up(entry.path)):
                children.append(fs.FileInfo(posixpath.join(folder, entry.name), kind))
    return children


def _leads_up(link: str) -> bool:
    target = Path(link).resolve()
    return any(above.resolve().is_relative_to(target) for above in Path(link).parents)


def _files_below(system: fs.FileSystem, folder: str) -> Iterator[str]:
    if system is not _LOCAL:  # One request lists it all.
        found = system.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
        paths = sorted(info.path for info in found if info.is_file)
        yield from (p for p in paths if not any(map(_is_hidden, p[len(folder) :].split("/"))))
        return
    for child in _children(system, folder):
        if not _is_hidden(child.base_name):
            yield from [child.path] if child.is_file else _files_below(system, child.path)


def _exists(system: fs.FileSystem, path: str) -> bool:
    if system is _LOCAL:  # Windows refuses to look up a name with a wildcard.
        return os.path.exists(path)
    return system.get_file_info(path).type != fs.FileType.NotFound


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
    while _WILDCARD.search(str(root)) and not _exists(system, str(root)):
        root = root.parent
    return str(root), PurePosixPath(pattern).relative_to(root).parts


def _refuse_table_formats(system: fs.FileSystem, root: str, files: Sequence[str]) -> None:
    """Their folders keep deleted or repeated rows, which only their logs tell from live ones."""
    folders = {PurePosixPath(root), *PurePosixPath(root).parents}
    for folder in map(PurePosixPath, set(map(posixpath.dirname, files))):
        folders.update(above for above in (folder, *folder.parents) if "=" not in above.name)
    for folder in sorted(folders - {PurePosixPath(".")}):
        try:
            logs = system.get_file_info([str(folder / name) for name in _LOGS])
            found = [log for log in logs if log.type == fs.FileType.Directory]
            for log in found:
                if log.base_name != "metadata" or any(
                    c.path.endswith(".metadata.json") for c in _children(system, log.path)
                ):
                    cure = "open it with its own library and pass the Arrow dataset or stream"
                    raise ValueError(f"{folder} is {_LOGS[log.base_name]}; {cure}")
        except OSError:  # No right to look above the data.
            continue


def _files_of(given: PathLike) -> list[File]:
    system, path = _locate(given)
    root, parts = _split_pattern(system, path)
    start = system.get_file_info(root)
    if start.type not in (fs.FileType.Directory, fs.FileType.NotFound) and not parts:
        return [File(system, path, path)]
    if start.type == fs.FileType.NotFound and not parts:
        raise FileNotFoundError(f"no such file or folder: {given}")
    paths: list[str] = []
    for match in _matches(system, start, parts):
        paths += [match.path] if match.is_file else _files_below(system, match.path)
    _refuse_table_formats(system, root, paths)
    if not paths:
        raise FileNotFoundError(f"no files match {given}" if parts else f"no data files in {given}")
    return [File(system, path, root) for path in paths]


def _all(given: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else given


def list_files(given: PathLike | Sequence[PathLike]) -> list[File]:
    """Each file once, even if several of the paths, or links, name it."""
    if not _all(given):
        raise FileNotFoundError("the list of files is empty")
    names: dict[object, list[File]] = {}
    for file in (file for one in _all(given) for file in _files_of(one)):
        names.setdefault(_identity(file), []).append(file)
    return [files[0] if len(files) == 1 else _truest(files) for files in names.values()]


def _identity(file: File) -> object:
    if file.system is not _LOCAL:
        return file.system.type_name, file.path
    try:
        status = os.stat(file.path)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{file.path} is a link that leads nowhere; mend or remove it"
        ) from None
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{file.path} is not a regular file; save it as one first")
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(file.path)


def _truest(files: list[File]) -> File:
    """Of several names for one file: not a link if possible, and that with the most partitions."""

    def is_direct(file: File) -> bool:
        below = os.path.relpath(file.path, file.root)
        return Path(file.path).resolve() == Path(
            file.root
        ).resolve() / below and not os.path.islink(file.path)

    files = [file for file in files if file.system is not _LOCAL or is_direct(file)] or files
    chosen = max(files, key=lambda file: len(partition(file.path)))
    for other in files:
        if not partition(other.path).items() <= partition(chosen.path).items():
            raise ValueError(
                f"{chosen.path} and {other.path} are one file in two partitions; remove or copy one"
            )
    return chosen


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


def partition(path: str) -> Mapping[str, str | None]:
    return _partition_of(path.rpartition("/")[0])


@functools.lru_cache
def _partition_of(parent: str) -> Mapping[str, str | None]:
    folders = (folder.partition("=") for folder in parent.split("/"))
    return {
        unquote(name): None if value == _NULL else unquote(value)
        for name, sign, value in folders
        if sign and name
    }


def path_columns(file: File) -> dict[str, str | None]:
    """Its partitions, and its path below the folder that was named."""
    below = file.path.removeprefix(file.root).lstrip("/") or file.path.rpartition("/")[2]
    return {FILENAME: below, **partition(file.path)}
