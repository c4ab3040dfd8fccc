"""Moments of many groups, updated in place row by row, for when no sketch is needed."""

from ..compiler.jit import Floats, Ids
from ..compiler.memory import aligned_empty
from ..grouping.ragged import NO_FLOATS, Ragged
from .digest import from_moments
from .moments import MOMENTS, ROWS, TALLIES, WEIGHT, add_rows


def _extended(array: Floats, size: int) -> Floats:
    larger = aligned_empty(size)
    larger[: len(array)], larger[len(array) :] = array, 0.0
    return larger


class RunningMoments:
    def __init__(self) -> None:
        self.groups = 0
        self._moments = self._tallies = NO_FLOATS
        self._weighted = False

    @property
    def nbytes(self) -> int:
        return self._moments.nbytes + self._tallies.nbytes

    def add(self, groups: int, ids: Ids, values: Floats, weights: Floats) -> None:
        """Add rows whose ids are below `groups`."""
        if groups * MOMENTS > len(self._moments):
            self._moments = _extended(self._moments, 2 * groups * MOMENTS)
            self._tallies = _extended(self._tallies, 2 * groups * TALLIES)
        self.groups, self._weighted = groups, len(weights) > 0
        add_rows(ids, values, weights, self._moments, self._tallies)

    def digests(self) -> Ragged:
        moments = self._moments.reshape(-1, MOMENTS)[: self.groups]
        tallies = self._tallies.reshape(-1, TALLIES)[: self.groups]
        if not self._weighted:
            tallies[:, ROWS] = moments[:, WEIGHT]
        return from_moments(moments, tallies)
