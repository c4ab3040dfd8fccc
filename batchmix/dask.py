"""batchmix on Dask. Rows are summarised where they lie; summaries are shuffled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from . import local, stored
from .arrow import decoded_type
from .engine import shuffle
from .engine.job import Job
from .labelling import Labeller, Request, table_of
from .options import Options
from .query import Query
from .sources import frames, open_source
from .sources.source import BATCH_ROWS, Selection

# Summaries are small, so one output partition serves this many of the input's.
_INPUTS_PER_OUTPUT, _LEAST_OUTPUTS = 8, 4
# Without a default client Dask would shuffle by appending to files, and a task that is run again
# after a worker is lost would then count its rows twice.
_SHUFFLE = {"shuffle_method": "tasks", "ignore_index": True}


def from_rows(data: dd.DataFrame, query: Query, planner: local.Planner) -> dd.DataFrame:
    schema = _arrow_schema(data, query.columns)
    job = planner(query, schema)
    outputs = min(data.npartitions, max(data.npartitions // _INPUTS_PER_OUTPUT, _LEAST_OUTPUTS))
    needed = data[[name for name in query.columns if name in data.columns]]
    sent = needed.map_partitions(_send, job, schema, outputs, meta=_parcel_frame([]))
    together = sent.shuffle("destination", npartitions=outputs, **_SHUFFLE)
    result = _Result(job.schema, data, query.by)
    return together.map_partitions(_receive, job, result, meta=result.meta, clear_divisions=True)


def fit_summaries(
    several: Sequence[dd.DataFrame], by: Sequence[str] | None, given: Mapping[str, Any]
) -> dd.DataFrame:
    data = dd.concat(list(several)) if len(several) > 1 else several[0]
    keys, schema = stored.keys_of(list(data.columns), by), _arrow_schema(data, list(data.columns))
    result = _Result(
        stored.result_schema(schema, by, Options.of(given, "fit_summaries")), data, keys
    )
    together = data.shuffle(keys, **_SHUFFLE) if keys else data.repartition(npartitions=1)
    return together.map_partitions(
        _fit_partition, by, dict(given), result, meta=result.meta, clear_divisions=True
    )


def predict(data: dd.DataFrame, fits: Any, fallback: Any, request: Request) -> dd.DataFrame:
    levels = [
        one if one is None or frames.library_of(one) == "dask" else table_of(one)
        for one in (fits, fallback)
    ]
    lazy = [frames.library_of(one) == "dask" for one in levels]
    schemas = [
        _arrow_schema(one, list(one.columns)) if is_lazy else getattr(one, "schema", None)
        for one, is_lazy in zip(levels, lazy, strict=True)
    ]
    schema = _arrow_schema(data, request.columns)
    added = request.added(schema, list(data.columns), *schemas)
    parts = [
        one.to_delayed() if is_lazy else one for one, is_lazy in zip(levels, lazy, strict=True)
    ]
    labeller = dask.delayed(Labeller, pure=False)(
        dask.delayed(request, traverse=False), schema, list(data.columns), *parts
    )
    meta = frames.with_columns(data._meta, added.empty_table())
    return data.map_partitions(_label, labeller, request.columns, meta=meta)


class _Result:
    """Turns a partition's tables into pandas, with the same types in every partition."""

    def __init__(self, schema: pa.Schema, data: dd.DataFrame, keys: Sequence[str]) -> None:
        self._schema = schema
        self._key_dtypes = {name: frames.pandas_column(data._meta, name).dtype for name in keys}
        self.meta = dd.utils.clear_known_categories(self.frame([]))

    def frame(self, tables: Iterable[pa.Table]) -> pd.DataFrame:
        return frames.to_pandas(
            pa.concat_tables(list(tables) or [self._schema.empty_table()]), self._key_dtypes
        )


def _arrow_schema(data: dd.DataFrame, names: Sequence[str]) -> pa.Schema:
    """Categories differ between partitions, so keys are taken by value and never by code."""
    sample = frames.from_pandas(
        data._meta_nonempty.astype(
            {n: "string" for n in names if n in data.columns and data[n].dtype == object}
        ),
        names,
    )
    return pa.schema((field.name, decoded_type(field.type)) for field in sample.schema)


def _parcel_frame(batches: Iterable[pa.RecordBatch]) -> pd.DataFrame:
    # As objects, Dask would turn the bytes into text.
    table = pa.Table.from_batches(batches, shuffle.PARCELS)
    return table.to_pandas(types_mapper={pa.binary(): pd.ArrowDtype(pa.binary())}.get)


def _send(partition: pd.DataFrame, job: Job, schema: pa.Schema, outputs: int) -> pd.DataFrame:
    batches = frames.from_pandas(partition, schema.names).to_batches(BATCH_ROWS)
    return _parcel_frame(list(shuffle.send(job, batches, schema, outputs)))


def _receive(partition: pd.DataFrame, job: Job, result: _Result) -> pd.DataFrame:
    return result.frame(
        shuffle.receive(job, (parcel.as_buffer() for parcel in pa.array(partition["parcel"])))
    )


def _fit_partition(
    partition: pd.DataFrame, by: Sequence[str] | None, given: Mapping[str, Any], result: _Result
) -> pd.DataFrame:
    return result.frame(
        local.fit_partition(partition.reset_index(drop=True), by, given) if len(partition) else []
    )


def _label(partition: pd.DataFrame, labeller: Labeller, columns: list[str]) -> pd.DataFrame:
    source = open_source(partition, Selection(columns))
    return local.with_labels(partition, source, labeller, shuffle.for_tasks(Options()))
