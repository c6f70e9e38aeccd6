"""The hash table in which predictions and labels wait for each other."""

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integers, Word
from fourfold.kernels.runtime.intrinsics import address_of, load_at, prefetch
from fourfold.kernels.runtime.jit import inline, kernel

# An event's kind is a set of these bits. With both and no id, it is a whole row.
PREDICTION, LABEL, NO_ID = 1, 2, 4
# The columns of an entry. STATE is one of those below or, once joined, the join's serial number.
KEY_LOW, KEY_HIGH, PANE, TIME, STATE, TRUTH = range(6)
HAS_PREDICTION, HAS_LABEL = -1, -2
# The lists of entries or panes that one call writes.
JOINED, LAPSED, LABELS_IN, LABELS_OUT = range(4)
# The counts that one call carries on, after the lengths of those lists.
USED, SERIAL, ROOM, DUPLICATES, REFUSED = range(4, 9)

_NO_TIME = -(2**63)
_ZERO = ord("0")
_AHEAD = 16


@inline
def _stir(word: Word) -> Word:
    """The finaliser of SplitMix64."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def _whole(data: Bytes, start: int, end: int) -> int:
    """The int64 that the text spells as Python would, with or without `.0`; else the least."""
    if end - start > 2 and data[end - 1] == _ZERO and data[end - 2] == ord("."):
        end -= 2
    negative = start < end and data[start] == ord("-")
    start += negative
    if not 0 < end - start <= 19 or (data[start] == _ZERO and (negative or end - start > 1)):
        return _NO_TIME
    value = 0
    for at in range(start, end):
        if not _ZERO <= data[at] <= _ZERO + 9:
            return _NO_TIME
        value = value * 10 + (data[at] - _ZERO)
    if value < 0:
        return _NO_TIME
    return -value if negative else value


@kernel
def text_keys(offsets: Integers, data: Bytes, out: Integers) -> None:
    """Two words for each id: (the number, 0) where it spells one, or else a 127-bit hash."""
    for row in range(len(out)):
        start, end = offsets[row], offsets[row + 1]
        number = _whole(data, start, end)
        if number != _NO_TIME:
            out[row, 0], out[row, 1] = number, 0
            continue
        low = _stir(np.uint64(end - start + 1))
        high = _stir(~low)
        for at in range(start, end, 8):
            word = np.uint64(0)
            if at + 8 <= end:
                word = load_at(np.uint64, address_of(data) + at)
            else:
                for tail in range(at, end):
                    word = (word << np.uint64(8)) | np.uint64(data[tail])
            low = _stir(low ^ word)
            high = _stir(high + low) + word
        out[row, 0], out[row, 1] = np.int64(low), np.int64(high) | 1


@inline
def _hash(low: int, high: int) -> int:
    return int(np.int64(_stir(np.uint64(low + high)) >> np.uint64(1)))


@inline
def _slot(table: Integers, entries: Integers, low: int, high: int) -> tuple[int, int]:
    """The slot for a key, and the mark that a slot holds above its entry's number plus one."""
    code = _hash(low, high)
    slot, mark = code & (len(table) - 1), code >> 32 << 32
    while table[slot]:
        entry = (table[slot] ^ mark) - 1
        if entry < 2**32 - 1 and entries[entry, KEY_LOW] == low:  # noqa: SIM102
            if entries[entry, KEY_HIGH] == high:
                break
        slot = (slot + 1) & (len(table) - 1)
    return slot, mark


@kernel
def index_entries(entries: Integers, out_table: Integers) -> None:
    for entry in range(len(entries)):
        if entry + _AHEAD < len(entries):
            code = _hash(entries[entry + _AHEAD, KEY_LOW], entries[entry + _AHEAD, KEY_HIGH])
            prefetch(address_of(out_table) + 8 * (code & (len(out_table) - 1)))
        slot, mark = _slot(out_table, entries, entries[entry, KEY_LOW], entries[entry, KEY_HIGH])
        out_table[slot] = mark + entry + 1


@inline
def _note(lists: Integers, counts: Integers, which: int, value: int) -> None:
    lists[which, counts[which]] = value
    counts[which] += 1


@kernel
def join_events(
    kinds: Integers,
    keys: Integers,
    panes: Integers,
    times: Integers,
    truths: Integers,
    oldest: int,
    wait: int,
    memory: int,
    out_table: Integers,
    out_entries: Integers,
    out_places: Integers,
    out_lists: Integers,
    out_counts: Integers,
) -> None:
    """Pair events by key, in order.

    `out_places` gets the entry of each new prediction, -2 minus that of each duplicate, or -1.
    An entry is gone once its pane is before `oldest`, or `memory` joins have followed its own.
    Nothing depends on whether it is still in the table, so tidying can be done at any time.
    """
    entries, counts = out_entries, out_counts
    for row in range(len(kinds)):
        if row + _AHEAD < len(kinds):
            code = _hash(keys[row + _AHEAD, 0], keys[row + _AHEAD, 1])
            prefetch(address_of(out_table) + 8 * (code & (len(out_table) - 1)))
        kind, pane, time = kinds[row], panes[row], times[row]
        out_places[row] = -1
        slot, mark, entry, state = 0, 0, 0, 0
        if not kind & NO_ID:
            slot, mark = _slot(out_table, entries, keys[row, 0], keys[row, 1])
            if out_table[slot]:
                entry = (out_table[slot] ^ mark) - 1
                state = entries[entry, STATE]
                if entries[entry, PANE] < oldest or 0 < state <= counts[SERIAL] - memory:
                    state = 0
        if state == 0:
            waits = kind in (PREDICTION, LABEL) and pane >= oldest
            if waits and counts[ROOM] <= 0:
                counts[REFUSED] += 1
                continue
            counts[ROOM] -= waits
            entry = counts[USED]
            counts[USED] += 1
            entries[entry, KEY_LOW], entries[entry, KEY_HIGH] = keys[row, 0], keys[row, 1]
            entries[entry, PANE], entries[entry, TIME] = pane, time
            entries[entry, TRUTH] = truths[row]
            if not kind & NO_ID:
                out_table[slot] = mark + entry + 1
            if kind == LABEL:
                entries[entry, STATE] = HAS_LABEL
                _note(out_lists, counts, LABELS_IN, pane)
                continue
            out_places[row] = entry
            if kind == PREDICTION:
                entries[entry, STATE] = HAS_PREDICTION
                continue
            predicted, labelled = time, time
        elif state == HAS_PREDICTION and kind & LABEL:
            counts[ROOM] += 1
            entries[entry, TRUTH] = truths[row]
            predicted, labelled = entries[entry, TIME], time
        elif state == HAS_LABEL and kind & PREDICTION:
            counts[ROOM] += 1
            counts[DUPLICATES] += kind != PREDICTION
            _note(out_lists, counts, LABELS_OUT, entries[entry, PANE])
            predicted, labelled = time, entries[entry, TIME]
            entries[entry, PANE], entries[entry, TIME] = pane, time
            out_places[row] = entry
        else:
            counts[DUPLICATES] += 1
            out_places[row] = -2 - entry
            continue
        counts[SERIAL] += not kind & NO_ID
        entries[entry, STATE] = 0 if kind & NO_ID else counts[SERIAL]
        in_time = labelled == _NO_TIME or labelled - wait <= predicted
        _note(out_lists, counts, JOINED if in_time else LAPSED, entry)
