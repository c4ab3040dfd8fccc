"""A digest is all that is kept of a group's rows: its moments, tallies and sketch.

It is a run of floats: a header, then the sketch's three columns. `condense` turns any number of
loose values and digests of one group into one digest. It is the only merge in batchmix.
"""

import numpy as np

from .cells import (
    EXACT_AT_EACH_END,
    Cells,
    absorb,
    absorb_room,
    cells_at,
    coarsen,
    count_sorted,
    interleave,
    weigh,
)
from .jit import Floats, FloatsOut, Ints, IntsOut, helper, inlined, kernel
from .memory import aligned_empty, at, copy
from .moments import MOMENTS, ROWS, SHIFT, TALLIES, WEIGHT, add_run, merge_moments, tally_of
from .ragged import Ragged, offsets_of
from .simd import LANES, Pointer
from .sorting import sort

FIRST_TALLY = MOMENTS
UNIFORM_LEVEL, RELATIVE_LEVEL, SIZE, HEADER = range(
    FIRST_TALLY + TALLIES, FIRST_TALLY + TALLIES + 4
)

NO_SKETCH = 0
EVERY_VALUE = 2**40
# The first values of a group are sorted, to find its cells. Later chunks mostly fall into those.
_FIRST_CHUNK, _CHUNK = 1024, 8192
_MOST_CELLS_HASHED = 2**16


def max_cells(limit: int) -> int:
    """The most cells in a sketch whose two grids have `limit` each."""
    return 2 * (limit + EXACT_AT_EACH_END) if limit else 0


def condense(values: Ragged, weights: Floats, digests: Ragged, limit: int) -> Ragged:
    """One digest per group. `weights` is empty, or lies beside `values.values`."""
    capacity, chunk, floats = _measure(values.offsets, digests.offsets, max_cells(limit))
    scratch = aligned_empty(11 * capacity + absorb_room(min(capacity, _MOST_CELLS_HASHED), chunk))
    offsets, condensed = np.empty(len(values.offsets), np.int64), np.empty(floats + LANES)
    _condense(*values, weights, *digests, limit, capacity, scratch, offsets, condensed)
    return Ragged(offsets, condensed)


def from_moments(moments: Floats, tallies: Floats) -> Ragged:
    """Digests without a sketch, from (G, MOMENTS) and (G, TALLIES) arrays."""
    headers = np.zeros((len(moments), HEADER))
    headers[:, :MOMENTS] = moments
    headers[:, FIRST_TALLY:UNIFORM_LEVEL] = tallies
    return Ragged(np.arange(len(moments) + 1) * HEADER, headers.ravel())


def of_zeros(rows: Ints, weights: Floats) -> Ragged:
    """For each group, the digest of so many rows of zero, with this total weight."""
    digests = np.zeros((len(rows), HEADER + 3))
    digests[:, FIRST_TALLY + ROWS] = rows
    digests[:, WEIGHT] = digests[:, HEADER + 1] = weights
    digests[:, SIZE] = weights > 0
    lengths = HEADER + 3 * (weights > 0)
    return Ragged(offsets_of(lengths), digests[np.arange(HEADER + 3) < lengths[:, None]])


def shifted(digests: Ragged, centres: Floats) -> Ragged:
    """Digests of at most one value each, or absent ones, with a centre subtracted from it."""
    values = digests.values.copy()
    present = digests.lengths > HEADER
    for field in (SHIFT, HEADER):
        values[digests.offsets[:-1][present] + field] -= centres[present]
    return Ragged(digests.offsets, values)


@inlined
def sketch_of(digest: Pointer) -> tuple[Cells, int]:
    size = int(digest[SIZE])
    return cells_at(at(digest, HEADER), size), size


@kernel
def _measure(value_offsets: Ints, digest_offsets: Ints, most_cells: int) -> tuple[int, int, int]:
    """The most cells in hand at once, the longest chunk, and the floats in all the digests."""
    capacity = chunk = floats = 0
    for group in range(len(value_offsets) - 1):
        rows = value_offsets[group + 1] - value_offsets[group]
        entries = rows + (digest_offsets[group + 1] - digest_offsets[group]) // 3
        size = min(entries, most_cells)
        chunk = max(chunk, min(rows, max(_CHUNK, size)))
        capacity = max(capacity, min(entries, size + max(_CHUNK, size)))
        floats += HEADER + 3 * size
    return (capacity // LANES + 3) * LANES, chunk, floats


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
    size = 0
    for row in range(count):
        tally = tally_of(values[row])
        tallies[tally] += 1
        kept.means[size], kept.counts[size] = kept.means[row], kept.counts[row]
        size += (tally == ROWS) & (kept.counts[row] > 0)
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
    sketch = cells_at(at(scratch, 0), capacity)
    spare = cells_at(at(scratch, 3 * capacity), capacity)
    fresh = cells_at(at(scratch, 6 * capacity), capacity)
    rows = cells_at(at(scratch, 9 * capacity), capacity)
    weighted = len(weights) > 0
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
                merge_moments(header, digest)
                for field in range(FIRST_TALLY, UNIFORM_LEVEL):
                    header[field] += digest[field]
                uniform = max(uniform, int(digest[UNIFORM_LEVEL]))
                relative = max(relative, int(digest[RELATIVE_LEVEL]))
                incoming, count = sketch_of(digest)
                next_digest += HEADER + 3 * count
            else:
                chunk = max(_CHUNK, size) if size or limit == NO_SKETCH else _FIRST_CHUNK
                chunk = min(chunk, value_offsets[group + 1] - next_row)
                source, tallies = at(values, next_row), at(header, FIRST_TALLY)
                count = _usable(source, at(weights, next_row), weighted, chunk, rows, tallies)
                next_row += chunk
                if count and not stays_exact:
                    add_run(header, rows.means, rows.counts, count)
                if 0 < size < min(8 * count, _MOST_CELLS_HASHED):
                    room = at(scratch, 11 * capacity)
                    count = absorb(
                        sketch, size, uniform, relative, rows.means, rows.counts, count, room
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
                    size, uniform, relative = coarsen(sketch, size, limit, uniform, relative, spare)
        if size and uniform == 0:
            # Summed in order of value, the fit is the same to the last bit however the rows came.
            header[WEIGHT] = 0.0
            add_run(header, sketch.means, sketch.counts, size)
        header[UNIFORM_LEVEL], header[RELATIVE_LEVEL], header[SIZE] = uniform, relative, size
        copy(sketch.means, at(header, HEADER), size)
        copy(sketch.counts, at(header, HEADER + size), size)
        copy(sketch.squares, at(header, HEADER + 2 * size), size)
        offsets[group + 1] = offsets[group] + HEADER + 3 * size


@inlined
def _cells_of(rows: Cells, count: int, weighted: bool, cells: Cells) -> int:
    copy(rows.means, cells.means, count)
    sort(cells.means, count)
    size = count_sorted(cells, count)
    if weighted:
        weigh(cells, size, rows.means, rows.counts, count)
    return size
