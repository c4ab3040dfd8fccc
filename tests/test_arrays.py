import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import batchmix as bm

from .support import assert_same, fit_one, mixture, parameters

pytestmark = pytest.mark.parametrize("method", ["likelihood", "moments"])


def test_every_layout_fits_like_the_table(random, method):
    x = mixture(random, 1500 * 300).reshape(1500, 300)
    table = pa.table({"k": np.repeat(np.arange(1500), 300), "v": x.ravel()})
    expected = bm.fit(table.take(random.permutation(x.size)), "v", "k", method=method).drop_columns(
        "k"
    )
    for given, options in [
        (x, {}),
        (np.asfortranarray(x), {"threads": 1}),
        (x.T, {"axis": 0}),
        (x.T.copy(), {"axis": -2}),
        (np.r_[9, x.ravel(), 9], {"offsets": 1 + 300 * np.arange(1501, dtype=np.int32)}),
    ]:
        assert_same(bm.fit_array(given, method=method, **options), expected)
    assert_same(bm.fit_array(x[7].tolist(), method=method), expected.slice(7, 1))


def test_a_long_group_is_shared_between_threads(random, method):
    x = mixture(random, 2_500_000)
    fits = bm.fit_array(np.r_[x[:200], x], offsets=[0, 200, 200 + len(x)], method=method, threads=3)
    assert_same(fits.slice(1), bm.fit(pa.table({"v": x}), "v", method=method))


@pytest.mark.filterwarnings("ignore:.*outside the domain")
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("transform", [None, "log1p", "log"])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_counts_its_zeros(random, method, kind, transform, weighted):
    dense = np.exp(mixture(random, 6 * 400).reshape(6, 400) / 4) * (
        random.random((6, 400)) < [[0], [0.05], [0.5], [0.95], [1], [1]]
    )
    weight = np.r_[np.nan, 0, random.uniform(0, 3, 398)] if weighted else None
    options = {"method": method, "transform": transform, "weight": weight}
    assert_same(bm.fit_array(kind(dense), **options), bm.fit_array(dense, **options))
    assert_same(bm.fit_array(kind(dense.T), axis=0, **options), bm.fit_array(dense, **options))


def test_sparse_is_never_made_dense(method):
    matrix = sparse.csr_array(([1.0, 2.0, 3.0], [5, 5, 70], [0, 3]), shape=(1, 10**12))
    fit = fit_one(matrix, method=method)
    assert (fit["n"], fit["mean"], matrix.nnz) == (10**12, pytest.approx(6e-12, rel=1e-3, abs=0), 3)


@pytest.mark.parametrize("n", [80, 5000])
def test_weight_three_equals_three_rows(random, method, n):
    x, counts = mixture(random, n), random.integers(0, 5, n)
    weighted = fit_one(x, weight=counts, method=method)
    repeated = fit_one(np.repeat(x, counts), method=method)
    np.testing.assert_allclose(parameters(weighted), parameters(repeated), rtol=1e-6)
    assert (weighted["n"], weighted["total_weight"]) == (n, counts.sum())
    assert weighted["p_value"] == pytest.approx(repeated["p_value"], rel=1e-3, abs=0)


def test_masked_and_none_entries_are_missing(random, method):
    x = mixture(random, 100)
    expected = bm.fit_array(np.r_[np.nan, x[1:]], method=method)
    assert_same(bm.fit_array(np.ma.masked_equal(x, x[0]), method=method), expected)
    assert_same(bm.fit_array([None, *x[1:]], method=method), expected)


def test_empty_input(method):
    assert len(bm.fit_array(np.empty((0, 5)), method=method, std_errors=True)) == 0
    assert fit_one([], method=method, min_count=0)["status"] == "too_few"


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((2, 2, 2)), {}, "one or two dimensions"),
        (["a"], {}, "real numbers"),
        ([[1, 2], [3]], {}, "rectangular"),
        ([1, 2], {"axis": 1}, "axis 1 is out of range"),
        ([1, 2], {"offsets": [0, 3]}, "from 0 to 2"),
        ([1, 2], {"offsets": [2, 1]}, "must not decrease"),
        ([1, 2], {"offsets": [0.0, 2.0]}, "integers"),
        ([1, 2], {"weight": [1]}, "weight has the shape"),
        ([1, 2], {"weight": [1, -1]}, "must not be negative"),
        ([1, 2], {"filter": [("a", "=", 1)]}, "'filter' has no meaning"),
    ],
)
def test_bad_calls(method, x, options, message):
    with pytest.raises(ValueError, match=message):
        bm.fit_array(x, method=method, **options)


@pytest.mark.parametrize("more", [{}, {"std_errors": True}, {"transform": "asinh", "cofactor": 5}])
def test_a_group_alone_gets_the_row_that_it_has_among_others(random, method, more):
    options = {"method": method} | more
    x = np.r_[mixture(random, (3, 200)), random.normal(size=(3, 200)), np.ones((2, 200))]
    x[1, :20], x[-1] = np.nan, np.nan
    alone = pa.concat_tables([bm.fit_array(row, **options) for row in x])
    alone.validate(full=True)
    assert alone == bm.fit_array(x, **options)
