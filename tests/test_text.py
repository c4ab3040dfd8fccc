"""Text files as people and spreadsheets save them, in and out."""

import bz2
import datetime as dt
import gzip
import json
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather as feather
import pytest

import batchmix as bm
from batchmix.sources.files.delimited import DelimitedPart

from .support import assert_same, command, grouped

CLEAN = "day,k,v\n" + "".join(
    f"2026-01-{12 + i % 2},{'aé'[i % 3 > 0]},{i % 7 + 0.5}\n" for i in range(60)
)
ROWS = CLEAN.replace(",", " ").splitlines()[1:]


def fit(folder, content, name="rows.csv", by=("day", "k"), **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return bm.fit(folder / name, "v", by, **options)


def redated(layout):
    return CLEAN.replace("2026-01-12", dt.date(2026, 1, 12).strftime(layout)).replace(
        "2026-01-13", dt.date(2026, 1, 13).strftime(layout)
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {"name": "rows.tsv"}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\n\n") + ",,\n", {}),
        ("\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()), {}),
        (gzip.compress(CLEAN.encode()), {"name": "rows [1].csv.gz"}),
        (redated("%d/%m/%Y"), {}),
        (redated("%m/%d/%Y"), {}),
        (redated("%d.%m.%Y"), {}),
        (redated("%d %b %Y"), {"date_format": "%d %b %Y"}),
        (redated("%d-%b-%Y"), {}),
        (redated('"%B %d, %Y"'), {}),
        (CLEAN.replace(",", ", "), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        ("Readings,,\n,,\n" + CLEAN, {"skip_lines": 2}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16"), {}),
        (CLEAN.replace("5\n", "5\r\n", 9) + "   \n", {}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        ('"day" "k" "v"\n' + "".join(f'"{i}" {row}\n' for i, row in enumerate(ROWS)), {}),
        (CLEAN.replace(",", "\t"), {"name": "rows.txt"}),
        (bz2.compress(CLEAN.encode()), {"name": "rows.csv.bz2"}),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True), {"name": "rows.csv.zst"}),
        (CLEAN, {"name": "rows.dat", "format": "csv"}),
        (CLEAN.partition("\n")[2], {"columns": ["day", "k", "v"]}),
    ],
    ids=lambda given: repr(given)[:30],
)
def test_each_way_of_saving_gives_the_clean_result(tmp_path, content, options):
    expected = fit(tmp_path, CLEAN, "clean.csv")
    assert expected.schema.types[:2] == [pa.date32(), pa.string()]
    assert_same(fit(tmp_path, content, **options), expected, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n2026-01-12,a,oops\n", r"rows\.csv, line 63: 'v' holds 'oops'"),
        (CLEAN.replace(",", ";").replace(".", ","), "--decimal ,"),
        ("Readings,,\n" + CLEAN, "--skip-lines"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (CLEAN + '2026-01-12,a,"1,671"\n', "thousands, or else pass decimal"),
        (CLEAN + "day,k,v,w\n2026-01-12,a,1,2\n", "line 62"),
        (CLEAN + '2026-01-12,a,"1\n' + CLEAN[8:], "line 62"),
        (
            CLEAN.replace(",", "\t").replace("a\t0.5", '"a\t0.5', 1) + '2026-01-12\ta"\t1\n',
            "line 2",
        ),
        (CLEAN + "2026-01-12,a,1,2\n", "line 62"),
        ("day,k,v\n01/02/2026,a,1\n03/02/2026,a,1\n", "--date-format"),
        ("day,k,v,v\n1,2,3,4\n", "several columns named 'v'"),
        ("", "it has no columns"),
    ],
    ids=lambda given: repr(given)[-30:],
)
def test_anything_else_names_its_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        fit(tmp_path, content)


def test_what_comes_late_is_read_like_what_comes_early(tmp_path):
    early = "k,v\n" + "7,1\n10,2\n" * 30_000
    assert fit(tmp_path, early + "NA,NA\n7,\n", by="k").select(
        ["k", "n", "n_missing"]
    ).to_pydict() == {"k": [7, 10, None], "n": [30_000, 30_000, 0], "n_missing": [1, 0, 1]}
    late = '007,1\n"a,b",1\n A,1\nA,1\na,1\nNA,1\n#,1\n'
    assert fit(tmp_path, early + late, by="k")["k"].to_pylist() == [
        " A",
        "#",
        "007",
        "10",
        "7",
        "A",
        "NA",
        "a",
        "a,b",
    ]


def test_json_lines_arrow_files_partitions_and_filters(random, tmp_path):
    table = grouped(random)
    expected = bm.fit(table, "v", "k", filter=[("k", ">", 0)])
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    feather.write_feather(table, tmp_path / "a.arrow")
    with pa.ipc.new_stream(tmp_path / "a.arrows", table.schema) as stream:
        stream.write(table)
    for key, rows in table.to_pandas().groupby("k"):
        (tmp_path / "parts" / f"k={key}").mkdir(parents=True)
        rows[["v"]].to_csv(tmp_path / "parts" / f"k={key}" / "a.csv", index=False)
    for name in "a.jsonl", "a.arrow", "a.arrows", "parts":
        for given in [("k", ">", 0)], pa.compute.field("k") > 0:
            assert_same(bm.fit(tmp_path / name, "v", "k", filter=given), expected)
    with pytest.raises(ValueError, match=r"line 3: 'v' holds 'x'"):
        fit(tmp_path, '{"v": 1}\n\n{"v": "x"}\n', "b.jsonl", None)


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "jsonl"])
def test_fits_and_summaries_survive_as_text(random, tmp_path, ending):
    keys = pa.array(["=cmd|' /C calc'!A0", "'=1", "", None, "-5"])
    rows = grouped(random, (40, 300, 3000, 50, 150))
    times = pa.array(
        [dt.datetime(2026, 10, 25, h, tzinfo=dt.UTC) for h in range(5)],
        pa.timestamp("us", "Europe/Paris"),
    )
    rows = pa.table({"k": keys.take(rows["k"]), "t": times.take(rows["k"]), "v": rows["v"]})
    feather.write_feather(rows, tmp_path / "rows.arrow")
    for name in "fit", "summarize":
        command(
            name,
            "rows.arrow",
            "--value=v",
            "--by=k",
            "--by=t",
            f"-o{name}.{ending}",
            cwd=tmp_path,
            check=True,
        )
    expected = bm.fit(rows, "v", ["k", "t"])
    assert bm.fit_summaries(tmp_path / f"summarize.{ending}").cast(expected.schema) == expected
    assert_same(
        bm.predict(rows, tmp_path / f"fit.{ending}", "v", ["k", "t"]),
        bm.predict(rows, expected, "v", ["k", "t"]),
        0,
    )
    if ending == "csv":
        assert "\n\"'=cmd" in (tmp_path / "fit.csv").read_text()


def test_a_screen_through_pipes(random):
    apart = np.repeat([0, 8, 4, 6], 400) * np.tile([0, 1], 800)
    rows = "k,v\n" + "".join(
        f"{k},{v}\n" for k, v in zip(np.repeat([*"abcd"], 400), random.normal(apart), strict=True)
    )
    line = "fit", "-", "--value=v", "--by=k", "--having=populations >= 2", "--sort=-valley_depth"
    result = command(*line, "--top=2", "-o", "-", input=rows, check=True)
    assert [row[:3] for row in result.stdout.splitlines()] == ['"k"', '"b"', '"d"']
    assert "2 ok" in result.stderr


def test_only_a_regular_file_is_replaced(tmp_path):
    (tmp_path / "rows.csv").write_text(CLEAN)
    (log := tmp_path / "my.log").write_text("earlier\n")
    line = [*"fit rows.csv --value v -o".split()]
    with log.open("a") as appended:
        command(*line, "/dev/stdout", cwd=tmp_path, stdout=appended, check=True)
    assert log.read_text().startswith('earlier\n"n",')

    os.mkfifo(pipe := tmp_path / "pipe.jsonl")
    lines = []
    (
        reader := threading.Thread(
            target=lambda: lines.extend(pipe.read_text().splitlines()), daemon=True
        )
    ).start()
    command(*line, pipe, cwd=tmp_path, check=True)
    reader.join()
    assert pipe.is_fifo()
    assert json.loads(*lines)["n"] == 60

    shown = command(
        *line,
        "new/folder/fits.csv",
        "--by=k",
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (shown.returncode, (tmp_path / "new/folder/fits.csv").exists()) == (0, True)
    assert (
        "\\xe9"
        in command(
            *line[:-1], "--by=k", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}
        ).stdout
    )


def test_a_wide_file_is_parsed_once(tmp_path, monkeypatch):
    names = [f"v{k}" for k in range(40)]
    table = pa.table({name: np.arange(30.0) * (k + 1) for k, name in enumerate(names)})
    pyarrow.csv.write_csv(table, path := tmp_path / "wide.csv")
    reads, batches = [], DelimitedPart.read
    monkeypatch.setattr(DelimitedPart, "read", lambda *given: reads.append(1) or batches(*given))
    assert_same(bm.fit(path, names), bm.fit(table, names))
    assert len(reads) == 1


def test_a_damaged_archive_is_refused(tmp_path):
    packed = bytearray(gzip.compress(CLEAN.encode(), compresslevel=0))
    packed[packed.index(b"3.5")] ^= 1
    with pytest.raises(ValueError, match=r"cannot read .*rows\.csv\.gz"):
        fit(tmp_path, bytes(packed), "rows.csv.gz")


def test_quoted_line_breaks_are_read_across_blocks(tmp_path):
    rows = "k,note,v\n" + 'a,"one,\ntwo,\nthree",1\nb,,2\n' * 100_000
    assert fit(tmp_path, rows, by="k")["n"].to_pylist() == [100_000, 100_000]


def test_missing_values_are_counted_and_get_no_label(tmp_path):
    rows = "v\n" + "1\n2\n8\n9\n" * 9 + "#N/A\nNULL\nN/A\n-\n-999\n-999.0\n"
    fits = fit(tmp_path, rows, by=None, missing=[-999, "-"], always_cut=True)
    assert fits.select(["n", "n_missing"]).to_pylist() == [{"n": 36, "n_missing": 6}]
    labelled = bm.predict(tmp_path / "rows.csv", fits, "v", missing=[-999, "-"])
    assert labelled["is_high"].is_null().to_pylist() == [False] * 36 + [True] * 6
    assert bm.fit_array([1.0, 2.0, -999.0], missing=-999)["n_missing"].to_pylist() == [1]


def test_each_file_can_be_a_group(tmp_path):
    for name, count in ("a.csv", 3), ("more/b.csv", 5):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("v\n" + "1\n" * count)
    fits = bm.fit(tmp_path, "v", "filename")
    assert fits.select([0, 1]).to_pydict() == {"filename": ["a.csv", "more/b.csv"], "n": [3, 5]}
