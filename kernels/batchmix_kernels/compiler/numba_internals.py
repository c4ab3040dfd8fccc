"""All that batchmix uses of numba's undocumented parts. `tests/test_numba.py` checks each."""

import inspect
import pickle
from types import BuiltinFunctionType
from typing import Any, ClassVar

import numba
from numba.core import serialize, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import CompilerBase, CompileResult
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass

from .cache import Entry

_PACKAGE = __name__.partition(".")[0]

if numba.config.DISABLE_JIT:
    raise ImportError("batchmix's kernels run only when compiled; unset NUMBA_DISABLE_JIT")


def host_cpu_features() -> str:
    """Less those that numba has switched off, as it does for NUMBA_ENABLE_AVX=0."""
    return get_host_cpu_features()


class _LinkedOnly(JITCodeLibrary):
    """A helper's code, which is optimised and made machine code only as a part of each kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _LowerHelper(typed_passes.NativeLowering):
    _name = "batchmix_lower_helper"

    def run_pass(self, state: Any) -> bool:
        state.library = _LinkedOnly(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        super().run_pass(state)
        state.library.finalize()
        # Callers find the code by its entry point, for which any new built-in method will do.
        state.cr = state.cr._replace(cfunc=object().__dir__)
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return True


class _Remembering:
    """A typing context that works out the type of each operator once for each kind of operand."""

    _known: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, operands: Any, named: Any) -> Any:
        if named or not isinstance(function, numba.types.Function | BuiltinFunctionType):
            return self._context.resolve_function_type(function, operands, named)
        if (key := (function, *operands)) not in self._known:
            self._known[key] = self._context.resolve_function_type(function, operands, named)
        return self._known[key]


class _KernelCompiler(CompilerBase):
    """Without the passes for closures, array expressions and freeing, which kernels do not use."""

    lowering: type[LoweringPass] = typed_passes.NativeLowering

    def define_pipelines(self) -> list[PassManager]:
        self.state.typingctx, passes = _Remembering(self.state.typingctx), PassManager("batchmix")
        for one in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.AnnotateTypes,
            self.lowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(one)
        passes.finalize()
        return [passes]


class _HelperCompiler(_KernelCompiler):
    lowering = _LowerHelper


# Without reference counts or unused wrappers, there is less to compile and less to run.
KERNEL_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _KernelCompiler}
HELPER_OPTIONS = KERNEL_OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}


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
