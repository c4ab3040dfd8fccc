"""What `plot` shows of one group's rows: a range, bars, the rows set aside, and further cuts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.grouping.ragged import NO_FLOATS, Ragged, empty_lists
from batchmix_kernels.likelihood.censoring import clamped
from batchmix_kernels.model.method import Model
from batchmix_kernels.summary.digest import cells_of_first, condense
from batchmix_kernels.verdict.method import reach_verdict

from ...spec.options import Options

_CELLS, _TAIL = 4096, 0.001


class Histogram(NamedTuple):
    edges: Floats
    kept: Floats  # Rows in each bar.
    aside: Floats
    beyond: float  # Rows outside the range.

    @property
    def width(self) -> float:
        """Of the usual bar. Those of rounded values differ, and are scaled to this."""
        return float(np.median(np.diff(self.edges)))

    def heights(self, rows: Floats) -> Floats:
        return rows * (self.width / np.diff(self.edges))


class Seen(NamedTuple):
    """A group's verdict, reached again from its rows."""

    cuts: Floats
    values: Floats
    kept: Floats  # For each value, the rows that belong to a population.
    aside: Floats


class Rows:
    """A fine sketch of a group, made as its rows stream past."""

    def __init__(self) -> None:
        self._digest = empty_lists(1)
        self.add(NO_FLOATS, NO_FLOATS)

    def add(self, values: Floats, weights: Floats) -> None:
        self._digest = condense(
            Ragged(np.array([0, len(values)]), values), weights, self._digest, _CELLS
        )

    def limits(self, below: float, above: float) -> tuple[float, float] | None:
        """Those that leave so many rows at or beyond each."""
        values, rows, _ = cells_of_first(self._digest)
        if not (below or above) or below + above >= rows.sum():
            return None
        low = values[np.searchsorted(np.cumsum(rows), below * (1 - 1e-9))]
        high = values[::-1][np.searchsorted(np.cumsum(rows[::-1]), above * (1 - 1e-9))]
        return low if below else -np.inf, high if above else np.inf

    def verdict(self, model: Model) -> Seen:
        digest = condense(empty_lists(1), NO_FLOATS, self._digest, Options().cell_limit)
        digest, (verdicts, cuts, members), _ = reach_verdict(clamped(digest, model.limits), model)
        values, rows, _ = cells_of_first(digest)
        kept = members[: len(rows)].copy() if verdicts["set_aside"][0] else rows
        return Seen(cuts["place"][0, : verdicts["cuts"][0]], values, kept, rows - kept)

    def histogram(self, landmarks: Sequence[float], seen: Seen, marks_aside: bool) -> Histogram:
        """Over nearly all the rows that belong to a population, and the landmarks."""
        (values, rows, _), kept_values, kept_rows = cells_of_first(self._digest), *seen[1:3]
        ends = list(landmarks)
        if len(kept_values):
            shares = np.cumsum(kept_rows) / kept_rows.sum()
            ends += kept_values[np.searchsorted(shares, [_TAIL, 1 - _TAIL])].tolist()
        low, high = min(ends, default=0.0), max(ends, default=0.0)
        # A pile at a limit is shown, and a distant fill value is not.
        near = values[
            (abs(values - np.clip(values, low, high)) < 0.5 * (high - low))
            & (rows > _TAIL * rows.sum())
        ]
        low, high = near.min(initial=low), near.max(initial=high)
        margin = max(0.04 * (high - low), 1e-9 * abs(low)) if high > low else max(1, abs(low) / 10)
        edges = _edges(values, rows.sum(), low - margin, high + margin)
        every = np.histogram(values, edges, weights=rows)[0]
        aside = np.minimum(
            np.histogram(seen.values, edges, weights=seen.aside * marks_aside)[0], every
        )
        return Histogram(edges, every - aside, aside, float(rows.sum() - every.sum()))


def _edges(values: Floats, rows: float, low: float, high: float) -> Floats:
    """Even bars would beat against rounded values, so edges move to the middle of small gaps."""
    edges = np.linspace(low, high, int(np.clip(2 * math.sqrt(rows), 20, 80)) + 1)
    if len(values) < 3:
        return edges
    after = np.searchsorted(values, edges[1:-1]).clip(1, len(values) - 1)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    is_step = gaps[after] < 2.5 * np.maximum(
        np.minimum(gaps[after - 1], gaps[after + 1]), (high - low) / len(edges) / 2.5
    )
    is_between = (values[after - 1] < edges[1:-1]) & (edges[1:-1] <= values[after])
    edges[1:-1] = np.where(
        is_step & is_between, 0.5 * values[after - 1] + 0.5 * values[after], edges[1:-1]
    )
    return np.unique(edges.clip(low, high))
