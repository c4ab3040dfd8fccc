"""The stored form of summaries, as `docs/summaries.md` specifies it. Every release must open it."""

import base64
import binascii
import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batchmix_kernels.grouping.ragged import Ragged
from batchmix_kernels.summary import digest, packing
from batchmix_kernels.summary.moments import SHIFT, WEIGHT

from ..columnar.arrow import bytes_of, constant, convert, floats_of, from_numpy
from ..errors import require_columns
from ..spec.options import Options

# Version 2 adds optional settings. Summaries without them are still written as version 1.
VERSIONS = (1, 2)
_VERSION, _KEYS, _CELLS, _TRANSFORM, COFACTOR, EVERY, _KEPT, _SKETCH = (
    f"summary_{name}"
    for name in ("version", "keys", "cells", "transform", "cofactor", "every", "columns", "sketch")
)
WEIGHTED, TRANSFORMED = "total_weight", "n_out_of_domain"
# Where each numeric column is in a digest's header.
_COUNTS = {
    "n": digest.N_ROWS,
    "n_missing": digest.N_MISSING,
    TRANSFORMED: digest.N_OUT_OF_DOMAIN,
    "summary_uniform_level": digest.UNIFORM_LEVEL,
    "summary_relative_level": digest.RELATIVE_LEVEL,
    "summary_size": digest.SIZE,
}
_SUMS = {WEIGHTED: WEIGHT, "summary_shift": SHIFT} | {f"summary_sum{k}": k for k in range(1, 7)}
_HEADER = _COUNTS | _SUMS
SETTING_COLUMNS = (_VERSION, _KEYS, _CELLS, _TRANSFORM, COFACTOR, EVERY)
COLUMNS = (*_HEADER, _KEPT, _SKETCH, *SETTING_COLUMNS)
_OPTIONAL = (WEIGHTED, TRANSFORMED, COFACTOR, EVERY)
_EVERY_VALUE, _NO_TRANSFORM = -1, "none"
# Three floats make a whole number of base64 characters, so sketches can be coded end to end.
_CHARACTERS_PER_TRIPLE = 32


class Settings(NamedTuple):
    """What was fixed when the rows were summarised."""

    keys: tuple[str, ...]
    cells: int  # As the kernels take it.
    transform: str | None
    cofactor: float
    every: str | None

    @classmethod
    def of(cls, keys: Sequence[str], options: Options) -> "Settings":
        return cls(tuple(keys), options.cell_limit, *options.scale, options.every)

    @property
    def stored(self) -> dict[str, Any]:
        optional = {COFACTOR: self.cofactor != 1 and self.cofactor, EVERY: self.every}
        added = {name: value for name, value in optional.items() if value}
        return added | {
            _VERSION: 2 if added else 1,
            _KEYS: json.dumps(self.keys),
            _CELLS: _EVERY_VALUE if self.cells == digest.EVERY_VALUE else self.cells,
            _TRANSFORM: self.transform or _NO_TRANSFORM,
        }

    @property
    def options(self) -> dict[str, Any]:
        has_limit = self.cells not in (digest.NO_SKETCH, digest.EVERY_VALUE)
        cells = self.cells if has_limit else None
        return {"cells": cells, "transform": self.transform, "cofactor": self.cofactor}


def are_summaries(columns: Sequence[str]) -> bool:
    return _VERSION in columns


def require_summaries(columns: Sequence[str]) -> None:
    if not are_summaries(columns):
        raise ValueError(f"these are not summaries, as they lack {_VERSION!r}; use fit for rows")


def schema_of(settings: Settings, weighted: bool) -> pa.Schema:
    types = dict.fromkeys((*_COUNTS, _KEPT, _VERSION, _CELLS), pa.int64())
    types |= dict.fromkeys((*_SUMS, COFACTOR), pa.float64())
    types[_SKETCH] = pa.large_string()  # Sketches can add up to more than 2 GB.
    # Spark and Dask must know the result's columns before they have read a row.
    present = {WEIGHTED: weighted, TRANSFORMED: settings.transform is not None}
    present |= {name: name in settings.stored for name in (COFACTOR, EVERY)}
    return pa.schema((n, types.get(n, pa.string())) for n in COLUMNS if present.get(n, True))


def encode(digests: Ragged, settings: Settings) -> dict[str, pa.Array]:
    headers, kept, sketches = packing.pack(digests)
    columns = {name: from_numpy(headers[:, at].astype(np.int64)) for name, at in _COUNTS.items()}
    columns |= {name: from_numpy(headers[:, at].copy()) for name, at in _SUMS.items()}
    columns[_KEPT] = from_numpy(kept)
    offsets = pa.py_buffer(sketches.offsets // 3 * _CHARACTERS_PER_TRIPLE)
    text = pa.py_buffer(base64.b64encode(sketches.values.data))
    columns[_SKETCH] = pa.Array.from_buffers(pa.large_string(), len(kept), [None, offsets, text])
    return columns | {name: constant(value, len(kept)) for name, value in settings.stored.items()}


def _distinct(batch: pa.RecordBatch, name: str) -> list[Any]:
    return pc.unique(batch.column(name)).to_pylist() if name in batch.schema.names else [None]


def settings_in(batch: pa.RecordBatch, all_names: Sequence[str]) -> list[Settings]:
    """Each of the settings that occur in some rows of a table with these columns."""
    for version in _distinct(batch, _VERSION):
        if version is None:
            raise ValueError("rows and summaries are mixed in this input; pass them apart")
        if version not in VERSIONS:
            raise ValueError(
                f"summary format version {version} is unknown to this batchmix; upgrade it"
            )
    require_columns((n for n in COLUMNS if n not in _OPTIONAL), all_names, "the summaries")
    try:
        return [
            Settings(
                tuple(map(str, json.loads(keys))),
                digest.EVERY_VALUE if cells == _EVERY_VALUE else int(cells),
                None if transform == _NO_TRANSFORM else str(transform),
                float(cofactor or 1),
                every,
            )
            for keys, cells, transform, cofactor, every in itertools.product(
                *(_distinct(batch, name) for name in (_KEYS, _CELLS, _TRANSFORM, COFACTOR, EVERY))
            )
        ]
    except (TypeError, ValueError, OverflowError):
        raise _damaged(f"{_KEYS!r} or {_CELLS!r}") from None


def _damaged(column: str) -> ValueError:
    return ValueError(f"the column {column} is damaged; summarize the rows again")


def decode(batch: pa.RecordBatch, settings: Settings) -> Ragged:
    headers = np.zeros((len(batch), digest.HEADER))
    for name in _HEADER.keys() & batch.schema.names:
        headers[:, _HEADER[name]] = floats_of(batch.column(name))
    if WEIGHTED not in batch.schema.names:
        headers[:, WEIGHT] = headers[:, digest.N_ROWS]
    elif batch.column(WEIGHTED).null_count:
        raise ValueError("cannot merge summaries made with a weight and summaries made without")

    damaged = _damaged(repr(_SKETCH))
    offsets, text = bytes_of(convert(batch.column(_SKETCH), pa.large_string()))
    triples, ragged_ends = np.divmod(offsets - offsets[0], _CHARACTERS_PER_TRIPLE)
    try:
        decoded = binascii.a2b_base64(text[offsets[0] : offsets[-1]].data, strict_mode=True)
    except binascii.Error:
        raise damaged from None
    if ragged_ends.any() or len(decoded) != 24 * triples[-1]:
        raise damaged
    packed = Ragged(3 * triples, np.frombuffer(decoded, "<f8"))
    most_cells = digest.max_cells(settings.cells)
    if (
        digests := packing.unpack(headers, floats_of(batch.column(_KEPT)), packed, most_cells)
    ) is None:
        raise damaged
    if not packing.are_consistent(digests):
        cure = "store summaries as parquet, or as text with every digit"
        raise ValueError(f"the sums in these summaries have been rounded or changed; {cure}")
    return digests
