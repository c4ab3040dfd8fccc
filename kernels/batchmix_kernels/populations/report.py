"""From a group's cuts, and the rows set aside, to its status and the mixture that is reported."""

import math

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, helper, inlined, kernel
from ..compiler.memory import at
from ..compiler.simd import Pointer
from ..inference.describe import write_separation
from ..inference.posterior import best_cut, threshold_beside_point_mass
from ..model import columns as c
from ..model.mixture import MIN_ROWS, MIN_SHARE, Mixture, read_mixture, write_mixture
from ..summary.cells import Cells
from ..summary.digest import sketch_of
from ..summary.ranges import NOTHING, Part, first_above, part_of, rows_in
from .misfit import misfit
from .set_aside import ABOVE, ASIDE, BELOW, MASS, NEXT_MASS, ROWS, WHOLE, WILD, noted
from .sides import between, lies_apart, main_cut, populated, returning_mass
from .verdict import COUNT, CUTS, DESCRIBED, P_SPLIT, RESCALED, VERDICT
from .wild_values import CORE_TAIL

# The two normals' own cut stands if at most this share of the rows lies between it and the valley.
_SAME_CUT = 0.02


@kernel
def report(
    offsets: Ints,
    digests: Floats,
    asides: Matrix,
    verdicts: MatrixOut,
    always_cut: bool,
    recentred: bool,
    fits: MatrixOut,
    unresolved_at: FloatsOut,
) -> None:
    """`fits` come in as the two normals of the rows that were kept."""
    for group in range(len(verdicts)):
        notes, verdict = at(asides, group * ASIDE), at(verdicts, group * VERDICT)
        (cells, size), status = sketch_of(at(digests, offsets[group])), fits[c.STATUS, group]
        if status == c.INVALID or (status == c.TOO_FEW and notes[ROWS] == 0):
            continue
        kept = Part(fits[c.TOTAL_WEIGHT, group], fits[c.MEAN, group], fits[c.STD, group])
        fits[c.N_SET_ASIDE, group], fits[c.POPULATIONS, group] = notes[ROWS], 1.0
        if status == c.CONSTANT and notes[ROWS] == 0:
            continue
        fits[c.P_SPLIT, group], normals = verdict[P_SPLIT], read_mixture(fits, group)
        if verdict[COUNT]:
            _report_split(cells, size, kept, notes, verdict, fits, group)
        else:
            mass = _second_population(cells, size, kept, notes)
            if mass.rows:
                _report_point_mass(cells, size, mass, fits, group)
            else:
                _report_one(cells, size, kept, notes, fits, group)
            if mass.std > 0 and not recentred:  # It may be a narrow normal.
                unresolved_at[group], fits[c.STATUS, group] = mass.mean, c.APPROXIMATE

        if fits[c.POPULATIONS, group] != 2 or verdict[RESCALED]:
            unresolved_at[group] = np.nan
        if fits[c.POPULATIONS, group] == 1:
            m = normals if normals.weight1 > 0 else read_mixture(fits, group)
            fits[c.THRESHOLD, group] = best_cut(m) if always_cut else np.nan
        elif not abs(fits[c.THRESHOLD, group]) < np.inf:  # A distance has overflowed.
            fits[c.THRESHOLD, group] = best_cut(read_mixture(fits, group))
        if math.isnan(fits[c.VALLEY_DEPTH, group]):
            fits[c.VALLEY_DEPTH, group] = (
                _depth_beside_point_mass(read_mixture(fits, group))
                if fits[c.POPULATIONS, group] > 1
                else 0.0
            )


@kernel
def restore_whole_groups(asides: Matrix, fits: MatrixOut) -> None:
    for group in range(len(asides)):
        whole = noted(at(asides, group * ASIDE), WHOLE)
        if whole.rows:
            fits[c.TOTAL_WEIGHT, group], fits[c.MEAN, group], fits[c.STD, group] = whole


@helper
def _write_parts(fits: MatrixOut, group: int, a: Part, b: Part) -> Mixture:
    """Report two parts of the rows in place of the fitted normals."""
    rows = a.rows + b.rows
    write_mixture(fits, group, Mixture(a.rows / rows, a.mean, a.std, b.rows / rows, b.mean, b.std))
    write_separation(fits, group)
    fits[c.LOG_LIKELIHOOD, group] = fits[c.DELTA_BIC, group] = np.nan
    fits[c.MODES, group] = fits[c.VALLEY_DEPTH, group] = np.nan
    return read_mixture(fits, group)


@helper
def _misfit(
    cells: Cells, start: int, stop: int, n: float, notes: Pointer, m: Mixture, mass: Part
) -> float:
    """Censored rows count, but only the rows between the limits can be compared."""
    below, above = noted(notes, BELOW).rows, noted(notes, ABOVE).rows
    return misfit(cells, start, stop, below, n + below + above, m, mass)


@inlined
def _far_side(cells: Cells, size: int, mass: Part, mean: float) -> tuple[int, int]:
    """The cells on the side of a point mass where their mean lies."""
    place = first_above(cells, 0, size, mass.mean)
    if mass.mean < mean:
        return place, size
    return 0, place - 1 if place and cells.means[place - 1] == mass.mean else place


@helper
def _second_population(cells: Cells, size: int, kept: Part, notes: Pointer) -> Part:
    """Beside one population, a point mass that lies apart, or a large pile at its edge."""
    for field in (MASS, NEXT_MASS):
        mass = noted(notes, field)
        if mass.rows == 0:
            break
        start, stop = _far_side(cells, size, mass, kept.mean)
        beyond = kept.rows - rows_in(cells, start, stop)
        is_outside = stop > start and beyond <= max(
            CORE_TAIL * kept.rows, min(1.0, 0.2 * kept.rows)
        )
        is_large = mass.rows >= MIN_SHARE * (mass.rows + kept.rows) * (1 - 1e-12)
        if is_outside and (is_large or lies_apart(cells, size, kept, mass)):
            return mass
    return NOTHING


@helper
def _report_point_mass(cells: Cells, size: int, mass: Part, fits: MatrixOut, group: int) -> None:
    start, stop = _far_side(cells, size, mass, fits[c.MEAN, group])
    rest, mass = part_of(cells, start, stop), Part(mass.rows, mass.mean, 0.0)
    m, n = _write_parts(fits, group, mass, rest), mass.rows + rest.rows
    gap = min(abs(cells.means[start] - mass.mean), abs(cells.means[stop - 1] - mass.mean))
    fits[c.N_SET_ASIDE, group] += fits[c.TOTAL_WEIGHT, group] - n
    fits[c.TOTAL_WEIGHT, group], fits[c.MISFIT, group] = (
        n,
        misfit(cells, start, stop, 0.0, n, m, mass),
    )
    fits[c.STATUS, group], fits[c.P_VALUE, group], fits[c.MODES, group] = c.OUTLIERS, 0.0, 2.0
    if rest.rows >= min(MIN_ROWS, MIN_SHARE * n):
        fits[c.STATUS, group], fits[c.POPULATIONS, group] = c.DEGENERATE, 2.0
        fits[c.THRESHOLD, group], fits[c.P_SPLIT, group] = threshold_beside_point_mass(m, gap), 0.0


@inlined
def _depth_beside_point_mass(m: Mixture) -> float:
    """How far a normal has fallen from its peak where it meets the point mass."""
    z = (m.mean2 - m.mean1) / max(m.std1, m.std2)
    return 1 - math.exp(-0.5 * z * z)


@helper
def _report_one(
    cells: Cells, size: int, kept: Part, notes: Pointer, fits: MatrixOut, group: int
) -> None:
    status, wild, m = fits[c.STATUS, group], noted(notes, WILD), read_mixture(fits, group)
    has_no_normals = status in (c.CONSTANT, c.TOO_FEW)
    if notes[ROWS]:
        fits[c.P_VALUE, group] = 0.0
    if size == 2 and status == c.DEGENERATE:
        # Rare counts are also two values, until a third turns up. This is the chance of none.
        rarer = min(cells.counts[0], cells.counts[1])
        fits[c.P_SPLIT, group] = math.exp(-0.5 * rarer * rarer / (kept.rows - rarer))
        fits[c.POPULATIONS, group] = 2.0
    elif has_no_normals or (wild.rows > 0 and (wild.rows < MIN_ROWS or status == c.ONE_NORMAL)):
        _write_parts(fits, group, kept, wild if wild.rows else noted(notes, MASS))
        fits[c.STATUS, group] = c.OUTLIERS if wild.rows else c.ONE_POPULATION
        m = Mixture(0.5, kept.mean, kept.std, 0.5, kept.mean, kept.std)
    elif notes[ROWS] > 0 or status not in (c.ONE_NORMAL, c.OUTLIERS):
        fits[c.STATUS, group] = c.ONE_POPULATION
    fits[c.MISFIT, group] = _misfit(cells, 0, size, kept.rows, notes, m, NOTHING)


@helper
def _report_split(
    cells: Cells,
    size: int,
    kept: Part,
    notes: Pointer,
    verdict: Pointer,
    fits: MatrixOut,
    group: int,
) -> None:
    mass, n = returning_mass(cells, size, kept, notes, verdict), kept.rows
    fits[c.POPULATIONS, group], own = 1 + verdict[COUNT], fits[c.THRESHOLD, group]
    if verdict[COUNT] == 1 and mass.rows == 0 and verdict[DESCRIBED] and own == own:
        one, two = first_above(cells, 0, size, own), first_above(cells, 0, size, verdict[CUTS])
        if rows_in(cells, min(one, two), max(one, two)) <= _SAME_CUT * n:
            fits[c.MISFIT, group] = _misfit(
                cells, 0, size, n, notes, read_mixture(fits, group), NOTHING
            )
            return

    rows = populated(cells, size, notes, verdict, mass)
    cut, depth = main_cut(cells, rows, n, verdict)
    low, high = between(cells, rows, -np.inf, cut), between(cells, rows, cut, np.inf)
    m, n = (
        _write_parts(fits, group, low, high),
        low.rows + high.rows - rows.below.rows - rows.above.rows,
    )
    fits[c.N_SET_ASIDE, group] += kept.rows - n
    fits[c.THRESHOLD, group], fits[c.VALLEY_DEPTH, group] = cut, depth
    fits[c.MODES, group] = 1 + (depth > 0)
    fits[c.MISFIT, group] = _misfit(cells, rows.start, rows.stop, n, notes, m, mass)
    status = c.DEGENERATE if m.std1 == 0 or m.std2 == 0 else c.OK
    fits[c.STATUS, group] = c.SEVERAL if verdict[COUNT] > 1 else status
