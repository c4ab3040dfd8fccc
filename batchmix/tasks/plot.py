"""`plot`: each group's histogram under its verdict."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from batchmix_kernels.grouping.ragged import NO_FLOATS

from ..columnar.arrow import floats_of
from ..errors import require_columns
from ..sources import frames, open_source
from ..sources.source import Selection, Source
from ..spec.query import names_of, usable_rows
from ..spec.results import VARIABLE
from .predict import Lookup, Request, of_variable, table_of

try:
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plot needs matplotlib; install batchmix with its plot extra") from error

from .panel import WIDTH_INCHES, Panel

MAX_PANELS = 24


def _panels(
    source: Source, fits: pa.Table, value: str, by: Sequence[str], weight: str | None
) -> list[Panel]:
    lookup, panels = Lookup(fits, value, by, source.schema), []
    for fit, scale in zip(lookup.fits.to_pylist(), lookup.rules.scale_of, strict=True):
        keys = [*by, VARIABLE] if VARIABLE in fit and VARIABLE not in by else by
        title = ", ".join(f"{key} = {fit[key]}" for key in keys)
        panels.append(Panel(fit, title, lookup.rules.scales[scale]))
    # Counting the rows of a weighted table would draw a histogram that was never fitted.
    for batch in () if _lacks_weight(fits, weight) else source.batches():
        ids = lookup.find(batch)
        rows = np.flatnonzero(ids >= 0)
        values, ids = floats_of(batch.column(value))[rows], ids[rows]
        weights = floats_of(batch.column(weight))[rows] if weight else NO_FLOATS
        for index in np.unique(ids):
            own, panel = ids == index, panels[index]
            own_weights = weights[own] if weight else weights
            panel.rows.add(usable_rows(values[own], own_weights, panel.scale), own_weights)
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
    panels: list[Panel] = []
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
    picture = Figure(
        figsize=(max(WIDTH_INCHES * columns, 5.5), 2.4 * rows + 0.8), layout="constrained"
    )
    legend: dict[str, Any] = {}
    for index, panel in enumerate(panels):
        panel.draw(axes := picture.add_subplot(rows, columns, index + 1))
        legend |= {
            label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    picture.legend(
        legend.values(),
        legend,
        loc="outside upper center",
        ncols=4 if columns < 3 else 8,
        frameon=False,
        fontsize=9,
    )
    label = ", ".join(request.values)
    scales = {panel.scale for panel in panels}
    if len(scales) > 1:
        label += ", on the scale of each fit"
    elif (scale := scales.pop()).transform:
        label = (
            f"{scale.transform}({label}{f' / {scale.cofactor:g}' if scale.cofactor != 1 else ''})"
        )
    shown = f"  (the first {len(panels)} of {len(fits):,} fits)" if len(panels) < len(fits) else ""
    shown += "  (give weight to see the data)" if _lacks_weight(fits, weight) else ""
    picture.supxlabel(label + shown, fontsize=10, parse_math=False)
    picture.supylabel("rows", fontsize=10)
    return picture
