"""Redraw the pictures in `docs/`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

import batchmix as bm

from .families import V2_RATIO, Mixtures
from .harness import Bench
from .stability import errors

DOCS = Path(__file__).parents[1] / "docs"


def _near_v2() -> Figure:
    random, n, ratios = np.random.default_rng(1), 3000, np.linspace(0.6, 2.6, 41)
    failed, typical = np.empty((2, 2, len(ratios)))
    for index, ratio in enumerate(ratios):
        true = Mixtures(*np.tile([[0.4], [0], [ratio * 1.25**0.5], [1], [1.5]], 1000))
        both = np.array(errors(true, random, n))
        failed[:, index] = 100 * np.isinf(both).mean(axis=1)
        typical[:, index] = [np.quantile(one[np.isfinite(one)], 0.9) for one in both]
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    titles = "Samples with no solution (%)", "Error where solved (90th percentile of n H²)"
    for axes, curves, title in zip(figure.subplots(1, 2), (failed, typical), titles, strict=True):
        axes.plot(ratios, curves[1], color="#d55e00", label="Pearson's system alone")
        axes.plot(ratios, curves[0], color="#0072b2", label="Stabilised")
        axes.axvline(V2_RATIO, color="0.4", linestyle=":", label="V2")
        axes.set(title=title, xlabel="|D| / √|Z|", ylim=(-0.02 * curves.max(), None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return figure


def _example() -> Figure:
    random, n = np.random.default_rng(3), 2000
    groups = {
        "cart": np.r_[random.normal(20, 3, 1300), random.normal(41, 7, 700)],
        "login": random.lognormal(3, 0.5, n),
        "search": np.r_[np.full(150, -1), random.normal(48 + 30 * (np.arange(1850) < 600), 5)],
    }
    rows = pa.table({"route": np.repeat(list(groups), n), "ms": np.concatenate([*groups.values()])})
    return bm.plot(rows, bm.fit(rows, "ms", "route"), "ms", "route")


def main(_: Bench) -> None:
    _near_v2().savefig(DOCS / "near-v2.png", dpi=110)
    _example().savefig(DOCS / "example.png", dpi=110)
