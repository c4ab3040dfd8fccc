"""The default verdict and cut, beside two peers, on simulated families and on public data."""

import functools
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
from .families import Array, varied
from .harness import Bench, race, report

SIZES = {50: 1000, 200: 1000, 1000: 500, 10_000: 200, 100_000: 50}
# The rule was tuned on every second family of one population, and on other seeds.
TUNED, HELD_OUT = list(p.ONE)[::2], list(p.ONE)[1::2]
# The peers are slow, so they see at most so many groups of a kind, and so many rows in all.
_PEER_GROUPS, _PEER_ROWS = 40, 200_000
_NAMES = "batchmix", "scikit-learn by BIC", "Dip test and Otsu"
_FORWARD: dict[Any, Any] = {None: np.asarray, "log": np.log, "log1p": np.log1p, "asinh": np.arcsinh}
_INVERSE: dict[Any, Any] = {None: np.asarray, "log": np.exp, "log1p": np.expm1, "asinh": np.sinh}


def seeded(*names: object) -> np.random.Generator:
    return np.random.default_rng([2027, zlib.crc32(repr(names).encode())])


def fit_all(groups: Sequence[Array], **options: Any) -> pd.DataFrame:
    offsets = np.cumsum([0, *map(len, groups)])
    return bm.fit_array(np.concatenate(groups), offsets=offsets, **options).to_pandas()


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


def _one_population() -> Iterator[tuple[object, ...]]:
    for label, names in ("tuned on", TUNED), ("held out", HELD_OUT):
        alarms, small_p = np.empty((len(names), len(SIZES), 3)), []
        for (i, name), (j, (n, count)) in (
            (a, b) for a in enumerate(names) for b in enumerate(SIZES.items())
        ):
            groups = [p.ONE[name](seeded(name, n, k), n) for k in range(count)]
            alarms[i, j] = _per_cent(lambda _, cut: cut == cut, _cuts(groups))
            p_split = fit_all(groups)["p_split"]
            small_p.append([100 * np.mean(p_split < level) for level in (0.01, 0.001)])
        by_family, worst = (
            alarms.mean(axis=1),
            np.unravel_index(alarms[..., 0].argmax(), alarms.shape[:2]),
        )
        yield f"{len(names)} families {label}: average", *by_family.mean(axis=0).tolist()
        yield (
            f"Worst family (ours: {names[by_family[:, 0].argmax()]})",
            *by_family.max(axis=0).tolist(),
        )
        yield (
            f"Worst family and size (ours: {names[worst[0]]}, n = {list(SIZES)[worst[1]]:,})",
            *alarms.max(axis=(0, 1)).tolist(),
        )
        for level, share in zip((0.01, 0.001), np.mean(small_p, axis=0).tolist(), strict=True):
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


def _cases() -> Iterator[tuple[object, ...]]:
    for name, (draw, transform, ranges) in p.CASES.items():
        yield _right(name, [draw(seeded(name, k)) for k in range(20)], transform, [ranges] * 20)


def _rows_by_group(path: Path) -> dict[str, pd.DataFrame]:
    """From a histogram, whose first column is the group."""
    table = pd.read_parquet(path)
    table = table.loc[table.index.repeat(table.pop("rows"))]
    return dict(list(table.groupby(table.columns[0], observed=True)))


def _public(folder: Path) -> Iterator[tuple[object, ...]]:
    for file, expected in pd.read_csv(folder / "expected_cuts.csv").groupby("file"):
        rows, by_group = _rows_by_group(folder / f"{file}.parquet"), expected.groupby("group")
        groups = [rows[name].iloc[:, -1].to_numpy(float) for name, _ in by_group]
        ranges = [one[["cut_from", "cut_to"]].dropna().to_numpy().tolist() for _, one in by_group]
        yield _right(f"`{file}`", groups, next(iter(expected["transform"].dropna()), None), ranges)

    guides = pd.read_parquet(folder / "crispr_guides.parquet").groupby("guide", observed=True)
    counts = [np.r_[np.zeros(21_977 - len(one)), one] for _, one in guides["count"]]
    for transform in None, "log1p":
        yield _right(
            f"CRISPR guides, {transform or 'raw'}", counts, transform, [[(2, 25)]] * len(counts)
        )
    yield _right("Their stray counts alone", [x[x <= 5] for x in counts], None, [[]] * len(counts))

    tags = _rows_by_group(folder / "hashtags.parquet")
    for label, start in ("lung", "BAL"), ("cell lines", "CL"):
        chosen = [rows for name, rows in tags.items() if name.startswith(start)]
        cuts = _cuts([rows["count"].to_numpy(float) for rows in chosen], "log1p", every=True)
        yield (
            f"Hashtags, {label}: mean F",
            len(chosen),
            *(float(np.mean([*map(_f_score, chosen, one)])) for one in cuts),
        )


def _f_score(rows: pd.DataFrame, cut: float) -> float:
    known = rows.dropna()
    true, called = known["carries_tag"].astype(bool), known["count"] > cut
    return float(2 * (true & called).sum() / (true.sum() + called.sum()))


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
        report("One population: per cent given a cut", ("Groups", *_NAMES), _one_population())
        report("Two or more populations: per cent", ("Groups", *_NAMES), _two_populations())
        report("Hard cases: right verdict and cut", ("Case", "Seeds", *_NAMES), _cases())
        if bench.data:
            report("Public data: right", ("Data", "Groups", *_NAMES), _public(bench.data))
            report("CITE-seq", ("Protein", "Populations", "Threshold"), _proteins(bench.data))
        columns = "Rows", "Varied normals", "Skewed or dirty: median", "Least", "Most"
        report("Time, over that of the likelihood method", columns, _times())
