import os
import re
import resource
import signal
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batchmix as bm
from batchmix.cli import main
from batchmix.cli.where import parse_where

from .support import assert_same, command, grouped


@pytest.fixture
def folder(random, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = grouped(random)
    pq.write_to_dataset(
        table.append_column("text", pa.repeat("\x1b[2Jé", len(table))), "rows", ["k"]
    )
    handler = signal.getsignal(signal.SIGTERM)
    yield tmp_path
    signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def run(line):
    return main(line.split())


def test_fit_summarize_predict_and_plot(folder):
    assert (
        run("fit rows --value v --by k --where k>=1 --std-errors --cells none -o fits.parquet") == 0
    )
    assert_same(
        pq.read_table("fits.parquet"),
        bm.fit("rows", "v", "k", filter=[("k", ">=", 1)], std_errors=True, cells=None),
    )
    assert run("summarize rows --value v --by k -o summaries.parquet") == 0
    assert run("fit summaries.parquet -o fits.parquet") == 0
    assert_same(pq.read_table("fits.parquet"), bm.fit("rows", "v", "k"))
    assert (
        run(
            "predict rows --fits fits.parquet --value v --by k --include status -o labelled.parquet"
        )
        == 0
    )
    assert_same(
        pq.read_table("labelled.parquet"),
        bm.predict("rows", "fits.parquet", "v", "k", include="status"),
    )
    assert run("plot rows --fits fits.parquet --value v --by k -o fits.png") == 0
    assert (folder / "fits.png").read_bytes().startswith(b"\x89PNG")
    assert not list(folder.glob(".*"))


def test_the_printed_table(folder, capsys):
    assert run("fit rows --value v --by text --by k") == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split()[:5] == ["text", "k", "n", "status", "populations"]
    assert lines[4].split()[:5] == ["\\x1b[2Jé", "3", "5", "too_few", "-"]
    assert lines[-1].endswith("1 too_few")


def test_simulate_writes_its_truth(folder):
    assert run("simulate -o made --groups 20 --rows 100001 --partitions 3") == 0
    fits, truth = bm.fit("made", "value", "group"), pq.read_table("made/_truth.parquet")
    assert sum(bm.fit("made", "value", "part")["n"].to_pylist()) == 100_001
    assert abs(fits["mean_high"].to_numpy() - truth["mean_high"].to_numpy()).max() < 0.2


def test_demo():
    output = command("demo", "--groups", 50, "--rows", 50_000, check=True).stdout
    assert "fits per second" in output
    assert 0 < float(output.split()[-1]) < 0.1
    assert int(re.search(r"(\d+) of 50 verdicts are right", output)[1]) >= 48


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent --value v", "no such file or folder: absent"),
        ("fit rows --value vv", "did you mean 'v'"),
        ("fit rows --value text", "holds text"),
        ("fit rows", "--value"),
        ("fit earlier.parquet --value v", "earlier.parquet is damaged"),
        ("fit rows --value v --where k", "cannot read --where"),
        ("fit rows --value v --weight v -o earlier.parquet", "negative"),
        ("fit rows --value v -o rows/fits.parquet", "overwrite or join"),
        ("fit *.parquet --value v -o new.parquet", "overwrite or join"),
        ("predict rows --fits earlier.parquet --value v -o earlier.parquet", "overwrite or join"),
        ("fit rows --value v -o rows", "is a folder"),
        ("fit rows --value v --weight v -o new/folder/fits.parquet", "negative"),
        ("fit rows --value v -o fits.xlsx", "cannot write fits.xlsx"),
        ("fit rows --value v --sort vally_depth", "did you mean 'valley_depth'"),
        ("simulate -o rows", "exists already"),
        ("simulate -o new --groups 0", "needs 1 to"),
    ],
)
def test_errors_are_one_line_and_touch_nothing(folder, capsys, line, message):
    (folder / "earlier.parquet").write_text("earlier")
    before = sorted(folder.rglob("*"))
    assert run(line) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert (sorted(folder.rglob("*")), (folder / "earlier.parquet").read_text()) == (
        before,
        "earlier",
    )


def test_where():
    assert parse_where(["a >= 2026-01-01 AND 'b c' not in (x, 'y, z') or d=1", 'e != "and"']) == [
        [("a", ">=", "2026-01-01"), ("b c", "not in", ["x", "y, z"]), ("e", "!=", "and")],
        [("d", "=", "1"), ("e", "!=", "and")],
    ]
    for clause in "", "a = 1 and", "a = 1 2", "a <> 1", "a in ()":
        with pytest.raises(ValueError, match="cannot read"):
            parse_where([clause])


def test_help_imports_nothing_heavy():
    imports = command(
        "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, check=True
    ).stderr
    assert "argparse" in imports
    assert not any(name in imports for name in ("numpy", "numba", "pyarrow"))


@pytest.fixture
def long_run(folder):
    """A command that spills, its environment, and a check that it left the earlier output alone."""
    assert run("simulate -o big --groups 200000 --rows 3000000") == 0
    (folder / "scratch").mkdir()
    (folder / "fits.parquet").write_text("earlier")
    yield (
        ["fit", "big", "--value=value", "--by=group", "-ofits.parquet"],
        os.environ | {"TMPDIR": str(folder / "scratch")},
    )
    assert (folder / "fits.parquet").read_text() == "earlier"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_leaves_the_earlier_output(folder, long_run, stop):
    line, environment = long_run
    with subprocess.Popen(
        [sys.executable, "-m", "batchmix", *line, "--memory-limit=5MB"],
        env=environment,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(folder.glob("scratch/*/*")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        message = process.communicate()[1]
    if stop != signal.SIGKILL:
        assert (process.returncode, message.splitlines()[-1]) == (130, b"batchmix: interrupted")
        assert not [*folder.glob("scratch/*"), *folder.glob(".*")]


@pytest.mark.parametrize("limit", ["5MB", "5GB"])
def test_a_full_disk_leaves_the_earlier_output(folder, long_run, limit):
    line, environment = long_run
    result = command(
        *line,
        "--memory-limit",
        limit,
        env=environment,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr.splitlines()[-1]
    assert not [*folder.glob("scratch/*"), *folder.glob(".*")]
