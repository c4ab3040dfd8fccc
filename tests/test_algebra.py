"""The polynomials and varieties, derived from the moment equations and held against the kernels."""

import functools

import pytest
import sympy as sp

from batchmix_kernels.moment_fit import polynomials

p, d, z, x, s, a, k4, k5, k6, t = sp.symbols("p d z x s a k4 k5 k6 t")


def python(function):
    return function.py_func


@functools.cache
def cumulants():
    """a, k4, k5 and k6 of a standardised mixture, from the moments of its two normals."""
    within = 1 - p * (1 - p) * d**2

    def moment(k, mean, variance):
        return sp.diff(sp.exp(mean * t + variance * t**2 / 2), t, k).subs(t, 0)

    first, second = ((1 - p) * d, within + (1 - p) * z), (-p * d, within - p * z)
    m3, m4, m5, m6 = (p * moment(k, *first) + (1 - p) * moment(k, *second) for k in range(3, 7))
    return [sp.expand(k) for k in (m3, m4 - 3, m5 - 10 * m3, m6 - 15 * m4 - 10 * m3**2 + 30)]


@functools.cache
def equations():
    """The equations for k4, k5 and k6 in x and s, with the third moment used to remove the rest."""
    x1, x2 = sp.symbols("x1 x2")
    in_means = {p: x2 / (x2 - x1), d: x1 - x2, z: -s * (x1 - x2) / (x1 * x2)}
    found = []
    for cumulant, symbol in zip(cumulants()[1:], (k4, k5, k6), strict=True):
        above, below = sp.fraction(sp.cancel(cumulant.subs(in_means, simultaneous=True)))
        symmetric, rest, (total, product) = sp.polys.polyfuncs.symmetrize(
            above - symbol * below, x1, x2, formal=True
        )
        assert rest == 0
        found.append(
            sp.numer(sp.cancel(symmetric.subs({total[0]: (a - 3 * s) / x, product[0]: -x})))
        )
    return found


def test_cumulants():
    ours = python(polynomials.mixture_cumulants)(p, d, z)
    assert [sp.expand(one - other) for one, other in zip(ours, cumulants(), strict=True)] == [0] * 4


@pytest.mark.parametrize(
    ("kernel", "last", "equation"),
    [(polynomials.pearson_nonic, k5, 1), (polynomials.monfrini_p12, k6, 2)],
)
def test_each_polynomial_is_the_resultant_of_its_system(kernel, last, equation):
    resultant = sp.resultant(equations()[0], equations()[equation], s)
    ours = sp.nsimplify(sp.Poly(python(kernel)(a, k4, last), x).as_expr(), rational=True)
    assert sp.cancel(resultant / ours).free_symbols <= {x}
    assert sp.Poly(sp.cancel(resultant / ours), x).is_monomial


def test_back_substitution_recovers_a_mixture():
    true = {p: 0.3, d: 1.4, z: -0.35}
    skew, fourth, fifth, sixth = (float(k.subs(true)) for k in cumulants())
    between, expected = 0.21 * 1.4**2, 0.21 * 1.4 * -0.35
    assert python(polynomials.s_of_s1)(between, skew, fourth, fifth) == pytest.approx(expected)
    assert python(polynomials.s_of_s2)(between, skew, fourth, sixth) == pytest.approx(expected)
    assert python(polynomials.s_squared)(between, skew, fourth) == pytest.approx(expected**2)
    assert python(polynomials.back_substitute)(between, expected, skew) == pytest.approx(
        (0.3, 1.4, -0.35)
    )


def jacobian(*rows):
    return sp.Matrix([cumulants()[row] for row in rows]).jacobian([p, d, z]).det(method="berkowitz")


def test_s1_is_singular_on_v1_and_v2():
    v2 = d**8 + 18 * d**4 * z**2 - 135 * z**4
    assert sp.cancel(jacobian(0, 1, 2) / (d * v2 * (p * (1 - p)) ** 2)).is_number
    assert sp.expand(v2.subs(d**4, (6 * sp.sqrt(6) - 9) * z**2)) == 0


def test_s2_is_singular_on_v3():
    v3 = (2 * p - 1) * d**2 * (d**8 + 18 * d**4 * z**2 - 135 * z**4) - 3 * z * (
        d**8 + 10 * d**4 * z**2 - 15 * z**4
    )
    assert sp.cancel(jacobian(0, 1, 3) / (v3 * (p * (1 - p)) ** 2)).is_number


def test_the_root_of_the_nonic_is_double_on_v2():
    nonic = sp.nsimplify(
        sp.Poly(python(polynomials.pearson_nonic)(a, k4, k5), x).as_expr(), rational=True
    )
    at_root = {x: p * (1 - p) * d**2, **dict(zip((a, k4, k5), cumulants(), strict=False))}
    value, slope = (sp.expand(f.subs(at_root, simultaneous=True)) for f in (nonic, nonic.diff(x)))
    assert value == 0
    assert slope != 0
    assert sp.rem(slope, d**8 + 18 * d**4 * z**2 - 135 * z**4, d) == 0
