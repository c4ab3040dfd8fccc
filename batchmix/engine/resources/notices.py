"""What a caller should be told once, however many groups it concerns."""

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats

from ...columnar.arrow import floats_of
from ...errors import warn
from ...spec.options import Options


class Notices:
    def __init__(self, options: Options) -> None:
        self._options, self._out_of_domain, self._too_light = options, 0, 0

    def watch(self, results: pa.Table) -> None:
        def column(name: str) -> Floats:
            return floats_of(results[name].combine_chunks())

        if self._options.transform:
            self._out_of_domain += int(column("n_out_of_domain").sum())
        if {"total_weight", "status"}.issubset(results.column_names):
            weight, least = column("total_weight"), self._options.min_count
            too_light = (weight > 0) & (weight < least * (1 - 1e-12)) & (column("n") >= least)
            self._too_light += int(np.sum(too_light))

    def give(self) -> None:
        if self._out_of_domain:
            warn(
                f"{self._out_of_domain:,} values lie outside the domain of "
                f"{self._options.transform} and were skipped (see n_out_of_domain); "
                "log1p takes zeros, and asinh takes any value"
            )
        if self._too_light:
            warn(
                f"{self._too_light:,} groups have enough rows but too little weight to be fitted; "
                "a weight is a count of rows, so multiply shares by the size of the sample"
            )
