"""A digest is all that is kept of a group's rows: its moments, tallies and sketch.

It is a list of floats: a header, then the sketch's three columns. `condense` turns any number of
loose values and digests of one group into one digest. It is the only merge in batchmix.
"""

import numpy as np

from ..compiler.jit import Floats, FloatsOut, Ints, IntsOut, Matrix, helper, inlined, kernel
from ..compiler.memory import Scratch, at, copy, opaque, prefetch, stack
from ..compiler.simd import LANES, WIDE, Pointer
from ..compiler.sorting import sort
from ..grouping.ragged import NO_FLOATS, Ragged, empty_lists, offsets_of
from .absorbing import MOST_CELLS_HASHED, absorb, room_for_sums
from .cells import (
    CELL,
    Cells,
    cells_at,
    cells_from,
    copy_cells,
    count_sorted,
    interleave,
    occupied,
    weigh,
)
from .grids import EXACT_AT_EACH_END, coarsen
from .moments import (
    MISSING,
    MOMENTS,
    OUT_OF_DOMAIN,
    ROWS,
    SHIFT,
    TALLIES,
    WEIGHT,
    add_values,
    is_out_of_domain,
    merge_moments,
)

FIRST_TALLY = MOMENTS
N_ROWS, N_MISSING, N_OUT_OF_DOMAIN = (FIRST_TALLY + t for t in (ROWS, MISSING, OUT_OF_DOMAIN))
UNIFORM_LEVEL, RELATIVE_LEVEL, SIZE, HEADER = (FIRST_TALLY + TALLIES + k for k in range(4))
# The digest of a single value ends with that value's cell.
_ONLY_MEAN, _ONLY_COUNT, _, ONE_VALUE = (HEADER + k for k in range(CELL + 1))
# Sets of cells in `condense`'s scratch. The room for cells' sums follows them.
_SKETCH, _SPARE, _FRESH, _ROWS, _CELL_SETS = range(5)

NO_SKETCH = 0
EVERY_VALUE = 2**40
# The first values of a group are sorted, to find its cells. Later chunks mostly fall into those.
_FIRST_CHUNK, _CHUNK = 1024, 8192
_SCRATCH = Scratch()
_SUMMED = 256
_SUMMED_ROOM = _SUMMED + LANES
# Kernels may read a vector past the last digest.
SLACK = WIDE


def max_cells(limit: int) -> int:
    """The most cells in a sketch whose two grids have `limit` each."""
    return 2 * (limit + EXACT_AT_EACH_END) if limit else 0


def condense(values: Ragged, weights: Floats, digests: Ragged, limit: int) -> Ragged:
    """One digest per group. `weights` is empty, or lies beside `values.values`."""
    while limit > MOST_CELLS_HASHED and len(fours := _in_fours(digests)) > len(digests.offsets):
        # Merging one at a time would copy the growing sketch again for each.
        merged = _condensed(
            empty_lists(len(fours) - 1), NO_FLOATS, Ragged(fours, digests.values), limit
        )
        digests = Ragged(merged.offsets[np.searchsorted(fours, digests.offsets)], merged.values)
    return _condensed(values, weights, digests, limit)


def _in_fours(digests: Ragged) -> Ints:
    """Offsets that also cut each group after every fourth digest."""
    fours = np.empty(len(digests.offsets) + len(digests.flat) // (4 * HEADER), np.int64)
    return fours[: _cut_in_fours(*digests, fours)]


@kernel
def _cut_in_fours(offsets: Ints, digests: Floats, fours: IntsOut) -> int:
    count = 0
    for group in range(len(offsets) - 1):
        place, seen = offsets[group], 0
        while seen == 0 or place < offsets[group + 1]:
            if seen % 4 == 0:
                fours[count], count = place, count + 1
            place += HEADER + CELL * int(digests[place + SIZE]) if place < offsets[group + 1] else 0
            seen += 1
    fours[count] = offsets[-1]
    return count + 1


def _condensed(values: Ragged, weights: Floats, digests: Ragged, limit: int) -> Ragged:
    capacity, floats = _measure(values.offsets, digests.offsets, max_cells(limit))
    (scratch,) = _SCRATCH.arrays(
        _CELL_SETS * CELL * capacity + room_for_sums(min(capacity, max_cells(limit)))
    )
    offsets, condensed = np.empty(len(values.offsets), np.int64), np.empty(floats + SLACK)
    _condense(*values, weights, *digests, limit, capacity, scratch, offsets, condensed)
    return Ragged(offsets, condensed)


def from_moments(moments: Floats, tallies: Floats) -> Ragged:
    """Digests without a sketch, from (G, MOMENTS) and (G, TALLIES) arrays."""
    headers = np.zeros((len(moments), HEADER))
    headers[:, :MOMENTS] = moments
    headers[:, FIRST_TALLY : FIRST_TALLY + TALLIES] = tallies
    return Ragged(np.arange(len(moments) + 1) * HEADER, headers.ravel())


def of_zeros(rows: Ints, missing: Ints, out_of_domain: Ints, weights: Floats) -> Ragged:
    """For each group, the digest of so many rows of zero with this weight, and its tallies."""
    digests = np.zeros((len(rows), ONE_VALUE))
    digests[:, N_ROWS], digests[:, N_MISSING] = rows, missing
    digests[:, N_OUT_OF_DOMAIN] = out_of_domain
    digests[:, WEIGHT] = digests[:, _ONLY_COUNT] = weights
    digests[:, SIZE] = weights > 0
    lengths = np.where(weights > 0, ONE_VALUE, HEADER)
    return Ragged(offsets_of(lengths), digests[np.arange(ONE_VALUE) < lengths[:, None]])


def shifted(digests: Ragged, centres: Floats) -> Ragged:
    """Digests of at most one value each, or absent ones, with a centre subtracted from it."""
    values = digests.values.copy()
    present = digests.lengths > HEADER
    for field in (SHIFT, _ONLY_MEAN):
        values[digests.offsets[:-1][present] + field] -= centres[present]
    return Ragged(digests.offsets, values)


@inlined
def sketch_of(digest: Pointer) -> tuple[Cells, int]:
    size = int(digest[SIZE])
    return cells_at(at(digest, HEADER), size), size


@inlined
def prefetch_means(digests: Floats, offsets: Ints, group: int) -> None:
    """A block of digests outgrows the cache between one kernel and the next."""
    if group < len(offsets) - 1:
        start = offsets[group]
        for i in range(start, start + HEADER + (offsets[group + 1] - start) // CELL, LANES):
            prefetch(digests, i)


@kernel
def _measure(value_offsets: Ints, digest_offsets: Ints, most_cells: int) -> tuple[int, int]:
    """The most cells in hand at once, and the floats in all the digests."""
    capacity = floats = 0
    for group in range(len(value_offsets) - 1):
        rows = value_offsets[group + 1] - value_offsets[group]
        entries = rows + (digest_offsets[group + 1] - digest_offsets[group]) // CELL
        size = min(entries, most_cells)
        capacity = max(capacity, min(entries, size + max(_CHUNK, size)))
        floats += HEADER + CELL * size
    return (capacity // LANES + 4) * LANES, floats


@helper
def _usable(
    values: Pointer, weights: Pointer, weighted: bool, count: int, kept: Cells, tallies: Pointer
) -> int:
    """Tally the rows, and copy those that count to the first two columns of `kept`."""
    unusable = 0
    for row in range(count):
        kept.means[row] = values[row] + 0.0  # Makes -0.0 the same as 0.0.
        kept.counts[row] = weights[row] if weighted else 1.0
        unusable += (not abs(values[row]) < np.inf) | (kept.counts[row] == 0)
    if unusable == 0:
        tallies[ROWS] += count
        return count
    size = finite = out_of_domain = 0
    for row in range(count):  # Missing values come at random, so nothing branches on them.
        is_finite = opaque(abs(values[row]) < np.inf)
        finite, out_of_domain = finite + is_finite, out_of_domain + is_out_of_domain(values[row])
        kept.means[size], kept.counts[size] = kept.means[row], kept.counts[row]
        size += is_finite & (kept.counts[row] > 0)
    tallies[ROWS] += finite
    tallies[OUT_OF_DOMAIN] += out_of_domain
    tallies[MISSING] += count - finite - out_of_domain
    return size


@kernel
def _condense(
    value_offsets: Ints,
    values: Floats,
    weights: Floats,
    digest_offsets: Ints,
    digests: Floats,
    limit: int,
    capacity: int,
    scratch: FloatsOut,
    offsets: IntsOut,
    condensed: FloatsOut,
) -> None:
    room = CELL * capacity
    sketch = cells_at(at(scratch, _SKETCH * room), capacity)
    spare = cells_at(at(scratch, _SPARE * room), capacity)
    fresh = cells_at(at(scratch, _FRESH * room), capacity)
    rows = cells_at(at(scratch, _ROWS * room), capacity)
    sums, weighted = at(scratch, _CELL_SETS * room), len(weights) > 0
    offsets[0] = 0
    for group in range(len(offsets) - 1):
        header = at(condensed, offsets[group])
        for field in range(HEADER):
            header[field] = 0.0
        size = uniform = relative = 0
        next_digest, next_row = digest_offsets[group], value_offsets[group]
        entries = value_offsets[group + 1] - next_row + digest_offsets[group + 1] - next_digest
        stays_exact = entries <= limit
        while next_digest < digest_offsets[group + 1] or next_row < value_offsets[group + 1]:
            if next_digest < digest_offsets[group + 1]:
                digest = at(digests, next_digest)
                _merge_header(header, digest)
                uniform = max(uniform, int(digest[UNIFORM_LEVEL]))
                relative = max(relative, int(digest[RELATIVE_LEVEL]))
                incoming, count = sketch_of(digest)
                next_digest += HEADER + CELL * count
            else:
                chunk = max(_CHUNK, size) if size or limit == NO_SKETCH else _FIRST_CHUNK
                chunk = min(chunk, value_offsets[group + 1] - next_row)
                source, tallies = at(values, next_row), at(header, FIRST_TALLY)
                count = _usable(source, at(weights, next_row), weighted, chunk, rows, tallies)
                next_row += chunk
                if count and not stays_exact:
                    add_values(header, rows.means, rows.counts, count, at(values, next_row))
                if 0 < size < min(8 * count, MOST_CELLS_HASHED):
                    ahead = at(values, next_row)
                    count = absorb(
                        sketch, size, uniform, relative, rows, count, sums, spare.means, ahead
                    )
                if count and limit != NO_SKETCH:
                    count = _cells_of(rows, count, weighted, fresh)
                incoming = fresh
            if count and limit != NO_SKETCH:
                if size == 0 and next_row > value_offsets[group]:
                    size, sketch, fresh = count, fresh, sketch
                else:
                    size = interleave(sketch, size, incoming, count, spare)
                    sketch, spare = spare, sketch
                if size > limit or uniform > 0:
                    size, uniform, relative = coarsen(
                        sketch, size, limit, uniform, relative, spare, sums
                    )
        write_sketch(header, sketch, size, uniform, relative, at(values, next_row))
        offsets[group + 1] = offsets[group] + HEADER + CELL * size


@inlined
def _merge_header(header: Pointer, other: Pointer) -> None:
    merge_moments(header, other)
    for field in range(FIRST_TALLY, FIRST_TALLY + TALLIES):
        header[field] += other[field]


@inlined
def write_sketch(
    digest: Pointer, cells: Cells, size: int, uniform: int, relative: int, upcoming: Pointer
) -> None:
    if size and uniform == 0:
        # Summed in order of value, the fit is the same to the last bit however the rows came.
        digest[WEIGHT] = 0.0
        add_values(digest, cells.means, cells.counts, size, upcoming)
    digest[UNIFORM_LEVEL], digest[RELATIVE_LEVEL], digest[SIZE] = uniform, relative, size
    copy_cells(cells, 0, sketch_of(digest)[0], 0, size)


@inlined
def _cells_of(rows: Cells, count: int, weighted: bool, cells: Cells) -> int:
    copy(rows.means, cells.means, count)
    sort(cells.means, count)
    size = count_sorted(cells, count)
    if weighted:
        weigh(cells, size, rows, count)
    return size


@helper
def keep_cells(digest: Pointer, start: int, stop: int) -> None:
    """Reduce a digest, in place, to the cells in a range that are not empty."""
    cells = sketch_of(digest)[0]
    kept = occupied(cells_from(cells, start), stop - start, cells)
    digest[SIZE] = kept
    copy_cells(cells, 0, sketch_of(digest)[0], 0, kept)
    sum_cells(digest)


@helper
def sum_cells(digest: Pointer) -> None:
    """Take the moments afresh from the sketch. Those past the second miss the cells' spread."""
    cells, size = sketch_of(digest)
    values, weights = stack(_SUMMED_ROOM), stack(_SUMMED_ROOM)
    digest[WEIGHT] = squares = 0.0
    for first in range(0, size, _SUMMED):
        count = min(_SUMMED, size - first)
        copy(at(cells.means, first), values, count)
        copy(at(cells.counts, first), weights, count)
        add_values(digest, values, weights, count, values)
    for i in range(size if digest[UNIFORM_LEVEL] else 0):
        squares += cells.squares[i]
    digest[2] += squares


def cells_of_first(digests: Ragged) -> Matrix:
    """A copy of the first group's means, counts and squares."""
    digest = digests.values[digests.offsets[0] :]
    return digest[HEADER : HEADER + CELL * int(digest[SIZE])].reshape(CELL, -1).copy()
