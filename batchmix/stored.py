"""The stored form of summaries, as `docs/summaries.md` specifies it. Every release must open it."""

import base64
import binascii
import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batchmix_kernels import digest, packing
from batchmix_kernels.jit import Floats
from batchmix_kernels.moments import MISSING, OUT_OF_DOMAIN, ROWS, SHIFT, WEIGHT
from batchmix_kernels.ragged import NO_FLOATS, Ragged
from batchmix_kernels.runs import Runs, of_digests

from .arrow import bytes_of, convert, floats_of, from_numpy, text_array
from .engine.accumulator import Accumulator
from .engine.job import Fits, Job
from .engine.workers import Workers
from .errors import require_columns
from .keys import key_columns
from .options import Options
from .query import Query, require_free_names
from .schema import VARIABLE, Results

VERSION = 1
_VERSION, _KEYS, _CELLS, _TRANSFORM, _KEPT, _SKETCH = (
    f"summary_{name}" for name in ("version", "keys", "cells", "transform", "columns", "sketch")
)
_WEIGHTED, _TRANSFORMED = "total_weight", "n_out_of_domain"
# Where each numeric column is in a digest's header.
_COUNTS = {
    "n": digest.FIRST_TALLY + ROWS,
    "n_missing": digest.FIRST_TALLY + MISSING,
    _TRANSFORMED: digest.FIRST_TALLY + OUT_OF_DOMAIN,
    "summary_uniform_level": digest.UNIFORM_LEVEL,
    "summary_relative_level": digest.RELATIVE_LEVEL,
    "summary_size": digest.SIZE,
}
_SUMS = {_WEIGHTED: WEIGHT, "summary_shift": SHIFT} | {f"summary_sum{k}": k for k in range(1, 7)}
_HEADER = _COUNTS | _SUMS
COLUMNS = (*_HEADER, _KEPT, _SKETCH, _VERSION, _KEYS, _CELLS, _TRANSFORM)
_STORED_CELLS = {digest.EVERY_VALUE: -1}
# Three floats make a whole number of base64 characters, so sketches can be coded end to end.
_CHARACTERS_PER_TRIPLE = 32
_PANDAS_INDEX = ("__index_level_", "__null_dask_index__")


def are_summaries(columns: Sequence[str]) -> bool:
    return _VERSION in columns


@dataclass(frozen=True)
class Stored:
    """The output of `summarize`."""

    settings: Mapping[str, int | str]
    cell_limit: int
    schema: pa.Schema

    def finish(self, runs: Runs, workers: Workers) -> tuple[list[pa.Array], Floats]:
        headers, kept, sketches = packing.pack(digest.condense(*runs, self.cell_limit))
        columns = {
            name: from_numpy(headers[:, at].astype(np.int64)) for name, at in _COUNTS.items()
        }
        columns |= {name: from_numpy(headers[:, at].copy()) for name, at in _SUMS.items()}
        columns[_KEPT] = from_numpy(kept)
        offsets = sketches.offsets // 3 * _CHARACTERS_PER_TRIPLE
        buffers = [
            None,
            pa.py_buffer(offsets),
            pa.py_buffer(base64.b64encode(sketches.values.data)),
        ]
        columns[_SKETCH] = pa.Array.from_buffers(pa.large_string(), runs.groups, buffers)
        for name, value in self.settings.items():
            one = text_array((value,)) if isinstance(value, str) else from_numpy(np.array([value]))
            columns[name] = pa.repeat(one[0], runs.groups)
        return [columns[name] for name in self.schema.names], NO_FLOATS


def summarizing(query: Query, data: pa.Schema) -> Job:
    require_free_names(query.by, COLUMNS)
    options = query.options
    settings: dict[str, int | str] = {
        _VERSION: VERSION,
        _KEYS: json.dumps(query.key_schema(data).names),
        _CELLS: _STORED_CELLS.get(options.cell_limit, options.cell_limit),
        _TRANSFORM: options.transform or "none",
    }
    types = dict.fromkeys((*_COUNTS, _KEPT, _VERSION, _CELLS), pa.int64()) | dict.fromkeys(
        _SUMS, pa.float64()
    )
    types[_SKETCH] = pa.large_string()  # Sketches can add up to more than 2 GB.
    # Spark and Dask must know the result's columns before they have read a row.
    present = {_WEIGHTED: options.weight is not None, _TRANSFORMED: options.transform is not None}
    fields = [(name, types.get(name, pa.string())) for name in COLUMNS if present.get(name, True)]
    return Job.of_rows(query, data, Stored(settings, options.cell_limit, pa.schema(fields)))


def keys_of(columns: Sequence[str], by: Sequence[str] | None) -> list[str]:
    """The keys that a fit of summaries with these columns has."""
    if not are_summaries(columns):
        raise ValueError(f"these are not summaries, as they lack {_VERSION!r}; use fit for rows")
    keys = [name for name in columns if name not in COLUMNS and not name.startswith(_PANDAS_INDEX)]
    if by is None:
        return keys
    require_columns(by, keys, "the summaries' keys")
    return [*by, *([VARIABLE] if VARIABLE in keys and VARIABLE not in by else [])]


def result_schema(stored: pa.Schema, by: Sequence[str] | None, options: Options) -> pa.Schema:
    """The columns of `fitting`, from the stored columns alone."""
    model = options.model._replace(transform="log" if _TRANSFORMED in stored.names else None)
    keys = [stored.field(name) for name in keys_of(stored.names, by)]
    return pa.schema([*keys, *Results(model, _WEIGHTED in stored.names).schema])


def fitting(
    stored: pa.Schema,
    first: pa.RecordBatch | None,
    by: Sequence[str] | None,
    given: Mapping[str, Any],
) -> Job:
    """The job of `fit_summaries`, whose settings are those of the `first` row."""
    keys = keys_of(stored.names, by)
    options = Options.of(given, "fit_summaries", refused=["weight"])
    settings = {_TRANSFORM: "log" if _TRANSFORMED in stored.names else "none"}
    if first is not None:
        _require_known_version(first)
        require_columns(
            (name for name in COLUMNS if name not in (_WEIGHTED, _TRANSFORMED)),
            stored.names,
            "the summaries",
        )
        settings = {name: first.column(name)[0].as_py() for name in (_CELLS, _TRANSFORM, _KEYS)}
        options = _with_stored_settings(options, given, settings)
        if by is None:
            require_columns(
                json.loads(settings[_KEYS]), keys, "the summaries (to pool over it, give by)"
            )
    elif settings[_TRANSFORM] != "none":
        options = dataclasses.replace(options, transform=settings[_TRANSFORM])
    results = Results(options.model, _WEIGHTED in stored.names)
    require_free_names(keys, results.schema.names)

    def feed(accumulator: Accumulator, batch: pa.RecordBatch) -> None:
        columns = key_columns(batch, keys)
        accumulator.add_runs(columns, of_digests(_digests(batch, keys, settings)))

    key_schema = pa.schema((name, stored.field(name).type) for name in keys)
    return Job(key_schema, options, feed, Fits(results, options.cell_limit))


def _with_stored_settings(
    options: Options, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> Options:
    cells, transform = int(settings[_CELLS]), settings[_TRANSFORM]
    if cells == digest.NO_SKETCH and options.method != "moments":
        raise ValueError("these summaries hold only moments; fit them with method='moments'")
    fixed: dict[str, Any] = {
        "cells": cells if cells > 0 else None,
        "transform": None if transform == "none" else transform,
    }
    Options.of(fixed, "stored summaries")
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise ValueError(
                f"the summaries were made with {name}={value!r}, which cannot be changed"
            )
    return dataclasses.replace(options, **fixed)


def _distinct(batch: pa.RecordBatch, name: str) -> list[Any]:
    return pc.unique(batch.column(name)).to_pylist()


def _require_known_version(batch: pa.RecordBatch) -> None:
    for version in _distinct(batch, _VERSION):
        if version is None:
            raise ValueError("rows and summaries are mixed in this input; pass them apart")
        if version != VERSION:
            raise ValueError(
                f"summary format version {version} is unknown to this batchmix; upgrade it"
            )


def _digests(batch: pa.RecordBatch, keys: Sequence[str], settings: Mapping[str, Any]) -> Ragged:
    _require_known_version(batch)

    def meaning(name: str, value: Any) -> Any:
        """Keys that are rolled up may differ."""
        return sorted(set(keys).intersection(json.loads(value))) if name == _KEYS else value

    for name, expected in settings.items():
        for found in _distinct(batch, name):
            if meaning(name, found) != meaning(name, expected):
                setting = name.removeprefix("summary_")
                raise ValueError(
                    f"cannot merge summaries that differ in {setting}: {expected} and {found}"
                )
    headers = np.zeros((len(batch), digest.HEADER))
    for name in _HEADER.keys() & batch.schema.names:
        headers[:, _HEADER[name]] = floats_of(batch.column(name))
    if _WEIGHTED not in batch.schema.names:
        headers[:, WEIGHT] = headers[:, _COUNTS["n"]]
    elif batch.column(_WEIGHTED).null_count:
        raise ValueError("cannot merge summaries made with a weight and summaries made without")

    damaged = ValueError(f"the column {_SKETCH!r} is damaged; summarize the rows again")
    offsets, text = bytes_of(convert(batch.column(_SKETCH), pa.large_string()))
    triples, ragged_ends = np.divmod(offsets - offsets[0], _CHARACTERS_PER_TRIPLE)
    try:
        decoded = binascii.a2b_base64(text[offsets[0] : offsets[-1]].data, strict_mode=True)
    except binascii.Error:
        raise damaged from None
    if ragged_ends.any() or len(decoded) != 24 * triples[-1]:
        raise damaged
    packed, limit = Ragged(3 * triples, np.frombuffer(decoded, "<f8")), int(settings[_CELLS])
    most_cells = digest.max_cells(limit if limit >= 0 else digest.EVERY_VALUE)
    if (
        digests := packing.unpack(headers, floats_of(batch.column(_KEPT)), packed, most_cells)
    ) is None:
        raise damaged
    return digests
