"""Hash tables that number distinct 64-bit words, and distinct strings, from zero up.

A slot starts with a hash and the id plus one, or with zeros if it is free. A string's slot also
holds its first bytes, so that a short one is compared without a second cache miss.
"""

import numpy as np

from ..compiler.jit import (
    Bytes,
    BytesOut,
    Ids,
    IdsOut,
    IntMatrix,
    IntMatrixOut,
    Ints,
    IntsOut,
    inlined,
    kernel,
)
from ..compiler.memory import CACHE_LINE, aligned_empty, at, copy, load_word, prefetch
from ..compiler.simd import Pointer

ABSENT = -1
GOLDEN_RATIO_BITS = 0x9E37_79B9_7F4A_7C15 - 2**64
_HASH, _ID, _PLACE, _HEAD = range(4)
_FIRST_SLOTS = 256
_PREFETCH_ROWS = 32
# Words in a range at most this many times the first batch's length are looked up by position.
_DIRECT_SPARSITY, _MAX_DIRECT = 32, 2**24


def _free_slots(count: int, width: int) -> IntMatrixOut:
    slots = aligned_empty(count * width).view(np.int64).reshape(count, width)
    slots.fill(0)
    return slots


def _grown(slots: IntMatrix) -> IntMatrixOut:
    larger = _free_slots(len(slots) * (8 if len(slots) < 2**17 else 2), slots.shape[1])
    _rehash(slots, larger)
    return larger


class WordTable:
    def __init__(self) -> None:
        self.count = 0
        self._slots, self._hashed = _free_slots(_FIRST_SLOTS, 2), 0
        self._is_new = True
        self._direct, self._base = np.zeros(1, np.int32), 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._direct.nbytes

    def ids(self, words: Ints, *, insert: bool) -> Ids:
        """Without `insert`, a new word is `ABSENT`, and threads may share the table."""
        if insert and self._is_new and len(words):
            self._is_new = False
            low, high = int(words.min()), int(words.max())
            if high - low <= min(_DIRECT_SPARSITY * len(words), _MAX_DIRECT):
                # Ids mostly count up from zero, and later batches may reach higher.
                self._base = 0 if 0 <= low <= high - low else low
                self._direct = np.zeros(2 * (high - self._base) + len(words) + 1, np.int32)
        ids, done = np.empty(len(words), np.int32), 0
        if _look_up(words, self._direct, self._base, ids):
            return ids
        while True:
            done, self.count, self._hashed = _number_words(
                words,
                done,
                insert,
                self._direct,
                self._base,
                self._slots,
                self.count,
                self._hashed,
                ids,
            )
            if done == len(words):
                return ids
            self._slots = _grown(self._slots)


class TextTable:
    def __init__(self) -> None:
        self.count = 0
        self._slots = _free_slots(_FIRST_SLOTS, 4)
        self._text, self._used = np.empty(0, np.uint8), 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._text.nbytes

    def ids(self, offsets: Ints, text: Bytes, *, insert: bool) -> Ids:
        """As `WordTable.ids`, for the strings `text[offsets[i]:offsets[i + 1]]`."""
        hashes = hash_text(offsets, text)
        needed = self._used + offsets[-1] - offsets[0]
        if insert and needed > len(self._text):
            self._text, kept = np.empty(2 * needed, np.uint8), self._text[: self._used]
            self._text[: self._used] = kept
        ids, done = np.empty(len(hashes), np.int32), 0
        while True:
            done, self.count, self._used = _number_text(
                offsets,
                text,
                hashes,
                done,
                insert,
                self._slots,
                self.count,
                self._text,
                self._used,
                ids,
            )
            if done == len(hashes):
                return ids
            self._slots = _grown(self._slots)


def hash_text(offsets: Ints, text: Bytes) -> Ints:
    hashes = np.empty(len(offsets) - 1, np.int64)
    _hash_text(offsets, text, hashes)
    return hashes


def example_rows(ids: Ids, known: int, count: int) -> Ints:
    """A row that holds each id from `known` to `count`."""
    rows = np.empty(count - known + 1, np.int64)
    _example_rows(ids, known, rows)
    return rows[:-1]


@inlined
def _mix(word: int) -> int:
    """One to one, so that equal hashes mean equal words. The best bits end up lowest."""
    mixed = (word ^ ((word >> 32) & 0xFFFF_FFFF)) * GOLDEN_RATIO_BITS
    return (mixed << 32) | ((mixed >> 32) & 0xFFFF_FFFF)


@kernel
def _rehash(slots: IntMatrix, larger: IntMatrixOut) -> None:
    last, width = len(larger) - 1, slots.shape[1]
    for old in range(len(slots)):
        if slots[old, _ID]:
            slot = slots[old, _HASH] & last
            while larger[slot, _ID]:
                slot = (slot + 1) & last
            copy(at(slots, old * width), at(larger, slot * width), width)


@kernel
def _look_up(words: Ints, direct: Ids, base: int, ids: IdsOut) -> bool:
    """By position alone, where the last entry stands for all outside. Says if all were found."""
    last, found = np.uint64(len(direct) - 1), 0
    for row in range(len(words)):
        ids[row] = own = direct[min(np.uint64(words[row] - base), last)] - 1
        found |= own
    return found >= 0


@kernel
def _number_words(
    words: Ints,
    start: int,
    insert: bool,
    direct: IdsOut,
    base: int,
    slots: IntMatrixOut,
    count: int,
    hashed: int,
    ids: IdsOut,
) -> tuple[int, int, int]:
    """Numbers the absent until the slots are half full. Returns the rows done, and both counts."""
    last, word_of, id_of, by_position = len(slots) - 1, at(words, 0), at(ids, 0), at(direct, 0)
    for row in range(start, len(words)):
        if id_of[row] != ABSENT:
            continue
        position = word_of[row] - base
        if np.uint64(position) < np.uint64(len(direct) - 1):
            if by_position[position] == 0 and insert:
                count += 1
                by_position[position] = count
            id_of[row] = by_position[position] - 1
            continue
        prefetch(slots, 2 * (_mix(word_of[min(row + _PREFETCH_ROWS, len(words) - 1)]) & last))
        index = mixed = _mix(word_of[row])
        slot = at(slots, 2 * (index & last))
        while slot[_HASH] != mixed and slot[_ID]:
            index += 1
            slot = at(slots, 2 * (index & last))
        if slot[_ID] == 0 and insert:
            if 2 * hashed > last:
                return row, count, hashed
            count, hashed = count + 1, hashed + 1
            slot[_HASH], slot[_ID] = mixed, count
        id_of[row] = slot[_ID] - 1
    return len(words), count, hashed


@inlined
def _word_at(text: Bytes, start: int, stop: int) -> int:
    """Up to eight bytes of a string, padded with zeros."""
    length = stop - start
    if start + 8 <= len(text):
        half = 4 * min(length, 8)  # One shift by 64 would be undefined.
        return load_word(text, start) & ~(-1 << half << half)
    word = 0
    for k in range(length):
        word |= int(text[start + k]) * (1 << 8 * k)
    return word


@kernel
def _hash_text(offsets: Ints, text: Bytes, hashes: IntsOut) -> None:
    offset_of = at(offsets, 0)
    for row in range(len(hashes)):
        start, stop = offset_of[row], offset_of[row + 1]
        mixed = (stop - start) * GOLDEN_RATIO_BITS
        while start + 8 < stop:
            mixed, start = _mix(mixed ^ load_word(text, start)), start + 8
        hashes[row] = _mix(mixed ^ _word_at(text, start, stop))


@inlined
def _holds(slot: Pointer, kept: Bytes, text: Bytes, start: int, stop: int) -> bool:
    """Whether a slot with the right hash holds this string.

    Each step of the hash is one to one, so the last word is implied by the hash and the others.
    """
    if slot[_ID] >> 32 != stop - start or slot[_HEAD] != _word_at(text, start, stop):
        return False
    for k in range(8, stop - start - 8, 8):
        if load_word(kept, slot[_PLACE] + k) != load_word(text, start + k):
            return False
    return True


@kernel
def _number_text(
    offsets: Ints,
    text: Bytes,
    hashes: Ints,
    first: int,
    insert: bool,
    slots: IntMatrixOut,
    count: int,
    kept: BytesOut,
    used: int,
    ids: IdsOut,
) -> tuple[int, int, int]:
    """Stops early when the slots are half full. Returns the rows done, the count and bytes used."""
    last = len(slots) - 1
    for row in range(first, len(hashes)):
        prefetch(slots, 4 * (hashes[min(row + _PREFETCH_ROWS, len(hashes) - 1)] & last))
        if used:
            sooner = hashes[min(row + _PREFETCH_ROWS // 2, len(hashes) - 1)] & last
            prefetch(kept, slots[sooner, _PLACE])
            prefetch(kept, slots[sooner, _PLACE] + CACHE_LINE)
        start, stop, index = offsets[row], offsets[row + 1], hashes[row]
        slot = at(slots, 4 * (index & last))
        while slot[_ID] and not (
            slot[_HASH] == hashes[row] and _holds(slot, kept, text, start, stop)
        ):
            index += 1
            slot = at(slots, 4 * (index & last))
        if slot[_ID] == 0 and insert:
            if 2 * count > last:
                return row, count, used
            count += 1
            slot[_HASH], slot[_ID] = hashes[row], (stop - start) << 32 | count
            slot[_PLACE], slot[_HEAD] = used, _word_at(text, start, stop)
            if stop - start > 16:
                copy(at(text, start), at(kept, used), stop - start)
                used += stop - start
        ids[row] = (slot[_ID] & 0xFFFF_FFFF) - 1
    return len(hashes), count, used


@kernel
def _example_rows(ids: Ids, known: int, rows: IntsOut) -> None:
    spare = len(rows) - 1  # Takes the rows of known ids, which saves a branch.
    for row in range(len(ids)):
        rows[min(np.uint64(ids[row] - known), np.uint64(spare))] = row
