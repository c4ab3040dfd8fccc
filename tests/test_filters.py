"""A filter keeps the same rows from files as from memory, and those are the right ones."""

import datetime as dt
import operator
import tempfile
import zoneinfo
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchmix as bm
from batchmix.cli.where import parse_where

PARIS = zoneinfo.ZoneInfo("Europe/Paris")
DAYS = [dt.date(2026, 1, day) for day in (1, 2, 10)]
HOURS = [dt.datetime(2026, 1, 1, 23), dt.datetime(2026, 1, 2), dt.datetime(2026, 1, 2, 0, 30)]
# Each type's values, and further literals to compare them with.
COLUMNS = {
    pa.int8(): ([-3, 0, 5, 127], [0.5, 1000, -1e30]),
    pa.int64(): ([0, 2**24 + 1, 2**53 + 1, -7], [1e6, 2.5, 2**70, float("nan")]),
    pa.uint64(): ([0, 1, 2**63 + 5], [-1, 2**63]),
    pa.float64(): ([0.0, -0.0, 1.0, float("nan"), -float("inf")], [0, 0.5]),
    pa.float32(): ([0.1, 0.0, 2.0, float("nan")], [1]),
    pa.decimal128(9, 2): ([Decimal("1.00"), Decimal("-0.25"), Decimal("7.5")], [1, 0.125, 10**12]),
    pa.string(): (["", "a", "b", "é"], ["ab"]),
    pa.bool_(): ([False, True], []),
    pa.date32(): (DAYS, HOURS),
    pa.timestamp("ms"): (HOURS, DAYS),
    pa.timestamp("us", "Europe/Paris"): (
        [hour.replace(tzinfo=PARIS) for hour in HOURS],
        DAYS + HOURS,
    ),
}
COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def holds(value, op, literal, kind):
    """The obvious version, in Python."""

    def plain(one):
        if isinstance(one, dt.date):
            one = one if isinstance(one, dt.datetime) else dt.datetime.combine(one, dt.time())
            return one.replace(tzinfo=None)
        return float(np.float32(one)) if kind == pa.float32() and one is not None else one

    value = plain(value)
    if op in COMPARE:
        return value is not None and COMPARE[op](value, plain(literal))
    found = any(value == one or (value != value and one != one) for one in map(plain, literal))
    return found == (op == "in")


def kept(data, given):
    return bm.fit(data, "v", "row", filter=given, method="moments")["row"].to_pylist()


@st.composite
def cases(draw):
    kind = draw(st.sampled_from(list(COLUMNS)))
    values, more = COLUMNS[kind]
    column = draw(st.lists(st.sampled_from([*values, None]), min_size=1, max_size=9))
    op = draw(st.sampled_from([*COMPARE, "in", "not in"]))
    literals = st.sampled_from(values + more)
    literal = draw(literals if op in COMPARE else st.lists(literals | st.none(), max_size=3))
    return kind, column, op, literal, draw(st.integers(1, 4))


@settings(max_examples=400)
@given(cases())
def test_every_source_keeps_the_right_rows(case):
    kind, column, op, literal, group_rows = case
    table = pa.table(
        {"x": pa.array(column, kind), "row": range(len(column)), "v": np.ones(len(column))}
    )
    expected = [row for row, value in enumerate(column) if holds(value, op, literal, kind)]
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(table, Path(folder, "a.parquet"), row_group_size=group_rows)
        for data in table, folder, ds.dataset(folder):
            assert kept(data, [("x", op, literal)]) == expected


X = pc.field("x")
EXPRESSIONS = [
    X.isin([0, 1]),
    (X > 1) == pc.scalar(False),
    ~(X <= 1),
    X.is_null(),
    X.is_valid(),
    X != 1,
    ~X.isin([1]),
    X.is_nan(),
    (X > 1) | X.is_null(),
    X * 2 < 3,
]


@settings(max_examples=150)
@given(
    st.sampled_from(EXPRESSIONS),
    st.sampled_from([[0.0, -0.0, 1.0, 2.0, float("nan"), None], [0, 1, 2, None]]).flatmap(
        lambda pool: st.lists(st.sampled_from(pool), max_size=8).map(lambda some: [*some, pool[0]])
    ),
    st.integers(1, 3),
)
def test_an_expression_keeps_what_arrow_keeps_in_memory(expression, column, group_rows):
    table = pa.table(
        {"x x": column, "x": column, "row": range(len(column)), "v": np.ones(len(column))}
    )
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(table, Path(folder, "a.parquet"), row_group_size=group_rows)
        for data in table, folder, ds.dataset(folder):
            assert kept(data, expression) == table.filter(expression)["row"].to_pylist()


MONTHS = [f"{month:02}" for month in range(1, 13)]
SPELLED_HOURS = ["2026-01-02 09%3A00%3A00", "2026-01-02T10", "2026-1-10"]


@pytest.mark.parametrize(
    ("spellings", "given", "rows"),
    [
        (MONTHS, [("k", "<=", 3)], [0, 1, 2]),
        (MONTHS, [("k", "=", 3)], [2]),
        (MONTHS, [("k", "in", [1, 12])], [0, 11]),
        (MONTHS, [("k", ">=", "11")], [10, 11]),
        (MONTHS, parse_where(["k = 3 or k > 11"]), [2, 11]),
        (["007", "7", "x"], [("k", "=", "7")], [1]),
        (["007", "7", "x"], parse_where(["k = 007"]), [0]),
        (["007", "7", "x"], [("k", "!=", 7)], [2]),
        (["0.5", "10.0", "2"], [("k", ">", 1.5)], [1, 2]),
        (["true", "False"], [("k", "=", False)], [1]),
        (["1", "2", "NULL"], [("k", "in", [None, 2])], [1, 2]),
        (SPELLED_HOURS, [("k", ">", dt.datetime(2026, 1, 2, 9, 30))], [1, 2]),
        (SPELLED_HOURS, parse_where(["k < 2026-01-03"]), [0, 1]),
    ],
)
def test_partitions_are_compared_by_what_they_spell(tmp_path, spellings, given, rows):
    for row, text in enumerate(spellings):
        (tmp_path / f"k={text}").mkdir()
        pq.write_table(pa.table({"row": [row], "v": [1]}), tmp_path / f"k={text}" / "a.parquet")
    assert kept(tmp_path, given) == rows
    assert kept(bm.predict(tmp_path, bm.fit(tmp_path, "v"), "v"), given) == rows


def test_text_that_is_no_number_cannot_be_ordered_by_one():
    with pytest.raises(ValueError, match=r"cannot compare.*k"):
        kept(pa.table({"k": ["1", "march"], "row": [0, 1], "v": [1, 1]}), [("k", "<", 3)])
