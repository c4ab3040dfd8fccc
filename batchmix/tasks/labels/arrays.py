"""Labels for arrays and matrices, made a block at a time."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from batchmix_kernels.compiler.jit import Floats, Ids
from batchmix_kernels.inference.posterior import HIGH, UNLABELLED

from ...columnar.arrow import floats_of, from_numpy, whole
from ...engine.resources.workers import Workers
from ...errors import require_columns
from ...sources.frames import library_of
from ...sources.layouts import checked_offsets, checked_shape, is_sparse_matrix, unlisted
from ...spec.options import Options
from .lookup import Lookup, table_of
from .rules import Labels, Rules, kind_of

INDEX = "index"
_ORDER = b"batchmix.order"
_BLOCK_VALUES = 2**17


class HighLabels(NamedTuple):
    p_high: np.ma.MaskedArray[Any, Any]
    is_high: np.ma.MaskedArray[Any, Any]


class ComponentLabels(NamedTuple):
    component: np.ma.MaskedArray[Any, Any]
    p_component: np.ma.MaskedArray[Any, Any]


def label_rows(
    matrix: Any, ids_of: Callable[[slice], Ids], rules: Rules, options: Options
) -> Iterator[tuple[slice, Labels]]:
    """Blocks of a dense or sparse matrix's rows, with their labels. `ids_of` gives their fits."""
    step = max(_BLOCK_VALUES // max(matrix.shape[1], 1), 1)

    def label(rows: slice) -> tuple[slice, Labels]:
        block = matrix[rows]
        values = np.ascontiguousarray(
            block.toarray() if is_sparse_matrix(block) else block, np.float64
        )
        ids = np.ascontiguousarray(np.broadcast_to(ids_of(rows), values.shape))
        probabilities, classes = rules.label(ids.ravel(), options.without_missing(values.ravel()))
        return rows, (probabilities.reshape(values.shape), classes.reshape(values.shape))

    return Workers(options.thread_count).map(
        label, (slice(k, k + step) for k in range(0, matrix.shape[0], step))
    )


def order_of(means: Floats) -> dict[bytes, bytes]:
    """Metadata for a table of fits: a checksum that ignores their order, and one that does not."""
    bits = np.where(np.isfinite(means), means, 0.0).view(np.uint64)
    return {_ORDER: b"%d %d" % (bits.sum(), zlib.crc32(bits.data))}


def _require_first_order(fits: Any) -> None:
    """Only its place says which group a fit is for."""
    if library_of(fits) == "pandas":
        is_moved = (
            INDEX not in fits
            and fits.index.dtype.kind == "i"
            and not fits.index.is_monotonic_increasing
        )
    elif (
        isinstance(fits, pa.Table)
        and INDEX not in fits.column_names
        and "mean" in fits.column_names
    ):
        then, now = (
            (one or {}).get(_ORDER, b"").split()
            for one in (fits.schema.metadata, order_of(floats_of(whole(fits["mean"]))))
        )
        is_moved = then[:1] == now[:1] and then != now
    else:
        is_moved = False
    if is_moved:
        raise ValueError(
            "the fits are no longer in the order of the groups; pass them as fit_array gave them, "
            f"or add the column {INDEX!r} with each group's position before you sort them"
        )


def label_array(
    x: Any, fits: Any, axis: int, offsets: ArrayLike | None
) -> HighLabels | ComponentLabels:
    x, offsets, _ = unlisted(x, offsets, None)
    x = checked_shape(x, axis, offsets)
    _require_first_order(fits)
    fits, shape = table_of(fits), x.shape
    require_columns((kind := kind_of(fits.column_names)).needs, fits.column_names, "the fits")
    if kind is Rules:
        own = np.sort(floats_of(whole(fits[INDEX]))) if INDEX in fits.column_names else None
        if not np.array_equal(own, places := np.arange(len(fits))):  # type: ignore[arg-type]
            fits = fits.drop_columns([INDEX] * (own is not None)).append_column(
                INDEX, from_numpy(places)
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
        Options(),
    ):
        probabilities[rows], classes[rows] = labels
    missing = classes.reshape(shape) == UNLABELLED
    p = np.ma.MaskedArray(np.where(missing, np.nan, probabilities.reshape(shape)), missing)
    if kind is Rules:
        return HighLabels(p, np.ma.MaskedArray(classes.reshape(shape) == HIGH, missing))
    return ComponentLabels(np.ma.MaskedArray(classes.reshape(shape).view(np.int8), missing), p)
