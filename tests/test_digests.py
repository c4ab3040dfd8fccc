"""Moments and sketches, against slow and obvious versions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from batchmix_kernels.grouping.ragged import NO_FLOATS, Ragged
from batchmix_kernels.inference.one_normal import standardise
from batchmix_kernels.model import columns as c
from batchmix_kernels.summary import digest
from batchmix_kernels.summary.partials import of_digests, of_values
from batchmix_kernels.summary.running import RunningMoments

from .support import mixture

SHAPES = {
    "normal": lambda random, n: random.normal(3, 1, n),
    "around zero": lambda random, n: random.normal(0, 1, n) * (random.random(n) < 0.7),
    "offset": lambda random, n: random.normal(1.7e9, 1, n),
    "lognormal": lambda random, n: -random.lognormal(0, 3, n),
    "cauchy": lambda random, n: random.standard_cauchy(n),
    "all sizes": lambda random, n: random.choice([-1, 1], n) * 10 ** random.uniform(-99, 99, n),
    "capped": lambda random, n: random.normal(0, 1, n).clip(-1, 0.75),
    "rounded": lambda random, n: random.normal(0, 20, n).round(),
}


def condensed(values, limit, weights=NO_FLOATS, cuts=()):
    """One group's digest, made from pieces that are merged."""
    pieces = digest.condense(
        *of_values(Ragged(np.array([0, *cuts, len(values)]), values), weights), limit
    )
    return digest.condense(*of_digests(Ragged(pieces.offsets[[0, -1]], pieces.values)), limit)


def row_by_row(values):
    moments = RunningMoments()
    moments.add(1, np.zeros(len(values), np.int32), values, NO_FLOATS)
    return moments.digests()


def naive_sketch(values, weights, limit):
    def uniform(value, level):
        return value < 0, abs(Fraction(value)) // Fraction(2) ** (level - 1075)

    def relative(value, level):
        return value < 0, value == 0, int(np.float64(abs(value)).view(np.int64)) >> level

    distinct = sorted(set(values))
    levels = []
    for grid, high in (uniform, 2100), (relative, 62):
        low = 0
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle)
                if len({grid(v, middle) for v in distinct}) <= limit
                else (middle + 1, high)
            )
        levels.append(low)
    cells = {}
    for value, weight in sorted(zip(values, weights, strict=True)):
        exact = value in (*distinct[:2], *distinct[-2:])
        cells.setdefault(
            value if exact else (uniform(value, levels[0]), relative(value, levels[1])), []
        ).append((value, weight))
    rows = []
    for members in cells.values():
        x, w = np.array(members).T
        mean = np.average(x - x[0], weights=w)
        rows.append((x[0] + mean, w.sum(), (w * (x - x[0] - mean) ** 2).sum()))
    return np.array(rows).T


@given(
    st.sampled_from(list(SHAPES)),
    st.sampled_from([1, 7, 100, 1500, 3000]),
    st.booleans(),
    st.integers(0, 3),
    st.integers(0, 99),
)
@example("all sizes", 4000, True, 0, 0)
@example("around zero", 4000, False, 0, 0)
@example("capped", 4000, True, 1, 1)
def test_a_sketch_depends_only_on_the_values(shape, n, weighted, pieces, seed):
    random = np.random.default_rng(seed)
    values = SHAPES[shape](random, n)
    weights = random.uniform(0.5, 3, n) if weighted else np.ones(n)
    found = condensed(
        values, 32, weights if weighted else NO_FLOATS, np.sort(random.integers(0, n + 1, pieces))
    )
    means, counts, squares = found.flat[digest.HEADER :].reshape(3, -1)
    expected = naive_sketch(values.tolist(), weights.tolist(), 32)
    np.testing.assert_allclose(means, expected[0], rtol=1e-13)
    np.testing.assert_allclose(counts, expected[1], rtol=1e-12)
    np.testing.assert_allclose(squares, expected[2], rtol=1e-4 if shape == "offset" else 1e-9)


@pytest.mark.parametrize("n", [1, 8, 9, 63, 200, 1025, 30_000])
def test_without_a_limit_every_value_is_kept(random, n):
    values = random.normal(size=n).round(4)
    means, counts, squares = (
        condensed(values, digest.EVERY_VALUE).flat[digest.HEADER :].reshape(3, -1)
    )
    np.testing.assert_array_equal([means, counts], np.unique(values, return_counts=True))
    assert not squares.any()


@pytest.mark.parametrize(
    "route", [row_by_row, lambda x: condensed(x, 0), lambda x: condensed(x, 256, cuts=[1, 2, 900])]
)
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + 1.7e9,
        lambda x: x * 1e-12,
        lambda x: x * 1e12,
        lambda x: x.astype(np.float32).astype(float),
        lambda x: np.r_[1e4, x],
        np.sort,
    ],
)
def test_moments_keep_nine_digits(random, route, change):
    values = change(mixture(random, 20_000))
    deviations = values - values[1]
    deviations -= math.fsum(deviations) / len(values)
    m2, *higher = (math.fsum(deviations**k) / len(values) for k in range(2, 7))
    fits, samples = standardise(route(values), 0)
    a, k4, k5, k6 = samples[0]
    found = a, k4 + 3, k5 + 10 * a, k6 + 15 * (k4 + 3) + 10 * a * a - 30
    np.testing.assert_allclose(
        found, [m / m2 ** (k / 2) for k, m in enumerate(higher, 3)], rtol=1e-9
    )
    np.testing.assert_allclose(
        fits[[c.MEAN, c.STD], 0], [math.fsum(values) / len(values), m2**0.5], rtol=1e-9
    )


@pytest.mark.parametrize("route", [row_by_row, lambda x: condensed(x, 256)])
def test_unusable_values_are_skipped_and_counted(route):
    fits, _ = standardise(route(np.array([np.nan, 1, np.inf, 2, -np.inf, 6])), 0)
    assert fits[[c.N, c.N_MISSING, c.MEAN], 0].tolist() == [3, 3, 3]
