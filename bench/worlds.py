"""Random groups with a known truth, and a judge of their cuts. Tests use them too.

Nothing is listed: the populations' number, shapes, sizes and distances are drawn, and so are the
axis, the instrument and the dirt. The rules of the verdict were not tuned on these groups.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

import batchmix as bm

from .families import Array

DIRT = -1
_LARGE_SAMPLE = 4000
_SHAPES: list[Callable[[Generator, int], Array]] = [
    lambda r, n: r.normal(size=n),
    lambda r, n: r.normal(size=n),
    lambda r, n: r.standard_t(r.uniform(3, 12), n),
    lambda r, n: r.gamma(r.uniform(1.2, 10), size=n),
    lambda r, n: r.weibull(r.uniform(1.2, 5), n),
    lambda r, n: r.lognormal(0, r.uniform(0.1, 0.7), n),
    lambda r, n: r.triangular(0, r.random(), 1, n),
    lambda r, n: r.normal(size=n) + r.exponential(r.uniform(0.5, 3), n),
    lambda r, n: r.normal(size=n) + r.uniform(0, r.uniform(1, 5), n),
]


class World(NamedTuple):
    x: Array
    population: Any  # Of each row, rising with its position; or DIRT.
    plain: list[bool]  # For each boundary between two populations, whether it is plain to see.
    axis: str
    instrument: str
    dirt: str


def _is_plain(low: Array, high: Array, rows: Sequence[int]) -> bool:
    """From a large sample of each: a gap of ten spreads, or a valley that is deep and sure.

    That is a window with under half the rows of one as wide on each side, by five standard errors.
    """
    centres = np.median(low), np.median(high)
    spread = max(np.ptp(np.quantile(one, [0.16, 0.84])) / 2 for one in (low, high))
    if min(rows) < 5 or centres[1] - centres[0] > 10 * spread:
        return min(rows) >= 5
    places, half = np.linspace(*centres, 41), (centres[1] - centres[0]) / 8
    counts: Any = sum(
        n * np.ptp(np.searchsorted(np.sort(one), [places - half, places + half]), axis=0) / len(one)
        for one, n in zip((low, high), rows, strict=True)
    )
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool(((counts < peaks / 2) & (peaks - counts > 5 * np.sqrt(peaks + counts))).any())


def _recorded(r: Generator, x: Array, population: Any, step: float, instrument: str) -> Array:
    match instrument:
        case "rounded":
            return np.round(x / (step * r.uniform(0.05, 0.7)))
        case "heaped":
            x = x / (step * r.uniform(0.04, 0.15))
            return np.where(r.random(len(x)) < r.uniform(0.1, 0.8), 5 * np.round(x / 5), x.round())
        case "differenced":  # Whole steps, as the difference of two large floats.
            start = r.uniform(1e3, 1e6, len(x))
            return (start + np.round(x / (step * r.uniform(0.1, 0.7))) / 10) - start
        case "clipped":
            low, high = x[population == 0], x[population == population.max()]
            least = min(np.quantile(low, r.uniform(0, 0.25)), np.quantile(x, 0.06))
            return x.clip(least, max(np.quantile(high, r.uniform(0.75, 1)), np.quantile(x, 0.94)))
    return x


def draw(r: Generator, most_rows: int = 50_000, count: int | None = None) -> World:
    count = count or int(r.choice([1, 2, 3, int(r.integers(4, 10))], p=[0.4, 0.35, 0.15, 0.1]))
    rows = int(np.exp(r.uniform(np.log(12 * count), np.log(most_rows))))
    sizes = 1 + r.multinomial(rows - count, r.dirichlet(np.full(count, r.choice([1.5, 6]))))
    spreads = 2 ** r.uniform(-0.8, 0.8, count)
    steps = np.exp(r.uniform(np.log(2.5), np.log(r.choice([8, 8, 30])), count - 1))
    centres = np.r_[0, np.cumsum(steps * (spreads[1:] + spreads[:-1]) / 2)]
    samples = []
    for size, centre, spread in zip(sizes, centres, spreads, strict=True):
        z = _SHAPES[r.integers(len(_SHAPES))](r, size + _LARGE_SAMPLE) * r.choice([1, 1, -1])
        low, median, high = np.quantile(z, [0.16, 0.5, 0.84])
        samples.append(centre + (z - median) * (2 * spread / (high - low)))
    plain = [
        _is_plain(samples[k], samples[k + 1], sizes[k : k + 2].tolist()) for k in range(count - 1)
    ]
    x = np.concatenate([one[:size] for one, size in zip(samples, sizes, strict=True)])
    population, step = np.repeat(np.arange(count), sizes), spreads.min()

    if (axis := str(r.choice(["own", "own", "log"]))) == "log":
        rate = min(r.uniform(0.1, 0.7), 10 / max(centres[-1], 1))
        x, step = np.exp(rate * x.clip(-20, centres[-1] + 20)), rate * spreads[0]
    else:
        x = x + r.choice([0, 5, 50])
    instrument = str(
        r.choice(["exact"] * 3 + ["rounded"] * 2 + ["heaped", "differenced", "clipped"])
    )
    x = _recorded(r, x, population, step, instrument)

    dirt, width = str(r.choice(["none"] * 4 + ["fills", "wild values"])), np.ptp(x) or 1.0
    spoilt = np.zeros(rows, bool)
    if dirt != "none":
        most = 0.12 if dirt == "fills" and count > 1 else 0.02
        spoilt[r.choice(rows, int(rows * r.uniform(0.002, most)), replace=False)] = True
        codes = x.min() - width * r.uniform(1, 100, r.integers(1, 4))
        far = x[spoilt] + width * np.exp(r.uniform(-1, 8, spoilt.sum()))
        x[spoilt] = r.choice(codes, spoilt.sum()) if dirt == "fills" else far
    return World(x, np.where(spoilt, DIRT, population), plain, axis, instrument, dirt)


def is_found(world: World, boundary: int, cuts: Sequence[float]) -> bool:
    """Whether some cut puts nearly as few of either neighbour on the wrong side as any can."""
    low, high = (np.sort(world.x[world.population == k]) for k in (boundary, boundary + 1))
    if not (len(low) and len(high) and len(cuts)):
        return False

    def wrong(places: Any) -> Any:
        return np.array(
            [len(low) - low.searchsorted(places, "right"), high.searchsorted(places, "right")]
        )

    sizes, every = np.array([[len(low)], [len(high)]]), np.r_[low, high]
    best = (wrong(every[[wrong(every).sum(axis=0).argmin()]]) / sizes).sum()
    return bool((wrong(cuts) / sizes).sum(axis=0).min() <= best + 0.1 + 1 / sizes.min())


def outcomes(world: World, threshold: float, cuts: Sequence[float]) -> dict[str, bool]:
    if not world.plain:
        return {"One population is cut": len(cuts) > 0}
    found, boundaries = {"Too many cuts": len(cuts) > len(world.plain)}, range(len(world.plain))
    if not any(world.plain):
        return found | {"A faint boundary is cut": len(cuts) > 0}
    main = [threshold] if len(cuts) else []
    return found | {
        "The threshold is right": any(is_found(world, k, main) for k in boundaries),
        "Every plain boundary is cut": all(
            is_found(world, k, cuts) for k in boundaries if world.plain[k]
        ),
    }


def fit_all(groups: Sequence[Array], **options: Any) -> pd.DataFrame:
    offsets = np.cumsum([0, *map(len, groups)])
    return bm.fit_array(np.concatenate(groups), offsets=offsets, **options).to_pandas()


def all_cuts(groups: Sequence[Array], **options: Any) -> list[tuple[float, list[float]]]:
    """Each group's threshold, and all of its cuts."""
    each = fit_all(groups, components="auto", **options).dropna(subset="upper")
    cuts = each.groupby("index")["upper"].agg(list)
    thresholds = fit_all(groups, **options)["threshold"].astype(float)
    return [(threshold, cuts.get(k, [])) for k, threshold in thresholds.items()]


def scores(worlds: Sequence[World], answers: Sequence[tuple[float, list[float]]]) -> pd.DataFrame:
    """Per cent of each outcome: over all groups, and then in each kind."""
    found = [outcomes(world, *answer) for world, answer in zip(worlds, answers, strict=True)]
    table, sizes = 100 * pd.DataFrame(found).astype(float), np.array([len(w.x) for w in worlds])
    kinds = [
        ["all"] * len(worlds),
        [f"under {n:,} rows" for n in 10 ** np.ceil(np.log10(sizes + 1)).astype(int)],
        [
            f"{min(len(w.plain) + 1, 4)}{' or more' * (len(w.plain) > 2)} populations"
            for w in worlds
        ],
        *(
            [f"{name}: {getattr(w, name)}" for w in worlds]
            for name in ("axis", "instrument", "dirt")
        ),
    ]
    return pd.concat(table.groupby(np.array(kind)).mean() for kind in kinds)
