"""The plan of `fit`: rows in, fits out."""

from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from ..engine.fitter import Fitter
from ..engine.job import Job, Output, RowInput
from ..sources.source import Selection
from ..spec.options import Options
from ..spec.query import Query


@dataclass(frozen=True)
class FitRows:
    query: Query
    setting_columns: ClassVar = ()

    @property
    def options(self) -> Options:
        return self.query.options

    @property
    def selection(self) -> Selection:
        query, options = self.query, self.options
        numbers = [name for name in query.numbers if name not in query.by]
        return Selection(query.columns, options, numbers, separable=query.separable)

    def job(self, schema: pa.Schema, settings: pa.RecordBatch | None = None) -> Job:
        keys = self.query.key_schema(schema)
        return Job.of(keys, self.query.by, self.options, RowInput(self.query), self.output(keys))

    def output(self, keys: pa.Schema) -> Output:
        return Fitter(self.query.results, self.options.cell_limit)
