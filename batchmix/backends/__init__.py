"""Where a call runs: on this machine, on Spark or on Dask. Each backend is one module."""

import importlib
from collections.abc import Collection, Sequence
from typing import Any, Protocol

from ..engine.job import Plan
from ..sources.frames import library_of
from ..spec.options import Options
from ..tasks.labels.predict import Request

_MODULES = {"pyspark": "spark", "dask": "dask"}


class Backend(Protocol):
    @property
    def place(self) -> str:
        """For messages, such as " on Spark"."""

    @property
    def refused(self) -> Collection[str]:
        """Options that have no meaning here."""

    def aggregate(self, inputs: Sequence[Any], plan: Plan) -> Any:
        """One row for each group of all the inputs, in their own kind of table."""

    def predict(
        self, data: Any, fits: Any, fallback: Any, request: Request, options: Options
    ) -> Any:
        """The rows with their labels."""


def backend_for(data: Any) -> Backend:
    module = _MODULES.get(library_of(data) or "", "local")
    return importlib.import_module(f".{module}", __package__).BACKEND
