"""The default verdict and cut, beside two peers, on simulated families and on public data."""

import functools
import itertools
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import diptest
import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import batchmix as bm

from . import populations as p
from . import worlds
from .cases import PLAIN
from .families import Array, varied
from .harness import Bench, race, report
from .worlds import all_cuts, fit_all

SIZES = {50: 1000, 200: 1000, 1000: 500, 10_000: 200, 100_000: 50}
_WORLDS, _PEER_WORLDS = 12_000, 600
# The peers are slow, so they see at most so many groups of a kind, and so many rows in all.
_PEER_GROUPS, _PEER_ROWS = 40, 200_000
_LEVELS, _LABELS = (0.01, 0.001, 0.0001), ["is_positive", "carries_tag"]
_LABELLED = [
    ("Hashtags, lung", "hashtags", "BAL", "log1p"),
    ("Hashtags, cell lines", "hashtags", "CL", "log1p"),
    ("`antibody_counts`", "antibody_counts", "", "log1p"),
    ("`tuberculosis_mics`", "tuberculosis_mics", "", "log"),
    ("`flow`", "flow", "", None),
]
_NAMES = "batchmix", "scikit-learn by BIC", "Dip test and Otsu"
_FORWARD: dict[Any, Any] = {None: np.asarray, "log": np.log, "log1p": np.log1p, "asinh": np.arcsinh}
_INVERSE: dict[Any, Any] = {None: np.asarray, "log": np.exp, "log1p": np.expm1, "asinh": np.sinh}


def seeded(*names: object) -> np.random.Generator:
    return np.random.default_rng([2027, zlib.crc32(repr(names).encode())])


def _by_bic(x: Array, most: int = 2) -> GaussianMixture:
    models = (GaussianMixture(k, random_state=0).fit(x[:, None]) for k in range(1, most + 1))
    return min(models, key=lambda model: model.bic(x[:, None]))


def _cut_by_bic(x: Array) -> float:
    if (model := _by_bic(x)).n_components == 1:
        return np.nan
    grid = np.linspace(model.means_.min(), model.means_.max(), 2000)
    return float(grid[np.argmin(abs(model.predict_proba(grid[:, None])[:, 0] - 0.5))])


def _cut_by_dip(x: Array) -> float:
    if diptest.diptest(x)[1] >= 0.01:
        return np.nan
    x, below = np.sort(x), np.arange(1, len(x))
    between = np.cumsum(x - x.mean())[:-1] ** 2 / (below * (len(x) - below)) * (np.diff(x) > 0)
    return float(x[np.argmax(between) :][:2].mean())


def _cuts(groups: Sequence[Array], transform: Any = None, every: bool = False) -> list[Array]:
    """By each of the three tools. The peers may see only the first groups."""
    some = groups if every else groups[: min(_PEER_GROUPS, max(_PEER_ROWS // len(groups[0]), 3))]
    scaled = [_FORWARD[transform](np.asarray(x, float)) for x in some]
    peers = (_INVERSE[transform]([peer(x) for x in scaled]) for peer in (_cut_by_bic, _cut_by_dip))
    return [fit_all(groups, transform=transform)["threshold"].to_numpy(), *peers]


def _per_cent(is_right: Callable[[int, float], bool], cuts: list[Array]) -> list[float]:
    return [100 * float(np.mean([is_right(*pair) for pair in enumerate(one)])) for one in cuts]


def _cuts_by_bic(x: Array) -> tuple[float, list[float]]:
    model, grid = _by_bic(x, 4), np.quantile(x, np.linspace(0, 1, 2000))
    changes = np.flatnonzero(np.diff(model.predict(grid[:, None])))
    means = np.sort(model.means_[:, 0])
    cuts = [cut for cut in (grid[changes] + grid[changes + 1]) / 2 if means[0] < cut < means[-1]]
    return _cut_by_bic(x), cuts


def _cuts_by_dip(x: Array) -> tuple[float, list[float]]:
    """Repeated on each side."""
    if len(x) < 8 or np.ptp(x) == 0 or np.isnan(cut := _cut_by_dip(x)):
        return np.nan, []
    return cut, [*_cuts_by_dip(x[x <= cut])[1], cut, *_cuts_by_dip(x[x > cut])[1]]


def _random_groups() -> Iterator[tuple[object, ...]]:
    drawn = [worlds.draw(seeded("worlds", k)) for k in range(_WORLDS)]
    ours, some = worlds.scores(drawn, all_cuts([w.x for w in drawn])), drawn[:_PEER_WORLDS]
    peers = [
        worlds.scores(some, [peer(w.x) for w in some]) for peer in (_cuts_by_bic, _cuts_by_dip)
    ]
    for name, column in ours.items():
        worst = column.idxmax() if name.startswith(("One", "Too")) else column.idxmin()
        yield (
            name,
            column["all"],
            f"{column[worst]:.1f} ({worst})",
            *(one[name]["all"] for one in peers),
        )


def _plain_cases() -> Iterator[tuple[object, ...]]:
    for name, case in PLAIN.items():
        right = [
            case.is_right(*one)
            for one in all_cuts([case.draw(seeded(name, k)) for k in range(200)])
        ]
        yield name, sum(right[:20]), 100 * float(np.mean(right))


def _ranges() -> Iterator[tuple[object, ...]]:
    """The true best cut is the one that errs least in a large sample."""
    for pair, n in itertools.product(
        ("normals", "unequal normals", "lognormals", "gammas"), (300, 3000)
    ):
        groups, best = [], []
        for k in range(300):
            x, high = p.two(random := seeded("range", pair, n, k), 300_000, pair, "clean")
            order = np.argsort(x)
            best.append(x[order][np.argmin(np.cumsum(2 * high[order] - 1))])
            groups.append(random.choice(x, n, replace=False))
        fits = fit_all(groups)[["threshold_min", "threshold_max"]].to_numpy()
        inside = [
            np.mean((low <= x) & (x <= high)) for x, (low, high) in zip(groups, fits, strict=True)
        ]
        covered = (fits[:, 0] <= best) & (best <= fits[:, 1])
        yield pair, n, 100 * float(covered.mean()), 100 * float(np.median(inside))


def _one_population() -> Iterator[tuple[object, ...]]:
    names, small_p = list(p.ONE), []
    alarms = np.empty((len(names), len(SIZES), 3))
    for (i, name), (j, (n, count)) in itertools.product(enumerate(names), enumerate(SIZES.items())):
        groups = [p.ONE[name](seeded(name, n, k), n) for k in range(count)]
        alarms[i, j] = _per_cent(lambda _, cut: cut == cut, _cuts(groups))
        p_split = fit_all(groups)["p_split"]
        small_p.append([100 * np.mean(p_split < level) for level in _LEVELS])
    by_family, worst = (
        alarms.mean(axis=1),
        np.unravel_index(alarms[..., 0].argmax(), alarms.shape[:2]),
    )
    yield f"{len(names)} families: average", *by_family.mean(axis=0).tolist()
    yield f"Worst family (ours: {names[by_family[:, 0].argmax()]})", *by_family.max(axis=0).tolist()
    yield (
        f"Worst family and size (ours: {names[worst[0]]}, n = {list(SIZES)[worst[1]]:,})",
        *alarms.max(axis=(0, 1)).tolist(),
    )
    for level, share in zip(_LEVELS, np.mean(small_p, axis=0).tolist(), strict=True):
        yield f"`p_split` below {level}", share, "-", "-"


def _two_populations() -> Iterator[tuple[object, ...]]:
    for n, apart, share, count in (200, 3, 0.5, 4000), (200, 4, 0.5, 4000), (10_000, 2.5, 0.2, 300):
        random = seeded(n, apart)
        groups = list(random.normal(apart * (random.random((count, n)) < share)))
        yield (
            f"Normals {apart} apart, share {share}, n = {n:,}: found",
            *_per_cent(lambda _, cut: cut == cut, _cuts(groups)),
        )
    for n, count in (300, 300), (3000, 200), (30_000, 40):
        good = []
        for pair, dirt in ((pair, dirt) for pair in p.PAIRS for dirt in p.DIRT):
            drawn = [p.two(seeded(pair, dirt, n, k), n, pair, dirt) for k in range(count)]
            cuts = _cuts([x for x, _ in drawn])
            good.append(_per_cent(lambda k, cut: p.is_good_cut(*drawn[k], cut), cuts))  # noqa: B023
        yield (
            f"{len(good)} families 5 to 7 apart, n = {n:,}: cut well",
            *np.mean(good, axis=0).tolist(),
        )
        yield "In the worst family", *np.min(good, axis=0).tolist()
    for count in 3, 4, 5:
        groups = [p.several(seeded(count, k), 2000, count) for k in range(500)]
        ours = np.mean(fit_all(groups)["populations"] == count)
        theirs = np.mean([_by_bic(x, 6).n_components == count for x in groups[:_PEER_GROUPS]])
        yield f"{count} normals, n = 2,000: counted", 100 * float(ours), 100 * float(theirs), "-"


def _right(
    name: str, groups: list[Array], transform: Any, ranges: list[list[p.Range]]
) -> tuple[object, ...]:
    cuts = _cuts(groups, transform, every=True)
    return name, len(groups), *(sum(map(p.is_in, one, ranges)) for one in cuts)


def _hard_cases() -> Iterator[tuple[object, ...]]:
    for name, (draw, transform, ranges) in p.CASES.items():
        yield _right(name, [draw(seeded(name, k)) for k in range(20)], transform, [ranges] * 20)


def histograms(path: Path) -> dict[str, pd.DataFrame]:
    """The columns are the group, the value, its rows and any label, which comes back last."""
    table = pd.read_parquet(path)
    table = table[
        [*table.columns.drop(list(_LABELS), errors="ignore"), *table.columns.intersection(_LABELS)]
    ]
    return dict(list(table.groupby(table.columns[0], observed=True)))


def _cuts_of_histograms(groups: list[pd.DataFrame], transform: Any) -> list[Array]:
    """The peers cannot take counts, so they get evenly spaced rows, up to a limit."""
    ours, rows = [], []
    for one in (one.sort_values(one.columns[1]) for one in groups):
        x, counts = one.iloc[:, 1].to_numpy(float), one["rows"].to_numpy(float)
        ours.append(bm.fit_array(x, weight=counts, transform=transform)["threshold"][0].as_py())
        taken = min(int(counts.sum()), _PEER_ROWS)
        rows.append(
            x[np.cumsum(counts).searchsorted((np.arange(taken) + 0.5) * counts.sum() / taken)]
        )
    return [np.array(ours, float), *_cuts(rows, transform, every=True)[1:]]


def _public(folder: Path) -> Iterator[tuple[object, ...]]:
    for file, expected in pd.read_csv(folder / "expected_cuts.csv").groupby("file"):
        groups, by_group = histograms(folder / f"{file}.parquet"), expected.groupby("group")
        ranges = [one[["cut_from", "cut_to"]].dropna().to_numpy().tolist() for _, one in by_group]
        transform = next(iter(expected["transform"].dropna()), None)
        cuts = _cuts_of_histograms([groups[name] for name, _ in by_group], transform)
        yield f"`{file}`", len(ranges), *(sum(map(p.is_in, one, ranges)) for one in cuts)

    guides = pd.read_parquet(folder / "crispr_guides.parquet").groupby("guide", observed=True)
    counts = [np.r_[np.zeros(21_977 - len(one)), one] for _, one in guides["count"]]
    for transform in None, "log1p":
        yield _right(
            f"CRISPR guides, {transform or 'raw'}", counts, transform, [[(2, 25)]] * len(counts)
        )
    yield _right("Their stray counts alone", [x[x <= 5] for x in counts], None, [[]] * len(counts))

    for label, file, start, transform in _LABELLED:
        chosen = [
            one
            for name, one in histograms(folder / f"{file}.parquet").items()
            if name.startswith(start)
        ]
        scores = (
            np.mean([*map(f_score, chosen, one)]) for one in _cuts_of_histograms(chosen, transform)
        )
        yield f"{label}: mean F", len(chosen), *map(float, scores)


def f_score(histogram: pd.DataFrame, cut: float) -> float:
    known = histogram.dropna()
    true, called, rows = known.iloc[:, -1].astype(bool), known.iloc[:, 1] > cut, known["rows"]
    return float(2 * rows[true & called].sum() / (rows[true].sum() + rows[called].sum()))


def _proteins(folder: Path) -> list[tuple[object, ...]]:
    fits = bm.fit(
        folder / "citeseq_pbmc.parquet", "count", "protein", transform="log1p"
    ).to_pandas()
    shown = fits[fits["protein"].str.contains("(?i)isotype|^CD(?:3|4|8|19)_")]
    return list(shown[["protein", "populations", "threshold"]].itertuples(index=False, name=None))


def awkward(n: int, count: int) -> dict[str, Array]:
    """Groups of several skewed or dirty kinds."""
    random = seeded(n)
    one = {
        name: p.ONE[name](random, count * n).reshape(count, n)
        for name in ("lognormal 1", "gamma 2", "t 3")
    }
    kinds = [("lognormals", "clean"), *(("normals", dirt) for dirt in list(p.DIRT)[1:])]
    return one | {
        f"{pair}, {dirt}": np.array([p.two(random, n, pair, dirt)[0] for _ in range(count)])
        for pair, dirt in kinds
    }


def _times() -> Iterator[tuple[object, ...]]:
    def ratio(x: Array) -> float:
        fit = functools.partial(bm.fit_array, x, threads=1)
        robust, likelihood = race(fit, lambda: fit(method="likelihood"))
        return robust / likelihood

    for n in 25, 200, 2000:
        random, count = seeded(n), min(2_000_000 // n, 20_000)
        plain = ratio(varied(random, count).sample(random, n))
        ratios = list(map(ratio, awkward(n, count // 2).values()))
        yield n, plain, float(np.median(ratios)), min(ratios), max(ratios)


def main(bench: Bench) -> None:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        columns: tuple[str, ...] = "Outcome", "batchmix", "In its worst kind", *_NAMES[1:]
        report("Random groups: per cent", columns, _random_groups())
        report("Plain cases: right", ("Case", "Of 20 seeds", "Per cent of 200"), _plain_cases())
        columns = "Pair", "n", "Holds the best cut, %", "Median rows inside, %"
        report("The range of good cuts", columns, _ranges())
        report("One population: per cent given a cut", ("Groups", *_NAMES), _one_population())
        report("Two or more populations: per cent", ("Groups", *_NAMES), _two_populations())
        report("Hard cases: right verdict and cut", ("Case", "Seeds", *_NAMES), _hard_cases())
        if bench.data:
            report("Public data: right", ("Data", "Groups", *_NAMES), _public(bench.data))
            report("CITE-seq", ("Protein", "Populations", "Threshold"), _proteins(bench.data))
        columns = "Rows", "Varied normals", "Skewed or dirty: median", "Least", "Most"
        report("Time, over that of the likelihood method", columns, _times())
