"""Each thing that batchmix assumes of numba's undocumented parts, and the cache built on them."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from batchmix_kernels.compiler import ahead, cache
from batchmix_kernels.compiler.jit import Floats, Kernel, helper, on_first_compilation


def _first(values: Floats) -> float:
    return values[1:][0]


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Runs a new kernel with a cache of its own, and says whether that took a compilation."""
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path])

    def run():
        compiled = []
        with on_first_compilation(lambda: compiled.append(True)):
            assert Kernel(_first)(np.arange(3.0)) == 1
        return bool(compiled)

    return run


def test_cached_code_is_loaded(compiles):
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:900] + bytes(99) + b[999:]]
)
def test_a_damaged_file_costs_one_compilation(compiles, tmp_path, damage):
    compiles()
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_code_from_other_sources_never_runs(compiles, monkeypatch):
    compiles()
    monkeypatch.setattr(cache, "_source_digest", lambda: "upgraded")
    assert compiles()


def test_kernels_count_no_references(compiles):
    (code,) = Kernel(_first).compiled().inspect_llvm().values()
    (counted,) = (plain := numba.njit("f8(f8[::1])")(_first)).inspect_llvm().values()
    assert plain(np.arange(3.0)) == 1
    assert "call void @NRT_decref" in counted
    assert "call void @NRT_decref" not in code
    assert "cfunc." in counted
    assert "cfunc." not in code


def test_a_helper_is_compiled_once_for_all_constants(compiles):
    twice = helper(lambda x: 2 * x)

    def both(x: int) -> int:
        return twice(1) + twice(2) + twice(x)

    assert Kernel(both)(3) == 12
    assert len(twice.signatures) == 1


def test_a_helper_serves_many_kernels_and_types(compiles):
    half = helper(lambda x: x // 2)

    def of_whole(x: int) -> int:
        return half(x)

    def of_both(x: int, y: float) -> float:
        return half(x) + half(y)

    assert (Kernel(of_whole)(2**62 + 2), Kernel(of_both)(7, 5.0)) == (2**61 + 1, 5)
    assert len(half.signatures) == 2


def test_only_one_process_claims_a_module_that_has_no_code(compiles):
    assert [cache.claim("other"), cache.claim("other")] == [True, False]
    compiles()
    assert not cache.claim(__name__)


_MEANWHILE = """
import os
from batchmix_kernels.compiler.ahead import compile_meanwhile, kernels_in
from batchmix_kernels.compiler.jit import on_first_compilation

compile_meanwhile(("grouping.ragged",), 2)
os.wait()
with on_first_compilation(lambda: print("compiled again")):
    print(len([one.compiled() for one in kernels_in(["batchmix_kernels.grouping.ragged"])]))
"""


def test_a_spare_core_fills_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    printed = subprocess.check_output([sys.executable, "-c", _MEANWHILE], text=True)
    assert int(printed) == len(list(tmp_path.rglob("*.nbc"))) > 0


def test_no_process_is_started_without_a_place_for_its_code(tmp_path, monkeypatch):
    (blocked := tmp_path / "file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [blocked / "cache"])
    assert not cache.claim("other")


@pytest.mark.parametrize("executable", [None, "", "/usr/bin/uwsgi"])
def test_a_program_that_embeds_python_is_not_started_again(tmp_path, monkeypatch, executable):
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path])
    monkeypatch.setattr(sys, "executable", executable)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("it was started"))
    ahead.compile_meanwhile.__wrapped__(("grouping.ragged",), 2)
    assert not list(tmp_path.iterdir())


def test_switching_the_compiler_off_is_a_clear_error():
    line = sys.executable, "-c", "import batchmix; batchmix.fit_array([1.0])"
    done = subprocess.run(line, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert b"unset NUMBA_DISABLE_JIT" in done.stderr
