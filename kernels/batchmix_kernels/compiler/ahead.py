"""Compiling kernels before they are called."""

import importlib
import pkgutil

from .jit import Kernel


def every_kernel() -> list[Kernel]:
    package = importlib.import_module(__name__.partition(".")[0])
    modules = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    members = (vars(importlib.import_module(module.name)).values() for module in modules)
    return list(dict.fromkeys(one for found in members for one in found if isinstance(one, Kernel)))


def compile_all() -> int:
    kernels = every_kernel()
    for kernel in kernels:
        kernel.compiled()
    return len(kernels)
