"""Families of mixtures, their samples and their exact moments. Tests use them too."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[np.float64]
PARAMETERS = "weight_low", "mean_low", "mean_high", "std_low", "std_high"
V2_RATIO = (6 * 6**0.5 - 9) ** 0.25
EXACT_FAMILIES = (
    "anywhere",
    "V1",
    "V2",
    "V3",
    "near V1",
    "near V2",
    "near symmetric",
    "zero skew",
    "symmetric",
)


class Mixtures(NamedTuple):
    weight: Array
    mean1: Array
    mean2: Array
    std1: Array
    std2: Array

    @classmethod
    def of_fits(cls, fits: pa.Table) -> "Mixtures":
        return cls(*(fits[name].to_numpy() for name in PARAMETERS))

    def sample(self, random: np.random.Generator, n: int) -> Array:
        """(G, n) values."""
        w, m1, m2, s1, s2 = (column[:, None] for column in self)
        z = random.standard_normal((len(w), n))
        return np.where(random.random(z.shape) < w, m1 + s1 * z, m2 + s2 * z)

    def density(self, x: Array) -> Array:
        w, m1, m2, s1, s2 = (column[:, None] for column in self)
        first, second = np.exp(-0.5 * ((x - m1) / s1) ** 2), np.exp(-0.5 * ((x - m2) / s2) ** 2)
        return (w * first / s1 + (1 - w) * second / s2) / np.sqrt(2 * np.pi)

    def moments(self) -> Array:
        """(G, 6): the mean and central moments 2 to 6."""
        mean = self.weight * self.mean1 + (1 - self.weight) * self.mean2

        def raw(centre: Array, std: Array) -> Array:
            powers = [np.ones_like(centre), centre]
            for k in range(2, 7):
                powers.append(centre * powers[-1] + (k - 1) * std**2 * powers[-2])
            return np.array(powers[2:])

        first, second = raw(self.mean1 - mean, self.std1), raw(self.mean2 - mean, self.std2)
        return np.vstack([mean, self.weight * first + (1 - self.weight) * second]).T

    def error(self, other: "Mixtures") -> Array:
        """The largest difference in a parameter, whichever way round the components are."""
        swapped = np.array([1 - other.weight, other.mean2, other.mean1, other.std2, other.std1])
        return np.minimum(
            *(abs(np.array(self) - one).max(axis=0) for one in (np.array(other), swapped))
        )


def varied(random: np.random.Generator, count: int, most_spread: float = 5) -> Mixtures:
    """Weights from 0.05 to 0.95, and means 0 to 5 pooled standard deviations apart."""
    std = most_spread ** random.uniform(-1, 1, count)
    distance = random.uniform(0, 5, count) * np.sqrt((1 + std**2) / 2)
    return Mixtures(
        random.uniform(0.05, 0.95, count), np.zeros(count), distance, np.ones(count), std
    )


def family(name: str, random: np.random.Generator, count: int, most_spread: float = 4) -> Mixtures:
    weight, zero, distance, one, std = varied(random, count, most_spread)
    away = 10 ** random.uniform(-9, -1, count) * random.choice([-1, 1], count)
    z = 1 - std**2
    match name:
        case "V1" | "near V1":
            distance = away * (name != "V1")
        case "V2" | "near V2":
            distance = V2_RATIO * np.sqrt(abs(z)) * (1 + away * (name != "V2"))
        case "symmetric" | "near symmetric":
            distance = random.uniform(0.5, 5, count)
            weight, std = np.array([[0.5], [1.0]]) + away * random.uniform(-1, 1, (2, count)) * (
                name != "symmetric"
            )
        case "zero skew":
            weight = np.where((1 - 2 * weight) * z < 0, weight, 1 - weight)
            distance = np.sqrt(-3 * z / (1 - 2 * weight))
        case "V3":
            ratio = random.uniform(-6, 6, 50 * count)  # D² / Z
            weight = 0.5 + 1.5 * (ratio**4 + 10 * ratio**2 - 15) / (
                ratio * (ratio**4 + 18 * ratio**2 - 135)
            )
            allowed = abs(weight - 0.5) < 0.45
            ratio, weight = ratio[allowed][:count], weight[allowed][:count]
            std = np.where(ratio * z > 0, std, 1 / std)
            distance = np.sqrt(ratio * (1 - std**2))
    return Mixtures(weight, zero, distance, one, std)


def sample_moments(x: Array) -> Array:
    deviations = x - x.mean(axis=1, keepdims=True)
    return np.column_stack([x.mean(axis=1), *((deviations**k).mean(axis=1) for k in range(2, 7))])


def hellinger_squared(fitted: Mixtures, true: Mixtures) -> Array:
    grid = np.linspace(-25, 40, 4000)
    return 1 - np.sqrt(fitted.density(grid) * true.density(grid)).sum(axis=1) * (grid[1] - grid[0])


def rebuilt_error(coefficients: Array, roots: NDArray[np.complex128]) -> Array:
    """How far the monic polynomial with these roots is from the given one, by its largest term."""
    rebuilt = np.zeros(coefficients.shape, np.clongdouble)
    rebuilt[:, 0] = 1
    for root in roots.T:
        rebuilt[:, 1:] -= root[:, None] * rebuilt[:, :-1]
    monic = coefficients / coefficients[:, :1]
    return (abs(rebuilt - monic).max(axis=1) / abs(monic).max(axis=1)).astype(np.float64)
