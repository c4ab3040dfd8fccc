"""The moment equations of a standardised mixture, in the notation of `docs/method.md`.

a is the skewness and k4 to k6 are cumulants. Component 1 has weight p; d and z are its mean and
variance less those of component 2. x is the variance between the components.
Each function works on numbers and on vectors.
"""

import math

from ..compiler.jit import inlined

Cumulants = tuple[float, float, float, float]


@inlined
def pearson_nonic(a: float, k4: float, k5: float) -> tuple[float, ...]:
    """The polynomial in x of system S1, which matches moments 1 to 5. Highest power first."""
    a2 = a * a
    return (
        8.0,
        0.0,
        28 * k4,
        -12 * a2,
        30 * k4 * k4 + 24 * k5 * a,
        6 * k5 * k5 - 148 * k4 * a2,
        9 * k4 * k4 * k4 - 36 * k4 * k5 * a + 96 * a2 * a2,
        (21 * k4 * k4 + 24 * k5 * a) * a2,
        -32 * k4 * a2 * a2,
        8 * a2 * a2 * a2,
    )


@inlined
def monfrini_p12(a: float, k4: float, k6: float) -> tuple[float, ...]:
    """The polynomial in x of system S2, which matches moments 1 to 4 and 6."""
    a2, k8 = a * a, k4 * k4
    a4 = a2 * a2
    return (
        96.0,
        0.0,
        384 * k4,
        48 * k6 + 104 * a2,
        336 * k8,
        (96 * k6 + 60 * a2) * k4,
        -96 * k8 * k4 + 6 * k6 * k6 + 24 * k6 * a2 + 132 * a4,
        -(12 * k6 + 282 * a2) * k8,
        6 * k8 * k8 - 48 * k4 * k6 * a2 - 60 * k4 * a4,
        (97 * k8 * k4 + 48 * k6 * a2 + 336 * a4) * a2,
        -141 * k8 * a4,
        48 * k4 * a4 * a2,
        -4 * a4 * a4,
    )


@inlined
def s_of_s1(x: float, a: float, k4: float, k5: float) -> float:
    x3 = x * x * x
    above = 2 * a * x3 + k5 * x * x - 3 * k4 * a * x + 2 * a * a * a
    return above / (4 * a * a - 2 * x3 - 3 * k4 * x)


@inlined
def s_of_s2(x: float, a: float, k4: float, k6: float) -> float:
    x3, a2, k4x = x * x * x, a * a, k4 * x
    above = (4 * x3 + 8 * k4x + k6 + 2 * a2) * x3 - k4x * k4x - 4 * k4x * a2 + 4 * a2 * a2
    return above / (a * (10 * a2 - 2 * x3 - 7 * k4x))


@inlined
def s_squared(x: float, a: float, k4: float) -> float:
    """The fourth-moment equation, which both systems share."""
    return (a * a - 2 * x * x * x - k4 * x) / 6


@inlined
def back_substitute(x: float, s: float, a: float) -> tuple[float, float, float]:
    """p, d and z, with component 1 the lighter, so that a tiny weight keeps its digits."""
    h = (a - 3 * s) / (2 * x)
    far = h + math.copysign(math.sqrt(h * h + x), h)
    d = far + x / far
    return x / (far * d), d, s / x * d


@inlined
def variances(p: float, d: float, z: float) -> tuple[float, float]:
    within = 1 - p * (1 - p) * d * d
    return within + (1 - p) * z, within - p * z


@inlined
def mixture_cumulants(p: float, d: float, z: float) -> Cumulants:
    """a, k4, k5 and k6 of a mixture, by way of the cumulants b of its Bernoulli label."""
    b2 = p * (1 - p)
    b3, b4 = b2 * (1 - 2 * p), b2 * (1 - 6 * b2)
    b5, b6 = b3 * (1 - 12 * b2), b2 * (1 - 30 * b2 + 120 * b2 * b2)
    d2, z2 = d * d, z * z
    return (
        d * (3 * b2 * z + b3 * d2),
        3 * b2 * z2 + d2 * (6 * b3 * z + b4 * d2),
        d * (15 * b3 * z2 + d2 * (10 * b4 * z + b5 * d2)),
        15 * b3 * z2 * z + d2 * (45 * b4 * z2 + d2 * (15 * b5 * z + b6 * d2)),
    )
