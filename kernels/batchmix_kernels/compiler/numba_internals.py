"""All that batchmix uses of numba's undocumented parts. `tests/test_numba.py` checks each."""

import inspect
import pickle
from typing import Any

import numba
from numba.core import serialize
from numba.core.compiler import CompileResult

from .cache import Entry

_PACKAGE = __name__.partition(".")[0]
# Without reference counts or unused wrappers, there is less to compile and less to run.
KERNEL_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}
HELPER_OPTIONS = KERNEL_OPTIONS | {"no_cpython_wrapper": True}


class _Cache:
    """What a dispatcher asks of its cache."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    def load_overload(self, _: Any, target_context: Any) -> Any:
        code = self.entry.read()
        return code and CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, _: Any, compiled: Any) -> None:
        self.entry.write(serialize.dumps(compiled._reduce()))


def use_cache(dispatcher: Any) -> None:
    name = f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__name__}"
    # The source of a kernel outside the package, as in a test, is not in the package's digest.
    source = inspect.getsource(dispatcher.py_func) if not name.startswith(_PACKAGE) else ""
    dispatcher._cache = _Cache(Entry(name, (dispatcher.targetctx.codegen().magic_tuple(), source)))


def ignore_literals(dispatcher: Any) -> None:
    """Otherwise numba compiles a helper afresh for every constant that it is called with."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: template_for(
        tuple(map(numba.types.unliteral, types)), named
    )
