"""Between Spark's frames and Arrow batches, by position, so that no name is ever parsed."""

import functools
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import StructField, StructType, TimestampType

from ..columnar.arrow import convert_all, decoded_type, is_text
from ..columnar.zones import arrow_zone
from ..engine.shuffle import Batches, packed, unpacked
from ..errors import require_columns

_SENT_ROWS = 2**14


def column(name: str) -> Column:
    """By its exact name, which may hold dots."""
    return sql.col("`{}`".format(name.replace("`", "``")))


def arrow_schema(data: DataFrame, names: Sequence[str], keys: Sequence[str] = ()) -> pa.Schema:
    """Timestamps have the session's zone, since that is the one in which Spark shows them."""
    require_columns(names, data.columns)
    kinds = {field.name: field.dataType for field in data.schema}
    for name in keys:
        if not (collation := getattr(kinds.get(name), "collation", "UTF8_BINARY")) == "UTF8_BINARY":
            raise ValueError(
                f"the key {name!r} has the collation {collation}, but keys are "
                "compared exactly; group by a normalised copy, such as its lower case"
            )
    instants = functools.cache(
        lambda: pa.timestamp(
            "us", arrow_zone(data.sparkSession.conf.get("spark.sql.session.timeZone"))
        )
    )
    return pa.schema(
        (n, instants() if kinds[n] == TimestampType() else to_arrow_type(kinds[n])) for n in names
    )


def _in_spark(kind: pa.DataType) -> pa.DataType:
    """The nearest of Spark's types, which are fewer."""
    kind = decoded_type(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return _in_spark(kind.storage_type)
    if pa.types.is_map(kind):
        return pa.map_(_in_spark(kind.key_type), _in_spark(kind.item_type))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(_in_spark(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _in_spark(field.type)) for field in kind)
    if is_text(kind) or pa.types.is_time(kind) or kind == pa.null():
        return pa.string()
    if pa.types.is_fixed_size_binary(kind) or kind in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20) if kind == pa.uint64() else pa.int64()
    if pa.types.is_duration(kind):
        return pa.duration("us")
    return {pa.float16(): pa.float32(), pa.date64(): pa.date32()}.get(kind, kind)


def in_microseconds(batch: pa.RecordBatch) -> pa.RecordBatch:
    """For rows that are only handed on. Keys are not cut short, since two could become one."""
    for place, field in enumerate(batch.schema):
        if getattr(field.type, "unit", "") == "ns":
            shortened = batch[place].cast(_in_spark(field.type), safe=False)
            batch = batch.set_column(place, field.name, shortened)
    return batch


def spark_schema(schema: pa.Schema) -> StructType:
    return StructType(
        [
            StructField(f.name, from_arrow_type(_in_spark(f.type), prefer_timestamp_ntz=True))
            for f in schema
        ]
    )


def mapped(
    data: DataFrame, given: pa.Schema, function: Callable[[Batches], Batches], result: pa.Schema
) -> DataFrame:
    """Apply a function to each partition's batches of the `given` columns."""
    sent = pa.schema((field.name, _in_spark(field.type)) for field in result)

    def apply(batches: Batches) -> Iterator[pa.RecordBatch]:
        made = function(convert_all(batch, given) for batch in batches)
        return (convert_all(batch, sent) for batch in made)

    chosen = data.select(*(column(name).alias(f"c{k}") for k, name in enumerate(given.names)))
    return chosen.mapInArrow(apply, spark_schema(result))


def of_bytes(session: SparkSession, items: Sequence[bytes]) -> tuple[DataFrame, pa.Schema]:
    rows = [(bytearray(item),) for item in items]
    return session.createDataFrame(rows, "item binary"), pa.schema([("item", pa.binary())])


def frame_of(session: SparkSession, batch: pa.RecordBatch) -> DataFrame:
    """`createDataFrame` would take a time without a zone to be in the session's."""
    parts = [
        packed(batch[start : start + _SENT_ROWS]) for start in range(0, len(batch), _SENT_ROWS)
    ]
    return mapped(*of_bytes(session, parts), unpacked_items, batch.schema)


def unpacked_items(batches: Batches) -> Batches:
    return (unpacked(item.as_buffer()) for one in batches for item in one[0])
