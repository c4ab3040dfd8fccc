import numpy as np
import pytest

import batchmix as bm
from bench.families import rebuilt_error


@pytest.mark.parametrize("degree", range(1, 17))
def test_agrees_with_lapack(random, degree):
    coefficients = random.normal(size=(37, degree + 1))
    for row, roots in zip(coefficients, bm.companion_eigvals(coefficients), strict=True):
        distances = abs(roots[:, None] - np.roots(row)) / (1 + abs(roots[:, None]))
        assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-9


@pytest.mark.parametrize(
    "roots",
    [
        [1] * 9,
        [2] * 4 + [-3] * 5,
        [0] * 12,
        [0, 0, 0, 1, 2],
        [1j, -1j] * 6,
        np.exp(2j * np.pi * np.arange(16) / 16),
        10.0 ** np.arange(-40, 50, 10),
    ],
)
def test_hard_polynomials_converge(roots):
    coefficients = np.poly(roots).real[None]
    assert rebuilt_error(coefficients, bm.companion_eigvals(coefficients)) < 1e-10


@pytest.mark.parametrize("gap", [1e-2, 1e-3, 1e-4, 1e-5])
def test_roots_too_close_for_singles_stay_apart(gap):
    roots = np.array([-2, 0.5, 1, 1 + gap, 3])
    found = bm.companion_eigvals(np.poly(roots)[None])[0]
    assert not found.imag.any()
    np.testing.assert_allclose(np.sort(found.real), roots, atol=1e-13 / gap)


def test_complex_roots_come_in_exact_pairs(random):
    found = bm.companion_eigvals(random.normal(size=(500, 13)))
    np.testing.assert_array_equal(np.sort(found), np.sort(found.conj()))


@pytest.mark.parametrize("decades", [0, 3, 30])
@pytest.mark.parametrize("degree", [9, 12])
def test_sparse_and_badly_scaled_rows(random, degree, decades):
    coefficients = random.integers(-2, 3, (3000, degree + 1)) * 10 ** random.uniform(
        -decades, decades, (3000, degree + 1)
    )
    coefficients[coefficients[:, 0] == 0, 0] = 1
    assert rebuilt_error(coefficients, bm.companion_eigvals(coefficients)).max() < 1e-10


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_roots_scale(scale):
    roots = scale * np.arange(1.0, 6)
    found = bm.companion_eigvals(1e100 * np.poly(roots)[None])[0]
    np.testing.assert_allclose(np.sort(found.real), roots, rtol=1e-9)


def test_a_bad_row_is_nan_and_leaves_its_neighbours_alone(random):
    clean = random.normal(size=(40, 10))
    spoilt = clean.copy()
    spoilt[3, 0], spoilt[8, 4], spoilt[21, 9] = 0, np.nan, np.inf
    found, bad = bm.companion_eigvals(spoilt), [3, 8, 21]
    assert np.isnan(found[bad]).all()
    np.testing.assert_array_equal(
        np.delete(found, bad, 0), bm.companion_eigvals(np.delete(clean, bad, 0))
    )


def test_threads_change_nothing(random):
    coefficients = np.asfortranarray(random.normal(size=(20_000, 5)).astype(np.float32))
    np.testing.assert_array_equal(
        *(bm.companion_eigvals(coefficients, threads) for threads in (1, 3))
    )
    assert bm.companion_eigvals(coefficients[:0]).shape == (0, 4)


@pytest.mark.parametrize(
    "given", [np.ones(4), np.ones((2, 1)), np.ones((2, 18)), np.ones((2, 3), complex)]
)
def test_a_wrong_shape_or_type_raises(given):
    with pytest.raises(ValueError, match="coefficients must"):
        bm.companion_eigvals(given)
