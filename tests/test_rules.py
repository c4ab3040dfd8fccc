"""Every rule of the verdict earns its place: with its constant switched off, a group goes wrong.

The switch is made in the reference, which the kernels are shown to follow on the same group.
"""

import numpy as np
import pytest
from numpy import inf, repeat

from batchmix_kernels.verdict import constants
from bench import worlds
from bench.cases import PLAIN, Case

from . import verdict_reference as reference

# These have no part in the reference: one scales p-values, and the others need an option.
TESTED_ELSEWHERE = {"SCORE_PER_LOG_P", "TORN", "LEAST_BACKGROUND", "PEAK_REACH"}


def rounded_peaks(r, centres, rows):
    return r.laplace(repeat(centres, rows), 0.5).round()


def teeth(r):
    return r.normal(r.normal(0, 2.5, 20_000).round(), 0.08)


def heaps_of_chance(r):
    return r.normal(repeat([0, 9, 18], 14), 0.9).round()


# For each constant, the value that switches it off; and a case, or None for a random group.
RULES = {
    "SAME_VALUE": (0, None),
    "APART_STEPS": (0, None),
    "MOST_CODES": (1, PLAIN["Three codes in a row"]),
    "HEAP_ERRORS": (-inf, Case(heaps_of_chance, 3)),
    "HEAP_PEER": (1, None),
    "HEAP_EVENNESS": (
        0.6,
        Case(lambda r: np.r_[repeat([0, 35, 90], 300), r.normal([0, 35, 90] * 9)], 3),
    ),
    "HEAP_FLOOR": (0, Case(lambda r: rounded_peaks(r, [0, 12, 24], 500), 3)),
    "SPIKE": (inf, None),
    "LEAST_POOLED_TIE": (0, None),
    "COARSE": (inf, Case(lambda r: r.poisson(0.08, 20_000), 1)),
    "PILE_LENGTH": (1e-3, None),
    "MANY_ROWS": (inf, None),
    "DOUBT": (0, None),
    "LEVELS": ((1.05,), None),
    "FAR_PEAKS": (
        inf,
        Case(
            lambda r: repeat(2.0 ** np.arange(8), [500, 800, 1500, 540, 150, 170, 180, 320]),
            cut=(16, 50),
        ),
    ),
    "RIPPLE": (
        0,
        Case(lambda r: np.r_[r.random(400_000), r.normal([0.2, 0.8] * 3000, 0.1) % 1], 1),
    ),
    "PEAK_SHARE": (1e-9, None),
    "VALLEY_WIDTH": (0, None),
    "STRONGER_WEIGHT": (0, PLAIN["Eight rows and four"]),
    "STRONGER_CAP": (inf, None),
    "STRONGER_ROWS": (inf, None),
    "PER_LOG_PLACES": (0, None),
    "LEAST_SCORE": (0, None),
    "FEWEST_PLACES": (
        0,
        Case(lambda r: repeat([0, 1, 3, 4], [21_789, 96, 1, r.integers(2, 5)]), 1),
    ),
    "LEAST_SIDE": (1, Case(lambda r: repeat([0, 60], [20, 2]), 1)),
    "LOG_NEGATIVES": (-1, None),
    "LOG_SPAN": (inf, None),
    "FLOOR": (0, None),
    "COMB_TEETH": (inf, Case(teeth, 1)),
    "COMB_HUMP": (
        0,
        Case(lambda r: r.normal(repeat(12 * np.arange(7), [30, 900, 200, 900, 200, 900, 30])), 7),
    ),
    "COMB_SMALL": (2, PLAIN["Eight normals"]),
    "COMB_GRID": (0.2, Case(teeth, 1)),
    "CORE_TAIL": (0, None),
    "WILD_WIDTHS": (1e300, None),
    "COMMON": (2, Case(lambda r: np.r_[np.zeros(900), r.normal([20, 28] * 450)], 3)),
    "TOUCHING": (1e-9, None),
    "RARE": (0, PLAIN["One normal and 2% of a code"]),
    "FALLS_AWAY": (
        inf,
        Case(lambda r: np.r_[np.zeros(3000), r.gamma(4, size=1500), r.normal(20, 2, 1000)], 3),
    ),
    "LEAST_FAR_HUMP": (inf, Case(lambda r: r.lognormal(repeat([0, 8], [20_000, 200]), 0.9), 2)),
    "FAR_HUMP_SKEW": (0, Case(lambda r: np.r_[r.normal(10, 1, 5000), r.uniform(1e3, 1e5, 60)], 1)),
    "BINS_PER_ROOT": (0, Case(lambda r: r.normal(2.2 * (r.random(2500) < 0.15)), 2)),
    "LEAST_CURVATURE": (-inf, None),
    "HEAD_START": (0, None),
    "COUNTED_AGAIN": (0, None),
    "LEAST_SEPARATION": (0, None),
    "LEAST_WEIGHT": (0, None),
    "DESCRIBES": (inf, None),
    "SAME_CUT": (1, None),
    "DEPTH_OF_A_SHOULDER": (
        0,
        Case(
            lambda r: np.r_[r.normal(2.5 * (r.random(10_000) < 0.25)), r.normal(12, 0.5, 20)],
            cut=(1, 2.5),
        ),
    ),
}
SEEDS = {
    "SAME_VALUE": 1,
    "APART_STEPS": 1,
    "HEAP_ERRORS": 58,
    "HEAP_PEER": 15,
    "SPIKE": 6,
    "LEAST_POOLED_TIE": 497,
    "PILE_LENGTH": 6,
    "MANY_ROWS": 311,
    "DOUBT": 10,
    "LEVELS": 9,
    "RIPPLE": 42,
    "PEAK_SHARE": 105,
    "VALLEY_WIDTH": 207,
    "STRONGER_WEIGHT": 24,
    "STRONGER_CAP": 152,
    "STRONGER_ROWS": 66,
    "PER_LOG_PLACES": 9,
    "LEAST_SCORE": 9,
    "LOG_NEGATIVES": 9,
    "LOG_SPAN": 9,
    "FLOOR": 207,
    "COMB_HUMP": 88,
    "CORE_TAIL": 47,
    "WILD_WIDTHS": 47,
    "TOUCHING": 69,
    "FALLS_AWAY": 1,
    "BINS_PER_ROOT": 18,
    "LEAST_CURVATURE": 271,
    "HEAD_START": 271,
    "COUNTED_AGAIN": 218,
    "LEAST_SEPARATION": 407,
    "LEAST_WEIGHT": 346,
    "DESCRIBES": 152,
    "SAME_CUT": 506,
}


def group_for(name, seed):
    """Its values, and a judge of a threshold and all the cuts."""
    case, random = RULES[name][1], np.random.default_rng([7, seed])
    if case:
        return np.asarray(case.draw(random), float), case.is_right
    world = worlds.draw(random, 5000)

    def is_right(threshold, cuts):
        found = worlds.outcomes(world, threshold, cuts)
        return all(value != outcome.startswith(("One", "Too")) for outcome, value in found.items())

    return world.x, is_right


def by_reference(x):
    found = reference.verdict(reference.sketch(x))
    return found.threshold, [cut.place for cut in found.cuts]


def test_no_constant_lacks_a_test():
    assert set(filter(str.isupper, vars(constants))) == {*RULES, *TESTED_ELSEWHERE}


@pytest.mark.parametrize("name", RULES)
def test_a_group_goes_wrong_without_the_rule(name, monkeypatch):
    x, is_right = group_for(name, SEEDS.get(name, 0))
    assert is_right(*worlds.all_cuts([x])[0])
    assert is_right(*by_reference(x))
    monkeypatch.setattr(constants, name, RULES[name][0])
    assert not is_right(*by_reference(x))
