"""A partitioned dataset of simulated groups, with the parameters that made it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from batchmix_kernels.compiler.jit import Floats, Ints

from ..columnar.arrow import from_numpy

# Readers of the folder skip names that start with an underscore.
TRUTH = "_truth.parquet"
MAX_GROUPS, MAX_PARTITIONS = 100_000_000, 100_000
_CHUNK_ROWS = 2**19
# The number of populations in each kind of group.
KINDS = {
    "two normals": 2,
    "two, with a fill value": 2,
    "two, with wild values": 2,
    "two lognormals": 2,
    "one normal": 1,
    "one lognormal": 1,
}


def _made_awkward(values: Floats, kind: Ints, random: np.random.Generator) -> Floats:
    chance, normal = random.random(len(values)), random.normal(size=len(values))
    forms = (
        values,
        np.where(chance < 0.08, -999, values),
        np.where(chance < 0.01, random.uniform(300, 9000, len(values)), values),
        np.exp(0.4 * values),
        10 + normal,
        np.exp(0.7 * normal),
    )
    return np.choose(kind, forms)


def write(
    folder: Path, groups: int, rows: int, partitions: int, seed: int, awkward: bool = False
) -> None:
    """Rows of `group` and `value` in random order, in folders `part=0`, `part=1` and so on.

    Each group is two normals or, if `awkward`, of one of the `KINDS` in turn.
    """
    if not (
        1 <= groups <= MAX_GROUPS and 1 <= partitions <= min(rows, MAX_PARTITIONS) and seed >= 0
    ):
        limits = f"1 to {MAX_GROUPS:,} groups, 1 to {MAX_PARTITIONS:,} partitions with a row each"
        raise ValueError(f"a simulation needs {limits}, and a seed that is not negative")
    random = np.random.default_rng(seed)
    weight_low, mean_low = random.uniform(0.2, 0.8, groups), random.normal(10, 3, groups)
    std_low, std_high = random.uniform(0.5, 1.5, (2, groups))
    mean_high = mean_low + random.uniform(1.5, 3, groups) * (std_low + std_high)
    truth = {
        "group": np.arange(groups),
        "weight_low": weight_low,
        "mean_low": mean_low,
        "mean_high": mean_high,
        "std_low": std_low,
        "std_high": std_high,
    }
    folder.mkdir(exist_ok=True)
    pq.write_table(
        pa.table({name: from_numpy(column) for name, column in truth.items()}), folder / TRUTH
    )

    schema = pa.schema([("group", pa.int64()), ("value", pa.float64())])
    for part in range(partitions):
        (folder / f"part={part}").mkdir()
        size = rows // partitions + (part < rows % partitions)
        with pq.ParquetWriter(
            folder / f"part={part}" / "rows.parquet", schema, use_dictionary=["group"]
        ) as writer:
            for start in range(0, size, _CHUNK_ROWS):
                group = random.integers(groups, size=min(_CHUNK_ROWS, size - start))
                is_low = random.random(len(group)) < weight_low[group]
                mean = np.where(is_low, mean_low[group], mean_high[group])
                value = random.normal(mean, np.where(is_low, std_low[group], std_high[group]))
                value = _made_awkward(value, group % len(KINDS), random) if awkward else value
                writer.write_table(pa.table([from_numpy(group), from_numpy(value)], schema=schema))
