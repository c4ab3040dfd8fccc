"""Data and comparisons that many tests share."""

import subprocess
import sys

import numpy as np
import pyarrow as pa

import batchmix as bm

PARAMETERS = ["weight_low", "mean_low", "mean_high", "std_low", "std_high"]


def mixture(random, n, weight=0.4, means=(0.0, 5.0), stds=(1.0, 1.5)):
    is_low = random.random(n) < weight
    return random.normal(np.where(is_low, *means), np.where(is_low, *stds))


def grouped(random, sizes=(40, 300, 3000, 5, 150)):
    """A shuffled table of `k` and `v`, with groups that stay exact and groups that are sketched."""
    keys = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return pa.table({"k": keys, "v": mixture(random, len(keys)) + keys})


def fit_one(x, **options):
    return bm.fit_array(x, **options).to_pylist()[0]


def parameters(fit):
    return [fit[name] for name in PARAMETERS]


def assert_same(found, expected, rtol=1e-6):
    assert found.column_names == expected.column_names
    for name in expected.column_names:
        if pa.types.is_floating(expected[name].type):
            ours, theirs = found[name].to_numpy(), expected[name].to_numpy()
            # A p-value is the exponential of a statistic, so it has fewer digits.
            tolerance = rtol * (1000 if name == "p_value" else 1)
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=rtol / 10, err_msg=name)
        else:
            assert found[name].to_pylist() == expected[name].to_pylist(), name


def command(*arguments, **options):
    line = [sys.executable, "-m", "batchmix", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(line, text=True, **pipes | options)
