"""The calls that take arrays. Each returns its rows in the order of the input."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from batchmix_kernels import columns as c
from batchmix_kernels import eigen, given_moments
from batchmix_kernels.jit import Matrix

from .arrow import from_numpy, text_array
from .engine.in_order import fit_groups
from .engine.job import warn_of_domain
from .engine.workers import Workers
from .layouts import groups_of, numbers
from .options import Options
from .schema import ROWS, Results

_BLOCK_ROWS = 8192
_PARAMETERS = ("weight_low", "mean_low", "mean_high", "std_low", "std_high")


def fit_array(
    x: Any, *, axis: int = -1, offsets: ArrayLike | None = None, weight: Any = None, **options: Any
) -> pa.Table:
    """Fit one mixture per group of an array.

    Args:
        x: 1-D is one group. 2-D, dense or scipy sparse, is one group per row. NaN and masked
            entries are skipped. The zeros of a sparse matrix count.
        axis: The axis along which a group's values lie; 0 makes each column a group.
        offsets: With a 1-D `x`, group i is `x[offsets[i]:offsets[i + 1]]`.
        weight: Frequency weights: of the shape of `x`, or one for each position along `axis`.
        **options: As for `fit`.
    """
    checked = Options.of(options, "fit_array", refused=("filter", "memory_limit"))
    groups = groups_of(x, axis, offsets, weight, checked.transform)
    fits = fit_groups(groups, checked)
    if checked.transform:
        warn_of_domain(int(fits[c.N_OUT_OF_DOMAIN].sum()), checked.transform)
    return Results(checked.model, weight is not None).table(fits)


def fit_moments(moments: ArrayLike, n: ArrayLike | None = None, **options: Any) -> pa.Table:
    """The moment fit, from moments computed elsewhere.

    Args:
        moments: (G, 6): the mean, then the central moments 2 to 6 with divisor n.
        n: The size of the groups, or of each. Without it there is no `p_value`.
        **options: `equal_variance`, `min_count`, `std_errors`, `threads`, and the `transform`
            that the moments were computed after.
    """
    refused = "weight", "filter", "cells", "memory_limit", "progress"
    checked = Options.of({"method": "moments", **options}, "fit_moments", refused)
    if checked.method != "moments":
        raise ValueError("moments alone cannot give the likelihood; leave method out")
    if n is None and checked.std_errors:
        raise ValueError("std_errors needs n")
    rows, sizes = _moment_rows(moments), numbers(np.nan if n is None else n, "n").astype(np.float64)
    if sizes.shape not in ((), (len(rows),)) or (sizes < 0).any():
        raise ValueError(f"n must be one number or {len(rows)} of them, none negative")
    sizes = np.broadcast_to(sizes, len(rows))

    def fit(block: slice) -> Matrix:
        return given_moments.fit_given(rows[block], sizes[block], checked.model)

    fits = np.hstack(list(Workers(checked.thread_count).map(fit, _blocks(len(rows)))))
    return Results(checked.model, weighted=False).table(fits)


def solutions(moments: ArrayLike) -> pa.Table:
    """Every admissible real solution of S1 and of S2, for (G, 6) moments as in `fit_moments`.

    `residual` is the solution's central moment less the given one, in the moment that its system
    leaves out: the sixth for S1 and the fifth for S2. Each system's best solution comes first.
    """
    rows, tables = _moment_rows(moments), []
    for block in _blocks(len(rows)):
        for system in (c.S1, c.S2):
            index, fits, residual = given_moments.all_solutions(rows[block], system)
            order = np.argsort(abs(residual))
            columns = {"index": from_numpy(index[order] + block.start)}
            columns["system"] = pa.repeat(text_array(c.SYSTEMS)[system], len(index))
            columns |= {name: from_numpy(fits[ROWS[name], order]) for name in _PARAMETERS}
            tables.append(pa.table(columns | {"residual": from_numpy(residual[order])}))
    return pa.concat_tables(tables).sort_by("index")


def companion_eigvals(
    coefficients: ArrayLike, threads: int | None = None
) -> NDArray[np.complex128]:
    """The roots of many real polynomials of one degree, from 1 to 16.

    Args:
        coefficients: (G, degree + 1), highest power first.
        threads: By default, the cores available.

    Returns:
        (G, degree), in no particular order. A row that is not finite, or whose leading coefficient
        is zero, gives NaN.
    """
    workers = Workers(Options.of({"threads": threads}, "companion_eigvals").thread_count)
    rows = numbers(coefficients, "coefficients")
    if rows.ndim != 2 or not 2 <= rows.shape[1] <= eigen.MAX_DEGREE + 1:
        limits = f"(G, degree + 1) with a degree from 1 to {eigen.MAX_DEGREE}"
        raise ValueError(f"coefficients must have the shape {limits}, not {rows.shape}")
    roots = np.empty((len(rows), rows.shape[1] - 1), np.complex128)

    def solve(block: slice) -> None:
        eigen.solve(np.ascontiguousarray(rows[block], np.float64), roots[block].view(np.float64))

    list(workers.map(solve, _blocks(len(rows))))
    return roots


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, max(count, 1), _BLOCK_ROWS)]


def _moment_rows(moments: ArrayLike) -> Matrix:
    rows = numbers(moments, "moments")
    if rows.ndim != 2 or rows.shape[1] != 6:
        raise ValueError(
            f"moments must have the shape (G, 6): a mean and 5 central moments; not {rows.shape}"
        )
    return rows.astype(np.float64, copy=False)
