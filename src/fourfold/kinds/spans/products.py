"""What each sentence holds, multiplied out, so that intervals can be over sentences."""

import numpy as np

from fourfold.counting.products import summed_products
from fourfold.inputs.arrays import Array
from fourfold.tally.cells import Cells
from fourfold.tally.tables import OUTCOME_CODES

_TP, _FP, _FN, _SENTENCE = range(OUTCOME_CODES)
# By an entity's fate.
_OUTCOMES = np.array([_TP, _FN, _FN, _FN, _FP, _FP, _FP], np.int32)


def products_of_entities(
    places: Array,
    fates: Array,
    tags: Array,
    ends: Array,
    groups: Array | None,
    weights: Array | None,
) -> Cells:
    """Each entity is given by its first token, in order, and goes by that token's tag."""
    codes = tags * OUTCOME_CODES + _OUTCOMES.take(fates)
    amounts = np.ones(len(places)) if weights is None else weights[places]
    own_ends = places.searchsorted(ends.astype(places.dtype))
    return summed_products(codes, amounts, own_ends, None if groups is None else groups[places])


def products_of_tokens(
    is_wrong: Array,
    is_invalid: Array | None,
    ends: Array,
    groups: Array | None,
    weights: Array | None,
) -> Cells:
    """Right tokens are as hits, wrong ones as misses, and invalid ones also as false alarms.

    The last cell counts sentences.
    """
    starts = np.append(0, ends[np.diff(ends, prepend=0) > 0][:-1])
    if groups is not None:
        starts = np.union1d(starts, np.flatnonzero(np.diff(groups)) + 1)
    if weights is None:
        wrong = np.diff(np.flatnonzero(is_wrong).searchsorted(np.append(starts, len(is_wrong))))
        right = np.diff(starts, append=len(is_wrong)) - wrong
    else:
        right, wrong = (np.add.reduceat(weights * x, starts) for x in (~is_wrong, is_wrong))
    totals = {_TP: right, _FN: wrong, _SENTENCE: np.ones(len(starts))}
    if is_invalid is not None:
        totals[_FP] = np.add.reduceat(is_invalid * (1 if weights is None else weights), starts)
    amounts = np.stack(list(totals.values()), axis=1).ravel()
    codes = np.tile(list(totals), len(starts))
    own = None if groups is None else groups[starts].repeat(len(totals))
    return summed_products(codes, amounts, len(totals) * starts.searchsorted(ends), own)
