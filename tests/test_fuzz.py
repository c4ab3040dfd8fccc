"""Extreme and damaged input, with the guard words on. Nothing may crash or give nonsense."""

import base64
import contextlib
import warnings

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchmix as bm
from batchmix.cli.where import parse_where
from batchmix_kernels.model.columns import STATUSES

from .support import grouped

EXTREMES = np.array(
    [
        0,
        5e-324,
        1e-300,
        1e-160,
        1e-30,
        1,
        1 + 2**-52,
        1e15,
        1e30,
        1e160,
        1e300,
        np.finfo(float).max,
        np.inf,
        np.nan,
    ]
)
OPTIONS = [
    {},
    {"method": "likelihood", "equal_variance": True},
    {"method": "moments"},
    {"transform": "asinh", "always_cut": True},
    {"cells": 16, "min_count": 0},
    {"limits": (-1, 3), "cells": None},
    {"components": range(1, 9)},
    {"components": 3, "limits": (None, 2), "equal_variance": True},
    {"components": "auto"},
]


@np.errstate(all="ignore")
def extreme_group(random):
    n = random.choice([1, 3, 11, 40, 257, 1100, 9000], p=[0.05, 0.1, 0.2, 0.3, 0.2, 0.12, 0.03])
    x = random.normal(6.0 * random.integers(random.integers(1, 12), size=n))
    x = [
        x,
        x.round(),
        np.exp(x * random.choice([1, 30])),
        x * random.choice(EXTREMES),
        x + random.choice(EXTREMES),
    ][random.integers(5)]
    for _ in range(random.integers(3)):
        x[random.random(n) < random.choice([0.01, 0.3, 0.9])] = random.choice(
            EXTREMES
        ) * random.choice([-1, 1])
    weights = [
        np.ones(n),
        random.integers(0, 4, n),
        random.choice(EXTREMES, n),
        random.random(n) * random.choice(EXTREMES[:-2]),
        10.0 ** random.uniform(-20, 20, n),
    ]
    return x, weights[random.integers(5)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_extreme_values_and_weights(random, options, weighted):
    values, weights = zip(*(extreme_group(random) for _ in range(400)), strict=True)
    x, offsets = np.concatenate(values), np.cumsum([0, *map(len, values)])
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fits = bm.fit_array(
            x,
            offsets=offsets,
            weight=np.concatenate(weights) if weighted else None,
            std_errors=True,
            **options,
        )
    bm.predict_array(x, fits, offsets=offsets)
    fits = fits.to_pandas()
    assert fits["status"].isin(STATUSES).all()
    is_fitted = ~fits["status"].isin(["invalid", "too_few", "constant"])
    assert is_fitted.sum() > 60
    assert (
        fits.loc[is_fitted, "weight" if "components" in options else "weight_low"]
        .between(0, 1)
        .all()
    )
    if "populations" in fits and "always_cut" not in options:
        assert (fits["threshold"].notna() == (fits["populations"].fillna(0) >= 2)).all()


@pytest.fixture(scope="module")
def summaries():
    return bm.summarize(grouped(np.random.default_rng(0)), "v", "k", cells=32)


@settings(max_examples=300)
@given(st.integers(0, 2**32))
def test_damaged_summaries(summaries, seed):
    random, columns = np.random.default_rng(seed), summaries.to_pydict()
    name, row = (
        random.choice([*summaries.column_names[1:], *["summary_sketch"] * 9]),
        random.integers(5),
    )
    if name == "summary_sketch":
        floats = np.frombuffer(base64.b64decode(columns[name][row])).copy()
        floats[random.integers(len(floats))] = random.choice(EXTREMES) * random.choice([-1, 1])
        columns[name][row] = base64.b64encode(
            floats[: len(floats) - 3 * random.integers(2)]
        ).decode()
    elif isinstance(columns[name][row], str):
        columns[name][row] = random.choice([None, "", "{", "7", "[1]"])
    else:
        columns[name][row] = random.choice([None, -1, 0, 3, 2**40, *map(float, EXTREMES)])
    with contextlib.suppress(ValueError):
        assert len(bm.fit_summaries(pa.table(columns), by=[[], None][seed % 2])) in (1, 5)


def test_summaries_that_were_rounded_are_refused(random):
    table = grouped(random)
    table = table.set_column(1, "v", pa.array(table["v"].to_numpy() * 1e-6))
    for method in "robust", "moments":
        frame = bm.summarize(table.to_pandas(), "v", "k", method=method)
        with pytest.raises(ValueError, match="rounded"):
            bm.fit_summaries(frame.round(10), method=method)


WORDS = [
    "k",
    "t",
    "v",
    "'",
    '"',
    "(",
    ")",
    "[",
    "]",
    ",",
    " ",
    " and ",
    " or ",
    " not",
    " in ",
    "=",
    "<",
    ">=",
    "!=",
    "1",
    "-",
    "e999",
    "nan",
    "2026-01-01",
    "é",
    "\0",
]


@settings(max_examples=300)
@given(
    st.sampled_from(["", "k = ", "t > ", "v in (", "k < "]),
    st.lists(st.sampled_from(WORDS), max_size=6),
)
def test_any_where_clause_works_or_is_explained(start, words):
    table = pa.table({"k": ["1"], "t": pa.array([0], pa.timestamp("s", "UTC")), "v": [1]})
    with contextlib.suppress(ValueError):
        assert (
            len(bm.fit(table, "v", filter=parse_where([start + "".join(words)]), method="moments"))
            == 1
        )
