"""`python -m bench [name ...]` runs batchmix beside its peers, and prints tables in Markdown."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

import cpuinfo

from .harness import Bench

MEASURES = (
    "eigen",
    "arrays",
    "tables",
    "frames",
    "shapes",
    "inputs",
    "memory",
    "growth",
    "startup",
    "verdicts",
    "steering",
    "components",
    "accuracy",
    "starts",
    "stability",
    "clusters",
)
# These need --data or the history, or rewrite files of the project, so they run only when named.
OTHERS = ("real", "release", "outrun", "figures", "calibrate")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MEASURES + OTHERS)}")
    parser.add_argument("--data", type=Path, help="the folder of public datasets that `real` needs")
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to keep generated data between runs"
    )
    given = parser.parse_args()
    names = given.names or [*MEASURES, *(["real"] if given.data else [])]
    if unknown := set(names).difference(MEASURES, OTHERS):
        parser.error(f"unknown benchmark: {', '.join(unknown)}")
    if not given.data and (needy := {"real", "release"}.intersection(names)):
        parser.error(f"{needy.pop()} needs --data")
    cpu = cpuinfo.get_cpu_info()
    vectors = "AVX-512" if "avx512f" in cpu["flags"] else "no AVX-512"
    print(f"{cpu['brand_raw']} (family {cpu.get('family')}), {os.cpu_count()} cores, {vectors}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.keep or Path(scratch), given.data)
        bench.folder.mkdir(exist_ok=True)
        for name in names:
            importlib.import_module(f"bench.{name}").main(bench)


if __name__ == "__main__":
    main()
