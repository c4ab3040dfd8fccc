"""The calls that take arrays. Each returns its rows in the order of the input."""

from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from batchmix_kernels.compiler.jit import Matrix
from batchmix_kernels.model import columns as c
from batchmix_kernels.moment_fit import eigen, given_moments
from batchmix_kernels.moment_fit.roots import find_roots
from batchmix_kernels.solve import untransform_cuts

from .columnar.arrow import from_numpy, text_array
from .engine.in_order import fit_groups
from .engine.resources.notices import Notices
from .engine.resources.workers import Workers
from .sources.layouts import groups_of, numbers
from .spec.keywords import ArrayOptions, MomentOptions, names_in, takes
from .spec.options import Options
from .spec.results import COMPONENT, Results, groups_of_rows
from .tasks.labels.arrays import INDEX, label_array, order_of

_BLOCK_ROWS = 8192
_PARAMETERS = ("weight_low", "mean_low", "mean_high", "std_low", "std_high")


@takes(ArrayOptions)
def fit_array(
    x: Any,
    *,
    axis: int = -1,
    offsets: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    **options: Unpack[ArrayOptions],
) -> pa.Table:
    """Fit one mixture per group of an array.

    Args:
        x: 1-D is one group. 2-D, dense or scipy sparse, is one group per row. NaN and masked
            entries are skipped. The zeros of a sparse matrix count. An Arrow or polars column of
            lists is one group per list.
        axis: The axis along which a group's values lie; 0 makes each column a group.
        offsets: With a 1-D `x`, group i is `x[offsets[i]:offsets[i + 1]]`.
        weight: Frequency weights: of the shape of `x`, or one for each position along `axis`.

    Returns:
        An Arrow table with one row per group, in the order of the input. With `components` it has
        one per component, and `index` is the group's position.

    Example:
        >>> fit_array([[0, 60] * 20, [5] * 40])["status"].to_pylist()
        ['degenerate', 'constant']
    """
    checked = Options.of(options, "fit_array", names_in(ArrayOptions))
    groups = groups_of(x, axis, offsets, weight, checked)
    results = Results(checked.model, weight is not None)
    table = results.table(fits := fit_groups(groups, results, checked))
    if len(table) > 1:
        table = table.replace_schema_metadata(order_of(fits[c.MEAN]))
    if checked.model.components:
        table = table.add_column(0, INDEX, groups_of_rows(table[COMPONENT].combine_chunks()))
    if checked.transform or weight is not None:
        (notices := Notices(checked)).watch(table)
        notices.give()
    return table


def predict_array(x: Any, fits: Any, *, axis: int = -1, offsets: ArrayLike | None = None) -> Any:
    """Label the values of an array by the result of `fit_array`.

    Args:
        x: As for `fit_array`, with the same groups in the same order.
        fits: Their fits, or the path of those.
        axis: The axis along which a group's values lie.
        offsets: With a 1-D `x`, where each group starts.

    Returns:
        `p_high` and `is_high`, or `component` and `p_component`, each a masked array of the shape
        of `x`. A value that has no label is masked. For lists they are flat, as the values are.

    Example:
        >>> x = [[0, 60] * 20, [5] * 40]
        >>> predict_array(x, fit_array(x)).is_high[:, :2].tolist()
        [[False, True], [None, None]]
    """
    return label_array(x, fits, axis, offsets)


@takes(MomentOptions, method="moments")
def fit_moments(
    moments: ArrayLike, n: ArrayLike | None = None, **options: Unpack[MomentOptions]
) -> pa.Table:
    """The moment fit, from moments computed elsewhere, after any `transform`.

    Args:
        moments: (G, 6): the mean, then the central moments 2 to 6 with divisor n.
        n: The size of the groups, or of each. Without it there is no `p_value`.

    Returns:
        An Arrow table with one row per group, in the order of the input.

    Example:
        >>> fit = fit_moments([[0, 5, 0, 43, 0, 499]]).to_pylist()[0]
        >>> round(fit["mean_high"], 6), round(fit["std_high"], 6)
        (2.0, 1.0)
    """
    checked = Options.of({"method": "moments", **options}, "fit_moments", names_in(MomentOptions))
    if checked.method != "moments":
        raise ValueError("moments alone can be fitted only by moments; leave method out")
    if n is None and checked.std_errors:
        raise ValueError("std_errors needs n")
    rows, sizes = _moment_rows(moments), numbers(np.nan if n is None else n, "n").astype(np.float64)
    if sizes.shape not in ((), (len(rows),)) or (sizes < 0).any():
        raise ValueError(f"n must be one number or {len(rows)} of them, none negative")
    sizes = np.broadcast_to(sizes, len(rows))

    def fit(block: slice) -> Matrix:
        fits = given_moments.fit_given(rows[block], sizes[block], checked.model)
        untransform_cuts(fits, checked.model)
        return fits

    fits = np.hstack(list(Workers(checked.thread_count).map(fit, _blocks(len(rows)))))
    return Results(checked.model, weighted=False).table(fits)


def solutions(moments: ArrayLike) -> pa.Table:
    """Every admissible real solution of S1 and of S2, for (G, 6) moments as in `fit_moments`.

    `residual` is the solution's central moment less the given one, in the moment that its system
    leaves out: the sixth for S1 and the fifth for S2. Each system's best solution comes first.

    Example:
        >>> solutions([[0, 1, 0.6, 2.2, 2.7, 8.0]]).column_names[:3]
        ['index', 'system', 'weight_low']
    """
    rows, tables = _moment_rows(moments), []
    for block in _blocks(len(rows)):
        for system in (c.S1, c.S2):
            index, fits, residual = given_moments.all_solutions(rows[block], system)
            order = np.argsort(abs(residual))
            columns = {"index": from_numpy(index[order] + block.start)}
            columns["system"] = pa.repeat(text_array(c.SYSTEMS)[system], len(index))
            columns |= {name: from_numpy(fits[c.ROWS[name], order]) for name in _PARAMETERS}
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

    Example:
        >>> sorted(companion_eigvals([[1, -3, 2]])[0].real.round(9).tolist())
        [1.0, 2.0]
    """
    workers = Workers(
        Options.of({"threads": threads}, "companion_eigvals", ["threads"]).thread_count
    )
    rows = numbers(coefficients, "coefficients")
    if rows.ndim != 2 or not 2 <= rows.shape[1] <= eigen.MAX_DEGREE + 1:
        limits = f"(G, degree + 1) with a degree from 1 to {eigen.MAX_DEGREE}"
        raise ValueError(f"coefficients must have the shape {limits}, not {rows.shape}")
    roots = np.empty((len(rows), rows.shape[1] - 1), np.complex128)

    def solve(block: slice) -> None:
        find_roots(np.ascontiguousarray(rows[block], np.float64), roots[block].view(np.float64))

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
