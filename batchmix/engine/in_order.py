"""The engine for groups that already lie side by side in memory: no keys, no merge, no sort."""

import functools

import numpy as np

from batchmix_kernels.compiler.jit import Matrix
from batchmix_kernels.grouping.ragged import Ragged
from batchmix_kernels.model.columns import COLUMNS
from batchmix_kernels.summary.digest import EVERY_VALUE
from batchmix_kernels.summary.partials import (
    Partials,
    block_bounds,
    merged,
    of_digests,
    of_values,
)

from ..sources.layouts import Groups
from ..spec.options import Options
from ..spec.results import Results
from .fitter import Fitter, condensed
from .resources.workers import Workers
from .resources.workspace import Workspace

# A block with several times this many rows has a long group, which the threads share.
_PIECE_ROWS = 2**20


def fit_groups(groups: Groups, results: Results, options: Options) -> Matrix:
    fitter = Fitter(results, options.cell_limit)
    bounds = block_bounds(groups.offsets, fitter.cell_limit)
    fitter.prepare(options.thread_count)
    if len(bounds) == 1 and groups.offsets[-1] < _PIECE_ROWS:
        return fitter.solve_block(groups.cut(*bounds[0])).fits

    with (
        Workspace(options) as workspace,
        workspace.progress("Fitting", len(groups.offsets) - 1, " groups") as advance,
    ):
        condenser = functools.partial(_in_pieces, workers=workspace.workers)

        def fit(bound: tuple[int, int]) -> Matrix:
            fits = fitter.solve_block(groups.cut(*bound), condenser=condenser).fits
            advance(bound[1] - bound[0])
            return fits

        if options.model.components:  # A group then has any number of columns.
            return np.hstack(list(workspace.workers.map(fit, bounds)))
        fits = np.empty((COLUMNS, len(groups.offsets) - 1))

        def fill(bound: tuple[int, int]) -> None:
            fits[:, slice(*bound)] = fit(bound)

        list(workspace.workers.map(fill, bounds))
        return fits


def _in_pieces(partials: Partials, limit: int, workers: Workers) -> Ragged:
    """The groups' digests. Long groups are condensed piece by piece, on all threads."""
    if len(partials.values.values) < 2 * _PIECE_ROWS or limit == EVERY_VALUE:
        return condensed(partials, limit)
    offsets, ids = partials.values.offsets, np.arange(partials.groups, dtype=np.int32)

    def piece(start: int) -> Partials:
        values = Ragged(offsets.clip(start, start + _PIECE_ROWS), partials.values.values)
        return of_digests(condensed(of_values(values, partials.weights), limit))

    pieces = [
        of_digests(partials.digests),
        *workers.map(piece, range(offsets[0], offsets[-1], _PIECE_ROWS)),
    ]
    return condensed(merged(np.arange(partials.groups), [(ids, p) for p in pieces], []), limit)
