"""The options of a call, checked once and passed on as one frozen object."""

import codecs
import contextlib
import dataclasses
import functools
import itertools
import numbers
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.model.method import AUTO, MAX_COMPONENTS, Model
from batchmix_kernels.solve import METHODS
from batchmix_kernels.summary.digest import EVERY_VALUE, NO_SKETCH
from batchmix_kernels.summary.transforms import TRANSFORMS, Scale

from ..columnar.spelling import MISSING, Style
from ..columnar.time_buckets import EXAMPLES, Every
from ..errors import suggestion
from .machine import available_memory

MIN_CELLS, MAX_CELLS, MAX_THREADS = 16, 65_536, 1024
_DEFAULT_SHARE_OF_MEMORY = 0.4
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)

MethodName = Literal["robust", "likelihood", "moments"]
TransformName = Literal["log", "log1p", "log10", "asinh"]


Components = int | Sequence[int] | Literal["auto"] | None
Missing = Sequence[float | str] | float | str
CutName = Literal["main", "lowest", "highest", "background"]
FormatName = Literal["csv", "jsonl", "parquet", "arrow"]
Limits = tuple[float | None, float | None] | None


def _option(default: Any, meaning: str) -> Any:
    return dataclasses.field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class Options:
    """Each default is stated here alone. `keywords.py` says which call takes which."""

    method: MethodName = _option("robust", "How to fit.")
    weight: str | None = _option(None, "A column of frequency weights: 3 equals three rows.")
    equal_variance: bool = _option(False, "One standard deviation for both components.")
    transform: TransformName | None = _option(None, "Applied to the values first.")
    cofactor: float = _option(1, "With asinh, fit asinh(x / cofactor).")
    always_cut: bool = _option(False, "Give every fitted group its best threshold.")
    cut: CutName = _option("main", "Which cut is the threshold.")
    false_positive_rate: float = _option(0.001, "The share of the background above its cut.")
    between: Limits = _option(None, "(low, high): only a cut in this range is the threshold.")
    components: Components = _option(
        None, "How many normals: a number, several to pick from, or 'auto'."
    )
    limits: Limits = _option(None, "(low, high): values at or past either are censored.")
    filter: Any = _option(None, "The rows to use: a pyarrow expression, or a list of tuples.")
    every: str | None = _option(None, "Floor each time key to buckets such as '15m' or '1d'.")
    min_count: float = _option(10, "A group with fewer usable rows is `too_few`.")
    std_errors: bool = _option(False, "Add standard errors.")
    cells: int | None = _option(256, "The resolution of each sketch. None keeps every value.")
    threads: int | None = _option(None, "Worker threads; by default, the cores available.")
    memory_limit: int | str | None = _option(None, "Such as '500MB'. Past it, groups go to disk.")
    progress: bool | None = _option(None, "Show a bar; by default, if someone is watching.")
    missing: Missing = _option((), "Numbers and texts that mean no value, such as [-999, '-'].")
    format: FormatName | None = _option(None, "Of files whose ending does not say.")
    columns: Sequence[str] | None = _option(None, "The names, for a text file with no header.")
    decimal: Literal[".", ","] = _option(".", "The decimal mark in text files.")
    skip_lines: int | None = _option(None, "Lines above the header of a text file.")
    encoding: str | None = _option(None, "Of text files, if it is not UTF-8.")
    date_format: str | None = _option(None, "Of dates in text files, such as '%d/%m/%Y'.")

    @classmethod
    def of(cls, given: Mapping[str, Any], call: str, accepted: Collection[str]) -> "Options":
        """Check a call's keywords."""
        for name, value in given.items():
            if name not in NAMES:
                raise TypeError(f"{call} has no option {name!r}; {suggestion(name, accepted)}")
            if name not in accepted and (value is not None or name == "cells"):
                raise ValueError(f"the option {name!r} has no meaning for {call}; leave it out")
            _check(name, value)
        return cls(**given) if given else _DEFAULTS

    @functools.cached_property
    def model(self) -> Model:
        if (self.components is not None or self.limits) and not METHODS[self.method].needs_sketch:
            raise ValueError(
                f"components and limits need the likelihood; leave out method={self.method!r}"
            )
        if (self.cut != "main" or self.between) and (self.method != "robust" or self.components):
            raise ValueError(
                "cut and between steer the default method's one threshold; "
                "leave out method and components"
            )
        if self.false_positive_rate != _DEFAULTS.false_positive_rate and self.cut != "background":
            raise ValueError("false_positive_rate needs cut='background'")
        if self.cut == "background" and self.limits:
            raise ValueError("cut='background' judges the values as they are; leave out limits")
        return Model(
            self.method,
            equal_variance=bool(self.equal_variance),
            min_count=float(self.min_count),
            transform=self.transform,
            cofactor=self.scale.cofactor,
            std_errors=bool(self.std_errors),
            always_cut=bool(self.always_cut),
            components=() if self.components is None else _counts(self.components),
            limits=self._limits_on_scale() if self.limits else None,
            cut=self.cut,
            false_positive_rate=float(self.false_positive_rate),
            between=_bounds(self.between) if self.between else None,
        )

    def _limits_on_scale(self) -> tuple[float, float]:
        def moved(limit: float) -> float:
            (on_scale,) = self.scale.forward(np.array([limit])).tolist()
            if np.isfinite(limit) and not np.isfinite(on_scale):
                raise ValueError(f"the limit {limit:g} lies outside the domain of {self.transform}")
            return on_scale if np.isfinite(limit) else limit

        low, high = self.bounds
        return moved(low), moved(high)

    @property
    def bounds(self) -> tuple[float, float]:
        """The limits, in the data's units."""
        return _bounds(self.limits)

    @property
    def scale(self) -> Scale:
        if self.cofactor != 1 and self.transform != "asinh":
            raise ValueError("cofactor needs transform='asinh'")
        return Scale(self.transform, float(self.cofactor))

    @functools.cached_property
    def style(self) -> Style:
        """How values are written in text files."""
        texts = (one.strip() for one in _listed(self.missing) if isinstance(one, str))
        return Style(self.decimal, self.date_format, (*MISSING, *texts))

    def without_missing(self, values: Floats) -> Floats:
        """With NaN for the numbers in `missing`, also where they were stored as singles."""
        codes = [one for one in _listed(self.missing) if not isinstance(one, str)]
        if not codes:
            return values
        with np.errstate(over="ignore"):
            return np.where(np.isin(values, [*codes, *np.array(codes, np.float32)]), np.nan, values)

    @property
    def cell_limit(self) -> int:
        return int(self.cells or EVERY_VALUE) if METHODS[self.method].needs_sketch else NO_SKETCH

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


def _counts(components: Any) -> tuple[int, ...]:
    """The numbers of components to try, or none if the option makes no sense."""
    if isinstance(components, str):
        return AUTO if components == "auto" else ()
    given = (
        list(itertools.islice(components, 99))
        if isinstance(components, Collection)
        else [components]
    )
    is_valid = all(_is_number(one, 1, MAX_COMPONENTS, numbers.Integral) for one in given)
    return tuple(sorted(set(map(int, given)))) if is_valid else ()


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Collection) and not isinstance(given, str) else [given]


def _is_encoding(name: object) -> bool:
    with contextlib.suppress(LookupError, TypeError):
        return bool(codecs.lookup(name))  # type: ignore[arg-type]
    return False


def _bounds(limits: Limits) -> tuple[float, float]:
    low, high = limits or (None, None)
    return -np.inf if low is None else float(low), np.inf if high is None else float(high)


def _check(name: str, value: Any) -> None:
    if value is None and (name == "cells" or getattr(_DEFAULTS, name) is None):
        return
    match name:
        case "method" | "transform" | "cut":
            named = {"method": (*METHODS,), "transform": (*TRANSFORMS,), "cut": get_args(CutName)}
            known = named[name]
            if value not in known:
                raise ValueError(f"unknown {name} {value!r}; {suggestion(value, known)}")
            return
        case "weight":
            valid, expected = isinstance(value, str), "the name of a column"
        case "equal_variance" | "std_errors" | "always_cut" | "progress":
            valid, expected = isinstance(value, bool | np.bool_), "True or False"
        case "min_count":
            valid, expected = _is_number(value, 0, 2**63), "a number, zero or more"
        case "cofactor":
            valid, expected = _is_number(value, 1e-300, 1e300), "a positive number"
        case "components":
            valid = _counts(value) != ()
            expected = f"a whole number from 1 to {MAX_COMPONENTS}, a list of those, or 'auto'"
        case "false_positive_rate":
            valid, expected = _is_number(value, 1e-300, 0.5), "a number above 0, and at most 0.5"
        case "limits" | "between":
            valid = isinstance(value, tuple | list) and len(value) == 2
            valid = valid and all(one is None or _is_number(one, -np.inf, np.inf) for one in value)
            valid, expected = (
                valid and operator.lt(*_bounds(value)),
                "(low, high), each a number or None, with low below high",
            )
        case "every":
            valid, expected = Every.of(value) is not None, f"a span of time such as {EXAMPLES}"
        case "decimal":
            valid, expected = value in (".", ","), "'.' or ','"
        case "skip_lines":
            valid, expected = _is_number(value, 0, 2**31, numbers.Integral), "a whole number"
        case "encoding":
            valid, expected = _is_encoding(value), "a known one, such as 'cp1252' or 'utf-16'"
        case "date_format":
            valid = isinstance(value, str) and "%Z" not in value
            expected = "a layout such as '%d/%m/%Y', without %Z, since names of zones are ambiguous"
        case "missing":
            valid = all(isinstance(one, str | numbers.Real) for one in _listed(value))
            expected = "a list of numbers and texts"
        case "format":
            valid, expected = value in get_args(FormatName), "'csv', 'jsonl', 'parquet' or 'arrow'"
        case "columns":
            valid = isinstance(value, list | tuple) and all(isinstance(one, str) for one in value)
            valid, expected = (
                valid and len(set(value)) == len(value) > 0,
                "a list of distinct names",
            )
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
