"""The plans of `summarize` and `fit_summaries`: rows to stored summaries, and those to fits."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.grouping.ragged import NO_FLOATS
from batchmix_kernels.solve import METHODS
from batchmix_kernels.summary.digest import NO_SKETCH
from batchmix_kernels.summary.partials import Partials, of_digests

from ..columnar.arrow import whole
from ..columnar.keys import key_columns
from ..columnar.time_buckets import Every, are_bucket_starts, floored, is_time
from ..engine.accumulator import Accumulator
from ..engine.fitter import Fitter, condensed
from ..engine.job import Job, Output
from ..engine.resources.workers import Workers
from ..errors import require_columns
from ..sources.source import Selection
from ..spec.options import NAMES, Options
from ..spec.query import require_time_key
from ..spec.results import VARIABLE, Results, key_in, named_apart
from . import summary_format as stored
from .fit import FitRows
from .summary_format import Settings

_PANDAS_INDEX = ("__index_level_", "__null_dask_index__")


@dataclass(frozen=True)
class _Encoder:
    settings: Settings
    schema: pa.Schema

    def prepare(self, threads: int) -> None:
        """Nothing here is slow to compile."""

    def finish(self, partials: Partials, workers: Workers) -> tuple[list[pa.Array], Floats]:
        columns = stored.encode(condensed(partials, self.settings.cells), self.settings)
        return [columns[name] for name in self.schema.names], NO_FLOATS


class SummarizeRows(FitRows):
    def job(self, schema: pa.Schema, settings: pa.RecordBatch | None = None) -> Job:
        job = super().job(schema)
        keys = zip(self._stored_names(self.query.key_schema(schema)), job.keys.types, strict=True)
        return dataclasses.replace(job, keys=pa.schema(keys))

    def _stored_names(self, keys: pa.Schema) -> list[str]:
        """Apart from every column that a summary could have, or a later fit would misread them."""
        return named_apart(keys.names, stored.COLUMNS)

    def output(self, keys: pa.Schema) -> Output:
        settings = Settings.of(self._stored_names(keys), self.options)
        return _Encoder(settings, stored.schema_of(settings, self.options.weight is not None))


@dataclass(frozen=True)
class _SummaryInput:
    keys: Sequence[str]
    settings: Settings
    every: str | None

    def feed(self, accumulator: Accumulator, batch: pa.RecordBatch) -> None:
        self.require_alike(stored.settings_in(batch, batch.schema.names))
        digests = stored.decode(batch, self.settings)
        keys = key_columns(batch, self.keys)
        for name, column in zip(self.keys, keys, strict=False):
            is_rolled_up = self.every and self.settings.every and is_time(column.type)
            if is_rolled_up and not are_bucket_starts(whole(column), self.settings.every):
                raise ValueError(
                    f"the summaries' {name!r} is not in buckets of {self.settings.every} as "
                    f"{column.type}; give it the zone that they were made in"
                )
        keys = [floored(column, self.every) for column in keys]
        accumulator.add_partials(keys, of_digests(digests))

    def require_alike(self, found: Sequence[Settings]) -> None:
        def kept(settings: Settings) -> Settings:
            """Keys that are rolled up may differ."""
            return settings._replace(keys=tuple(k for k in self.keys if k in settings.keys))

        for other in found:
            for name, ours, theirs in zip(
                Settings._fields, kept(self.settings), kept(other), strict=True
            ):
                if ours != theirs:
                    one, two = (
                        each.stored.get(f"summary_{name}", "the default")
                        for each in (self.settings, other)
                    )
                    raise ValueError(
                        f"cannot merge summaries that differ in {name}: {one} and {two}"
                    )


@dataclass(frozen=True)
class FitSummaries:
    by: Sequence[str] | None
    options: Options
    given: Mapping[str, Any]  # The options that the caller named.
    setting_columns: ClassVar = stored.SETTING_COLUMNS

    @property
    def selection(self) -> Selection:
        return Selection((), self.options, others=True, asked=self.by or ())

    def job(self, schema: pa.Schema, settings: pa.RecordBatch | None = None) -> Job:
        keys = self._keys(schema.names)
        if settings is None:
            # Any settings that give the same columns.
            transform = "asinh" if stored.TRANSFORMED in schema.names else None
            cofactor = 2.0 if stored.COFACTOR in schema.names else 1.0
            every = self.options.every or ("1s" if stored.EVERY in schema.names else None)
            found = [Settings(tuple(keys), self.options.cell_limit, transform, cofactor, every)]
        else:
            found = stored.settings_in(settings, schema.names)
            self._require_usable(found[0], keys)
        every = self.options.every or found[0].every
        summaries = _SummaryInput(keys, found[0], self.options.every)
        summaries.require_alike(found)
        options = dataclasses.replace(self.options, **found[0].options, every=every)
        results = Results(options.model, stored.WEIGHTED in schema.names, every)
        key_schema = pa.schema((name, schema.field(name).type) for name in keys)
        require_time_key(key_schema, self.options.every)
        return Job.of(key_schema, keys, options, summaries, Fitter(results, options.cell_limit))

    def _keys(self, columns: Sequence[str]) -> list[str]:
        stored.require_summaries(columns)
        keys = [n for n in columns if n not in stored.COLUMNS and not n.startswith(_PANDAS_INDEX)]
        if self.by is None:
            return keys
        by = [key_in(name, keys, ()) for name in self.by]
        require_columns(by, keys, "the summaries' keys")
        return [*by, *([VARIABLE] if VARIABLE in keys and VARIABLE not in by else [])]

    def _require_usable(self, settings: Settings, keys: Sequence[str]) -> None:
        if settings.cells == NO_SKETCH and METHODS[self.options.method].needs_sketch:
            raise ValueError("these summaries hold only moments; fit them with method='moments'")
        Options.of(settings.options, "stored summaries", NAMES)
        for name, value in settings.options.items():
            if self.given.get(name, value) != value:
                raise ValueError(
                    f"the summaries were made with {name}={value!r}, which cannot be changed"
                )
        coarse, fine = Every.of(self.options.every), Every.of(settings.every)
        if coarse and fine and not coarse.is_made_of(fine):
            raise ValueError(
                f"summaries by {settings.every!r} do not add up to every={self.options.every!r}"
            )
        if self.by is None:
            require_columns(settings.keys, keys, "the summaries (to pool over it, give by)")
