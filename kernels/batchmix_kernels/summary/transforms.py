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


class Scale(NamedTuple):
    """The scale of a fit: a transform, if any, of the values over a cofactor."""

    transform: str | None = None
    cofactor: float = 1.0

    def forward(self, values: Floats) -> Floats:
        """This marks each finite value that the transform has no finite result for."""
        if self.transform is None:
            return values
        with np.errstate(all="ignore"):
            scaled = values if self.cofactor == 1 else values / self.cofactor
            results = TRANSFORMS[self.transform].forward(scaled)
        finite = np.isfinite(results)
        if not finite.all():
            results.view(np.int64)[~finite & np.isfinite(values)] = OUT_OF_DOMAIN_BITS
        return results

    @np.errstate(over="ignore")
    def inverse(self, values: Floats) -> Floats:
        if self.transform is None:
            return values
        return self.cofactor * TRANSFORMS[self.transform].inverse(values)

    def slope_of_inverse(self, in_own_units: Floats) -> Floats:
        if self.transform is None:
            return np.ones_like(in_own_units)
        return self.cofactor * TRANSFORMS[self.transform].slope_of_inverse(
            in_own_units / self.cofactor
        )
