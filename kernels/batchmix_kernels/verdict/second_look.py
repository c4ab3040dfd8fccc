"""Taking up the normals' cut; or, where they do not stand, asking the largest population alone.

Another population, or a long tail, can draw one of the normals away from a split in the bulk.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.elementary import log
from ..compiler.jit import Floats, FloatsOut, Ints, IntsOut, Matrix, helper, inlined, kernel
from ..compiler.memory import Scratch, at, copy, stack
from ..compiler.simd import LANES, Pointer, lane_numbers, load, store, where
from ..grouping.ragged import Ragged
from ..inference.describe import SIGNIFICANCE
from ..likelihood.pair.method import LIKELIHOOD
from ..model import columns as c
from ..model.method import Model
from ..model.mixture import MIN_ROWS
from ..summary.cells import CELL, Cells, cells_from, copy_cells
from ..summary.digest import HEADER, SIZE, SLACK, sketch_of, sum_cells
from ..summary.moments import WEIGHT
from ..summary.ranges import first_above, rows_in, take_rows
from . import records as r
from .bins import HISTOGRAM, histogram_at, make_bins
from .constants import LOG_SPAN, SAME_CUT
from .contest import Contest, Contests, contest
from .deviances import past_chance, smooth_deviance, smooth_freedom
from .records import Cuts, Findings, OwnCuts, Verdict, Verdicts

# A smooth shape that fits within so many standard deviations of chance cannot lose.
_BEATABLE = 1.0
_SKEWED = 2.5
_SCRATCH = Scratch()


class Parts(NamedTuple):
    """Populations that are fitted alone."""

    offsets: IntsOut
    digests: FloatsOut
    groups: IntsOut
    log_offsets: FloatsOut  # What was added before taking logs, or NaN.


def add_normals_cuts(members: Ragged, fits: Matrix, found: Findings, model: Model) -> None:
    count, (verdicts, cuts, _) = fits.shape[1], found
    contests = contest(members, fits, verdicts, model)
    (room,) = _SCRATCH.arrays(members.offsets[-1] - members.offsets[0] + SLACK)
    parts = Parts(np.empty(count + 1, np.int64), room, np.empty(count, np.int64), np.empty(count))
    may_log = model.transform is None and not model.recentred
    if count := _take_up_normals(*members, fits, contests, may_log, verdicts, cuts, *parts):
        digests = Ragged(parts.offsets[: count + 1], room)
        plain = model._replace(std_errors=False, always_cut=False, limits=None)
        fits = LIKELIHOOD.fit(digests, plain).fits
        alone = verdicts[parts.groups[:count]]
        alone["cuts"] = 0
        contests = contest(digests, fits, alone, plain)
        _take_up_parts(fits, contests, parts.groups, parts.log_offsets, verdicts, cuts)


@kernel
def _take_up_normals(
    offsets: Ints,
    digests: Floats,
    fits: Matrix,
    contests: Contests,
    may_log: bool,
    verdicts: Verdicts,
    all_cuts: Cuts,
    part_offsets: IntsOut,
    parts: FloatsOut,
    groups: IntsOut,
    log_offsets: FloatsOut,
) -> int:
    """Counts the parts that are to be fitted alone."""
    count, part_offsets[0] = 0, 0
    for group in range(len(verdicts)):
        digest, verdict, cuts = at(digests, offsets[group]), verdicts[group], all_cuts[group]
        _take_up(digest, fits, group, contests[group], verdict, cuts)
        is_fitted = fits[c.STATUS, group] not in (c.INVALID, c.TOO_FEW)
        if is_fitted and not verdict.normals_stand and verdict.cuts < r.MOST_CUTS:
            part = at(parts, part_offsets[count])
            size, log_offsets[count] = _largest_population(digest, verdict, cuts, may_log, part)
            if size:
                groups[count], part_offsets[count + 1] = (
                    group,
                    part_offsets[count] + HEADER + CELL * size,
                )
                count += 1
    return count


@helper
def _take_up(
    digest: Pointer, fits: Matrix, group: int, won: Contest, verdict: Verdict, cuts: OwnCuts
) -> None:
    (cells, size), cut, depth = (
        sketch_of(digest),
        fits[c.THRESHOLD, group],
        fits[c.VALLEY_DEPTH, group],
    )
    verdict.p, verdict.low, verdict.high = min(verdict.p, won.p), won.low, won.high
    if won.p < SIGNIFICANCE:
        r.add_cut(verdict, cuts, (cut, won.low, won.high), depth, won.p, c.NORMALS)
        verdict.normals_stand = True
    elif verdict.cuts == 1 and won.describes:
        on_the_floor = min(max(cut, cuts[0].low), cuts[0].high)
        one, two = first_above(cells, 0, size, cut), first_above(cells, 0, size, on_the_floor)
        if rows_in(cells, min(one, two), max(one, two)) <= SAME_CUT * digest[WEIGHT]:
            cuts[0].place, cuts[0].depth, verdict.normals_stand = cut, depth, True


@inlined
def _share_past(cells: Cells, size: int, rows: float, share: float, has_ties: bool) -> float:
    return cells.means[
        take_rows(cells, 0, size, share * rows)[0] - 1 if has_ties else int(share * size)
    ]


@helper
def _log_offset(cells: Cells, size: int, rows: float, has_ties: bool) -> float:
    """What to add to a skewed, positive population before taking logs; or NaN."""
    least, most = cells.means[0], cells.means[size - 1]
    if not (least >= 0 and most > LOG_SPAN * least):
        return np.nan
    low, high = (
        _share_past(cells, size, rows, 0.1, has_ties),
        _share_past(cells, size, rows, 0.9, has_ties),
    )
    median = _share_past(cells, size, rows, 0.5, has_ties)
    if not (high > LOG_SPAN * low and most - median > _SKEWED * (median - least)):
        return np.nan
    return 0.0 if least > 0 else cells.means[1]


@helper
def _largest_population(
    digest: Pointer, verdict: Verdict, cuts: OwnCuts, may_log: bool, part: Pointer
) -> tuple[int, float]:
    """Write its digest, on logs if it is skewed. The size is 0 if it needs no second look."""
    (whole, count), start, size, rows = sketch_of(digest), 0, 0, 0.0
    for k in range(verdict.cuts + 1):
        first, stop = r.cells_of_population(whole, count, verdict, cuts, k)
        own = rows_in(whole, first, stop) if verdict.cuts else digest[WEIGHT]
        if own > rows:
            start, size, rows = first, stop - first, own
    if rows < 0.5 * digest[WEIGHT] or size < MIN_ROWS:
        return 0, np.nan
    offset = (
        _log_offset(cells_from(whole, start), size, rows, verdict.has_ties > 0)
        if may_log
        else np.nan
    )
    if verdict.cuts == 0 and math.isnan(offset):
        return 0, np.nan
    copy(digest, part, HEADER)
    part[SIZE] = size
    cells, bins = sketch_of(part)[0], histogram_at(stack(HISTOGRAM))
    copy_cells(whole, start, cells, 0, size)
    for i in range(0, size if offset >= 0 else 0, LANES):
        used, old = lane_numbers() < size - i, load(cells.means, i)
        shifted = where(used, old + offset, 1.0)
        store(cells.means, i, where(used, log(shifted), old))
        store(cells.squares, i, load(cells.squares, i) / shifted / shifted)
    count = make_bins(cells, size, rows, verdict.has_ties > 0, bins)
    if not past_chance(smooth_deviance(bins, count), smooth_freedom(count)) >= _BEATABLE:
        return 0, np.nan
    sum_cells(part)
    return size, offset


@kernel
def _take_up_parts(
    fits: Matrix,
    contests: Contests,
    groups: Ints,
    log_offsets: Floats,
    verdicts: Verdicts,
    cuts: Cuts,
) -> None:
    for part in range(len(contests)):
        won, verdict, offset = contests[part], verdicts[groups[part]], log_offsets[part]
        cut, low, high, depth = (
            fits[c.THRESHOLD, part],
            won.low,
            won.high,
            fits[c.VALLEY_DEPTH, part],
        )
        if offset >= 0:
            if not depth > 0:  # The logs of skewed data can be flat enough for two normals.
                continue
            cut, low, high = math.exp(cut) - offset, math.exp(low) - offset, math.exp(high) - offset
        verdict.p = min(verdict.p, won.p)
        if won.p < SIGNIFICANCE:
            r.add_cut(verdict, cuts[groups[part]], (cut, low, high), depth, won.p, c.NORMALS)
