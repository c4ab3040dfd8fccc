"""The forms that `fit_array` takes, each as groups from which any range can be cut."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchmix_kernels.compiler.jit import Floats, Ints
from batchmix_kernels.grouping.ragged import NO_FLOATS, Ragged
from batchmix_kernels.summary.digest import of_zeros
from batchmix_kernels.summary.partials import Partials, of_values
from batchmix_kernels.summary.transforms import Scale

from ..spec.query import usable_rows


class Groups(NamedTuple):
    offsets: Ints
    cut: Callable[[int, int], Partials]  # The groups from a start to a stop.


def numbers(given: Any, name: str) -> NDArray[Any]:
    """A real array of any width, which is copied to float64 only block by block."""
    if isinstance(given, np.ma.MaskedArray):
        return numbers(given.data, name) + np.where(given.mask, np.nan, 0.0)
    try:
        array = np.asarray(given)
        if array.dtype == object and not any(isinstance(item, str) for item in array.flat):
            array = array.astype(np.float64)  # None becomes NaN.
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def groups_of(x: Any, axis: int, offsets: ArrayLike | None, weight: Any, scale: Scale) -> Groups:
    is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)
    x = x if is_sparse else numbers(x, "x")
    if x.ndim not in (1, 2):
        raise ValueError(f"x must have one or two dimensions, not {x.ndim}")
    if axis not in range(-x.ndim, x.ndim):
        raise ValueError(f"axis {axis!r} is out of range for an x of the shape {x.shape}")
    if offsets is not None and (x.ndim != 1 or is_sparse):
        raise ValueError("offsets needs a dense x of one dimension; for a sparse m, pass m.data")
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
        return _sparse(x.reshape(1, -1) if x.ndim == 1 else x, weights, scale)
    if x.ndim == 2:
        return _dense(x, weights, scale)
    return _ragged(
        x,
        np.array([0, len(x)]) if offsets is None else _offsets(offsets, len(x)),
        weights,
        scale,
    )


def _offsets(given: ArrayLike, length: int) -> Ints:
    offsets = np.asarray(given)
    if offsets.ndim != 1 or not len(offsets) or offsets.dtype.kind not in "iu":
        raise ValueError("offsets must be a list of integers, one more than there are groups")
    if offsets[0] < 0 or offsets[-1] > length or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"offsets must not decrease, and must lie from 0 to {length}")
    return offsets.astype(np.int64)


def _flat(array: NDArray[Any] | None) -> Floats:
    return NO_FLOATS if array is None else np.ascontiguousarray(array, np.float64).ravel()


def _partials(offsets: Ints, values: Floats, weights: Floats, scale: Scale) -> Partials:
    return of_values(Ragged(offsets, usable_rows(values, weights, scale)), weights)


def _ragged(x: NDArray[Any], offsets: Ints, weights: NDArray[Any] | None, scale: Scale) -> Groups:
    def cut(start: int, stop: int) -> Partials:
        rows = slice(offsets[start], offsets[stop])
        own = _flat(None if weights is None else weights[rows])
        return _partials(offsets[start : stop + 1] - rows.start, _flat(x[rows]), own, scale)

    return Groups(offsets, cut)


def _dense(x: NDArray[Any], weights: NDArray[Any] | None, scale: Scale) -> Groups:
    offsets = np.arange(len(x) + 1) * x.shape[1]

    def cut(start: int, stop: int) -> Partials:
        own = _flat(None if weights is None else np.broadcast_to(weights, x.shape)[start:stop])
        return _partials(offsets[: stop - start + 1], _flat(x[start:stop]), own, scale)

    return Groups(offsets, cut)


def _sparse(x: Any, weights: NDArray[Any] | None, scale: Scale) -> Groups:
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
        scale,
    )
    # What is summed over all columns, less its sum over the stored ones, is the zeros' share.
    tallies = None
    if weights is not None:
        counted = np.isfinite(usable_rows(np.ones_like(by_column), by_column, Scale()))
        mass = np.where(counted, by_column, 0.0)
        tallies = np.stack([np.ones_like(mass), counted, mass > 0, mass])
    zero_has_a_result = scale.forward(np.zeros(1))[0] == 0

    def cut(start: int, stop: int) -> Partials:
        partials = stored.cut(start, stop)
        zeros = usable = positive = total = matrix.shape[1] - partials.values.lengths
        if tallies is not None:
            pattern = matrix[start:stop].astype(np.float64)
            pattern.data[:] = 1.0
            zeros, usable, positive, total = (tallies.sum(axis=1) - pattern @ tallies.T).T
        rows, total = usable * zero_has_a_result, np.where(positive > 0, total, 0.0)
        digests = of_zeros(rows, zeros - usable, usable - rows, total * zero_has_a_result)
        return Partials(partials.values, partials.weights, digests)

    return Groups(offsets, cut)
