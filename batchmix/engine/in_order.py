"""The engine for groups that already lie side by side in memory: no keys, no merge, no sort."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from batchmix_kernels import columns as c
from batchmix_kernels.digest import EVERY_VALUE, condense
from batchmix_kernels.jit import Ints, Matrix
from batchmix_kernels.ragged import Ragged
from batchmix_kernels.runs import (
    Runs,
    block_bounds,
    centred,
    fit_block,
    merged,
    of_digests,
    of_values,
)

from ..options import Options
from .workers import Workers
from .workspace import Workspace

# A block with several times this many rows has a long group, which the threads share.
_PIECE_ROWS = 2**20


class Groups(NamedTuple):
    offsets: Ints
    cut: Callable[[int, int], Runs]  # The groups from a start to a stop.


def fit_groups(groups: Groups, options: Options) -> Matrix:
    bounds, limit, model = block_bounds(groups.offsets), options.cell_limit, options.model
    if len(bounds) == 1 and groups.offsets[-1] < _PIECE_ROWS:
        return fit_block(groups.cut(*bounds[0]), limit, model)

    with (
        Workspace(options) as workspace,
        workspace.progress("Fitting", len(groups.offsets) - 1, " groups") as advance,
    ):
        workers = workspace.workers

        def fit(bound: tuple[int, int]) -> Matrix:
            runs = groups.cut(*bound)
            if len(runs.values.values) < 2 * _PIECE_ROWS or limit == EVERY_VALUE:
                fits = fit_block(runs, limit, model)
            else:
                fits = fit_block(_in_pieces(runs, limit, workers), limit, model)
                if len(again := np.flatnonzero(~np.isnan(fits[c.UNRESOLVED_AT]))):
                    centres = fits[c.UNRESOLVED_AT, again]
                    moved = _in_pieces(centred(runs.take(again), centres), limit, workers)
                    fits[:, again] = fit_block(moved, limit, model, centres)
            advance(runs.groups)
            return fits

        return np.hstack(list(workers.map(fit, bounds)))


def _in_pieces(runs: Runs, limit: int, workers: Workers) -> Runs:
    """The same groups with their values condensed piece by piece, on all threads."""
    offsets, ids = runs.values.offsets, np.arange(runs.groups, dtype=np.int32)

    def piece(start: int) -> Runs:
        values = Ragged(offsets.clip(start, start + _PIECE_ROWS), runs.values.values)
        return of_digests(condense(*of_values(values, runs.weights), limit))

    pieces = [
        of_digests(runs.digests),
        *workers.map(piece, range(offsets[0], offsets[-1], _PIECE_ROWS)),
    ]
    return merged(np.arange(runs.groups), [(ids, part) for part in pieces], [])
