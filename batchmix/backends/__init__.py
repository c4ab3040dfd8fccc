"""Where a call runs: on this machine, on Spark or on Dask. Each backend is one module."""

import importlib
from collections.abc import Collection, Sequence
from typing import Any, Protocol

from ..engine.job import Plan
from ..sources.files.listing import are_paths
from ..sources.frames import library_of
from ..spec.options import Options
from ..tasks.labels.predict import Request
from .reading_cluster import ReadingCluster

_MODULES = {"pyspark": "spark", "dask": "dask"}
_READING = {
    ("pyspark", "SparkSession"): ".spark_reading",
    ("distributed", "Client"): ".dask_reading",
}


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


def backend_for(data: Any, cluster: Any = None) -> Backend:
    if cluster is not None:
        if not are_paths(data):
            raise TypeError(f"with cluster, data must be paths, not {type(data).__name__}")
        return _reading(cluster)
    module = _MODULES.get(library_of(data) or "", "local")
    return importlib.import_module(f".{module}", __package__).BACKEND


def _reading(cluster: Any) -> Backend:
    for kind in type(cluster).__mro__:
        if module := _READING.get((kind.__module__.partition(".")[0], kind.__name__)):
            return ReadingCluster(importlib.import_module(module, __package__).Reading(cluster))
    raise TypeError(
        f"cluster must be a Spark session or a Dask client, not {type(cluster).__name__}"
    )
