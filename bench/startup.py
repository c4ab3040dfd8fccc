"""A small run of the command line, beside importing the libraries that it is built on."""

import os
import tempfile

from .harness import Bench, report, run_python


def main(bench: Bench) -> None:
    fit = (
        "-m",
        "batchmix",
        "fit",
        bench.dataset(10_000, 50),
        "--value=v",
        "--by=k",
        "-o",
        bench.folder / "a",
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        first, _ = run_python(*fit, env=environment)
        lines = ("-c", "import numba, pyarrow.dataset"), fit, ("-m", "batchmix", "--help")
        imports, later, help_ = (
            min(run_python(*line, env=environment)[0] for _ in range(7)) for line in lines
        )
    times = {
        "`import numba, pyarrow.dataset`": imports,
        "First `batchmix fit`": first,
        "Later runs": later,
        "`batchmix --help`": help_,
    }
    report(
        "Start-up", ("Command", "s", "Ratio"), ((name, s, s / imports) for name, s in times.items())
    )
