"""The options of a call, checked once and passed on as one frozen object."""

import dataclasses
import numbers
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from batchmix_kernels.digest import EVERY_VALUE, NO_SKETCH
from batchmix_kernels.solve import Model
from batchmix_kernels.transforms import TRANSFORMS

from .errors import suggestion
from .machine import available_memory

METHODS = ("likelihood", "moments")
MIN_CELLS, MAX_CELLS, MAX_THREADS = 16, 65_536, 1024
_DEFAULT_SHARE_OF_MEMORY = 0.4
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    """See `docs/reference.md`."""

    method: str = "likelihood"
    weight: str | None = None
    equal_variance: bool = False
    transform: str | None = None
    filter: Any = None
    min_count: float = 10
    std_errors: bool = False
    cells: int | None = 256
    threads: int | None = None
    memory_limit: int | str | None = None
    progress: bool | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], call: str, refused: Collection[str] = ()) -> "Options":
        """Check a call's keywords. Those in `refused` have no meaning for it."""
        for name, value in given.items():
            if name not in NAMES:
                raise TypeError(f"{call} has no option {name!r}; {suggestion(name, NAMES)}")
            if name in refused and (value is not None or name == "cells"):
                raise ValueError(f"the option {name!r} has no meaning for {call}; leave it out")
            _check(name, value)
        return cls(**given) if given else _DEFAULTS

    @property
    def model(self) -> Model:
        likelihood, min_count = self.method == "likelihood", float(self.min_count)
        return Model(
            likelihood, bool(self.equal_variance), min_count, self.transform, self.std_errors
        )

    @property
    def cell_limit(self) -> int:
        return NO_SKETCH if self.method == "moments" else int(self.cells or EVERY_VALUE)

    @property
    def thread_count(self) -> int:
        return int(self.threads or pa.cpu_count())

    @property
    def memory_bytes(self) -> int:
        if self.memory_limit is None:
            return int(_DEFAULT_SHARE_OF_MEMORY * available_memory())
        return _bytes(self.memory_limit)


NAMES = tuple(field.name for field in dataclasses.fields(Options))
_DEFAULTS = Options()
# What only the fit itself, and not a summary, depends on.
OF_THE_FIT = ("equal_variance", "min_count", "std_errors")
# A cluster has its own filters and its own display of progress.
NOT_ON_CLUSTERS = ("filter", "progress")


def _is_number(value: object, low: float, high: float, kind: type = numbers.Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high  # type: ignore[operator]


def _bytes(size: int | str) -> int:
    """A size in bytes, or 0 if it is not one."""
    if not isinstance(size, str):
        return int(size) if _is_number(size, 1, 2**63) else 0
    if not (match := _SIZE.fullmatch(size)):
        return 0
    number, prefix, binary = match.groups("")
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def _check(name: str, value: Any) -> None:
    if value is None and (name == "cells" or getattr(_DEFAULTS, name) is None):
        return
    match name:
        case "method" | "transform":
            known = METHODS if name == "method" else tuple(TRANSFORMS)
            if value not in known:
                raise ValueError(f"unknown {name} {value!r}; {suggestion(value, known)}")
            return
        case "weight":
            valid, expected = isinstance(value, str), "the name of a column"
        case "equal_variance" | "std_errors" | "progress":
            valid, expected = isinstance(value, bool | np.bool_), "True or False"
        case "min_count":
            valid, expected = _is_number(value, 0, 2**63), "a number, zero or more"
        case "cells":
            valid = _is_number(value, MIN_CELLS, MAX_CELLS, numbers.Integral)
            expected = f"None or a whole number from {MIN_CELLS} to {MAX_CELLS}"
        case "threads":
            valid = _is_number(value, 1, MAX_THREADS, numbers.Integral)
            expected = f"a whole number from 1 to {MAX_THREADS}"
        case "memory_limit":
            valid, expected = _bytes(value) > 0, "a number of bytes, or text such as '500MB'"
        case _:  # A filter is checked against the data's columns.
            return
    if not valid:
        raise ValueError(f"{name} must be {expected}, not {value!r:.60}")
