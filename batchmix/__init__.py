"""Fit one two-normal mixture per group, for millions of groups, in one pass over the data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import spark as spark
    from .api import fit, fit_summaries, plot, predict, summarize
    from .arrays import companion_eigvals, fit_array, fit_moments, predict_array, solutions

__all__ = [
    "companion_eigvals",
    "fit",
    "fit_array",
    "fit_moments",
    "fit_summaries",
    "plot",
    "predict",
    "predict_array",
    "solutions",
    "summarize",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `batchmix --help` does not wait for numba."""
    if name == "spark":
        return importlib.import_module(".spark", __name__)
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    for module in (".arrays", ".api") if name in __all__ else ():
        if name in vars(imported := importlib.import_module(module, __name__)):
            return globals().setdefault(name, getattr(imported, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """Without `spark`, which `help` and editors would import."""
    return list(__all__)
