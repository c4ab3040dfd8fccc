"""The commands and their flags. A flag that is not given is absent, so the calls' defaults hold."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from .text import printable

_FLAGS: dict[str, dict[str, Any]] = {
    "data": {"nargs": "+", "help": "parquet files, folders, patterns or URIs"},
    "--value": {"action": "append", "metavar": "COLUMN", "help": "numeric column; may be repeated"},
    "--by": {"action": "append", "metavar": "COLUMN", "help": "key column; may be repeated"},
    "--where": {
        "action": "append",
        "help": 'rows to use, as in "day >= 2026-01-01 and region = eu"',
    },
    "--method": {"help": "robust (the default), likelihood or moments"},
    "--weight": {"metavar": "COLUMN", "help": "column of frequency weights"},
    "--transform": {"help": "log, log1p, log10 or asinh, applied first"},
    "--cofactor": {"type": float, "metavar": "C", "help": "with asinh, fit asinh(x / C)"},
    "--always-cut": {"action": "store_true", "help": "give every fitted group a threshold"},
    "--cells": {
        "type": lambda text: None if text.lower() == "none" else int(text),
        "help": "resolution of each group's sketch (256), or none to keep every value",
    },
    "--equal-variance": {"action": "store_true", "help": "one spread for both components"},
    "--min-count": {"type": float, "metavar": "N", "help": "smallest group to fit (10)"},
    "--std-errors": {"action": "store_true", "help": "add standard errors"},
    "--threads": {"type": int, "metavar": "N", "help": "worker threads (the cores available)"},
    "--memory-limit": {"metavar": "SIZE", "help": "such as 500MB; past it, groups go to disk"},
    "--progress": {"action": argparse.BooleanOptionalAction, "help": "show a bar (on a terminal)"},
    "--fits": {"required": True, "metavar": "PATH", "help": "the output of batchmix fit"},
    "--fallback": {"metavar": "PATH", "help": "fits on fewer keys, for groups with no threshold"},
    "--include": {"action": "append", "metavar": "COLUMN", "help": "column of the fits to copy"},
    "--groups": {
        "type": int,
        "default": 10_000,
        "metavar": "N",
        "help": "number of groups (10000)",
    },
    "--rows": {"type": int, "default": 2_000_000, "metavar": "N", "help": "rows in all (2000000)"},
    "--partitions": {"type": int, "default": 4, "metavar": "N", "help": "number of folders (4)"},
    "--seed": {"type": int, "default": 0, "metavar": "N", "help": "of the random numbers (0)"},
}
_TABLE = "data --value --by"
_SCALE = "--method --weight --transform --cofactor --cells"
_SUMMARY = f"{_TABLE} --where {_SCALE} --threads --memory-limit --progress"
_PARQUET = "parquet file to write; without it, the first rows are printed"
# Each command's help, its flags, the help for -o, and the flags that it cannot do without.
_COMMANDS = {
    "fit": (
        "fit one mixture per group, from rows or from stored summaries",
        f"{_SUMMARY} --equal-variance --always-cut --min-count --std-errors",
        _PARQUET,
        "",
    ),
    "summarize": ("store one mergeable summary per group", _SUMMARY, _PARQUET, "--value"),
    "predict": (
        "label each row as low or high",
        f"{_TABLE} --fits --fallback --include --where --threads --progress",
        _PARQUET,
        "--value",
    ),
    "plot": (
        "draw the first fits over their data",
        f"{_TABLE} --fits --weight",
        "picture to write",
        "--value -o",
    ),
    "simulate": (
        "write a partitioned dataset with its true parameters",
        "--groups --rows --partitions --seed",
        "new folder to write",
        "-o",
    ),
    "demo": ("simulate, fit, and report the speed and the verdicts", "--groups --rows", None, ""),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"batchmix: error: {printable(message)}; see {self.prog} --help\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="batchmix", description="Fit one two-normal mixture per group.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, flags, output, required) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        for flag in flags.split():
            needed: dict[str, Any] = {"required": True} if flag in required.split() else {}
            command.add_argument(flag, **_FLAGS[flag] | needed)
        if output:
            command.add_argument(
                "-o",
                "--output",
                type=Path,
                default=None,
                required="-o" in required,
                metavar="PATH",
                help=output,
            )
    return top
