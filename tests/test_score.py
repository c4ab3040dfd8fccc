"""The vector kernels of the likelihood, each beside a plain numpy twin."""

import numpy as np
import pytest
from scipy import special, stats

from batchmix_kernels.compiler import elementary
from batchmix_kernels.compiler.jit import Floats, FloatsOut, MatrixOut, kernel
from batchmix_kernels.compiler.memory import as_singles, at, stack
from batchmix_kernels.compiler.simd import LANES, WIDE, lane, load, singles, store
from batchmix_kernels.compiler.simd import splat_wide as splat
from batchmix_kernels.likelihood.pair import newton, score
from batchmix_kernels.likelihood.pair.newton import GRADIENT, SYSTEM_SIZE
from batchmix_kernels.likelihood.pair.score import LOG_DENSITY, NORMALS_SIZE, SUMS_SIZE
from batchmix_kernels.model.mixture import UNKNOWNS, Mixture

from .support import mixture


@kernel
def _elementary(x: Floats, results: MatrixOut) -> None:
    for i in range(0, len(x), LANES):
        store(results, i, elementary.exp2(load(x, i)))
        store(results, len(x) + i, elementary.log(load(x, i)))
        store(results, 2 * len(x) + i, elementary.log1p(load(x, i)))
        store(results, 3 * len(x) + i, elementary.exp2(singles(load(x, i))))
        store(results, 4 * len(x) + i, elementary.log(singles(load(x, i))))
        store(results, 5 * len(x) + i, elementary.log1p(singles(load(x, i))))


@pytest.mark.parametrize(
    ("row", "twin", "x", "tolerances"),
    [
        (0, np.exp2, np.linspace(-1000, 1000, 8000), {"rtol": 1e-10}),
        (1, np.log, np.geomspace(1e-300, 1e300, 8000), {"rtol": 0, "atol": 3e-10}),
        (2, np.log1p, np.linspace(0, 1, 8000), {"rtol": 1e-9}),
        (3, np.exp2, np.linspace(-100, 100, 8000), {"rtol": 2e-5}),
        (4, np.log, np.geomspace(1e-30, 1e30, 8000), {"rtol": 0, "atol": 2e-5}),
        (5, np.log1p, np.linspace(0, 1, 8000), {"rtol": 2e-5}),
    ],
)
def test_exp_and_log(row, twin, x, tolerances):
    _elementary(x, results := np.empty((6, len(x))))
    np.testing.assert_allclose(results[row], twin(x), **tolerances)


@kernel
def _climb_once(p: Floats, points: Floats, derivatives: MatrixOut, step: FloatsOut) -> float:
    m = Mixture(splat(p[0]), splat(p[1]), splat(p[2]), splat(p[3]), splat(p[4]), splat(p[5]))
    normals, sums, system = stack(NORMALS_SIZE), stack(SUMS_SIZE), stack(SYSTEM_SIZE)
    score.prepare_normals(m, normals)
    score.score_one(normals, at(points, 0), len(points) // 2, False, sums)
    newton.build_system(m, sums, False, system)
    for entry in range(derivatives.size):
        at(derivatives, entry)[0] = system[entry * WIDE]
    never = splat(0.0) > 0.0
    for k, part in enumerate(newton.newton_step(system, splat(0.0), never, never)[0]):
        step[k] = lane(part, 0)
    return sums[LOG_DENSITY]


def log_likelihood(start, move, x, weights):
    """After a move in local units: the log-odds, each mean over its std, and each log std."""
    w, mean1, std1, _, mean2, std2 = start
    w = special.expit(special.logit(w) + move[0])
    first = stats.norm.logpdf(x, mean1 + std1 * move[1], std1 * np.exp(move[3]))
    second = stats.norm.logpdf(x, mean2 + std2 * move[2], std2 * np.exp(move[4]))
    return weights @ np.logaddexp(np.log(w) + first, np.log1p(-w) + second)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_score_its_derivatives_and_the_newton_step(random, weighted):
    x, start = mixture(random, 400, means=(0, 3)), np.array([0.42, 0.1, 1.05, 0.58, 3.1, 1.4])
    weights = random.integers(1, 5, 400).astype(float) if weighted else np.ones(400)
    derivatives, step = np.empty((GRADIENT + 1, UNKNOWNS)), np.empty(UNKNOWNS)
    found = _climb_once(start, np.r_[x, weights], derivatives, step)

    def f(move):
        return log_likelihood(start, move, x, weights)

    h = 1e-4
    moves = h * np.eye(UNKNOWNS)
    gradient = [(f(a) - f(-a)) / (2 * h) for a in moves]
    information = np.array(
        [[(f(a - b) + f(b - a) - f(a + b) - f(-a - b)) / (4 * h * h) for b in moves] for a in moves]
    )
    assert found == pytest.approx(f(np.zeros(UNKNOWNS)), abs=1e-6)
    np.testing.assert_allclose(derivatives[GRADIENT], gradient, atol=1e-4)
    np.testing.assert_allclose(np.tril(derivatives[:UNKNOWNS]), np.tril(information), atol=1e-3)
    np.testing.assert_allclose(step, np.linalg.solve(information, gradient), atol=1e-4)


@kernel
def _sums_in_both(p: Floats, points: Floats, rough_points: FloatsOut, found: MatrixOut) -> None:
    m = Mixture(splat(p[0]), splat(p[1]), splat(p[2]), splat(p[3]), splat(p[4]), splat(p[5]))
    normals, sums, length = stack(NORMALS_SIZE), stack(SUMS_SIZE), len(points) // 2
    rough = as_singles(at(rough_points, 0))
    for i in range(len(points)):
        rough[i] = points[i]
    score.prepare_normals(m, normals)
    score.score_one(normals, at(points, 0), length, False, sums)
    for row in range(found.shape[1]):
        found[0, row] = sums[row * WIDE]
    score.prepare_normals(m, as_singles(normals))
    score.score_one(as_singles(normals), rough, length, False, as_singles(sums))
    for row in range(found.shape[1]):
        found[1, row] = as_singles(sums)[row * WIDE]


def test_singles_give_the_same_sums_to_four_digits(random):
    points = np.r_[mixture(random, 1600, means=(0, 3)), random.integers(1, 5, 1600)]
    start, found = np.array([0.3, 0.5, 0.8, 0.7, 2.5, 1.9]), np.empty((2, SUMS_SIZE // WIDE))
    _sums_in_both(start, points, np.empty(1600), found)
    np.testing.assert_allclose(found[1], found[0], rtol=1e-4)
