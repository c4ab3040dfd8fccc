"""The interface of a method: from digests and settings to fits."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..compiler.jit import FloatsOut, MatrixOut
from ..grouping.ragged import Ragged

MAX_COMPONENTS = 8
AUTO = (0,)


class Model(NamedTuple):
    """The options that decide a fit."""

    method: str
    equal_variance: bool = False
    min_count: float = 0.0
    transform: str | None = None
    std_errors: bool = False
    always_cut: bool = False
    cofactor: float = 1.0
    components: tuple[int, ...] = ()  # The numbers to pick from, or `AUTO`.
    limits: tuple[float, float] | None = None  # On the scale of the fit.
    cut: str = "main"
    false_positive_rate: float = 0.001
    between: tuple[float, float] | None = None  # In the data's units.
    centres: Any = None  # Subtracted from each group, to resolve a narrow component.

    @property
    def recentred(self) -> bool:
        return self.centres is not None


class Solved(NamedTuple):
    fits: MatrixOut  # (COLUMNS, G)
    unresolved_at: FloatsOut  # The mean of a component that is too narrow for its sketch, or NaN.


class Method(NamedTuple):
    needs_sketch: bool
    fit: Callable[[Ragged, Model], Solved]  # On the scale of the digests, which it may change.
    slow_to_compile: tuple[str, ...]  # Modules that it needs late, for spare cores, in order.
