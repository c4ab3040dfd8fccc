"""`plot`: each group's histogram under its fitted mixture."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from batchmix_kernels.jit import Floats
from batchmix_kernels.transforms import transformed

from .arrow import floats_of
from .errors import require_columns
from .labelling import Lookup, Request, of_variable, table_of
from .schema import VARIABLE
from .sources import frames, open_source
from .sources.source import Selection, Source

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

    def add(self, values: Floats) -> None:
        self.counts += np.histogram(values[np.isfinite(values)], self.edges)[0]

    def _histogram(self) -> tuple[Floats, Floats]:
        occupied = np.flatnonzero(self.counts)
        width = int(_FINE_BINS / np.clip(3 * math.sqrt(self.counts.sum()), 20, 100))
        starts = np.arange(0, _FINE_BINS, width)
        if 2 < len(occupied) < min(60, self.counts.sum() / 4):
            # Rounded values get a bar each, as even bins would beat against their steps.
            ends = 1.5 * occupied[[0, -1]] - 0.5 * occupied[[1, -2]]
            cuts = [0, ends[0], *(occupied[1:] + occupied[:-1] + 1) / 2, ends[1] + 1]
            starts = np.unique(np.clip(cuts, 0, _FINE_BINS - 1).astype(int))
        edges = self.edges[[*starts, _FINE_BINS]]
        return np.add.reduceat(self.counts, starts) / np.diff(edges) / max(self.fit["n"], 1), edges

    def draw(self, axes: Axes) -> None:
        axes.stairs(*self._histogram(), fill=True, color="0.82", label="data")
        x, curves = self.edges, []
        for side, (weight, mean, std) in self.parts.items():
            if std > 0:
                z = np.clip((x - mean) / std, -40, 40)
                curves.append(weight * np.exp(-0.5 * z * z) / (std * math.sqrt(2 * math.pi)))
                axes.plot(x, curves[-1], color=_COLOURS[side], label=side)
            else:
                axes.axvline(mean, color=_COLOURS[side], label=side)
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
    source: Source, fits: pa.Table, value: str, by: Sequence[str], prefix: str
) -> Iterator[_Panel]:
    lookup = Lookup(fits, value, by, source.schema)
    transform = lookup.rules.transform
    titles = (
        prefix + ", ".join(f"{key} = {fit[key]}" for key in by) for fit in lookup.fits.to_pylist()
    )
    panels = [
        _Panel(fit, title, transform)
        for fit, title in zip(lookup.fits.to_pylist(), titles, strict=True)
    ]
    for batch in source.batches():
        ids = lookup.find(batch)
        values, ids = (
            transformed(floats_of(batch.column(value))[ids >= 0], transform),
            ids[ids >= 0],
        )
        for index, panel in enumerate(panels):
            panel.add(values[ids == index])
    yield from panels


def figure(data: Any, fits: Any, request: Request) -> Figure:
    if frames.library_of(data) in ("pyspark", "dask"):
        raise TypeError("plot needs local data; collect the rows of the groups that you want first")
    source, fits = open_source(data, Selection(request.columns)), table_of(fits)
    request.added(source.schema, (), fits.schema, None)
    require_columns(("n", "status", "mean", "std"), fits.column_names, "the fits")
    if len(request.values) > 1 and not source.repeatable:
        raise ValueError("a stream can be plotted for only one value column")
    panels: list[_Panel] = []
    for value in request.values:
        own = of_variable(fits, value, request.by).slice(
            0, max(MAX_PANELS // len(request.values), 1)
        )
        panels += _panels(
            source, own, value, request.by, f"{value}: " if VARIABLE in fits.column_names else ""
        )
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
    picture.supxlabel(label + shown, fontsize=10, parse_math=False)
    return picture
