"""`plot`: each group's histogram under its fitted mixture."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.summary.transforms import transformed

from ..columnar.arrow import floats_of
from ..errors import require_columns
from ..sources import frames, open_source
from ..sources.source import Selection, Source
from ..spec.query import names_of
from ..spec.results import VARIABLE
from .predict import Lookup, Request, of_variable, table_of

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plot needs matplotlib; install batchmix with its plot extra") from error

MAX_PANELS = 24
_FINE_BINS = 1200  # Counted as the rows stream past, then joined to suit the group's size.
_REACH = 4.0
_COLOURS = {"low": "#0072b2", "high": "#d55e00"}
_LONGEST_TITLE = 44


class _Panel:
    def __init__(self, fit: dict[str, Any], title: str, transform: str | None) -> None:
        self.fit, self.title, self.transform = fit, title, transform
        self.parts = {
            side: (fit[f"weight_{side}"], fit[f"mean_{side}"], fit[f"std_{side}"])
            for side in _COLOURS
            if fit[f"mean_{side}"] is not None
        }
        shown = list(self.parts.values()) or [(1, fit["mean"] or 0, fit["std"] or 0)]
        if fit["status"] == "outliers":  # They would leave the bulk no room.
            shown = [max(shown)]
        low = min(mean - _REACH * std for _, mean, std in shown)
        high = max(mean + _REACH * std for _, mean, std in shown)
        margin = max(0.03 * (high - low), 1e-9 * abs(low)) if high > low else max(1, abs(low) / 10)
        self.edges = np.linspace(low - margin, high + margin, _FINE_BINS + 1)
        self.counts = np.zeros(_FINE_BINS)

    def add(self, values: Floats, weights: Floats) -> None:
        singles = [mean for _, mean, std in self.parts.values() if std == 0]  # Drawn as lines.
        usable = np.isfinite(values) & np.isfinite(weights) & ~np.isin(values, singles)
        self.counts += np.histogram(values[usable], self.edges, weights=weights[usable])[0]

    def _histogram(self) -> tuple[Floats, Floats]:
        """Even bins would beat against rounded values, so edges move to the middle of any gap."""
        occupied = np.flatnonzero(self.counts)
        width = int(_FINE_BINS / np.clip(2 * math.sqrt(self.counts.sum()), 20, 80))
        cuts = np.arange(0.0, _FINE_BINS, width)
        if len(occupied) > 2:
            ends = 1.5 * occupied[[0, -1]] - 0.5 * occupied[[1, -2]] + [0, 1]
            between = np.array([ends[0], *(occupied[1:] + occupied[:-1] + 1) / 2, ends[1]])
            cuts = between[np.searchsorted(occupied, [*cuts, _FINE_BINS])]
        starts = np.unique(np.clip([0, *cuts], 0, _FINE_BINS - 1).astype(int))
        edges = self.edges[[*starts, _FINE_BINS]]
        total = self.fit.get("total_weight", self.fit["n"])
        return np.add.reduceat(self.counts, starts) / np.diff(edges) / (total or 1), edges

    def draw(self, axes: Axes) -> None:
        axes.stairs(*self._histogram(), fill=True, color="0.82", label="data")
        x, curves = self.edges, []
        for side, (weight, mean, std) in self.parts.items():
            if std > 0:
                z = np.clip((x - mean) / std, -40, 40)
                curves.append(weight * np.exp(-0.5 * z * z) / (std * math.sqrt(2 * math.pi)))
                axes.plot(x, curves[-1], color=_COLOURS[side], label=side)
            else:
                axes.axvline(mean, color=_COLOURS[side], linewidth=3, label=side)
        if curves:
            axes.plot(x, sum(curves), color="0.15", linewidth=0.9, label="sum")
        if self.fit["threshold"] is not None:
            cut = transformed(np.array([self.fit["threshold"]]), self.transform)[0]
            axes.axvline(cut, color="0.15", linestyle="--", linewidth=0.9, label="threshold")
        title = (
            self.title if len(self.title) <= _LONGEST_TITLE else self.title[:_LONGEST_TITLE] + "..."
        )
        title = "".join(character if character.isprintable() else " " for character in title)
        axes.set_title(
            f"{title}\n{self.fit['status']}, n = {self.fit['n']:,}".strip(),
            fontsize=9,
            parse_math=False,
        )
        axes.set(xlim=(x[0], x[-1]), yticks=[])
        axes.tick_params(labelsize=8)
        axes.spines[["top", "left", "right"]].set_visible(False)


def _panels(
    source: Source, fits: pa.Table, value: str, by: Sequence[str], weight: str | None
) -> list[_Panel]:
    lookup = Lookup(fits, value, by, source.schema)
    transform, panels = lookup.rules.transform, []
    for fit in lookup.fits.to_pylist():
        keys = [*by, VARIABLE] if VARIABLE in fit and VARIABLE not in by else by
        panels.append(_Panel(fit, ", ".join(f"{key} = {fit[key]}" for key in keys), transform))
    # Counting the rows of a weighted table would draw a histogram that was never fitted.
    for batch in () if _lacks_weight(fits, weight) else source.batches():
        ids = lookup.find(batch)
        rows = np.flatnonzero(ids >= 0)
        values = transformed(floats_of(batch.column(value))[rows], transform)
        weights = floats_of(batch.column(weight))[rows] if weight else np.ones(len(rows))
        for index, panel in enumerate(panels):
            own = ids[rows] == index
            panel.add(values[own], weights[own])
    return panels


def _lacks_weight(fits: pa.Table, weight: str | None) -> bool:
    return "total_weight" in fits.column_names and weight is None


def figure(data: Any, fits: Any, request: Request, weight: str | None) -> Figure:
    if frames.library_of(data) in ("pyspark", "dask"):
        raise TypeError("plot needs local data; collect the rows of the groups that you want first")
    source = open_source(data, Selection([*request.columns, *names_of(weight, "weight")]))
    fits = table_of(fits)
    request.added(source.schema, (), fits.schema, None)
    require_columns(("n", "status", "mean", "std"), fits.column_names, "the fits")
    if len(request.values) > 1 and not source.repeatable:
        raise ValueError("a stream can be plotted for only one value column")
    panels: list[_Panel] = []
    for value in request.values:
        own = of_variable(fits, value, request.by).slice(
            0, max(MAX_PANELS // len(request.values), 1)
        )
        panels += _panels(source, own, value, request.by, weight)
    if not panels:
        raise ValueError("there are no fits to plot")

    panels = panels[:MAX_PANELS]
    columns = len(panels) if len(panels) <= 3 else 3 if len(panels) in (5, 6, 9) else 4
    rows = math.ceil(len(panels) / columns)
    picture = Figure(figsize=(max(3.0 * columns, 5), 2.2 * rows + 0.8), layout="constrained")
    legend: dict[str, Any] = {}
    for index, panel in enumerate(panels):
        panel.draw(axes := picture.add_subplot(rows, columns, index + 1))
        legend |= {
            label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    picture.legend(
        legend.values(), legend, loc="outside upper center", ncols=5, frameon=False, fontsize=9
    )
    label = ", ".join(request.values)
    label = f"{panels[0].transform}({label})" if panels[0].transform else label
    shown = f"  (the first {len(panels)} of {len(fits):,} fits)" if len(panels) < len(fits) else ""
    shown += "  (give weight to see the data)" if _lacks_weight(fits, weight) else ""
    picture.supxlabel(label + shown, fontsize=10, parse_math=False)
    return picture
