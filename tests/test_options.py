"""Bad calls, and the limit on memory."""

import dataclasses
import inspect
import subprocess
import sys
import typing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import batchmix as bm
from batchmix.spec.keywords import FitOptions
from batchmix.spec.machine import available_memory
from batchmix.spec.options import NAMES, Options, TransformName
from batchmix_kernels.solve import METHODS
from batchmix_kernels.summary.transforms import TRANSFORMS


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("latncy", "k"), {}, "no column 'latncy'.*did you mean 'latency'"),
        (("text", "k"), {}, "'text' holds text"),
        (("latency",), {"components": 9}, "from 1 to 8"),
        (("latency",), {"components": []}, "from 1 to 8"),
        (("latency",), {"limits": (5, 1)}, "low below high"),
        (("latency",), {"limits": (0, None), "transform": "log"}, "outside the domain"),
        (("latency",), {"limits": (1, 5), "method": "moments"}, "need the likelihood"),
        (("latency",), {"components": 3, "method": "moments"}, "need the likelihood"),
        (("latency",), {"cut": "low"}, "did you mean 'lowest'"),
        (("latency",), {"between": (5, 1)}, "low below high"),
        (("latency",), {"cut": "lowest", "components": 3}, "leave out method and components"),
        (("latency",), {"between": (1, 5), "method": "moments"}, "leave out method"),
        (("latency",), {"false_positive_rate": 0.01}, "needs cut='background'"),
        (("latency",), {"cut": "background", "false_positive_rate": 0.7}, "at most 0.5"),
        (("latency",), {"cut": "background", "limits": (1, 5)}, "leave out limits"),
        (("latency", "k"), {"every": "1d"}, "a date or a time"),
        (("latency", "k"), {"every": "fortnight"}, "such as '15m'"),
        (("latency", "lists"), {}, "group by its parts"),
        (("latency", ["k", "k"]), {}, "twice"),
        (([], "k"), {}, "names no column"),
        ((3, "k"), {}, "takes a column's name"),
        (("latency",), {"weight": "k"}, "must not be negative"),
        (("latency",), {"methd": "moments"}, "did you mean 'method'"),
        (("latency",), {"method": "moment"}, "did you mean 'moments'"),
        (("latency",), {"transform": "sqrt"}, "unknown transform"),
        (("latency",), {"cells": 2}, "cells must be"),
        (("latency",), {"threads": 0}, "threads must be"),
        (("latency",), {"min_count": np.nan}, "min_count must be"),
        (("latency",), {"equal_variance": "no"}, "True or False"),
        (("latency",), {"memory_limit": "lots"}, "500MB"),
        (("latency",), {"filter": "k > 1"}, "pyarrow expression or a list"),
        (("latency",), {"filter": [("kk", ">", 1)]}, "did you mean 'k'"),
        (("latency",), {"filter": [("k", ">", "soon")]}, "cannot compare"),
        (("latency",), {"filter": pc.field("nope") > 1}, "cannot filter by.*nope"),
    ],
)
def test_bad_calls_name_their_cause(arguments, options, message):
    table = pa.table({"k": [-1], "latency": [1.0], "text": ["1"], "mean": [1], "lists": [[1]]})
    with pytest.raises((ValueError, TypeError), match=message):
        bm.fit(table, *arguments, **options)


def test_memory_sizes():
    sizes = [
        Options(memory_limit=size).memory_bytes for size in ("500MB", "1.5 GiB", "64k", 1000, "77")
    ]
    assert sizes == [500_000_000, 3 * 2**29, 64_000, 1000, 77]


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/task", "job/memory.max"), ("4:memory:/hidden", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_is_respected(tmp_path, line, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("123456789\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(line)
    assert available_memory(tmp_path / "cgroup", tmp_path) == 123_456_789


def test_signatures_show_each_option_with_its_default():
    parameters = inspect.signature(bm.fit).parameters
    assert {name: parameters[name].default for name in NAMES} == dataclasses.asdict(Options())
    assert typing.get_type_hints(FitOptions) == typing.get_type_hints(Options)
    assert typing.get_args(parameters["method"].annotation) == tuple(METHODS)
    assert typing.get_args(TransformName) == tuple(TRANSFORMS)
    assert "min_count" not in inspect.signature(bm.summarize).parameters
    assert "min_count: A group with fewer" in bm.fit_array.__doc__


def test_help_works_without_spark():
    code = "import sys; sys.modules['pyspark'] = None; import batchmix; help(batchmix)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "equal_variance: bool = False" in shown.stdout
