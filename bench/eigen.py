"""The eigenvalue kernel beside batched LAPACK."""

import numpy as np
from threadpoolctl import threadpool_limits

import batchmix as bm
from batchmix_kernels.compiler.jit import in_python, kernel
from batchmix_kernels.compiler.shuffles import total
from batchmix_kernels.compiler.simd import REGISTER_LANES, vectors_of
from batchmix_kernels.moment_fit.polynomials import monfrini_p12, pearson_nonic

from .families import Array, rebuilt_error, sample_moments, varied
from .harness import Bench, race, report

# In several calls, or paging in gigabytes of results would be what is timed.
_MANY, _CALLS = 10_000_000, 20
_CHAINS = 16 * REGISTER_LANES
_, _splat, _lane_numbers = vectors_of(_CHAINS)


@kernel
def _multiply_and_add(steps: int) -> float:
    chains = _lane_numbers()
    for _ in range(steps):
        chains = chains * 0.999 + 0.5
    return total(chains)


def polynomials(count: int) -> list[Array]:
    random = np.random.default_rng(1)
    moments = sample_moments(varied(random, count).sample(random, 200))
    a, m4, m5, m6 = (moments[:, 2:] / moments[:, 1:2] ** (np.arange(3, 7) / 2)).T
    k4, k5, k6 = m4 - 3, m5 - 10 * a, m6 - 15 * m4 - 10 * a * a + 30
    terms = in_python(pearson_nonic)(a, k4, k5), in_python(monfrini_p12)(a, k4, k6)
    return [np.column_stack(np.broadcast_arrays(*one)) for one in terms]


def _row(coefficients: Array) -> tuple[object, ...]:
    count, degree = len(coefficients), coefficients.shape[1] - 1
    matrices = np.tile(np.eye(degree, k=-1), (count, 1, 1))
    matrices[:, 0] = -coefficients[:, 1:] / coefficients[:, :1]
    with threadpool_limits(1):
        ours, lapack = race(
            lambda: bm.companion_eigvals(coefficients, 1), lambda: np.linalg.eigvals(matrices)
        )
    error = rebuilt_error(coefficients, bm.companion_eigvals(coefficients)).max()
    assert error < 1e-10
    many = np.tile(coefficients, (_MANY // _CALLS // count, 1))

    def solve_many(threads: int | None) -> None:
        for _ in range(_CALLS):
            bm.companion_eigvals(many, threads)

    one, every = race(lambda: solve_many(1), lambda: solve_many(None), rounds=2)
    return (
        degree,
        1e6 * ours / count,
        1e6 * lapack / count,
        lapack / ours,
        float(error),
        _MANY / every,
        one / every,
    )


def main(_: Bench) -> None:
    columns = (
        "Degree",
        "batchmix µs",
        "LAPACK µs",
        "Times faster",
        "Worst error",
        "Per second, all cores",
        "Scaling",
    )
    report("Eigenvalues", columns, map(_row, polynomials(50_000)))
    (seconds,) = race(lambda: _multiply_and_add(10**7))
    print(f"\nPeak arithmetic rate of one core: {2 * _CHAINS * 10**7 / seconds / 1e9:.0f} GFLOP/s")
