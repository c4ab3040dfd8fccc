"""Which options each call takes, for editors, for `help`, and for the check of a call."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from .options import (
    Components,
    CutName,
    FormatName,
    Limits,
    MethodName,
    Missing,
    Options,
    TransformName,
)

Call = TypeVar("Call", bound=Callable[..., Any])


class _Threads(TypedDict, total=False):
    threads: int | None


class _Progress(TypedDict, total=False):
    progress: bool | None


class _Scale(TypedDict, total=False):
    method: MethodName
    transform: TransformName | None
    cofactor: float


class _Sketch(TypedDict, total=False):
    cells: int | None


class _Mixture(TypedDict, total=False):
    equal_variance: bool
    always_cut: bool
    min_count: float
    std_errors: bool


class _Weight(TypedDict, total=False):
    weight: str | None


class _Missing(TypedDict, total=False):
    missing: Missing


class TextOptions(TypedDict, total=False):
    format: FormatName | None
    columns: Sequence[str] | None
    decimal: Literal[".", ","]
    skip_lines: int | None
    encoding: str | None
    date_format: str | None


class _Table(TextOptions, total=False):
    filter: Any
    every: str | None
    memory_limit: int | str | None


class MomentOptions(_Scale, _Mixture, _Threads):
    pass


class _Likelihood(TypedDict, total=False):
    components: Components
    limits: Limits
    cut: CutName
    false_positive_rate: float
    between: Limits


class _Fit(MomentOptions, _Likelihood, _Sketch, _Progress):
    pass


class ArrayOptions(_Fit, _Missing):
    pass


class SummaryFitOptions(_Fit, _Table):
    pass


class FitOptions(SummaryFitOptions, _Weight, _Missing):
    pass


class SummarizeOptions(_Scale, _Weight, _Missing, _Sketch, _Table, _Threads, _Progress):
    pass


class AggregateOptions(MomentOptions, _Likelihood, _Sketch, _Weight, _Missing):
    pass


class PredictOptions(_Threads, _Progress, _Missing, TextOptions):
    pass


class PlotOptions(_Weight, _Missing, TextOptions):
    pass


def names_in(keywords: type) -> Collection[str]:
    return keywords.__annotations__.keys()


def takes(keywords: type, **defaults: Any) -> Callable[[Call], Call]:
    """Spell out a call's `**options` in its signature and docstring, as `help` shows them."""
    fields = [f for f in dataclasses.fields(Options) if f.name in names_in(keywords)]

    def spell_out(call: Call) -> Call:
        signature, keyword = inspect.signature(call), inspect.Parameter.KEYWORD_ONLY
        named = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        named += (
            inspect.Parameter(
                f.name, keyword, default=defaults.get(f.name, f.default), annotation=f.type
            )
            for f in fields
        )
        meanings = "".join(f"    {f.name}: {f.metadata['meaning']}\n" for f in fields)
        text = inspect.getdoc(call) or ""
        call.__doc__ = text.replace("\nReturns:", f"{meanings}\nReturns:", 1)
        call.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        return call

    return spell_out
