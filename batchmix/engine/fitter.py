"""The last step of a fit: merged groups are solved in blocks that stay in the cache."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.ahead import compile_meanwhile
from batchmix_kernels.compiler.jit import Floats
from batchmix_kernels.grouping.ragged import NO_FLOATS, Ragged
from batchmix_kernels.model.method import Solved
from batchmix_kernels.solve import METHODS, solve
from batchmix_kernels.summary.digest import ONE_VALUE, condense
from batchmix_kernels.summary.partials import Partials, centred

from ..spec.results import Results
from .resources.workers import Workers

Condenser = Callable[[Partials, int], Ragged]


def condensed(partials: Partials, cell_limit: int) -> Ragged:
    return condense(*partials, cell_limit)


@dataclass(frozen=True)
class Fitter:
    results: Results
    cell_limit: int

    @property
    def schema(self) -> pa.Schema:
        return self.results.schema

    def prepare(self, threads: int) -> None:
        compile_meanwhile(METHODS[self.results.model.method].slow_to_compile, threads)

    def solve_block(
        self, partials: Partials, centres: Floats | None = None, condenser: Condenser = condensed
    ) -> Solved:
        """The fits of some groups, from whose values `centres` has been subtracted.

        A component too narrow for the sketch gets a second sketch, centred on it, if the group's
        values are all still at hand: loose, or beside one digest of a single value.
        """
        solved = solve(condenser(partials, self.cell_limit), self.results.model, centres)
        if not (resolved := np.isnan(solved.unresolved_at)).all():
            groups = np.flatnonzero(~resolved & (partials.digests.lengths <= ONE_VALUE))
            centres = solved.unresolved_at[groups]
            again = self.solve_block(centred(partials.take(groups), centres), centres, condenser)
            solved.fits[:, groups], solved.unresolved_at[groups] = again
        return solved

    def solve(self, partials: Partials, workers: Workers, centres: Floats | None = None) -> Solved:
        blocks, done = [], 0
        for block in partials.blocks(self.cell_limit):
            workers.check()
            own = None if centres is None else centres[done : done + block.groups]
            blocks.append(self.solve_block(block, own))
            done += block.groups
        return blocks[0] if len(blocks) == 1 else Solved(*map(np.hstack, zip(*blocks, strict=True)))

    def finish(self, partials: Partials, workers: Workers) -> tuple[list[pa.Array], Floats]:
        fits, centres = self.solve(partials, workers)
        return self.results.columns(fits), NO_FLOATS if np.isnan(centres).all() else centres
