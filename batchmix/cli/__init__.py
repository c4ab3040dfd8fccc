"""The command line. Nothing heavy is imported until the arguments have been understood."""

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
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        import pyarrow as pa

        from batchmix_kernels.compiler.jit import on_first_compilation

        from . import commands

        try:
            with warnings.catch_warnings(), on_first_compilation(lambda: _say(_COMPILING)):
                warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
                getattr(commands, parsed.command)(parsed)
        except BrokenPipeError:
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
        _say("interrupted")
        os._exit(
            _INTERRUPTED
        )  # Files are cleaned up by now; an ordinary exit would wait for threads.
    return 0


def _say(message: str) -> None:
    print("batchmix:", printable(" ".join(message.splitlines())), file=sys.stderr, flush=True)
