"""How much memory this process may use."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

_ASSUMED_MEMORY = 8 * 2**30  # Windows has no sysconf.


def _container_limits(membership: Path, mount: Path) -> Iterator[int]:
    """The limits of this process's control groups and of those above them, in both versions."""
    for line in membership.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            with contextlib.suppress(OSError, ValueError):  # Absent, or "max".
                yield int((mount / controllers / folder / name).read_text())


@functools.cache
def available_memory(
    membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
) -> int:
    if not hasattr(os, "sysconf"):
        return _ASSUMED_MEMORY
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(_container_limits(membership, mount) if membership.exists() else ())])
