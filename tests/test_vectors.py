"""Operations across the lanes of a vector, and the sort that is built on them, beside numpy."""

import numpy as np
import pytest

from batchmix_kernels.compiler.jit import FloatsOut, Matrix, MatrixOut, kernel
from batchmix_kernels.compiler.memory import at
from batchmix_kernels.compiler.shuffles import (
    running_total,
    shift_up,
    store_chosen,
    swap_lanes,
    totals,
)
from batchmix_kernels.compiler.simd import LANES, WIDE, load, load_wide, store
from batchmix_kernels.compiler.sorting import sort


@kernel
def _sort(values: FloatsOut, count: int) -> None:
    sort(at(values, 0), count)


@pytest.mark.parametrize("distinct", [3, 10**9])
def test_sorting_every_length(random, distinct):
    for count in [*range(300), 2047, 2048, 2049]:
        values = random.integers(distinct, size=count + WIDE) - distinct / 2
        expected = np.sort(values[:count])
        _sort(values, count)
        np.testing.assert_array_equal(values[:count], expected)


@kernel
def _store_by_every_mask(values: FloatsOut, masks: Matrix, stored: MatrixOut) -> None:
    for bits in range(len(stored)):
        store_chosen(stored, bits * LANES, load(values, 0), load(masks, bits * LANES) > 0.0)


def test_chosen_lanes_are_stored_and_nothing_else():
    values = np.arange(1.0, LANES + 1)
    masks = (np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1).astype(float)
    _store_by_every_mask(values, masks, stored := np.zeros((2**LANES, LANES)))
    for bits, row in enumerate(stored):
        chosen = [value for k, value in enumerate(values) if bits >> k & 1]
        assert row.tolist() == chosen + [0] * (LANES - len(chosen))


@kernel
def _across(rows: Matrix, results: MatrixOut) -> None:
    a, b, c = load_wide(rows, 0), load_wide(rows, WIDE), load_wide(rows, 2 * WIDE)
    store(results, 0, running_total(a))
    store(results, WIDE, shift_up(a, 3, -1.0))
    store(results, 2 * WIDE, swap_lanes(a, 5))
    store(results, 3 * WIDE, totals((a, b, c)))
    store(results, 4 * WIDE, totals((load(rows, 0), load(rows, LANES))))


def test_moves_and_totals(random):
    rows = random.integers(100, size=(3, WIDE)).astype(float)
    _across(rows, results := np.empty((5, WIDE)))
    a = rows[0]
    expected = [
        a.cumsum(),
        np.r_[-1, -1, -1, a[:-3]],
        a[np.arange(WIDE) ^ 5],
        np.pad(rows.sum(axis=1), (0, WIDE - 3)),
        np.pad(a.reshape(2, LANES).sum(axis=1), (0, WIDE - 2)),
    ]
    np.testing.assert_array_equal(results, expected)
