"""Wild values: a thin, wide scatter far from the rest. A compact cluster there is a population."""

from ..compiler.jit import helper
from ..model.mixture import MIN_ROWS
from ..summary.cells import Cells
from ..summary.ranges import cell_past, first_above, rows_in

# The core is all but this share at each end. Wild values lie this many of its widths beyond it,
# which for one normal is 21 standard deviations from its mean.
CORE_TAIL, _WILD_WIDTHS = 0.05, 6.0
_FEWEST_CORE_VALUES = 5
# Far rows are a cluster if some of them lie many of their own ranges from the core: the middle
# three fifths or, since rows may be strewn before a cluster, the outer ones. Each test is the share
# passed over inside and outside, the ranges, and the fewest rows.
_CLUSTER_TESTS = ((0.2, 0.2, 2.5, MIN_ROWS), (0.5, 0.1, 4.0, 4 * MIN_ROWS))


@helper
def within_fences(cells: Cells, start: int, stop: int, n: float, widths: float) -> tuple[int, int]:
    """The cells that lie within so many widths of the core, and more on its longer side."""
    low = cell_past(cells, start, stop - 1, CORE_TAIL * n)
    high = cell_past(cells, stop - 1, start, CORE_TAIL * n)
    margin = widths * (cells.means[high] - cells.means[low])
    if (
        max(cells.means[low] - cells.means[start], cells.means[stop - 1] - cells.means[high])
        <= margin
    ):
        return start, stop
    middle = cell_past(cells, start, stop - 1, 0.5 * n)
    # One value, or a few steps of the rounding, are no spread to judge the other rows by.
    tail = CORE_TAIL * (n - cells.counts[middle] if cells.counts[middle] > 0.5 * n else n)
    tail = min(tail, MIN_ROWS - 1) if high - low + 1 < _FEWEST_CORE_VALUES else tail
    low, high = cell_past(cells, start, stop - 1, tail), cell_past(cells, stop - 1, start, tail)
    low, high = (max(low - 1, start), min(high + 1, stop - 1)) if low >= high else (low, high)
    least, median, most = cells.means[low], cells.means[middle], cells.means[high]
    skew = (most - median) / (median - least) if least < median < most and widths > 1 else 1.0
    margin = widths * (most - least)
    first = first_above(cells, start, low, least - margin * max(1 / skew, 1.0))
    return first, first_above(cells, high + 1, stop, most + margin * max(skew, 1.0))


@helper
def _cluster_beyond(cells: Cells, median: float, edge: int, last: int) -> int:
    """The farthest cell of a compact cluster that lies past `edge` and up to `last`, or `edge`."""
    side = 1 if last > edge else -1
    rows = (
        rows_in(cells, min(edge + side, last), max(edge + side, last) + 1) if last != edge else 0.0
    )
    for inside, outside, ranges, fewest in _CLUSTER_TESTS:
        if rows < fewest:
            break
        near = cells.means[cell_past(cells, edge + side, last, inside * rows)]
        far = cells.means[cell_past(cells, last, edge + side, outside * rows)]
        if abs(0.5 * near + 0.5 * far - median) > ranges * abs(far - near):
            while side * (cells.means[last] - far) > 2 * _WILD_WIDTHS * abs(far - near):
                last -= side
            return last
    return edge


@helper
def tame_range(cells: Cells, start: int, stop: int, n: float) -> tuple[int, int]:
    """The cells of a range, which holds n rows, without its wild values."""
    first, last = within_fences(cells, start, stop, n, _WILD_WIDTHS)
    if last - first == stop - start:
        return start, stop
    median = cells.means[cell_past(cells, start, stop - 1, 0.5 * n)]
    first = _cluster_beyond(cells, median, first, start)
    return first, _cluster_beyond(cells, median, last - 1, stop - 1) + 1
