"""The transforms that can be applied to values before the fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..compiler.jit import Floats
from .moments import OUT_OF_DOMAIN_BITS

Function = Callable[[Floats], Floats]


class Transform(NamedTuple):
    forward: Function
    inverse: Function
    slope_of_inverse: Function  # As a function of the value in the data's own units.


TRANSFORMS = {
    "log": Transform(np.log, np.exp, lambda x: x),
    "log1p": Transform(np.log1p, np.expm1, lambda x: 1 + x),
    "log10": Transform(np.log10, lambda y: 10.0**y, lambda x: x * np.log(10)),
    "asinh": Transform(np.arcsinh, np.sinh, lambda x: np.hypot(1, x)),
}


def transformed(values: Floats, name: str | None) -> Floats:
    """Apply a transform, and mark each finite value that it has no finite result for."""
    if name is None:
        return values
    with np.errstate(all="ignore"):
        results = TRANSFORMS[name].forward(values)
    finite = np.isfinite(results)
    if not finite.all():
        results.view(np.int64)[~finite & np.isfinite(values)] = OUT_OF_DOMAIN_BITS
    return results


def in_own_units(values: Floats, name: str | None) -> Floats:
    if name is None:
        return values
    with np.errstate(over="ignore"):
        return TRANSFORMS[name].inverse(values)
