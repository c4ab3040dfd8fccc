"""Sizes at the edges of vectors, tiles, chunks and sketches, with the guard words on."""

import numpy as np
import pyarrow as pa
import pytest

import batchmix as bm
from batchmix_kernels.compiler.jit import FloatsOut, Kernel
from batchmix_kernels.compiler.memory import at
from batchmix_kernels.solve import METHODS

from .support import mixture

EDGES = sorted(
    {
        max(size + step, 0)
        for size in (1, 8, 16, 32, 96, 256, 516, 1024, 9216)
        for step in (-1, 0, 1)
    }
)


def test_the_guards_catch_an_overrun(monkeypatch):
    monkeypatch.setattr("batchmix_kernels.compiler.numba_internals.use_cache", lambda _: None)

    @Kernel
    def overrun(values: FloatsOut, index: int) -> None:
        at(values, index)[0] = 1.0

    overrun(values := np.zeros(3), 2)
    assert values.tolist() == [0, 0, 1]
    for index in (-1, 3):
        with pytest.raises(AssertionError, match="outside its argument 0"):
            overrun(values, index)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cells", [16, 256, None])
@pytest.mark.parametrize("rounded", [False, True])
def test_every_size_of_group(random, method, cells, rounded):
    for size in EDGES:
        x = mixture(random, size).round(1 if rounded else 15)
        for weight in (None, random.integers(1, 4, size)):
            fits = bm.fit_array(
                x, weight=weight, method=method, cells=cells, min_count=0, std_errors=True
            )
            assert fits["n"].to_pylist() == [size]


@pytest.mark.parametrize("method", METHODS)
def test_every_number_of_groups(random, method):
    for groups in [size for size in EDGES if 0 < size < 300]:
        keys = np.tile(np.arange(groups), 20)
        rows = pa.table({"k": pa.array(keys).cast(pa.string()), "v": mixture(random, len(keys))})
        fits = bm.fit_summaries(bm.summarize(rows, "v", "k", method=method), method=method)
        assert fits["n"].to_pylist() == [20] * groups
        assert len(bm.predict(rows, fits, "v", "k")) == len(rows)
