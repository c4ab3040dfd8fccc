"""Which files and row groups cannot hold a wanted row, going by their paths and statistics."""

import math
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from ...columnar.arrow import is_text, workable_type
from . import Filter, comparable

_RAW_TYPES = {"INT32": pa.int32(), "INT64": pa.int64()}


def possible(
    expression: pc.Expression, schema: pa.Schema, known: Sequence[pc.Expression]
) -> list[int]:
    """The positions of those facts that leave room for the expression to hold."""
    import pyarrow.dataset as ds

    # The dataset opens nothing, so each path can be its position.
    paths = list(map(str, range(len(known))))
    dataset = ds.FileSystemDataset.from_paths(
        paths, comparable(schema), ds.IpcFileFormat(), fs.LocalFileSystem(), known
    )
    try:
        return [int(fragment.path) for fragment in dataset.get_fragments(expression)]
    except pa.ArrowInvalid:  # The rows will raise it too, by their column's name.
        return list(range(len(known)))


def partitions(
    bound: Filter, schema: pa.Schema, values: Sequence[Mapping[str, pa.Scalar]]
) -> list[int]:
    def known(partition: Mapping[str, pa.Scalar]) -> pc.Expression:
        facts = pc.scalar(True)
        for name, value in partition.items():
            facts &= pc.field(name) == value if value.is_valid else pc.field(name).is_null()
        return facts

    return possible(bound.expression, schema, list(map(known, values)))


def _bounds(statistics: pq.Statistics, kind: pa.DataType) -> pa.Array | None:
    """The least and greatest value, for the types whose statistics say just that."""
    raw, storage = (
        [statistics.min_raw, statistics.max_raw],
        _RAW_TYPES.get(statistics.physical_type),
    )
    if is_text(kind):
        return pa.array([statistics.min, statistics.max], workable_type(kind))
    if kind in (pa.float32(), pa.float64()) and not any(map(math.isnan, raw)):
        # Zero's sign is not to be trusted.
        return pa.array([raw[0] or -1e-30, raw[1] or 1e-30], kind)
    if pa.types.is_integer(kind):
        return pa.array([statistics.min, statistics.max], kind)
    is_time = kind == pa.date32() or (pa.types.is_timestamp(kind) and kind.unit != "s")
    return pa.array(raw, storage).view(kind) if storage and is_time else None


def row_groups(
    bound: Filter | None, metadata: pq.FileMetaData, stored: pa.Schema, schema: pa.Schema
) -> Sequence[int]:
    """`stored` are the file's own types, and `schema` those that it is read as."""
    if bound is None or not metadata.num_row_groups:
        return range(metadata.num_row_groups)
    paths = {metadata.schema.column(k).path: k for k in range(metadata.num_columns)}
    usable = [
        n
        for n in bound.columns
        if n in paths and n in stored.names and stored.field(n).type == schema.field(n).type
    ]

    def known(group: pq.RowGroupMetaData) -> pc.Expression:
        facts = pc.scalar(True)
        for name in usable:
            statistics, kind = group.column(paths[name]).statistics, schema.field(name).type
            if not (statistics and statistics.has_min_max):
                continue
            # Statistics leave out nulls and NaNs, which an opaque filter may want.
            is_complete = statistics.has_null_count and not (
                statistics.null_count or pa.types.is_floating(kind)
            )
            if (is_complete or bound.ranges is not None) and (bounds := _bounds(statistics, kind)):
                facts &= (pc.field(name) >= bounds[0]) & (pc.field(name) <= bounds[1])
        return facts

    groups = map(metadata.row_group, range(metadata.num_row_groups))
    expression = bound.expression if bound.ranges is None else bound.ranges
    return possible(expression, schema, list(map(known, groups)))
