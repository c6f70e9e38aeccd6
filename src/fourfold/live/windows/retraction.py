"""Taking rows out of a tally again, as when a label is corrected."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.live.windows.groups import merge_shedding
from fourfold.tally.difference import negated, trimmed
from fourfold.tally.protocol import amended
from fourfold.tally.scores import ScoreTally, Summaries
from fourfold.tally.sketch import ROWS, Sketches
from fourfold.tally.vocabulary import ordered_labels


def without(tally: ConfusionTally, rows: ConfusionTally) -> ConfusionTally:
    """The rows must be among the tally's. Sums are left with the rounding of both."""
    rest = merge_shedding([tally, _negated(rows)], tally.header.limits)
    cells, scores = rest.cells.where(rest.cells.rows != 0), rest.scores
    if scores is not None:
        scores = ScoreTally(_tidied(scores.whole), scores.groups and _tidied(scores.groups))
    return with_own_labels(replace(rest, cells=cells, scores=scores if len(cells.keys) else None))


def with_own_labels(tally: ConfusionTally) -> ConfusionTally:
    """Without the undeclared labels, and the groups, that none of its rows has."""
    declared = len(ordered_labels((), tally.header.settings))
    is_used = np.arange(len(tally.header.labels)) < declared
    is_used[tally.cells.truth] = is_used[tally.cells.pred] = True
    return tally if is_used.all() and not tally.header.by else trimmed(tally, is_used)


def _negated(tally: ConfusionTally) -> ConfusionTally:
    cells, scores = negated(tally.cells), tally.scores
    if scores is not None:
        scores = ScoreTally(_opposite(scores.whole), scores.groups and _opposite(scores.groups))
    skipped = {reason: -rows for reason, rows in tally.header.skipped.items()}
    return amended(replace(tally, cells=cells, scores=scores), skipped=skipped)


def _opposite(part: Summaries) -> Summaries:
    bins = part.sketches.bins.copy()
    bins[:, ROWS:] *= -1
    sums = {name: -x for name, x in vars(part).items() if isinstance(x, np.ndarray)}
    return replace(part, sketches=replace(part.sketches, bins=bins), **sums)


def _tidied(part: Summaries) -> Summaries:
    """Without the bins that have no rows left, or what rounding has left of their weights."""
    sketches = part.sketches
    bins, is_empty = sketches.bins.copy(), sketches.rows == 0
    for side in range(sketches.sides) if sketches.weighted else ():
        first = ROWS + sketches.sides + 2 * side
        bins[is_empty[:, side], first : first + 2] = 0
    is_kept = ~is_empty.all(axis=1)
    starts = np.append(0, np.cumsum(is_kept))[sketches.starts]
    tidy: Sketches = replace(sketches, bins=bins[is_kept], starts=starts)
    return replace(part, sketches=tidy)
