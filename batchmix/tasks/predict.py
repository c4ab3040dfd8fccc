"""`predict`: each row's probability of being high, and its label, from its group's fit."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batchmix_kernels.compiler.jit import Bytes, Floats, Ids
from batchmix_kernels.inference import posterior
from batchmix_kernels.summary.transforms import TRANSFORMS, Scale

from ..columnar.arrow import (
    common_type,
    convert,
    convert_all,
    floats_of,
    from_numpy,
    one_batch,
    plain_type,
    require_number,
    text_array,
    workable_type,
)
from ..columnar.keys import KeyIndex, held_schema, key_columns
from ..engine.workspace import Workspace
from ..errors import require_columns
from ..sources import open_source
from ..sources.source import Selection, Source
from ..spec.options import Options
from ..spec.query import Names, names_of, value_names
from ..spec.results import COFACTOR, PARAMETERS, TRANSFORM, VARIABLE

RULE_COLUMNS = (*PARAMETERS, "threshold")
Labels = tuple[Floats, Bytes]


def table_of(fits: Any) -> pa.Table:
    """A result, or the path of one, in memory."""
    source = open_source(fits, Selection(others=True))
    schema = pa.schema((f.name, workable_type(f.type)) for f in source.schema)
    return pa.Table.from_batches([convert_all(batch, schema) for batch in source.batches()], schema)


def of_variable(fits: pa.Table, value: str, by: Sequence[str]) -> pa.Table:
    """The fits of one value column, where a list of them was fitted."""
    if VARIABLE in fits.column_names and VARIABLE not in by:
        variables = convert(fits[VARIABLE].combine_chunks(), pa.string())
        require_columns([value], pc.unique(variables).to_pylist() or [value], "the fits' variables")
        fits = fits.filter(pc.equal(variables, text_array((value,))[0]))
    return fits


def scales_of(fits: pa.RecordBatch) -> tuple[list[Scale], Ids]:
    """The distinct scales of some fits, and which of them each has."""
    present = [name for name in (TRANSFORM, COFACTOR) if name in fits.schema.names]
    if not present or not len(fits):
        return [Scale()], np.zeros(len(fits), np.int32)
    index = KeyIndex(fits.select(present).schema)
    which = index.add(fits.select(present).columns)
    scales = []
    for row in index.keys().to_pylist():
        transform, cofactor = row.get(TRANSFORM) or None, row.get(COFACTOR)
        if transform is not None and transform not in TRANSFORMS:
            raise ValueError(f"the fits have the unknown transform {transform!r:.60}")
        scales.append(Scale(transform, cofactor if cofactor and cofactor > 0 else 1.0))
    return scales, which


class Rules:
    """Labels values by the rows of some fits, each on its own scale."""

    def __init__(self, fits: pa.RecordBatch) -> None:
        self.scales, self.scale_of = scales_of(fits)
        mixtures = np.column_stack([floats_of(fits.column(name)) for name in PARAMETERS])
        cuts = floats_of(fits.column("threshold"))
        on_fit_scale = self.on_fit_scale(np.arange(len(fits), dtype=np.int32), cuts)
        self._rules = posterior.labelling_rules(mixtures, cuts, on_fit_scale)

    def on_fit_scale(self, ids: Ids, values: Floats) -> Floats:
        if len(self.scales) == 1:
            return self.scales[0].forward(values)
        moved, which = np.empty(len(values)), self.scale_of[ids]
        for index, scale in enumerate(self.scales):
            moved[which == index] = scale.forward(values[which == index])
        return moved

    def label(self, ids: Ids, values: Floats) -> Labels:
        return posterior.label(self._rules, ids, values, self.on_fit_scale(ids, values))


def label_columns(labels: Sequence[Labels]) -> list[pa.Array]:
    """`p_high` and `is_high`, each row's from the first of the labellings that has one."""
    probabilities, classes = labels[0]
    for other_probabilities, other_classes in labels[1:]:
        missing = classes == posterior.UNLABELLED
        probabilities = np.where(missing, other_probabilities, probabilities)
        classes = np.where(missing, other_classes, classes)
    labelled = classes != posterior.UNLABELLED
    return [from_numpy(probabilities, labelled), from_numpy(classes == posterior.HIGH, labelled)]


class Lookup:
    """Finds each row's fit for one value column."""

    def __init__(self, fits: pa.Table, value: str, by: Sequence[str], data: pa.Schema) -> None:
        fits = of_variable(fits, value, by)
        self._by = by
        types = {name: _matching_type(name, data.field(name).type, fits[name].type) for name in by}
        self._index = KeyIndex(held_schema(pa.schema(types)))
        batch = one_batch(fits)
        ids = self._index.add(key_columns(batch, self._by))
        if len(self._index) < len(batch):
            others = [
                name
                for name in batch.schema.names[: max(batch.schema.get_field_index("n"), 0)]
                if name not in by
            ]
            raise ValueError(
                f"the fits have several rows for one key; add their keys {others} to by"
            )
        # Ids mostly are the rows already. The last entry is for an id of -1.
        self._rows = (
            None if (np.diff(ids) == 1).all() else np.append(np.argsort(ids), -1).astype(np.int32)
        )
        self.fits = batch
        self.rules = Rules(self.fits)

    def find(self, batch: pa.RecordBatch) -> Ids:
        """Each row's position in `self.fits`, or -1."""
        ids = self._index.find(key_columns(batch, self._by))
        return ids if self._rows is None else self._rows[ids]


def _matching_type(name: str, in_data: pa.DataType, in_fits: pa.DataType) -> pa.DataType:
    kind = common_type(name, [plain_type(in_data), plain_type(in_fits)])
    # No 64-bit integer type holds both signed and unsigned values.
    return pa.decimal128(20) if kind == pa.int64() and pa.uint64() in (in_data, in_fits) else kind


@dataclass(frozen=True)
class Request:
    """The arguments of `predict`, apart from the tables."""

    values: tuple[str, ...]
    by: tuple[str, ...]
    include: tuple[str, ...]
    prefixed: bool

    @classmethod
    def of(cls, value: Names, by: Names | None, include: Names = ()) -> "Request":
        return cls(
            value_names(value),
            names_of(by, "by"),
            names_of(include, "include"),
            not isinstance(value, str),
        )

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys((*self.by, *self.values)))

    def added(
        self,
        data: pa.Schema,
        all_names: Sequence[str],
        fits: pa.Schema,
        fallback: pa.Schema | None = None,
    ) -> pa.Schema:
        """The new columns. Raises unless the tables suit the request."""
        require_columns(self.columns, data.names)
        require_columns([*self.by, *RULE_COLUMNS, *self.include], fits.names, "the fits")
        if fallback is not None:
            require_columns(RULE_COLUMNS, fallback.names, "the fallback")
        if len(self.values) > 1 and VARIABLE not in fits.names:
            raise ValueError(
                "the fits are of one column; to label several, fit them with a list as value"
            )
        each = [
            ("p_high", pa.float64()),
            ("is_high", pa.bool_()),
            *((n, fits.field(n).type) for n in self.include),
        ]
        fields = []
        for value in self.values:
            require_number(data.field(value))
            fields += [(f"{value}_{name}" if self.prefixed else name, kind) for name, kind in each]
        for name, _ in fields:
            if name in all_names:
                raise ValueError(f"the data already has a column {name!r}; rename or drop it")
        return pa.schema(fields)

    def fallback_keys(self, fallback: pa.Schema) -> list[str]:
        return [name for name in self.by if name in fallback.names]


class Labeller:
    def __init__(
        self,
        request: Request,
        data: pa.Schema,
        all_names: Sequence[str],
        fits: Any,
        fallback: Any = None,
    ) -> None:
        fits, fallback = table_of(fits), None if fallback is None else table_of(fallback)
        self.added = request.added(
            data, all_names, fits.schema, None if fallback is None else fallback.schema
        )
        self._include = request.include
        levels = [
            (fits, request.by),
            *([] if fallback is None else [(fallback, request.fallback_keys(fallback.schema))]),
        ]
        self._lookups = {
            value: [Lookup(table, value, by, data) for table, by in levels]
            for value in request.values
        }

    def columns(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = []
        for name, lookups in self._lookups.items():
            values = floats_of(batch.column(name))
            found = [lookup.find(batch) for lookup in lookups]
            columns += label_columns(
                [
                    lookup.rules.label(ids, values)
                    for lookup, ids in zip(lookups, found, strict=True)
                ]
            )
            for column in map(lookups[0].fits.column, self._include):
                rows = from_numpy(found[0], found[0] >= 0)
                columns.append(column.take(rows))
        return pa.RecordBatch.from_arrays(columns, schema=self.added)

    def stream(
        self, source: Source, options: Options, *, with_rows: bool
    ) -> Generator[pa.Table, None, None]:
        """The new columns batch by batch, in order, and `with_rows` the source's before them."""
        schema = pa.schema([*(source.schema if with_rows else ()), *self.added])

        def label(batch: pa.RecordBatch) -> pa.Table:
            rows = convert_all(batch, source.schema).columns if with_rows else []
            return pa.Table.from_arrays([*rows, *self.columns(batch).columns], schema=schema)

        yield pa.Table.from_batches([], schema)
        with (
            Workspace(options) as workspace,
            workspace.progress("Labelling", source.rows, " rows") as advance,
        ):
            for table in workspace.workers.map(label, filter(len, source.batches())):
                advance(len(table))
                yield table
