"""The command line. Nothing heavy is imported until the arguments have been understood."""

import signal
import sys
import warnings
from collections.abc import Sequence

from .arguments import parser
from .text import printable

_INTERRUPTED, _FAILED = 130, 1


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = parser().parse_args(arguments)
    try:
        # So that temporary files are removed after `kill` too.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        import pyarrow as pa

        from . import commands

        try:
            with warnings.catch_warnings(), commands.announcing_compilation():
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
        return _INTERRUPTED
    return 0


def _say(message: str) -> None:
    print("batchmix:", printable(" ".join(message.splitlines())), file=sys.stderr)
