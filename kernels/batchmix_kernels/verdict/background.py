"""`cut="background"`: where the lowest large population ends, judged from its clean side."""

import math
import statistics

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, MatrixOut, helper, kernel
from ..compiler.memory import Scratch, at
from ..compiler.shuffles import total
from ..compiler.simd import LANES, lane_numbers, load, maximum, splat, where
from ..grouping.ragged import Ragged
from ..model import columns as c
from ..model.method import Model
from ..summary.cells import Cells, cells_at, cells_from
from ..summary.digest import sketch_of
from ..summary.ranges import first_above, part_of, rows_in, take_rows
from . import records as r
from .constants import LEAST_BACKGROUND, PEAK_REACH
from .records import Cuts, Findings, OwnCuts, Verdict, Verdicts
from .sides import write_cut, write_parts
from .survey import most_cells

_SCRATCH = Scratch()
# A plain step of mean shift goes under half of the way to a normal's peak.
_STEPS, _STRIDE = 6, 1.6
_LOWER_QUARTILE = 0.6745  # Of a normal, in spreads.


def cut_background(digests: Ragged, found: Findings, model: Model, fits: MatrixOut) -> None:
    (room,) = _SCRATCH.arrays(3 * most_cells(digests))
    spreads = -statistics.NormalDist().inv_cdf(model.false_positive_rate)
    _cut_background(*digests, found.verdicts, found.cuts, found.members, spreads, room, fits)


@kernel
def _cut_background(
    offsets: Ints,
    digests: Floats,
    verdicts: Verdicts,
    all_cuts: Cuts,
    all_members: Floats,
    spreads: float,
    memory: FloatsOut,
    fits: MatrixOut,
) -> None:
    room = cells_at(at(memory, 0), len(memory) // 3)
    for group in range(len(verdicts)):
        if fits[c.STATUS, group] in (c.INVALID, c.TOO_FEW, c.CONSTANT):
            continue
        verdict, (whole, count) = verdicts[group], sketch_of(at(digests, offsets[group]))
        members = r.column_of(all_members, offsets, group)
        cells, size = r.members_of(whole, count, members, verdict, room)
        start, stop = _lowest_large(cells, size, verdict, all_cuts[group])
        rows = rows_in(cells, start, stop)
        peak, spread = _peak_and_spread(cells_from(cells, start), stop - start, rows)
        # On a coarse grid the clean side can have no width, but the peak's own value stays low.
        above, cut = first_above(whole, 0, count, peak), peak + spreads * spread
        if above < count:
            cut = max(cut, 0.5 * whole.means[max(above - 1, 0)] + 0.5 * whole.means[above])
        place = first_above(cells, 0, size, cut)
        if 0 < place < size:
            write_parts(fits, group, part_of(cells, 0, place), part_of(cells, place, size))
        error = (2.5 + 2.6 * spreads) * spread / math.sqrt(rows)  # 95%, from simulated normals.
        write_cut(fits, group, cut, cut - error, cut + error, c.BACKGROUND)
        fits[c.THRESHOLD_SE, group] = np.nan


@helper
def _lowest_large(cells: Cells, size: int, verdict: Verdict, cuts: OwnCuts) -> tuple[int, int]:
    least = LEAST_BACKGROUND * rows_in(cells, 0, size)
    for k in range(verdict.cuts + 1):
        start, stop = r.cells_of_population(cells, size, verdict, cuts, k)
        if rows_in(cells, start, stop) >= least:
            return start, stop
    return 0, size


@helper
def _peak_and_spread(cells: Cells, size: int, rows: float) -> tuple[float, float]:
    """Mean shift from the median, in a window whose width follows the spread below its centre."""
    quartile, passed = take_rows(cells, 0, size, 0.25 * rows)
    peak = cells.means[take_rows(cells, quartile, size, 0.5 * rows - passed)[0] - 1]
    spread = (peak - cells.means[quartile - 1]) / _LOWER_QUARTILE or peak - cells.means[0]
    for _ in range(_STEPS):
        if not 1e-300 < spread < np.inf:
            return peak, 0.0
        near = pull = below = squares = splat(0.0)
        over = 1 / spread
        for i in range(0, size, LANES):
            is_used = lane_numbers() < size - i
            count = where(is_used, load(cells.counts, i), 0.0)
            u = where(is_used, (load(cells.means, i) - peak) * over, 0.0)
            weight = count * maximum(PEAK_REACH * PEAK_REACH - u * u, 0.0)
            near, pull = near + weight, pull + weight * u
            own = where(is_used, load(cells.squares, i) * over * over, 0.0)
            below += where(u < 0.0, count, where(u > 0.0, 0.0, 0.5 * count))
            squares += where(u < 0.0, count * u * u + own, 0.0)
        peak += _STRIDE * spread * total(pull) / total(near) if total(near) > 0 else 0.0
        spread *= math.sqrt(total(squares) / total(below)) if total(below) > 0 else 0.0
    return peak, spread
