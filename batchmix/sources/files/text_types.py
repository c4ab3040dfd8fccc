"""One type for each column of some text files, and reading their text as it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from batchmix_kernels.model.columns import TABLE

from ...columnar.spelling import NUMBER, TEXT, WHOLE, Reading, Spellings, with_formulas
from ...spec.options import Options
from ..source import Selection
from .text import TextPart, cure

_OF_RESULTS = {c.name: {float: NUMBER, int: WHOLE, str: TEXT}[c.kind] for c in TABLE}
_BOUNDED = r"^\s*(?P<sign>[<>≤≥])=?\s*(?P<number>.+)$"


class Types(NamedTuple):
    readings: Mapping[str, Reading]
    untyped: Sequence[str]  # Keys that stay text until all of them have been seen.

    def schema_of(self, part: TextPart) -> pa.Schema:
        return pa.schema(
            field.with_type(self.readings.get(field.name, TEXT).kind)
            if field.type == pa.string()
            else field
            for field in part.schema
        )


def _known(part: TextPart, selection: Selection) -> dict[str, Reading]:
    """Values are numbers. A float in a result may be printed as a whole number, or be absent."""
    known, names = dict.fromkeys(selection.numbers, NUMBER), part.schema.names
    if part.is_result and selection.others:
        results = names[max(names.index("n_missing") - 1, 0) :]
        known |= {name: _OF_RESULTS[name] for name in results if name in _OF_RESULTS}
        known |= {
            name: NUMBER for name in results if re.match("summary_(sum|shift|cofactor)", name)
        }
        known |= {name: TEXT for name in results if name == "summary_sketch"}
    return known


def types_of(
    parts: Sequence[TextPart], needed: Sequence[str], tested: Sequence[str], selection: Selection
) -> Types:
    """This takes a pass over the files, unless the only text to type is plain keys."""
    options, known, found = selection.options, _known(parts[0], selection), dict[str, Spellings]()
    used, wanted = {*selection.columns, *selection.asked, *tested}, set(needed) - known.keys()
    may_wait = not (selection.others or selection.typed or wanted.intersection(tested))
    for part in parts:
        names = [f.name for f in part.schema if f.name in wanted and f.type == pa.string()]
        for name in names:
            is_key = name in selection.columns or (part.is_result and selection.others)
            found.setdefault(
                name, Spellings(options.style, is_key=is_key, times_only=part.times_only)
            )
        names = [name for name in names if not found[name].is_text]
        for batch in part.read(0, names, False) if names and not part.is_empty else ():
            for name in names:
                found[name].add(batch[name])
            is_plain = (one.is_text or one.reading == WHOLE for one in found.values())
            if may_wait and not any(one.times_only for one in parts) and all(is_plain):
                return Types(known, [name for name, one in found.items() if not one.is_text])
            may_wait = False
    for name, one in found.items():
        if name in used and len(layouts := one.layouts) > 1:
            raise ValueError(
                f"in {parts[0].file.path}, the dates in {name!r} could have the day or the month "
                f"first; {cure('date_format', layouts[0])} or {layouts[1]}"
            )
    return Types(known | {name: one.reading for name, one in found.items()}, ())


def typed(batch: pa.RecordBatch, part: TextPart, types: Types, options: Options) -> pa.RecordBatch:
    columns = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.type == pa.string():
            column = with_formulas(column) if part.is_result and not part.times_only else column
            reading = types.readings.get(name, TEXT)
            try:
                column = _read(column, reading, options)
            except ValueError:
                raise _misfit(column, name, reading, part, options) from None
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _read(texts: pa.Array, reading: Reading, options: Options) -> pa.Array:
    if reading != NUMBER or not options.limits:
        return reading.of(texts, options.style)
    # An instrument writes <=0.25 or >8 for a value at or past its limit.
    parts, (low, high) = pc.extract_regex(texts, _BOUNDED), options.bounds
    values = reading.of(pc.coalesce(pc.struct_field(parts, "number"), texts), options.style)
    is_low = pc.match_substring_regex(pc.struct_field(parts, "sign"), "[<≤]")
    if pc.any(pc.if_else(is_low, pc.greater(values, low), pc.less(values, high))).as_py():
        raise ValueError
    return values


def _misfit(
    texts: pa.Array, name: str, reading: Reading, part: TextPart, options: Options
) -> ValueError:
    while len(texts) > 1:
        try:
            _read(half := texts[: len(texts) // 2], reading, options)
            texts = texts[len(half) :]
        except ValueError:
            texts = half
    text, advice = texts[0].as_py(), f"; if it means no value, {cure('missing', texts[0].as_py())}"
    if re.fullmatch(r"\s*[-+]?[1-9][0-9]{0,2},[0-9]{3}\s*", text):
        advice = f"; remove the commas if they mark thousands, or else {cure('decimal', ',')}"
    elif re.fullmatch(r"\s*[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?\s*", text):
        advice = f"; for decimal commas, {cure('decimal', ',')}"
    elif re.match(_BOUNDED, text):
        advice = "; pass limits (--limits) that it lies at or past"
    wanted = "a number" if reading == NUMBER else f"like the others, which are {reading.kind}"
    place = f"{part.file.path}, line {part.line_of(name, text)}"
    return ValueError(
        f"cannot read {place}: {name!r} holds {text!r:.60}, which is not {wanted}{advice:.160}"
    )
