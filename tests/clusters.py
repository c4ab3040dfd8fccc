"""What Spark and Dask must both get right."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

import batchmix as bm

from .support import assert_same, grouped, mixture

AUTUMN_NIGHT = [dt.datetime(2026, 10, 25, hour, 30, tzinfo=dt.UTC) for hour in range(4)]
KEYS = {
    "large integers": pa.array([2**53 + 1, 2**53 + 2, -1, 0, None]),
    "text": pa.array(["", "a", "é", "007", None]),
    "the hour that happens twice": pa.array(
        [*AUTUMN_NIGHT, None], pa.timestamp("us", "Europe/Paris")
    ),
}


def awkward_table(keys=KEYS["large integers"]):
    random = np.random.default_rng(6)
    table = grouped(random, (40, 300, 9000, 5, 150))
    values = pa.array(table["v"].to_numpy(), mask=random.random(len(table)) < 0.01)
    columns = (
        keys.take(table["k"]),
        values,
        random.integers(0, 3, len(table)),
        np.arange(len(table)),
    )
    return pa.table(columns, ["a.key", "a.value", "w", "row"])


def assert_same_unsorted(found, expected, keys=("a.key",)):
    found = found.replace_schema_metadata().cast(expected.schema)
    order = pa.table([found[key] for key in keys], [f"k{i}" for i in range(len(keys))])
    if keys:
        found = found.take(
            pa.compute.sort_indices(order, [(name, "ascending") for name in order.column_names])
        )
    assert_same(found, expected)


SPRING_NIGHT = [dt.datetime(2026, 3, 29, hour, 30) for hour in (1, 2, 3)]
MIXED_KEYS = {
    "integers": pa.array([2**53 + 1, 2**53 + 2, -1]),
    "floats": pa.array([0.1, -0.0, None], pa.float32()),
    "categories": pa.array(["007", "7", "É"]).dictionary_encode(),
    "dates": pa.array([dt.date(2026, 1, day) for day in (1, 2, 3)]),
    "decimals": pa.array([Decimal("1.5"), Decimal("-2"), None]),
    "zoned": pa.array(AUTUMN_NIGHT[:3], pa.timestamp("us", "Asia/Tokyo")),
    "the hour that never happens": pa.array(SPRING_NIGHT, pa.timestamp("us")),
    "INT96": pa.array(AUTUMN_NIGHT[:3], pa.timestamp("us", "UTC")),
    "days": pa.array(
        [AUTUMN_NIGHT[0] + dt.timedelta(days=k) for k in range(3)],
        pa.timestamp("us", "Europe/Paris"),
    ),
    "padded partitions": pa.array(["01", "02", "11"]),
}


def write_keyed(folder, name):
    """Each key has a cut of its own: 5, 105 and 205."""
    groups = np.repeat(np.arange(3), 20)
    table = pa.table(
        {"k": MIXED_KEYS[name].take(groups), "v": 100.0 * groups + np.tile([0, 10], 30)}
    )
    options = (
        {"use_deprecated_int96_timestamps": True, "store_schema": False} if name == "INT96" else {}
    )
    pq.write_to_dataset(table, folder / "rows", ["k"] * ("partitions" in name), **options)
    return str(folder / "rows")


def check_reading(cluster, computed, folder):
    """Every call with `cluster=` against the local one. One group needs a second read."""
    random = np.random.default_rng(0)
    narrow = mixture(random, 200_000, 0.3, (100, 103), (1e-3, 1))
    keys = np.concatenate([np.full(len(narrow), 2**60), random.integers(0, 40, 20_000)])
    values = np.concatenate([narrow, mixture(random, 20_000)])
    order = random.permutation(len(keys))
    table = pa.table({"k": pa.array(keys, mask=keys == 3), "v": values}).take(order)
    table = table.append_column("day", [np.arange(len(keys)) % 3])
    pq.write_to_dataset(table, folder / "rows", ["day"], row_group_size=20_000)
    rows, options = str(folder / "rows"), {"filter": [("day", ">", 0)]}

    fits, expected = (bm.fit(rows, "v", "k", cluster=c, **options) for c in (cluster, None))
    once = bm.fit_summaries(bm.summarize(rows, "v", "k", **options))
    assert [t["status"][-2].as_py() for t in (expected, once)] == ["ok", "approximate"]
    assert_same_unsorted(computed(fits), expected, ["k"])

    labels = computed(bm.predict(rows, fits, "v", "k", cluster=cluster))
    assert_same_unsorted(labels, bm.predict(rows, expected, "v", "k").sort_by("v"), ["v"])

    stored = str(folder / "summaries.parquet")
    pq.write_table(computed(bm.summarize(rows, "v", "k", cluster=cluster, **options)), stored)
    assert_same_unsorted(computed(bm.fit_summaries(stored, cluster=cluster)), once, ["k"])

    nothing = computed(bm.fit(rows, "v", filter=[("day", ">", 5)], cluster=cluster))
    assert nothing["n"].to_pylist() == [0]

    csv.write_csv(table[:5000], text := folder / "rows.csv")
    found = computed(bm.fit(text, "v", "day", components=2, cluster=cluster))
    assert_same_unsorted(found, bm.fit(text, "v", "day", components=2), ["day", "component"])

    earlier = bm.fit(text, "v", cluster=cluster)
    csv.write_csv(table[:6000], text)
    later = bm.fit(text, "v", cluster=cluster)
    assert [computed(one)["n"].to_pylist() for one in (earlier, later)] == [[5000], [6000]]
