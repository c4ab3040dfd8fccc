"""Each column of a text file has one type, for keys, filters, buckets and labelled rows alike."""

import csv
import datetime as dt
import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchmix as bm

from .support import assert_same


def in_manner(spell, **dialect):
    def write(table, path):
        with path.open("w", newline="", encoding=dialect.get("encoding")) as file:
            rows = csv.writer(file, quoting=dialect.get("quoting", csv.QUOTE_MINIMAL))
            rows.writerow(table.column_names)
            rows.writerows([spell(cell) for cell in row.values()] for row in table.to_pylist())

    return write


def as_r(cell):
    return "NA" if cell is None else str(cell).upper() if isinstance(cell, bool) else cell


def as_excel(cell):
    if isinstance(cell, dt.datetime):
        return f"{cell.month}/{cell.day}/{cell.year} {cell.hour}:{cell:%M}"
    return "#N/A" if cell is None else str(cell).upper() if not isinstance(cell, str) else cell


def pandas_of(table):
    return table.to_pandas(integer_object_nulls=True)


WRITERS = {
    "pandas.csv": lambda table, path: pandas_of(table).to_csv(path, index=False),
    "pandas.tsv": lambda table, path: pandas_of(table).to_csv(path, index=False, sep="\t"),
    "pandas.jsonl": lambda table, path: pandas_of(table).to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "polars.csv": lambda table, path: pl.from_arrow(table).write_csv(path),
    "polars.tsv": lambda table, path: pl.from_arrow(table).write_csv(path, separator="\t"),
    "polars.jsonl": lambda table, path: pl.from_arrow(table).write_ndjson(path),
    "r.csv": in_manner(as_r, quoting=csv.QUOTE_NONNUMERIC),
    "excel.csv": in_manner(as_excel, encoding="utf-8-sig"),
}
# The first of each shows the column's type.
CELLS = {
    "name": ["pump", "007", "7", "1e5", 'a "b"', "c,d", "e\nf", "é", "true"],
    "whole": [3, -12, 0, 10**12, None],
    "small": [0.5, 1e-05, -1e-04, 20.0, 1.5e9, None],
    "flag": [True, False, None],
    "time": [
        dt.datetime(2026, 3, 15, 8),
        dt.datetime(2026, 3, 2, 8),
        dt.datetime(2026, 3, 2),
        None,
    ],
    "v": [0.25, 1.0, 2.5, 90.0, 91.5, None],
}
FILTERS = [
    ("small", "<", 0.05),
    ("whole", ">=", 3),
    ("time", ">=", "2026-03-09"),
    ("flag", "=", True),
    ("name", "!=", "7"),
]


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([*CELLS][:-1]), st.sampled_from(FILTERS))
def test_a_table_as_text_gives_what_its_parquet_gives(tmp_path_factory, name, seed, by, condition):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("text")
    table = pa.table(
        {
            column: [cells[k] for k in (0, *random.integers(len(cells), size=random_rows))]
            for random_rows in [random.integers(1, 300)]
            for column, cells in CELLS.items()
        }
    )
    pq.write_table(table, clean := folder / "rows.parquet")
    WRITERS[name](table, path := folder / name)
    for options in {}, {"filter": [condition]}:
        options |= {"every": "1d"} if by == "time" else {}
        assert_same(bm.fit(path, "v", by, **options), bm.fit(clean, "v", by, **options), 1e-9)
    fits = bm.fit(clean, "v", by)
    assert bm.predict(path, fits, "v", by) == bm.predict(clean, fits, "v", by)


def rows_kept(folder, cells, condition, **options):
    (path := folder / "rows.csv").write_text("x;v\n" + "".join(f"{cell};1\n" for cell in cells))
    return sum(bm.fit(path, "v", filter=[("x", *condition)], **options)["n"].to_pylist())


@pytest.mark.parametrize(
    ("cells", "condition", "options", "kept"),
    [
        (["1", "NA"], (">", 5), {}, 0),
        (["9,5", "21,5"], (">", 20), {"decimal": ","}, 1),
        (["02.03.2026 08:00", "15.03.2026 08:00"], (">=", "2026-03-09"), {}, 1),
        (["2/3/26", "NA", "15/3/26"], (">=", "2026-03-09"), {"date_format": "%d/%m/%y"}, 1),
        (
            ["2026-01-01 03:00:00 PM"],
            (">", "2026-01-01 14:00"),
            {"date_format": "%Y-%m-%d %H:%M:%S %p"},
            1,
        ),
        (["2026-01-01"] * 200_000 + ["2026-01-01 03:00"], (">", "2026-01-01 02:00"), {}, 1),
    ],
    ids=lambda given: repr(given)[-24:],
)
def test_a_filter_compares_values(tmp_path, cells, condition, options, kept):
    assert rows_kept(tmp_path, cells, condition, **options) == kept


@pytest.mark.parametrize("condition", [(">", 5), (">=", dt.date(2026, 3, 9))])
def test_a_comparison_that_cannot_be_made_by_value_is_an_error(tmp_path, condition):
    with pytest.raises(ValueError, match="cannot compare the values of x"):
        rows_kept(tmp_path, ["soon", "later"], condition)


def test_json_lines_keep_lists_late_fields_and_case(tmp_path):
    rows = [{"v": 1.0, "t": 1, "T": 2, "tags": [1, 2]}] * 30_000 + [{"v": 2.0, "late": "x"}]
    (path := tmp_path / "rows.jsonl").write_text("\ufeff" + "\n".join(map(json.dumps, rows)))
    labelled = bm.predict(path, bm.fit(path, "v"), "v").select(["t", "T", "tags", "late"])
    assert labelled.take([0, 30_000]).to_pylist() == [
        {"t": 1, "T": 2, "tags": [1, 2], "late": None},
        {"t": None, "T": None, "tags": None, "late": "x"},
    ]


def test_days_follow_the_offsets_that_are_written(tmp_path):
    hours = (f"2026-01-0{1 + k // 24}T{k % 24:02}:00:00-08:00,1\n" for k in range(48))
    (path := tmp_path / "rows.csv").write_text("t,v\n" + "".join(hours))
    assert bm.fit(path, "v", "t", every="1d")["n"].to_pylist() == [24, 24]
