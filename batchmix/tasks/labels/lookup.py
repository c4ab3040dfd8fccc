"""Finding each row's fit, by the same rules wherever the fits were made."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from batchmix_kernels.compiler.jit import Ids, Ints
from batchmix_kernels.model.method import MAX_COMPONENTS

from ...columnar.arrow import (
    convert_all,
    floats_of,
    from_numpy,
    one_batch,
    plain_type,
    view,
    whole,
    workable_type,
)
from ...columnar.key_matching import matches
from ...columnar.keys import KeyIndex, held_schema, key_columns
from ...columnar.time_buckets import Every, are_bucket_starts, floored, is_time
from ...errors import require_columns
from ...sources import open_source
from ...sources.source import Selection
from ...spec.results import COLUMN_NAMES, COMPONENT, EVERY, KEY_SUFFIX, REMEMBERED, VARIABLE, key_in
from .rules import ComponentRules, kind_of

Spellings = Mapping[str, Collection[str]]


def table_of(fits: Any) -> pa.Table:
    """A result, or the path of one, in memory."""
    source = open_source(fits, Selection(others=True))
    schema = pa.schema((f.name, workable_type(f.type)) for f in source.schema)
    return pa.Table.from_batches([convert_all(batch, schema) for batch in source.batches()], schema)


def names_today(columns: Sequence[str], by: Sequence[str]) -> list[str]:
    """Release 0.1.0 let a key have the name of an option that fits now remember."""
    old = {name for name in by if name in REMEMBERED and name + KEY_SUFFIX not in columns}
    return [name + KEY_SUFFIX if name in old else name for name in columns]


def keys_in(columns: Collection[str], by: Sequence[str]) -> list[str]:
    """The fits' names for the data's keys."""
    return [key_in(name, columns, {*COLUMN_NAMES, VARIABLE}) for name in by]


def has_variables(columns: Collection[str], by: Sequence[str]) -> bool:
    return VARIABLE in columns and VARIABLE not in keys_in(columns, by)


def by_variable(fits: pa.Table, values: Sequence[str], by: Sequence[str]) -> list[pa.Table]:
    """The fits of each value column."""
    if not (has_variables(fits.column_names, by) and len(fits)):
        return [fits] * len(values)
    variables = (
        whole(fits[VARIABLE]).cast(pa.large_string()).dictionary_encode(null_encoding="encode")
    )
    known, codes = variables.dictionary.to_pylist(), view(variables.indices, np.int32)
    require_columns(values, known, "the fits' variables")
    order, places = np.argsort(codes, kind="stable"), {name: k for k, name in enumerate(known)}
    rows = np.split(order, np.searchsorted(codes[order], np.arange(1, len(known))))
    together = pa.Table.from_batches([one_batch(fits)])
    return [together.take(from_numpy(rows[places[value]])) for value in values]


def every_of(found: Sequence[Any]) -> str | None:
    """From the distinct values of the fits' column."""
    if len(found) > 1 or (found and found[0] and not Every.of(found[0])):
        raise ValueError(f"the fits must share one known every, but they have {list(found)}")
    return found[0] or None if found else None


def bucket_type(name: str, keys: pa.Array, kind: pa.DataType, every: str | None) -> pa.DataType:
    """The type in which a data's key is floored: with the zone in which the fits' buckets start."""
    if not (every and is_time(keys.type) and getattr(kind, "tz", None)):
        return kind
    for zone in filter(None, (getattr(keys.type, "tz", None), kind.tz)):
        starts = keys.cast(pa.timestamp(kind.unit, zone), safe=False)
        if are_bucket_starts(starts, every):
            return starts.type
    raise ValueError(
        f"the fits' {name!r} is not in buckets of {every} in the zone {kind.tz}; "
        "give the data the fits' zone, which on Spark is spark.sql.session.timeZone"
    )


class Aligned(NamedTuple):
    """Rows of the fits, and beside each a key of the data that it is for."""

    rows: Ints
    keys: list[pa.Array]
    loose: NDArray[np.bool_]


def aligned(
    fits: pa.RecordBatch, by: Sequence[str], data: pa.Schema, spellings: Spellings
) -> Aligned:
    found = Aligned(np.arange(len(fits)), [], np.zeros(len(fits), bool))
    for name, column in zip(by, keys_in(fits.schema.names, by), strict=True):
        own = fits.column(column).take(from_numpy(found.rows))
        rows, keys, loose = matches(name, own, data.field(name).type, spellings.get(name, ()))
        earlier = [key.take(from_numpy(rows)) for key in found.keys]
        found = Aligned(found.rows[rows], [*earlier, keys], found.loose[rows] | loose)
    return found


def repeated_keys(columns: Sequence[str], by: Sequence[str]) -> ValueError:
    others = [n for n in columns if n not in {*COLUMN_NAMES, *keys_in(columns, by), VARIABLE}]
    cure = (
        f"add their keys {others} to by"
        if others
        else "keep one fit for each key, with all of its rows"
    )
    return ValueError(f"the fits have several rows for one key; {cure}")


class Lookup:
    """Finds each row's fit for one value column."""

    def __init__(
        self, fits: pa.Table, by: Sequence[str], data: pa.Schema, spellings: Spellings
    ) -> None:
        self.fits, self._by, kind = one_batch(fits), by, kind_of(fits.column_names)
        self._every = every_of(
            pc.unique(fits[EVERY]).to_pylist() if EVERY in fits.column_names else []
        )
        self._types = pa.schema(
            (
                name,
                bucket_type(
                    name, whole(fits[column]), plain_type(data.field(name).type), self._every
                ),
            )
            for name, column in zip(by, keys_in(fits.column_names, by), strict=True)
        )
        rows, keys, loose = aligned(self.fits, by, self._types, spellings)
        self._index = KeyIndex(held_schema(self._types))
        ids = self._index.add(keys or [pa.nulls(len(rows))])
        if loose.any():
            kept = ~(loose & np.isin(ids, ids[~loose]))
            rows, ids = rows[kept], ids[kept]

        # For each id, the row of each of its components. The last line is for an id of -1.
        width, places = 1, np.zeros(len(rows), np.int64)
        expected = np.ones(len(rows))
        if kind is ComponentRules:
            width, places = (
                MAX_COMPONENTS,
                np.fmax(floats_of(self.fits[COMPONENT])[rows], 0).astype(np.int64),
            )
            expected = np.fmax(floats_of(self.fits["components"])[rows], 1)
        self._rows = np.full((len(self._index) + 1, width), -1, np.int32)
        self._rows[ids, places.clip(max=width - 1)] = rows
        if np.count_nonzero(self._rows >= 0) < len(rows):
            raise repeated_keys(fits.column_names, by)
        if (np.bincount(ids)[ids] != expected).any() or (places >= expected).any():
            raise ValueError("the fits lack some components of a group; keep all of its rows")
        parameters = np.vstack([kind.parameters_in(self.fits), np.full(len(kind.needs), np.nan)])
        self.firsts = self.fits.take(from_numpy(self._rows[:-1, 0].copy()))
        self.rules = kind(
            self.firsts,
            parameters[self._rows[:-1]].reshape(len(self._index), width * len(kind.needs)),
        )

    def find(self, batch: pa.RecordBatch) -> Ids:
        """Each row's position in `self.firsts`, or -1."""
        columns = key_columns(batch, self._by)
        if self._every:
            moved = (
                whole(c).cast(f.type) if is_time(f.type) else c
                for c, f in zip(columns, self._types, strict=False)
            )
            columns = [floored(column, self._every) for column in moved] or columns
        return self._index.find(columns)

    def rows(self, ids: Ids, components: NDArray[Any]) -> pa.Array:
        """The row of `self.fits` for each id's component or, without one, its first."""
        rows = self._rows[ids, np.where(components < self._rows.shape[1], components, 0)]
        return from_numpy(rows, rows >= 0)
