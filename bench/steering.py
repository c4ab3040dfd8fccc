"""`cut` and `between`: whether they give the cut that was asked for, and what they cost."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import batchmix as bm

from . import worlds
from .families import varied
from .harness import Bench, race, report
from .verdicts import f_score, histograms, seeded

_GROUPS = 600


def _asked_for() -> Iterator[tuple[object, ...]]:
    drawn = (worlds.draw(seeded("steering", k), count=3 + k % 3) for k in range(_GROUPS))
    plain = [world for world in drawn if all(world.plain)]
    for cut, boundary in ("lowest", 0), ("highest", -1):
        found = worlds.fit_all([w.x for w in plain], cut=cut)["threshold"].astype(float)
        right = [
            worlds.is_found(w, boundary % len(w.plain), [x])
            for w, x in zip(plain, found, strict=True)
        ]
        yield f'`cut="{cut}"`', len(right), 100 * np.mean(right)
    right = []
    for place, world in enumerate(plain):
        k = place % len(world.plain)
        low, high = (np.median(world.x[world.population == one]) for one in (k, k + 1))
        found = worlds.fit_all([world.x], between=(low, high))["threshold"].astype(float)
        right.append(worlds.is_found(world, k, found.dropna().tolist()))
    yield "`between` the medians of two neighbours", len(right), 100 * np.mean(right)


def _tails() -> Iterator[tuple[object, ...]]:
    for share in 0, 0.05, 0.15, 0.3:
        r, shape = seeded("tails", round(100 * share)), (_GROUPS, 10_000)
        x = r.normal(size=shape) + (r.random(shape) < share) * r.gamma(2, 2, shape)
        ratios = []
        for rate in 0.01, 0.001:
            fits = bm.fit_array(x, cut="background", false_positive_rate=rate).to_pandas()
            ratios.append(np.median(stats.norm.sf(fits["threshold"])) / rate)
        holds = (fits["threshold_min"] < stats.norm.isf(rate)) & (
            stats.norm.isf(rate) < fits["threshold_max"]
        )
        yield 100 * share, *ratios, 100 * holds.mean()


def _imaging(folder: Path) -> Iterator[tuple[object, ...]]:
    markers = histograms(folder / "imaging.parquet").values()
    for rate in 0.001, 1e-6:
        fit = functools.partial(
            bm.fit, weight="rows", transform="log1p", cut="background", false_positive_rate=rate
        )
        scores = [f_score(one, fit(one, one.columns[1])["threshold"][0]) for one in markers]
        yield rate, np.mean(scores)


def _times() -> Iterator[tuple[object, ...]]:
    options: list[Any] = [{}, {"cut": "lowest"}, {"between": (0, 2)}, {"cut": "background"}]
    for n in 25, 200, 5000:
        r = seeded("times", n)
        x = varied(r, 2_000_000 // n).sample(r, n)
        plain, *others = race(
            *(functools.partial(bm.fit_array, x, threads=1, **o) for o in options)
        )
        yield n, *(seconds / plain for seconds in others)


def main(bench: Bench) -> None:
    report("Three to five plain populations", ("Option", "Groups", "Per cent right"), _asked_for())
    columns = "Per cent in the tail", "At 0.01", "At 0.001", "Range holds the cut, %"
    report("Background above its cut, over the rate asked for", columns, _tails())
    if bench.data:
        report("Imaging markers", ("Rate", "Mean F"), _imaging(bench.data))
    report("Time over the default's", ("Rows", "`lowest`", "`between`", "`background`"), _times())
