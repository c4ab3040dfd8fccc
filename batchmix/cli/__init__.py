"""The command line. Nothing heavy is imported until the arguments have been understood."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from .arguments import parser
from .text import printable

_INTERRUPTED, _FAILED = 130, 1
_COMPILING = "compiling for this CPU; later runs will start at once"


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = parser().parse_args(arguments)
    try:
        # So that temporary files are removed after `kill` too.
        for name in ("SIGTERM", "SIGHUP"):
            stop = getattr(signal, name, None)  # Windows has no SIGHUP, and nohup ignores it.
            if stop and signal.getsignal(stop) != signal.SIG_IGN:
                signal.signal(stop, signal.default_int_handler)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A console may be unable to show a key.
            sys.stdout.reconfigure(errors="backslashreplace")
        import pyarrow as pa

        from batchmix_kernels.compiler.jit import on_first_compilation

        from . import commands

        try:
            with warnings.catch_warnings(), on_first_compilation(lambda: _say(_COMPILING)):
                warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
                getattr(commands, parsed.command)(parsed)
        except BrokenPipeError:
            os.dup2(
                os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
            )  # Or its flush fails too.
            return _FAILED
        except (
            ValueError,
            TypeError,
            OSError,
            ImportError,
            MemoryError,
            pa.ArrowException,
        ) as error:
            _say(f"error: {str(error) or type(error).__name__}")
            return _FAILED
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):  # After SIGHUP there is no terminal.
            _say("interrupted")
    else:
        atexit.register(gc.freeze)  # Or the exit would trace all the compiler's objects.
        return 0
    gc.collect()  # Which removes the last temporary files. An ordinary exit would wait for threads.
    os._exit(_INTERRUPTED)


def _say(message: str) -> None:
    print("batchmix:", printable(" ".join(message.splitlines())), file=sys.stderr, flush=True)
