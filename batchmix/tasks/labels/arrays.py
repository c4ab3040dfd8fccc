"""Labels for arrays and matrices, made a block at a time."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from batchmix_kernels.compiler.jit import Ids
from batchmix_kernels.inference.posterior import HIGH, UNLABELLED

from ...columnar.arrow import from_numpy
from ...engine.resources.workers import Workers
from ...errors import require_columns
from ...sources.layouts import checked_offsets, checked_shape, is_sparse_matrix, unlisted
from ...spec.options import Options
from .lookup import Lookup, table_of
from .rules import Labels, Rules, kind_of

INDEX = "index"
_BLOCK_VALUES = 2**17


class HighLabels(NamedTuple):
    p_high: np.ma.MaskedArray[Any, Any]
    is_high: np.ma.MaskedArray[Any, Any]


class ComponentLabels(NamedTuple):
    component: np.ma.MaskedArray[Any, Any]
    p_component: np.ma.MaskedArray[Any, Any]


def label_rows(
    matrix: Any, ids_of: Callable[[slice], Ids], rules: Rules, threads: int
) -> Iterator[tuple[slice, Labels]]:
    """Blocks of a dense or sparse matrix's rows, with their labels. `ids_of` gives their fits."""
    step = max(_BLOCK_VALUES // max(matrix.shape[1], 1), 1)

    def label(rows: slice) -> tuple[slice, Labels]:
        block = matrix[rows]
        values = np.ascontiguousarray(
            block.toarray() if is_sparse_matrix(block) else block, np.float64
        )
        ids = np.ascontiguousarray(np.broadcast_to(ids_of(rows), values.shape))
        probabilities, classes = rules.label(ids.ravel(), values.ravel())
        return rows, (probabilities.reshape(values.shape), classes.reshape(values.shape))

    return Workers(threads).map(
        label, (slice(k, k + step) for k in range(0, matrix.shape[0], step))
    )


def label_array(
    x: Any, fits: Any, axis: int, offsets: ArrayLike | None
) -> HighLabels | ComponentLabels:
    x, offsets, _ = unlisted(x, offsets, None)
    x = checked_shape(x, axis, offsets)
    fits, shape = table_of(fits), x.shape
    require_columns((kind := kind_of(fits.column_names)).needs, fits.column_names, "the fits")
    if kind is Rules:
        fits = fits.drop_columns([INDEX] * (INDEX in fits.column_names)).append_column(
            INDEX, from_numpy(np.arange(len(fits)))
        )
    require_columns([INDEX], fits.column_names, "the fits")
    lookup = Lookup(fits, [INDEX], pa.schema([(INDEX, pa.int64())]), {})

    by_column = x.ndim == 2 and axis in (0, -2)
    bounds = np.array([0, shape[0]]) if offsets is None else checked_offsets(offsets, shape[0])
    groups = shape[by_column] if x.ndim == 2 else len(bounds) - 1
    ids = lookup.find(pa.record_batch([from_numpy(np.arange(groups))], [INDEX]))
    if len(lookup.firsts) != groups or (ids < 0).any():
        raise ValueError(
            f"x has {groups:,} groups along this axis, but the fits are of {len(lookup.firsts):,}"
        )
    if x.ndim == 1:
        lengths = np.diff(bounds, prepend=0, append=shape[0])
        x, ids = x.reshape(-1, 1), np.repeat(np.pad(ids, 1, constant_values=-1), lengths)

    probabilities, classes = np.empty(x.shape), np.empty(x.shape, np.uint8)
    matrix = x.tocsr() if is_sparse_matrix(x) else x
    for rows, labels in label_rows(
        matrix,
        lambda rows: ids if by_column else ids[rows, None],
        lookup.rules,
        Options().thread_count,
    ):
        probabilities[rows], classes[rows] = labels
    missing = classes.reshape(shape) == UNLABELLED
    p = np.ma.MaskedArray(np.where(missing, np.nan, probabilities.reshape(shape)), missing)
    if kind is Rules:
        return HighLabels(p, np.ma.MaskedArray(classes.reshape(shape) == HIGH, missing))
    return ComponentLabels(np.ma.MaskedArray(classes.reshape(shape).view(np.int8), missing), p)
