"""`cut`, `false_positive_rate` and `between`."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import batchmix as bm
from bench import worlds

from .support import assert_same, command


def fit(x, **options):
    return bm.fit_array(x, **options).to_pylist()[0]


@pytest.fixture
def levels(random):
    return random.normal(np.repeat([20, 40, 60, 80], [200, 800, 800, 200]))


@pytest.mark.parametrize("transform", [None, "log", "asinh"])
@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({}, 50),
        ({"cut": "lowest"}, 30),
        ({"cut": "highest"}, 70),
        ({"between": (60, None)}, 70),
        ({"between": (-5, 40)}, 30),
        ({"between": (0, 60)}, 50),
        ({"between": (40, None), "cut": "lowest"}, 50),
    ],
)
def test_the_cut_asked_for_has_its_own_sides(levels, transform, options, place):
    found = fit(levels, transform=transform, **options)
    assert (found["populations"], found["basis"]) == (4, "valley")
    assert found["threshold"] == pytest.approx(place, abs=4)
    assert found["weight_high"] == pytest.approx(np.mean(levels > place))


def test_with_no_cut_in_range_the_fallback_serves_or_the_nearest_place_is_forced(levels):
    rows = pa.table({"k": np.zeros(len(levels), int), "v": levels})
    fits = bm.fit(rows, "v", "k", between=(74, 76))
    columns = ["populations", "threshold", "threshold_min", "threshold_max", "basis"]
    assert [*fits.select(columns).to_pylist()[0].values()] == [4, None, None, None, None]
    labels = bm.predict(rows, fits, "v", "k", fallback=bm.fit(rows, "v"))["is_high"]
    assert labels.to_pylist() == (levels > 50).tolist()
    forced = fit(levels, between=(74, 76), always_cut=True, transform="log")
    assert (forced["threshold"], forced["basis"]) == (74, "forced")


@pytest.mark.parametrize("rate", [0.01, 1e-4])
def test_the_background_leaves_its_rate_above_the_cut(random, rate):
    x = random.normal(size=100_000) + (random.random(100_000) < 0.1) * random.gamma(3, 2, 100_000)
    x[:3000] = random.normal(-15, size=3000)  # Too few to be the background.
    found = fit(x, cut="background", false_positive_rate=rate)
    assert found["basis"] == "background"
    assert stats.norm.sf(found["threshold"]) == pytest.approx(rate, rel=0.35)
    assert found["weight_high"] == pytest.approx(np.mean(x > found["threshold"]), abs=0.003)


def test_a_background_of_one_value_is_cut_just_above_it():
    assert 0 < fit(np.repeat([0, 1, 2, 3], [900, 60, 30, 10]), cut="background")["threshold"] < 1


@settings(max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from(["lowest", "highest", "background"]))
def test_steering_changes_no_verdict_and_labels_every_row(seed, cut):
    x = worlds.draw(np.random.default_rng(seed), 2000).x
    plain, steered = fit(x), fit(x, cut=cut)
    assert [steered[n] for n in ("populations", "p_split")] == [
        plain[n] for n in ("populations", "p_split")
    ]
    assert steered == fit(x[::-1], cut=cut) or len(x) > 256
    if cut == "background" or plain["threshold"] is not None:
        assert steered["threshold_min"] <= steered["threshold"] <= steered["threshold_max"]
        labels = bm.predict_array(x, bm.fit_array(x, cut=cut))
        assert (labels.is_high.filled(2) == (x > steered["threshold"])).all()
        assert ((labels.p_high > 0.5) == labels.is_high).all()


def test_summaries_commands_and_plots_follow(levels, tmp_path):
    pq.write_table(rows := pa.table({"v": levels}), tmp_path / "rows.parquet")
    for options, flags in (
        ({"cut": "lowest", "between": (40, None)}, "--cut lowest --between 40 none"),
        (
            {"cut": "background", "false_positive_rate": 0.01},
            "--cut background --false-positive-rate 0.01",
        ),
        ({"between": (74, 76)}, "--between 74 76"),
    ):
        expected = bm.fit(rows, "v", **options)
        assert_same(bm.fit_summaries(bm.summarize(rows, "v"), **options), expected)
        command(
            *f"fit rows.parquet --value v -o fits.parquet {flags}".split(), cwd=tmp_path, check=True
        )
        assert_same(pq.read_table(tmp_path / "fits.parquet"), expected)
        (panel,) = bm.plot(rows, expected, "v").axes
        drawn = [line.get_xdata()[0] for line in panel.lines if len(line.get_xdata()) == 2]
        assert (expected["threshold"][0].as_py() in drawn) == ("cut" in options)
