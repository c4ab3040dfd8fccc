"""Where the threads' summaries meet: in memory up to a budget, and on disk past it.

Each summary is in order of hash bucket, so any range of buckets is one slice of each, and ranges
can be merged one at a time and on different threads.
"""

import collections
import itertools
import os
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Ints
from batchmix_kernels.summary.partials import largest_digest

from ..columnar.keys import BUCKETS, buckets_of
from .accumulator import Accumulator
from .resources.workspace import Workspace, read_spilled
from .summary import Summary

Span = tuple[int, int]
# A span is merged in one piece, so it should fit the cache; but each has a fixed cost.
_MOST_SPAN_BYTES, _LEAST_SPAN_BYTES = 2**23, 2**20
_SPANS_PER_THREAD = 4
# Each span opens every spill, so this many are merged into one, and spans on disk are not small.
_MOST_SPILLS, _LEAST_SPILLED_SPAN_BYTES = 48, 2**22


class _Piece(NamedTuple):
    content: Summary | str  # Or the path of its file.
    starts: Ints  # The first group of each bucket.
    nbytes: int

    def slice(self, span: Span) -> Summary:
        start, stop = self.starts[span[0]], self.starts[span[1]]
        if isinstance(self.content, str):
            return Summary.from_arrow(read_spilled(self.content, 0, start, stop))
        return self.content.slice(start, stop)


def _piece(summary: Summary) -> _Piece:
    return _Piece(
        summary, np.searchsorted(buckets_of(summary.keys), np.arange(BUCKETS + 1)), summary.nbytes
    )


class Exchange:
    def __init__(self, keys: pa.Schema, cell_limit: int, workspace: Workspace) -> None:
        self._keys, self._cell_limit, self._workspace = keys, cell_limit, workspace
        self._held: list[_Piece] = []
        # By how often they have been merged. A spill is one or more pieces in order of bucket.
        self._spills: dict[int, list[list[_Piece]]] = collections.defaultdict(list)
        self._known_groups = self._merged_bytes = 0
        self._lock = threading.Lock()

    @property
    def _spilled(self) -> list[_Piece]:
        return [piece for spills in self._spills.values() for spill in spills for piece in spill]

    @property
    def is_empty(self) -> bool:
        return not (self._held or self._spilled)

    def put(self, summary: Summary, *, last: bool = False) -> None:
        """Any thread may call this. After its `last` summary, merging early would save nothing."""
        piece = _piece(summary)
        with self._lock:
            self._held.append(piece)
            self._known_groups = max(self._known_groups, summary.partials.groups)
            held = sum(piece.nbytes for piece in self._held)
            least_if_merged = max(
                8 * largest_digest(self._cell_limit) * self._known_groups, self._merged_bytes
            )
            must_spill = bool(self._spills) or held > self._workspace.memory / 3
            if not must_spill and (last or held < 3 * least_if_merged):
                return
            taken, self._held = self._held, []
        if must_spill:
            for piece in taken:
                self._add_spill([self._spill(piece)], 0)
        else:
            self._merge_early(taken)

    def keys(self, position: int) -> Iterator[pa.Array]:
        """One of the keys of every group, with repeats."""
        for piece in self._held + self._spilled:
            yield piece.slice((0, BUCKETS)).keys.column(position)

    def spans(self) -> list[Span]:
        return self._spans(self._held + self._spilled)

    def merged(self, span: Span) -> Summary:
        """The groups of some buckets, each once. Call this when all summaries are in."""
        return self._merge(self._held + self._spilled, span, by_bucket=False)

    def _spill(self, piece: _Piece) -> _Piece:
        assert isinstance(piece.content, Summary)
        batch = piece.content.to_arrow()
        return piece._replace(content=self._workspace.spill(batch.schema, [batch]))

    def _add_spill(self, spill: list[_Piece], level: int) -> None:
        with self._lock:
            self._spills[level].append(spill)
            if len(self._spills[level]) < _MOST_SPILLS:
                return
            pieces = list(itertools.chain.from_iterable(self._spills[level]))
            self._spills[level] = []
        merged = (self._merge(pieces, span, by_bucket=True) for span in self._spans(pieces))
        spill = [self._spill(_piece(summary.shrunk(self._cell_limit))) for summary in merged]
        for piece in pieces:
            os.remove(str(piece.content))
        self._add_spill(spill, level + 1)

    def _merge_early(self, pieces: list[_Piece]) -> None:
        """Hold once the groups that many summaries repeat."""
        summaries = (self._merge(pieces, span, by_bucket=True) for span in self._spans(pieces))
        merged = [_piece(summary.shrunk(self._cell_limit)) for summary in summaries]
        with self._lock:
            self._held.extend(merged)
            self._known_groups = sum(int(piece.starts[-1]) for piece in merged)
            self._merged_bytes = sum(piece.nbytes for piece in merged)

    def _spans(self, pieces: list[_Piece]) -> list[Span]:
        """Ranges of buckets that are not empty, and of about equal size."""
        workspace, threads = self._workspace, self._workspace.workers.count
        ends = sum(
            (p.starts * (p.nbytes / max(p.starts[-1], 1)) for p in pieces), np.zeros(BUCKETS + 1)
        )
        size = min(
            _MOST_SPAN_BYTES,
            workspace.memory / (16 * threads),
            ends[-1] / (_SPANS_PER_THREAD * threads),
        )
        least = _LEAST_SPILLED_SPAN_BYTES if self._spills else _LEAST_SPAN_BYTES
        cuts = np.searchsorted(ends, np.arange(0, ends[-1], max(size, least)))
        edges = sorted({*cuts.tolist(), BUCKETS})
        return [
            (start, stop) for start, stop in itertools.pairwise(edges) if ends[stop] > ends[start]
        ]

    def _merge(self, pieces: list[_Piece], span: Span, *, by_bucket: bool) -> Summary:
        present = [piece for piece in pieces if piece.starts[span[1]] > piece.starts[span[0]]]
        if len(present) == 1:
            return present[0].slice(span)
        accumulator = Accumulator(self._keys, self._cell_limit)
        for piece in present:
            self._workspace.workers.check()
            keys, partials = piece.slice(span)
            accumulator.add_partials(keys.columns, partials)
            accumulator.fold_if_due()
        return accumulator.summary(by_bucket=by_bucket)
