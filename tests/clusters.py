"""What Spark and Dask must both get right."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .support import assert_same, grouped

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
