"""Published fits, missed optima and statuses on the public data that `docs/accuracy.md` lists."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import batchmix as bm

from .accuracy import SHORT_COLUMNS, share_short
from .families import PARAMETERS
from .harness import Bench, report

_TABLES: dict[str, tuple[str, str, Any]] = {
    "prostate_expression": ("expression", "gene", None),
    "citeseq_pbmc": ("count", "protein", "log1p"),
    "crispr_guides": ("count", "guide", "log"),
}


def _compare(
    name: str, fits: pd.DataFrame, published: dict[str, float], tolerance: float
) -> tuple[object, ...]:
    worst = max(abs(fits[column].iloc[0] - value) for column, value in published.items())
    assert worst <= tolerance, (name, fits.iloc[0])
    return name, float(worst), tolerance


def _published(folder: Path) -> Iterator[tuple[object, ...]]:
    def fit(file: str, value: str, **options: Any) -> pd.DataFrame:
        options.setdefault("method", "likelihood")
        return bm.fit(pd.read_csv(folder / f"{file}.csv"), value, **options)

    def named(*values: float) -> dict[str, float]:
        return dict(zip(PARAMETERS, values, strict=True))

    faithful = fit("old_faithful", "waiting", equal_variance=True)
    yield _compare(
        "Old Faithful, mixtools",
        faithful,
        named(0.3608498, 54.61364, 80.09031, 5.869089, 5.869089),
        2e-5,
    )
    yield _compare("Old Faithful, log-likelihood", faithful, {"log_likelihood": -1034.002}, 5e-4)
    lakes = fit("lake_acidity", "acidity", equal_variance=True)
    yield _compare(
        "Lake acidity, mclust's log-likelihood", lakes, {"log_likelihood": -185.9493}, 5e-5
    )
    serum = pd.read_csv(folder / "vzv_belgium.csv").query(
        "age < 40.5 and (titre < 50 or titre >= 100)"
    )
    yield _compare(
        "VZV titres, serosv (binned)",
        bm.fit(serum, "titre", transform="log1p", method="likelihood"),
        named(0.1088, 2.349, 6.439, 0.6804, 0.9437),
        0.015,
    )
    crabs = fit("pearson_crabs", "bin", weight="count", method="moments")
    yield _compare(
        "Crabs, moments", crabs, named(0.424059, 13.398009, 19.303110, 4.511640, 3.109417), 1e-6
    )
    crabs = fit("pearson_crabs", "ratio", weight="count")
    yield _compare(
        "Crabs, likelihood",
        crabs,
        named(0.4327, 0.63174, 0.65458, 0.01831, 0.01262) | {"log_likelihood": 2567.5789},
        5e-5,
    )


def _optima(folder: Path) -> Iterator[tuple[object, ...]]:
    def groups(file: str, value: str, by: str) -> list[Any]:
        return [
            rows.to_numpy(float)
            for _, rows in pd.read_parquet(folder / f"{file}.parquet").groupby(by)[value]
        ]

    counts = groups("citeseq_pbmc", "count", "protein")
    yield share_short("Prostate genes", groups("prostate_expression", "expression", "gene"))

    yield share_short("CITE-seq proteins, log1p", [np.log1p(x) for x in counts])
    yield share_short("CITE-seq proteins, raw counts", counts)
    yield share_short("CITE-seq cells, raw counts", groups("citeseq_pbmc", "count", "cell"))
    serum = pd.read_csv(folder / "vzv_belgium.csv")
    yield share_short(
        "VZV titres by year of age",
        [x.to_numpy() for _, x in serum.groupby(serum["age"] // 1)["titre"] if len(x) >= 25],
    )


def _statuses(folder: Path) -> Iterator[tuple[object, ...]]:
    for file, (value, by, transform) in _TABLES.items():
        method: Any
        for method in "likelihood", "moments":
            fits = bm.fit(
                folder / f"{file}.parquet", value, by, transform=transform, method=method
            ).to_pandas()
            assert fits["weight_low"].between(0, 1).all()
            assert (fits[["std_low", "std_high"]] >= 0).all(axis=None)
            if by == "protein" and method == "likelihood":
                controls = fits[fits[by].str.contains("isotype", case=False)]
                assert len(controls) == 4
                assert not (
                    (controls["status"] == "degenerate") | (controls["threshold"] < 1)
                ).any()
            yield (
                file,
                method,
                ", ".join(f"{n:,} {status}" for status, n in fits["status"].value_counts().items()),
            )


def main(bench: Bench) -> None:
    assert bench.data
    report(
        "Published fits",
        ("Fit", "Largest difference", "Precision of the source"),
        _published(bench.data),
    )
    report("Optima missed, real data", SHORT_COLUMNS, _optima(bench.data))
    report("Statuses", ("Data", "Method", "Groups"), _statuses(bench.data))
