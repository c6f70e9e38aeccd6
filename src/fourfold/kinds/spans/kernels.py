"""Tags as codes, with all sentences end to end. `ends` has the place at which each one ends."""

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integers, Mask
from fourfold.kernels.runtime.jit import inline, kernel

IGNORED, MISSING, REFUSED = -1, -2, -3
"""What a value may stand for in place of a tag."""
BEGINS, CONTINUES, CLOSES = 1, 2, 4
FOUND, MISTYPED, CUT, MISSED, MISTAKEN, MISPLACED, SPURIOUS = range(7)
"""The fates of a true entity, and from MISTAKEN on those of a false one. A mistyped entity and a
mistaken one have the same ends. One that is cut or misplaced overlaps one of the other side's."""


@kernel
def keep_tokens(
    truth: Integers,
    pred: Integers,
    true_tags: Integers,
    predicted_tags: Integers,
    ends: Integers,
    out: Integers,
    out_places: Integers,
    out_ends: Integers,
) -> tuple[int, int, int]:
    """The tokens that count, as two rows of tags, and their places.

    Gives how many there are, how many are missing, and the first refused place or -1.
    """
    kept = missing = begin = 0
    true_out, predicted_out = out[0], out[1]
    for sentence in range(len(ends)):
        for at in range(begin, ends[sentence]):
            place, to = np.uint64(at), np.uint64(kept)
            ours, theirs = (
                true_tags[np.uint64(truth[place])],
                predicted_tags[np.uint64(pred[place])],
            )
            true_out[to], predicted_out[to], out_places[to] = ours, theirs, at
            fate = ours if ours < 0 else theirs
            if fate == REFUSED:
                return kept, missing, at
            kept += fate >= 0
            missing += fate == MISSING
        out_ends[sentence], begin = kept, ends[sentence]
    return kept, missing, -1


@kernel
def find_entities(
    tags: Integers, is_start: Mask, roles: Bytes, types: Integers, needs_end: bool, out: Integers
) -> int:
    """Each entity's first place and last place, as two rows. Gives how many there are."""
    # Most tokens have no role, so those are first passed over with no branch.
    count = 0
    for at in range(len(tags)):
        out[1, np.uint64(count)] = at
        count += roles[np.uint64(tags[np.uint64(at)])] != 0
    found, first, previous, earlier = 0, -1, -2, -1
    for step in range(count):
        at = out[1, np.uint64(step)]
        tag = np.uint64(tags[np.uint64(at)])
        role, kind = roles[tag], types[tag]
        follows = (at == previous + 1) & (not is_start[np.uint64(at)])
        goes_on = follows & (first >= 0) & (kind == earlier) & (role & CONTINUES != 0)
        # Written whether or not it counts, since a branch here is often mispredicted.
        out[0, np.uint64(found)], out[1, np.uint64(found)] = first, previous
        found += (first >= 0) & (not goes_on) & (not needs_end)
        first = first if goes_on else at if role & BEGINS else -1
        if role & CLOSES and first >= 0:
            out[0, found], out[1, found] = first, at
            found, first = found + 1, -1
        previous, earlier = at, kind
    if first >= 0 and not needs_end:
        out[0, found], out[1, found] = first, previous
        found += 1
    return found


@inline
def _fate(ours: Integers, at: int, theirs: Integers, other: int, others: int) -> int:
    """Of an entity with no partner, where `other` is the first of theirs that begins no sooner."""
    is_met = (other > 0) & (theirs[1, np.uint64(max(other - 1, 0))] >= ours[0, np.uint64(at)])
    is_met |= (other < others) & (theirs[0, np.uint64(other)] <= ours[1, np.uint64(at)])
    return CUT if is_met else MISSED


@kernel
def match_entities(
    ours: Integers,
    count: int,
    theirs: Integers,
    others: int,
    truth: Integers,
    pred: Integers,
    types: Integers,
    out: Integers,
) -> int:
    """The entities of both sides in order, as rows: first place, fate and tag. Gives how many.

    One that is found is listed once. Each side needs room for one more than it has.
    """
    at = other = listed = 0
    while at < count or other < others:
        first = ours[0, np.uint64(at)] if at < count else len(truth)
        their_first = theirs[0, np.uint64(other)] if other < others else len(truth)
        place, to = np.uint64(min(first, their_first)), np.uint64(listed)
        tag, their_tag = truth[place], pred[place]
        out[0, to], out[1, to], out[2, to] = place, FOUND, tag
        listed += 1
        if first == their_first and ours[1, np.uint64(at)] == theirs[1, np.uint64(other)]:
            at, other = at + 1, other + 1
            if types[np.uint64(tag)] != types[np.uint64(their_tag)]:
                out[1, to] = MISTYPED
                out[0, listed], out[1, listed], out[2, listed] = place, MISTAKEN, their_tag
                listed += 1
        elif first <= their_first:
            out[1, to] = _fate(ours, at, theirs, other, others)
            at += 1
        else:
            out[1, to] = _fate(theirs, other, ours, at, count) + MISPLACED - CUT
            out[2, to] = their_tag
            other += 1
    return listed


@kernel
def add_pairs_of_tags(lines: Integers, columns: Integers, side: int, out: Integers) -> None:
    for at in range(len(lines)):
        out[np.uint64(lines[at] * side + columns[at])] += 1
