"""How functions get compiled: as a `kernel` that Python calls, or as a `helper` of kernels.

Kernels are serial and release the GIL; callers run them over slices from a thread pool, because
numba's own threading aborts under Dask and after a fork. They never allocate, so they carry no
reference counts. They check no bounds either: the Python function beside each one sizes its arrays.
"""

import contextlib
import functools
import gc
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from . import numba_internals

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


def records_of(fields: np.dtype[Any], dimensions: int = 1) -> Any:
    """To annotate a structured array, whose items a kernel reads and writes by name."""
    return _array(numba.from_dtype(fields), dimensions, writable=True)


_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
# Full fastmath would delete the checks for NaN.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_COMPILING = threading.RLock()


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects, and tracing them would take a tenth of its time."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
            if not gc.get_freeze_count():  # Thawed objects count as old, and are seldom traced.
                stack.callback(gc.unfreeze)
                stack.callback(gc.freeze)
        yield


class Kernel:
    """A function that is compiled on first use, with the signature that its annotations give."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.compiled())(*arguments)

    @property
    def signature(self) -> tuple[Any, ...]:
        annotations = (p.annotation for p in inspect.signature(self.function).parameters.values())
        return tuple(_SCALARS.get(given) or given.__metadata__[0] for given in annotations)

    def compiled(self) -> Callable[..., Any]:
        with _COMPILING:  # Threads that arrive together compile once.
            if self._compiled is None:
                options = _OPTIONS | numba_internals.KERNEL_OPTIONS
                dispatcher = numba.njit(nogil=True, **options)(self.function)
                numba_internals.use_cache(dispatcher)
                with _without_garbage_collection():
                    dispatcher.compile(self.signature)
                dispatcher.disable_compile()
                self._compiled = dispatcher
            return self._compiled


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile for calls from Python."""
    return cast(Callable[P, R], Kernel(function))


def helper(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    """Compile for calls from kernels only."""
    dispatcher = numba.njit(**_OPTIONS, **numba_internals.HELPER_OPTIONS, **options)(function)
    numba_internals.ignore_literals(dispatcher)
    return cast(Callable[P, R], dispatcher)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A helper that is always merged into its caller, so that its vectors stay in registers."""
    return helper(function, forceinline=True)


def in_python(compiled: Callable[P, R]) -> Callable[P, R]:
    """A helper as it was written, for numpy's arrays."""
    return cast(Callable[P, R], cast(Any, compiled).py_func)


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
