"""batchmix on Dask. Rows are summarised where they lie; summaries are shuffled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ..columnar.arrow import decoded_type, plain_type
from ..engine import shuffle
from ..engine.job import Plan
from ..sources import frames
from ..sources.source import BATCH_ROWS, conforming, of_stream, union_schema
from ..spec.options import Options
from ..tasks.labels.lookup import names_today, table_of
from ..tasks.labels.predict import Labeller, Request
from . import Backend, local, to_frames

# Summaries are small, so one output partition serves this many of the input's.
_INPUTS_PER_OUTPUT, _LEAST_OUTPUTS = 8, 4
# Without a default client Dask would shuffle by appending to files, and a task that is run again
# after a worker is lost would then count its rows twice.
SHUFFLE = {"shuffle_method": "tasks", "ignore_index": True}


class Dask:
    place, refused = " on Dask", shuffle.NOT_ON_CLUSTERS

    def aggregate(self, inputs: Sequence[dd.DataFrame], plan: Plan) -> dd.DataFrame:
        columns = [plan.selection.among(list(one.columns)) for one in inputs]
        schema = union_schema(list(map(_declared_schema, inputs, columns)))
        job, partitions = plan.job(schema), sum(one.npartitions for one in inputs)
        outputs = min(partitions, max(partitions // _INPUTS_PER_OUTPUT, _LEAST_OUTPUTS))
        sent = [
            one[[name for name in names if name in one.columns]].map_partitions(
                _send,
                plan,
                names,
                schema,
                outputs,
                meta=_parcel_frame([], schema),
                clear_divisions=True,
            )
            for one, names in zip(inputs, columns, strict=True)
        ]
        together = dd.concat(sent).shuffle("destination", npartitions=outputs, **SHUFFLE)
        result = _Result(job.schema, inputs, to_frames.key_names(job))
        return together.map_partitions(
            _receive, plan, schema, result, meta=result.meta, clear_divisions=True
        )

    def predict(
        self, data: dd.DataFrame, fits: Any, fallback: Any, request: Request, options: Options
    ) -> dd.DataFrame:
        levels = [fits] if fallback is None else [fits, fallback]
        parts, schemas = zip(*map(_delayed_fits, levels), strict=True)
        schema = _declared_schema(data, request.columns)
        today = (
            pa.schema(zip(names_today(s.names, request.by), s.types, strict=True)) for s in schemas
        )
        added = request.added(schema, list(data.columns), *today)
        labeller = dask.delayed(Labeller, pure=False)(dask.delayed(request, traverse=False), *parts)
        meta = to_frames.with_columns(data._meta, added.empty_table())
        return data.map_partitions(
            _label, labeller, dask.delayed(request, traverse=False), options, meta=meta
        )


BACKEND: Backend = Dask()


def _delayed_fits(fits: Any) -> tuple[Any, pa.Schema]:
    if frames.library_of(fits) == "dask":
        return fits.to_delayed(), _declared_schema(fits, list(fits.columns))
    table = table_of(fits)
    return table, table.schema


class _Result:
    """Turns a partition's tables into pandas, with the same types in every partition."""

    def __init__(
        self, schema: pa.Schema, inputs: Sequence[dd.DataFrame], keys: Mapping[str, str]
    ) -> None:
        self._schema = schema
        self._key_dtypes = to_frames.shared_dtypes([one._meta for one in inputs], keys)
        self.meta = dd.utils.clear_known_categories(self.frame([]))

    def frame(self, tables: Iterable[pa.Table]) -> pd.DataFrame:
        return to_frames.to_pandas(
            pa.concat_tables(list(tables) or [self._schema.empty_table()]), self._key_dtypes
        )


def _declared_schema(data: dd.DataFrame, names: Sequence[str]) -> pa.Schema:
    """With the null type where Dask does not know: for objects, and for unknown categories.

    Categories differ between partitions, so keys are taken by value and never by code.
    """

    def is_unknown(column: Any) -> bool:
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        return column.dtype == object or (is_category and not dd.utils.has_known_categories(column))

    present = frames.pandas_names(data._meta)
    unknown = {n for n in names if n in present and is_unknown(frames.pandas_column(data._meta, n))}
    known = frames.from_pandas(data._meta_nonempty, [n for n in names if n not in unknown]).schema
    return pa.schema(
        (name, pa.null() if name in unknown else decoded_type(known.field(name).type))
        for name in names
    )


def _parcel_frame(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pd.DataFrame:
    """Parcels, and beside each the types that its partition turned out to have."""
    table = pa.Table.from_batches(batches, shuffle.PARCELS)
    types = pa.repeat(pa.scalar(schema.serialize().to_pybytes(), pa.large_binary()), len(table))
    return with_bytes(table.append_column("types", types))


def with_bytes(table: pa.Table) -> pd.DataFrame:
    """As objects, Dask would turn the bytes into text."""
    return table.to_pandas(types_mapper={pa.large_binary(): pd.ArrowDtype(pa.large_binary())}.get)


def _send(
    partition: pd.DataFrame, plan: Plan, names: list[str], declared: pa.Schema, outputs: int
) -> pd.DataFrame:
    table = frames.from_pandas(partition, names)
    found = {n: plain_type(table[n].type) for n in names if table[n].null_count < len(table)}
    schema = pa.schema(
        (f.name, found.get(f.name, f.type) if f.type == pa.null() else f.type) for f in declared
    )
    source = of_stream(schema, conforming(schema, table.to_batches(BATCH_ROWS)))
    return _parcel_frame(list(shuffle.send(plan, source, outputs)), schema)


def _receive(
    partition: pd.DataFrame, plan: Plan, declared: pa.Schema, result: _Result
) -> pd.DataFrame:
    schemas = [pa.ipc.read_schema(pa.py_buffer(one)) for one in partition["types"].unique()]
    schema = union_schema([declared, *schemas])
    for key in plan.job(schema).sources:
        kinds = {str(one.field(key).type) for one in schemas} - {"null"}
        if len(kinds) > 1:  # Equal keys of different types have gone to different destinations.
            found = " and ".join(sorted(kinds))
            raise ValueError(f"the key {key!r} is {found} in different partitions; cast it")
    batches = frames.from_pandas(partition, shuffle.PARCELS.names).to_batches()
    return result.frame(shuffle.receive(plan, schema, batches))


def _label(
    partition: pd.DataFrame, labeller: Labeller, request: Request, options: Options
) -> pd.DataFrame:
    return local.with_labels(partition, labeller, request, shuffle.for_tasks(options))
