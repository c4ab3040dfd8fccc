"""`plot`: each group's histogram under its verdict."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from batchmix_kernels.grouping.ragged import NO_FLOATS

from ...columnar.arrow import floats_of, from_numpy, one_batch, whole
from ...columnar.keys import KeyIndex, held_schema
from ...errors import require_columns
from ...sources import frames, open_source
from ...sources.source import Selection, Source
from ...spec.options import Options
from ...spec.query import names_of, usable_rows
from ...spec.results import COLUMN_NAMES, COMPONENT, VARIABLE
from ..labels.lookup import Lookup, by_variable, has_variables, keys_in
from ..labels.predict import Labeller, Request
from ..labels.rules import Rules, kind_of

try:
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plot needs matplotlib; install batchmix with its plot extra") from error

from .panel import WIDTH_INCHES, Panel

MAX_PANELS = 24


def _panels(
    source: Source, fits: pa.Table, value: str, by: Sequence[str], options: Options
) -> list[Panel]:
    weight = options.weight
    lookup, panels = Lookup(fits, by, source.schema, source.spellings), []
    keys = list(zip(by, keys_in(fits.column_names, by), strict=True))
    keys += [(VARIABLE, VARIABLE)] * has_variables(fits.column_names, by)
    for index, fit in enumerate(lookup.firsts.to_pylist()):
        title = ", ".join(f"{name} = {fit[key]}" for name, key in keys)
        components = np.arange(int(fit.get("components") or 0))
        rows = lookup.fits.take(lookup.rows(np.full(len(components), index, np.int32), components))
        panels.append(
            Panel(fit, rows.to_pylist(), title, lookup.rules.scales[lookup.rules.scale_of[index]])
        )
    # Counting the rows of a weighted table would draw a histogram that was never fitted.
    for batch in () if _lacks_weight(fits, weight) else source.batches():
        ids = lookup.find(batch)
        rows = np.flatnonzero(ids >= 0)
        values, ids = options.without_missing(floats_of(batch.column(value))[rows]), ids[rows]
        weights = floats_of(batch.column(weight))[rows] if weight else NO_FLOATS
        for index in np.unique(ids):
            own, panel = ids == index, panels[index]
            own_weights = weights[own] if weight else weights
            panel.rows.add(
                usable_rows(values[own], own_weights, Options(**panel.scale._asdict())), own_weights
            )
    every = np.arange(len(panels), dtype=np.int32)
    return [panels[k] for k in np.argsort(lookup.rows(every, 0 * every))]  # As the fits were.


def _lacks_weight(fits: pa.Table, weight: str | None) -> bool:
    return "total_weight" in fits.column_names and weight is None


def _first(fits: pa.Table, count: int) -> pa.Table:
    """So many groups, each with all of its rows."""
    if COMPONENT not in fits.column_names or kind_of(fits.column_names) is Rules or not len(fits):
        return fits.slice(0, count)
    keys = one_batch(fits.select([name for name in fits.column_names if name not in COLUMN_NAMES]))
    ids = KeyIndex(held_schema(keys.schema)).add(keys.columns or [pa.nulls(len(fits))])
    return fits.filter(from_numpy(np.isin(ids, list(dict.fromkeys(ids.tolist()))[:count])))


def figure(data: Any, fits: Any, request: Request, options: Options) -> Figure:
    if frames.library_of(data) in ("pyspark", "dask"):
        raise TypeError("plot needs local data; collect the rows of the groups that you want first")
    weight, labeller = options.weight, Labeller(request, fits)
    numbers = [n for n in (*request.values, *names_of(weight, "weight")) if n not in request.by]
    source = open_source(data, Selection([*request.by, *numbers], options, numbers))
    labeller.added(source.schema, ())
    fits = labeller.tables[0]
    require_columns(("n", "status"), fits.column_names, "the fits")
    if len(request.values) > 1 and not source.repeatable:
        raise ValueError("a stream can be plotted for only one value column")
    panels: list[Panel] = []
    values = request.values[:MAX_PANELS]
    for value, own in zip(values, by_variable(fits, values, request.by), strict=True):
        panels += _panels(
            source, _first(own, MAX_PANELS // len(values)), value, request.by, options
        )
    count = len(fits) - (
        int(np.sum(floats_of(whole(fits[COMPONENT])) > 0)) if labeller.kind is not Rules else 0
    )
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
    label = ", ".join(values[:4]) + ", ..." * (len(values) > 4)
    scales = {panel.scale for panel in panels}
    if len(scales) > 1:
        label += ", on the scale of each fit"
    elif (scale := scales.pop()).transform:
        label = (
            f"{scale.transform}({label}{f' / {scale.cofactor:g}' if scale.cofactor != 1 else ''})"
        )
    shown = f"  (the first {len(panels)} of {count:,} fits)" if len(panels) < count else ""
    shown += "  (give weight to see the data)" if _lacks_weight(fits, weight) else ""
    picture.supxlabel(label + shown, fontsize=10, parse_math=False)
    picture.supylabel("rows", fontsize=10)
    return picture
