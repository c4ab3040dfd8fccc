"""The result columns, declared once, and how the kernels' array of fits becomes them."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from batchmix_kernels import columns as c
from batchmix_kernels import uncertainty
from batchmix_kernels.jit import Matrix
from batchmix_kernels.solve import Model

from .arrow import from_numpy, text_array

VARIABLE, TRANSFORM = "variable", "transform"
PARAMETERS = ("weight_low", "mean_low", "std_low", "weight_high", "mean_high", "std_high")
# Where each column is in the array of fits.
ROWS = {name: row for row, name in enumerate((*c.NAMES, *(f"{n}_se" for n in uncertainty.NAMES)))}
LABELS = {"status": c.STATUSES, "system": c.SYSTEMS}
_COUNTS = ("n", "n_missing", "n_out_of_domain", "modes")
_WHOLE = (*_COUNTS, *LABELS)
_WHOLE_ROWS = np.array([ROWS[name] for name in _WHOLE])
_INTERNAL = ("statistic", "gap", "unresolved_at")


class Results(NamedTuple):
    """The columns that follow the keys."""

    model: Model
    weighted: bool

    @property
    def schema(self) -> pa.Schema:
        return _schema(self)

    def columns(self, fits: Matrix) -> list[pa.Array]:
        count, finite = fits.shape[1], np.isfinite(fits)
        # Slices of two long arrays cost less than twenty short ones.
        floats = from_numpy(fits, finite)
        wholes = from_numpy(
            np.fmax(fits.take(_WHOLE_ROWS, 0), 0).astype(np.int64), finite.take(_WHOLE_ROWS, 0)
        )
        columns = []
        for name, is_whole, row in _layout(self):
            if name == TRANSFORM:
                columns.append(pa.repeat(text_array((self.model.transform,))[0], count))
                continue
            column = (wholes if is_whole else floats).slice(row * count, count)
            columns.append(text_array(LABELS[name]).take(column) if name in LABELS else column)
        return columns

    def table(self, fits: Matrix) -> pa.Table:
        return pa.Table.from_arrays(self.columns(fits), schema=self.schema)


@functools.lru_cache
def _schema(results: Results) -> pa.Schema:
    model = results.model
    absent = {*_INTERNAL, *(["system"] if model.likelihood else ["log_likelihood", "delta_bic"])}
    absent.update([] if results.weighted else ["total_weight"])
    absent.update([] if model.transform else ["n_out_of_domain", TRANSFORM])
    names = list(ROWS if model.std_errors else c.NAMES)
    names.insert(names.index("threshold") + 1, TRANSFORM)
    types = dict.fromkeys(_COUNTS, pa.int64()) | dict.fromkeys((*LABELS, TRANSFORM), pa.string())
    return pa.schema((name, types.get(name, pa.float64())) for name in names if name not in absent)


@functools.lru_cache
def _layout(results: Results) -> list[tuple[str, bool, int]]:
    return [
        (name, name in _WHOLE, _WHOLE.index(name) if name in _WHOLE else ROWS.get(name, -1))
        for name in results.schema.names
    ]
