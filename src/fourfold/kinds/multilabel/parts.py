"""Parts of a multilabel tally: each label's four counts, one label's tally, the later rows."""

from dataclasses import replace

import numpy as np

from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.kinds.multilabel.tally import EXTRA, HIT, MISSED, MultilabelTally
from fourfold.tally.cells import Cells, Ints, pack
from fourfold.tally.difference import negated, not_earlier, remainder, trimmed
from fourfold.tally.joint_cells import JointCells
from fourfold.tally.scores import ScoreTally, Summaries
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.sums import Floats, add_weights


def label_counts(tally: MultilabelTally) -> tuple[Ints, Floats | None]:
    """For each label, the rows of TN, FP, FN and TP, and any weights as pairs."""
    outcomes, rows = tally.outcomes.ungrouped(), tally.sizes.cells
    total = rows.with_keys(np.zeros_like(rows.keys)).sorted()
    return _completed(outcomes, outcomes.truth, len(tally.header.labels), total)


def _completed(
    outcomes: Cells, places: Ints, size: int, totals: Cells
) -> tuple[Ints, Floats | None]:
    """Outcomes by place, with the true negatives that bring each to its total."""
    rows = np.zeros((size, 4), np.int64)
    rows[places, outcomes.pred] = outcomes.rows
    if len(totals.keys):
        rows[:, 0] = totals.rows - rows.sum(axis=1)
    if totals.weights is None:
        return rows, None
    pairs = np.zeros((size, 4, 3))
    pairs[places, outcomes.pred] = outcomes.weight_pairs()
    rest = totals.weights
    for outcome in (EXTRA, MISSED, HIT):
        rest = add_weights(rest, -pairs[:, outcome])
    pairs[:, 0] = np.where((rows[:, :1] > 0) & (rest[:, :1] > 0), rest, 0)
    if len(totals.keys):
        # What is left of a subtraction is never less than equal weights would give.
        with np.errstate(over="ignore"):
            least = pairs[:, 0, 0] ** 2 / np.maximum(rows[:, 0], 1)
        pairs[:, 0, 2] = np.maximum(pairs[:, 0, 2], least)
    return rows, pairs


def of_label(tally: MultilabelTally, place: int) -> ConfusionTally:
    """One label as a two-class problem, where 1 is to have it."""
    header, sizes = tally.header, tally.sizes.cells
    width, depth = len(header.labels), max(len(header.groups), 1)
    outcomes = tally.outcomes.where(tally.outcomes.truth == place)
    rows, pairs = _completed(outcomes, outcomes.group, depth, sizes.with_keys(sizes.group).sorted())
    group, outcome = found = rows.nonzero()
    cells = Cells(
        pack(group, outcome >> 1, outcome & 1), rows[found], None if pairs is None else pairs[found]
    )
    scores = layout = None
    if tally.scores is not None:
        groups = tally.scores.groups and _sets(
            tally.scores.groups, np.arange(depth) * width + place
        )
        scores = ScoreTally(tally.scores.whole.between(place, place + 1), groups)
        layout = ScoreLayout((0, 1), True)
    score_type, cutoffs = header.settings.score_type, tally.settings.cutoffs(header.labels)
    threshold = None if cutoffs is None or score_type is None else float(cutoffs[place])
    settings = Settings(
        (0, 1), score_type=score_type, threshold=threshold, curves=header.settings.curves
    )
    header = replace(header, settings=settings, labels=(0, 1), layout=layout, closed=False)
    return ConfusionTally(header, cells, scores)


def _sets(summaries: Summaries, places: Ints) -> Summaries:
    sketches = summaries.sketches
    sizes = np.diff(sketches.starts)[places]
    starts = np.append(0, np.cumsum(sizes))
    bins = np.arange(starts[-1]) + np.repeat(sketches.starts[places] - starts[:-1], sizes)
    chosen = replace(
        sketches, bins=sketches.bins[bins], starts=starts, shifts=sketches.shifts[places]
    )
    parts = (summaries.sums, summaries.calibration, summaries.excess, summaries.squares)
    return Summaries(chosen, *(part[places] for part in parts))


def multilabel_since(later: MultilabelTally, earlier: MultilabelTally) -> MultilabelTally:
    """The rows of `later` that `earlier` lacks, as a new counter would have counted them."""
    sizes = replace(earlier.sizes, cells=negated(earlier.sizes.cells))
    rest = remainder(later, replace(earlier, outcomes=negated(earlier.outcomes), sizes=sizes))
    outcomes, sizes = rest.outcomes.where(rest.outcomes.rows != 0), rest.sizes
    present = outcomes.with_keys(pack(outcomes.group, outcomes.truth, 0)).sorted()
    totals = sizes.cells.group_rows(max(len(rest.header.groups), 1))
    if (outcomes.rows < 0).any() or (totals[present.group] < present.rows).any():
        raise not_earlier()
    used, kept = np.full(len(rest.header.labels), rest.header.closed), sizes.cells.rows > 0
    used[outcomes.truth] = True
    triples = sizes.cells.with_keys(sizes.triples[sizes.places]).where(kept)
    sizes = JointCells.collect(sizes.cells.group[kept], triples)
    return trimmed(replace(rest, outcomes=outcomes, sizes=sizes), used)
