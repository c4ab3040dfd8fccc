"""What a command says of its tables: their first rows, and counts."""

import collections
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from batchmix_kernels.model.columns import STATUSES

from ..spec.results import COLUMN_NAMES, COMPONENT
from ..tasks import summary_format
from ..tasks.labels.predict import NO_FIT, NO_THRESHOLD, NO_VALUE, Labeller
from ..tasks.labels.rules import Rules
from .text import aligned

_NOT_KEYS = {*COLUMN_NAMES, *summary_format.COLUMNS}
_VERDICT = (
    "n status populations threshold weight_high mean_low mean_high valley_depth p_split".split()
)
_COMPONENTS = "n status component weight mean std upper".split()


class Preview:
    """The first rows of the tables that pass through, and a count of each status."""

    def __init__(self, noun: str, shown: int = 10) -> None:
        self.noun, self._shown, self.rows = noun, shown, 0
        self._first: list[pa.Table] = []
        self._statuses: collections.Counter[str] = collections.Counter()

    def watch(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            if self.rows < self._shown:
                self._first.append(table.slice(0, self._shown - self.rows))
            self.rows += len(table)
            if self.noun == "fits":
                statuses = table["status"]
                if "upper" in table.column_names and COMPONENT in table.column_names:
                    statuses = statuses.filter(table["upper"].is_null())  # One row of each group.
                self._statuses.update(
                    dict(pair.values() for pair in pc.value_counts(statuses).to_pylist())
                )
            yield table

    def table(self, also: Iterable[str] = ()) -> str:
        first = pa.concat_tables(self._first)
        names = first.column_names
        if self.noun != "rows":
            wanted = (
                *(n for n in names if n not in _NOT_KEYS),
                *(_COMPONENTS if "upper" in names else _VERDICT),
                *also,
            )
            names = [name for name in dict.fromkeys(wanted) if name in names]
        more = f"\n... and {self.rows - len(first):,} more" if self.rows > len(first) else ""
        return aligned({name: _cells(first[name]) for name in names}) + more

    def statuses(self) -> str:
        return ", ".join(
            f"{self._statuses[s]:,} {s}" for s in reversed(STATUSES) if self._statuses[s]
        )


def _cells(column: pa.ChunkedArray) -> list[object]:
    if pa.types.is_timestamp(column.type):  # Python's own times have no nanoseconds.
        return pc.replace_substring_regex(
            column.cast(pa.string()), r"\.0+($|[-+Z])", r"\1"
        ).to_pylist()
    return column.to_pylist()


def label_counts(labeller: Labeller) -> str:
    counts = labeller.counts
    if labeller.kind is Rules:
        labelled = [f"{counts[1]:,} high", f"{counts[0]:,} low"]
    else:
        labelled = [
            f"{n:,} in component {k}" for k, n in counts.items() if n and isinstance(k, int)
        ]
    reasons = {
        reason: counts[reason] for reason in (NO_FIT, NO_THRESHOLD, NO_VALUE) if counts[reason]
    }
    why = ", ".join(f"{rows:,} with {reason}" for reason, rows in reasons.items())
    return ", ".join([*labelled, f"{sum(reasons.values()):,} unlabelled"]) + (
        f" ({why})" if why else ""
    )
