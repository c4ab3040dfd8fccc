"""Compiling kernels before they are called: all of them now, or some in other processes."""

import atexit
import contextlib
import functools
import importlib
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterable

from . import cache
from .jit import Kernel

_PACKAGE = __name__.partition(".")[0]
_MOST_PROCESSES = 3


def kernels_in(modules: Iterable[str]) -> list[Kernel]:
    return [
        one
        for module in modules
        for one in vars(importlib.import_module(module)).values()
        if isinstance(one, Kernel) and one.function.__module__ == module
    ]


def every_kernel() -> list[Kernel]:
    modules = pkgutil.walk_packages(sys.modules[_PACKAGE].__path__, f"{_PACKAGE}.")
    return kernels_in(module.name for module in modules)


def compile_all() -> int:
    kernels = every_kernel()
    for kernel in kernels:
        kernel.compiled()
    return len(kernels)


@functools.cache
def compile_meanwhile(modules: tuple[str, ...], cores: int) -> None:
    """On the spare cores, put in the cache what this process will need later. Nothing waits for it.

    numba compiles one function at a time, whatever the number of threads.
    """
    # Where Python is embedded or frozen, the executable is some other program.
    if cores == 1 or not os.path.basename(sys.executable or "").startswith("python"):
        return
    missing = list(filter(cache.claim, (f"{_PACKAGE}.{module}" for module in modules)))
    count = min(cores - 1, _MOST_PROCESSES, len(missing))
    for first in range(count):
        with contextlib.suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *missing[first::count]],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            atexit.register(_end, process)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


if __name__ == "__main__":
    for one in kernels_in(sys.argv[1:]):
        one.compiled()
