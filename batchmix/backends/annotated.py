"""An AnnData: each variable is fitted, or labelled, within each group of observations."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from batchmix_kernels.inference.posterior import UNLABELLED

from ..columnar.arrow import floats_of, from_numpy, one_batch, whole
from ..columnar.keys import KeyIndex, held_schema, key_columns
from ..columnar.time_buckets import floored
from ..engine.in_order import fit_groups
from ..engine.resources.notices import Notices
from ..engine.resources.workspace import Workspace
from ..errors import require_columns, warn
from ..sources import filters, frames
from ..sources.layouts import groups_of, is_sparse_matrix, numbers
from ..spec.options import Options
from ..spec.query import require_time_key
from ..spec.results import COMPONENT, REMEMBERED, VARIABLE, Results, groups_of_rows, named_apart
from ..tasks.labels.arrays import label_rows
from ..tasks.labels.lookup import Lookup
from ..tasks.labels.predict import Labeller, Request
from ..tasks.labels.rules import Rules
from . import to_frames

_JUST_OVER_HALF = np.nextafter(np.float32(0.5), np.float32(1))


def _variables(data: Any, values: Sequence[str] | None) -> tuple[list[str], Any]:
    """The names of the wanted variables, and their positions."""
    known = list(map(str, data.var_names))
    require_columns(known if values is None else values, known, "the AnnData's var_names")
    if values is None:
        return known, slice(None)
    places = {name: place for place, name in enumerate(known)}
    return list(values), np.array([places[name] for name in values])


def _matrix(data: Any, layer: str | None, columns: Any) -> Any:
    if layer is not None:
        require_columns([layer], list(data.layers), "the AnnData's layers")
    if (matrix := data.X if layer is None else data.layers[layer]) is None:
        raise ValueError("the AnnData has no X; name a layer")
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    matrix = matrix.compute() if hasattr(matrix, "compute") else matrix
    if not is_sparse_matrix(matrix):
        return numbers(matrix, "X")[:, columns]
    return (matrix if isinstance(columns, slice) else matrix[:, columns]).tocsr()


def as_frame(data: Any, values: Sequence[str], others: Sequence[str], layer: str | None) -> Any:
    """Some variables, made dense, beside some columns of `obs`."""
    names, columns = _variables(data, values)
    require_columns(others, frames.pandas_names(data.obs), "the AnnData's obs")
    matrix = _matrix(data, layer, columns)
    dense = matrix.toarray() if is_sparse_matrix(matrix) else matrix
    return data.obs.filter(others).assign(**dict(zip(names, dense.T, strict=True)))


def _observations(data: Any, by: Sequence[str], options: Options) -> tuple[pa.RecordBatch, Any]:
    """The keys and any weight of the observations that pass the filter, and their positions."""
    names, wanted = frames.pandas_names(data.obs), [*by, *filter(None, [options.weight])]
    require_columns(wanted, names, "the AnnData's obs")
    tested = filters.columns_of(options.filter, names, lambda: frames.pandas_schema(data.obs))
    table = frames.from_pandas(data.obs, list(dict.fromkeys([*wanted, *tested])))
    batch = pa.record_batch(
        [*one_batch(table).columns, np.arange(data.n_obs)], [*table.column_names, ""]
    )
    if bound := filters.bind(options.filter, batch.schema, tested):
        batch = bound.keep(batch, batch.schema.names)
    return batch, batch[""].to_numpy()


def fit(
    data: Any, values: Sequence[str] | None, by: Sequence[str], layer: str | None, options: Options
) -> Any:
    names, columns = _variables(data, values)
    matrix, (observed, positions) = _matrix(data, layer, columns), _observations(data, by, options)
    require_time_key(schema := pa.schema(map(observed.schema.field, by)), options.every)
    index, results = (
        KeyIndex(held_schema(schema)),
        Results(options.model, bool(options.weight), options.every),
    )
    ids = index.add([floored(key, options.every) for key in key_columns(observed, by)])
    order = np.argsort(ids, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(ids))[:-1]) if len(ids) else []
    weights = floats_of(observed[options.weight]) if options.weight else None

    with (
        Workspace(options) as workspace,
        workspace.progress("Fitting", len(members), " groups") as advance,
    ):
        # Threads take whole groups if there are enough of those, and otherwise share each.
        is_shared = len(members) < 4 * workspace.workers.count
        inner = dataclasses.replace(
            options, threads=options.threads if is_shared else 1, progress=False
        )

        def fit_group(rows: Any) -> Any:
            own = matrix if len(rows) == data.n_obs else matrix[positions[rows]]
            fits = fit_groups(
                groups_of(own, 0, None, None if weights is None else weights[rows], inner),
                results,
                inner,
            )
            advance(1)
            return fits

        solved = list((map if is_shared else workspace.workers.map)(fit_group, members))
    table = results.table(np.hstack(solved)) if solved else results.schema.empty_table()
    (notices := Notices(options)).watch(table)
    notices.give()

    places = (
        groups_of_rows(whole(table[COMPONENT])).to_numpy()
        if options.model.components
        else np.arange(len(table))
    )
    groups, variables = np.divmod(places, max(len(names), 1))
    keys = dict(
        zip(named_apart(by, {*results.schema.names, *REMEMBERED, VARIABLE}), by, strict=True)
    )
    arrays = [
        *index.keys().take(from_numpy(groups)).columns[: len(by)],
        pa.array(names, pa.string()).take(from_numpy(variables)),
    ]
    table = pa.table([*arrays, *table.columns], [*keys, VARIABLE, *table.column_names])
    # In the order of the groups' keys, and within each in that of the variables.
    frame = to_frames.to_pandas(table, to_frames.shared_dtypes([data.obs], keys))
    return frame.sort_values(list(keys), kind="stable", ignore_index=True) if by else frame


def _ids_of(by_group: Any, groups: Any, rows: slice) -> Any:
    return by_group[groups[rows]]


def predict(
    data: Any,
    fits: Sequence[Any],
    values: Sequence[str] | None,
    by: Sequence[str],
    layer: str | None,
    options: Options,
) -> Any:
    import anndata

    (names, columns), (observed, _) = _variables(data, values), _observations(data, by, options)
    labeller = Labeller(request := Request(("",), tuple(by), (), prefixed=False), *fits)
    labeller.added(observed.schema, ())
    for table in labeller.tables:
        require_columns([VARIABLE], table.column_names, "the fits")
    index = KeyIndex(held_schema(pa.schema(map(observed.schema.field, by))))
    groups, wanted = (
        index.add(key_columns(observed, by)),
        np.isin(np.arange(data.n_vars), np.arange(data.n_vars)[columns]),
    )
    # Every pair of a group and a variable is looked up once.
    pairs = np.divmod(np.arange(len(index) * data.n_vars), max(data.n_vars, 1))
    keys = [
        *index.keys().take(from_numpy(pairs[0])).columns[: len(by)],
        pa.array(list(map(str, data.var_names)), pa.string()).take(from_numpy(pairs[1])),
    ]
    grid, matrix = pa.record_batch(keys, [*by, "\0"]), _matrix(data, layer, slice(None))

    probabilities, classes = (
        np.full(data.shape, np.nan, np.float32),
        np.full(data.shape, -1, np.int8),
    )
    matched = False
    for table, own in zip(
        labeller.tables, request.levels(*(t.column_names for t in labeller.tables)), strict=True
    ):
        table = table.rename_columns({VARIABLE: "\0"})
        lookup = Lookup(table, [*own, "\0"], grid.schema, {})
        ids = np.where(wanted, lookup.find(grid).reshape(len(index), data.n_vars), -1).astype(
            np.int32
        )
        matched |= bool((ids >= 0).any())
        for rows, (p, labels) in label_rows(
            matrix, functools.partial(_ids_of, ids, groups), lookup.rules, options
        ):
            new = (labels != UNLABELLED) & (classes[rows] < 0)
            # Fewer digits must not make the two layers disagree.
            p = (
                np.where(labels == 1, np.maximum(p, _JUST_OVER_HALF), p)
                if labeller.kind is Rules
                else p
            )
            np.copyto(probabilities[rows], p, "same_kind", new)
            np.copyto(classes[rows], labels, "unsafe", new)
    if data.n_obs and names and not matched:
        warn("no observation has a key and a variable of the fits, so none was labelled")
    layers = {
        f.name: probabilities if f.type == pa.float64() else classes for f in labeller.kind.gives
    }
    return anndata.AnnData(obs=data.obs.copy(), var=data.var.copy(), layers=layers)
