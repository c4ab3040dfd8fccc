"""The commands and their flags. A flag that is not given is absent, so the calls' defaults hold."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from .text import printable


def _components(text: str) -> object:
    first, dash, last = text.partition("-")
    if dash:
        return range(int(first), int(last) + 1)
    return text if text == "auto" else [int(one) for one in text.split(",")]


def _limit(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from .. import __version__

        print("batchmix", __version__)
        parser.exit()


_FLAGS: dict[str, dict[str, Any]] = {
    "data": {
        "nargs": "+",
        "help": (
            "files, folders, patterns or URIs of parquet, CSV, TSV, JSON Lines or Arrow; "
            "- reads CSV from standard input"
        ),
    },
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
    "--components": {
        "type": _components,
        "metavar": "N",
        "help": "normals to fit: 3, a choice such as 1-5 or 2,4, or auto",
    },
    "--limits": {
        "type": _limit,
        "nargs": 2,
        "metavar": ("LOW", "HIGH"),
        "help": "values at or past these are censored; either may be none",
    },
    "--cut": {"metavar": "WHICH", "help": "main, lowest, highest or background (main)"},
    "--false-positive-rate": {
        "type": float,
        "metavar": "SHARE",
        "help": "of the background that lies above its cut (0.001)",
    },
    "--between": {
        "type": _limit,
        "nargs": 2,
        "metavar": ("LOW", "HIGH"),
        "help": "only a cut in this range is the threshold; either may be none",
    },
    "--every": {"metavar": "SPAN", "help": "floor time keys to buckets such as 15m, 1d or 1mo"},
    "--having": {"action": "append", "help": 'fits to keep, as in "populations >= 2"'},
    "--sort": {
        "action": "append",
        "metavar": "COLUMN",
        "help": "order of the fits; --sort=-COLUMN falls",
    },
    "--top": {"type": _positive, "metavar": "N", "help": "keep only the first fits"},
    "--missing": {
        "action": "append",
        "type": _number_or_text,
        "metavar": "VALUE",
        "help": "number or text that means no value; may be repeated",
    },
    "--format": {"help": "csv, jsonl, parquet or arrow, where a file's ending does not say"},
    "--columns": {
        "type": lambda text: text.split(","),
        "metavar": "A,B",
        "help": "the names, for a text file with no header",
    },
    "--decimal": {"metavar": "MARK", "help": "in text files: . or ,"},
    "--skip-lines": {"type": int, "metavar": "N", "help": "lines above the header of a text file"},
    "--encoding": {"metavar": "NAME", "help": "of text files, such as cp1252 (UTF-8)"},
    "--date-format": {"metavar": "LAYOUT", "help": "in text files, such as %%d/%%m/%%Y"},
    "--min-count": {"type": float, "metavar": "N", "help": "smallest group to fit (10)"},
    "--std-errors": {"action": "store_true", "help": "add standard errors"},
    "--threads": {"type": int, "metavar": "N", "help": "worker threads (the cores available)"},
    "--memory-limit": {"metavar": "SIZE", "help": "such as 500MB; past it, groups go to disk"},
    "--progress": {"action": argparse.BooleanOptionalAction, "help": "show a bar (on a terminal)"},
    "--fits": {"metavar": "PATH", "help": "the output of batchmix fit"},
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
_TABLE = (
    "data --value --by --where --missing --format --columns "
    "--decimal --skip-lines --encoding --date-format --threads --progress"
)
_SUMMARY = f"{_TABLE} --every --method --weight --transform --cofactor --cells --memory-limit"
_FIT = (
    f"{_SUMMARY} --equal-variance --always-cut --components --limits "
    "--cut --false-positive-rate --between --min-count --std-errors --having --sort --top"
)
_OUTPUT = (
    ".parquet, .csv, .tsv or .jsonl to write, or - for CSV; without it, the first rows are printed"
)
# Each command's help, its flags, the help for -o, and the flags that it cannot do without.
_COMMANDS = {
    "fit": ("fit each group, from rows or from stored summaries", _FIT, _OUTPUT, ""),
    "summarize": ("store one mergeable summary per group", _SUMMARY, _OUTPUT, "--value"),
    "predict": (
        "label each row",
        f"{_TABLE} --fits --fallback --include",
        _OUTPUT,
        "--value --fits",
    ),
    "plot": (
        "draw the first fits over their data; without --fits, fit first",
        f"{_FIT} --fits",
        "picture to write",
        "--value -o",
    ),
    "compile": ("compile every kernel into the cache, for an image or a cluster", "", None, ""),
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
    top = _Parser(
        prog="batchmix",
        description="Say whether each group holds two populations, and where to cut.",
    )
    top.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="print the version"
    )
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
