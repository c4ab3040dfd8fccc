"""What Spark and Dask must both get right."""

import datetime as dt

import numpy as np
import pyarrow as pa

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
