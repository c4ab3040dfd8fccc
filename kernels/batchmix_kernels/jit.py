"""How functions get compiled: as a `kernel` that Python calls, or as a `helper` of kernels.

Kernels are serial and release the GIL; callers run them over slices from a thread pool, because
numba's own threading aborts under Dask and after a fork. They never allocate, so they carry no
reference counts. They check no bounds either: the Python function beside each one sizes its arrays.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")


def _array(element: Any, dimensions: int = 1, *, writable: bool = False) -> Any:
    return numba.types.Array(element, dimensions, "C", readonly=not writable)


# A kernel's one signature is read from these. Inputs are read-only, as Arrow's buffers are.
Floats = Annotated[NDArray[np.float64], _array(numba.float64)]
FloatsOut = Annotated[NDArray[np.float64], _array(numba.float64, writable=True)]
Matrix = Annotated[NDArray[np.float64], _array(numba.float64, 2)]
MatrixOut = Annotated[NDArray[np.float64], _array(numba.float64, 2, writable=True)]
Ints = Annotated[NDArray[np.int64], _array(numba.int64)]
IntsOut = Annotated[NDArray[np.int64], _array(numba.int64, writable=True)]
IntMatrix = Annotated[NDArray[np.int64], _array(numba.int64, 2)]
IntMatrixOut = Annotated[NDArray[np.int64], _array(numba.int64, 2, writable=True)]
Ids = Annotated[NDArray[np.int32], _array(numba.int32)]
IdsOut = Annotated[NDArray[np.int32], _array(numba.int32, writable=True)]
Bytes = Annotated[NDArray[np.uint8], _array(numba.uint8)]
BytesOut = Annotated[NDArray[np.uint8], _array(numba.uint8, writable=True)]

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
# Full fastmath would delete the checks for NaN.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _PackageCache(FunctionCache):
    """numba's cache, made stale by a change to any file of the package, not just the kernel's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Each CPU has files of its own, or machines that share a folder could swap their code.
        cpu = hashlib.sha256(repr(cpu_target.target_context.codegen().magic_tuple()).encode())
        name = f"{self._impl.filename_base}.{cpu.hexdigest()[:12]}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, _source_digest())

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base class first imports all of numba's compiler, which cached code does not need.
        with contextlib.suppress(OSError):
            return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs a compilation, not the run.
            super().save_overload(signature, compiled)


def _compile(function: Callable[P, R]) -> Callable[P, R]:
    parameters = inspect.signature(function).parameters.values()
    types = (_SCALARS.get(p.annotation) or p.annotation.__metadata__[0] for p in parameters)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Raised when no cache folder is writable.
        dispatcher._cache = _PackageCache(function)
    dispatcher.compile(tuple(types))
    dispatcher.disable_compile()
    return dispatcher


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile for calls from Python, on first use, with the signature that the annotations give."""

    dispatcher: Callable[P, R] | None = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal dispatcher
        if dispatcher is None:
            with global_compiler_lock:  # Threads that arrive together compile once.
                dispatcher = dispatcher or _compile(function)
        return dispatcher(*args, **kwargs)

    return call


def helper(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    """Compile for calls from kernels only."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    # Otherwise numba compiles it afresh for every constant that it is called with.
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: template_for(
        tuple(map(numba.types.unliteral, types)), named
    )
    return cast(Callable[P, R], dispatcher)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A helper that is always merged into its caller, so that its vectors stay in registers."""
    return helper(function, forceinline=True)


class _FirstCompilation(event.Listener):
    def __init__(self, notify: Callable[[], object]) -> None:
        self._notify = functools.cache(notify)

    def on_start(self, _: Any) -> None:
        self._notify()

    def on_end(self, _: Any) -> None:
        pass


def on_first_compilation(notify: Callable[[], object]) -> contextlib.AbstractContextManager[Any]:
    """Within this context, call `notify` once if a kernel is not in the cache."""
    return event.install_listener("numba:compile", _FirstCompilation(notify))
