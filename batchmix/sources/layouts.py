"""The forms that `fit_array` takes, each as groups from which any range can be cut."""

import sys
from collections.abc import Callable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from batchmix_kernels.compiler.jit import Floats, Ints
from batchmix_kernels.grouping.ragged import NO_FLOATS, Ragged, offsets_of
from batchmix_kernels.summary.digest import of_zeros, shifted
from batchmix_kernels.summary.partials import Partials, of_values

from ..columnar.arrow import floats_of, require_number
from ..spec.options import Options
from ..spec.query import usable_rows


class Groups(NamedTuple):
    offsets: Ints
    cut: Callable[[int, int], Partials]  # The groups from a start to a stop.


def numbers(given: Any, name: str) -> NDArray[Any]:
    """A real array of any width, which is copied to float64 only block by block."""
    if type(given) is np.ndarray and given.dtype == np.float64:
        return given
    if isinstance(given, np.ma.MaskedArray):
        return numbers(given.data, name) + np.where(given.mask, np.nan, 0.0)
    if isinstance(given, list | tuple) and any(map(np.ma.isMaskedArray, given)):
        given = [numbers(row, name) for row in given]
    elif not (
        isinstance(given, list | tuple | range | Number) or hasattr(given, "__array__")
    ) or is_anndata(given):
        cure = "pass an AnnData to fit" if is_anndata(given) else "make an array of it first"
        raise TypeError(f"{name} must be an array of numbers, not {type(given).__name__}; {cure}")
    try:
        array = np.asarray(given)
        if array.dtype == object and not any(isinstance(item, str) for item in array.flat):
            array = array.astype(np.float64)  # None becomes NaN.
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def is_anndata(data: Any) -> bool:
    return any(kind.__name__ == "AnnData" for kind in type(data).__mro__)


def is_sparse_matrix(x: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)


def _lists_of(x: Any) -> pa.Array | None:
    """An Arrow, polars or pandas column of lists, as one array."""
    if type(x).__name__ == "Series" and (
        hasattr(x, "to_arrow") or hasattr(x.dtype, "pyarrow_dtype")
    ):
        x = x.to_arrow() if hasattr(x, "to_arrow") else pa.array(x)
    if isinstance(x, pa.Array | pa.ChunkedArray) and hasattr(x.type, "value_field"):
        return x.combine_chunks() if isinstance(x, pa.ChunkedArray) else x
    return None


def unlisted(x: Any, offsets: ArrayLike | None, weight: Any) -> tuple[Any, ArrayLike | None, Any]:
    """A column of lists as values and offsets. A null list is an empty group."""
    if (lists := _lists_of(x)) is None:
        return x, offsets, weight
    if offsets is not None:
        raise ValueError("a column of lists has its own offsets; leave them out")
    require_number(pa.field("x", lists.type.value_type))
    lengths = lists.value_lengths().fill_null(0)
    if (weights := _lists_of(weight)) is not None:
        if weights.value_lengths().fill_null(0).cast(lengths.type) != lengths:
            raise ValueError("each list of weights must be as long as its list of values")
        weight = floats_of(weights.flatten())
    return floats_of(lists.flatten()), offsets_of(lengths.to_numpy()), weight


def checked_shape(x: Any, axis: int, offsets: ArrayLike | None) -> Any:
    is_sparse = is_sparse_matrix(x)
    x = x if is_sparse else numbers(x, "x")
    if x.ndim not in (1, 2):
        raise ValueError(f"x must have one or two dimensions, not {x.ndim}")
    if axis not in range(-x.ndim, x.ndim):
        raise ValueError(f"axis {axis!r} is out of range for an x of the shape {x.shape}")
    if offsets is not None and (x.ndim != 1 or is_sparse):
        raise ValueError("offsets needs a dense x of one dimension; for a sparse m, pass m.data")
    return x


def groups_of(
    x: Any, axis: int, offsets: ArrayLike | None, weight: Any, options: Options
) -> Groups:
    x, offsets, weight = unlisted(x, offsets, weight)
    x = checked_shape(x, axis, offsets)
    is_sparse = is_sparse_matrix(x)
    weights = None if weight is None else numbers(weight, "weight")
    if weights is not None and weights.shape not in (
        (x.shape[axis],),
        *([] if is_sparse else [x.shape]),
    ):
        raise ValueError(
            f"weight has the shape {weights.shape}, which does not suit x of the shape {x.shape}"
        )
    if x.ndim == 2 and axis in (0, -2):
        x, weights = x.T, None if weights is None else weights.T
    if is_sparse:
        return _sparse(x.reshape(1, -1) if x.ndim == 1 else x, weights, options)
    if x.ndim == 2:
        return _dense(x, weights, options)
    return _ragged(
        x,
        np.array([0, len(x)]) if offsets is None else checked_offsets(offsets, len(x)),
        weights,
        options,
    )


def checked_offsets(given: ArrayLike, length: int) -> Ints:
    offsets = np.asarray(given)
    if offsets.ndim != 1 or not len(offsets) or offsets.dtype.kind not in "iu":
        raise ValueError("offsets must be a list of integers, one more than there are groups")
    if offsets[0] < 0 or offsets[-1] > length or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"offsets must not decrease, and must lie from 0 to {length}")
    return offsets.astype(np.int64)


def _flat(array: NDArray[Any] | None) -> Floats:
    return NO_FLOATS if array is None else np.ascontiguousarray(array, np.float64).ravel()


def _partials(offsets: Ints, values: Floats, weights: Floats, options: Options) -> Partials:
    return of_values(Ragged(offsets, usable_rows(values, weights, options)), weights)


def _ragged(
    x: NDArray[Any], offsets: Ints, weights: NDArray[Any] | None, options: Options
) -> Groups:
    def cut(start: int, stop: int) -> Partials:
        rows = slice(offsets[start], offsets[stop])
        own = _flat(None if weights is None else weights[rows])
        return _partials(offsets[start : stop + 1] - rows.start, _flat(x[rows]), own, options)

    return Groups(offsets, cut)


def _dense(x: NDArray[Any], weights: NDArray[Any] | None, options: Options) -> Groups:
    offsets = np.arange(len(x) + 1) * x.shape[1]

    def cut(start: int, stop: int) -> Partials:
        own = _flat(None if weights is None else np.broadcast_to(weights, x.shape)[start:stop])
        return _partials(offsets[: stop - start + 1], _flat(x[start:stop]), own, options)

    return Groups(offsets, cut)


def _sparse(x: Any, weights: NDArray[Any] | None, options: Options) -> Groups:
    """Each row's stored entries, and one digest for all of its zeros."""
    matrix = x.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    offsets, by_column = matrix.indptr.astype(np.int64), _flat(weights)
    stored = _ragged(
        numbers(matrix.data, "x"),
        offsets,
        None if weights is None else by_column[matrix.indices],
        options,
    )
    # What is summed over all columns, less its sum over the stored ones, is the zeros' share.
    tallies = None
    if weights is not None:
        counted = np.isfinite(usable_rows(np.ones_like(by_column), by_column, Options()))
        mass = np.where(counted, by_column, 0.0)
        tallies = np.stack([np.ones_like(mass), counted, mass > 0, mass])
    zero = usable_rows(np.zeros(1), NO_FLOATS, options)[0]
    zero_is_a_value = not np.isnan(options.without_missing(np.zeros(1))[0])
    zero_has_a_result = bool(np.isfinite(zero))

    def cut(start: int, stop: int) -> Partials:
        partials = stored.cut(start, stop)
        zeros = usable = positive = total = matrix.shape[1] - partials.values.lengths
        if tallies is not None:
            pattern = matrix[start:stop].astype(np.float64)
            pattern.data[:] = 1.0
            zeros, usable, positive, total = (tallies.sum(axis=1) - pattern @ tallies.T).T
        usable = usable * zero_is_a_value
        rows, total = usable * zero_has_a_result, np.where(positive > 0, total, 0.0)
        digests = of_zeros(rows, zeros - usable, usable - rows, total * zero_has_a_result)
        digests = (
            shifted(digests, np.full(len(rows), -zero)) if zero_has_a_result and zero else digests
        )
        return Partials(partials.values, partials.weights, digests)

    return Groups(offsets, cut)
