"""Of one batch, the most confident rows of each cell."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.core.roles import ColumnRoles
from fourfold.counting.validator import LabelValidator
from fourfold.errors import FourfoldError, option
from fourfold.inputs.labels import GroupKey
from fourfold.inputs.scores import Scores, rows_of
from fourfold.io.plan import Plan
from fourfold.io.row_labels import only_column, row_labels
from fourfold.io.rows import ColumnBatch
from fourfold.io.table import Array
from fourfold.io.types import arrow_numbers, takeable, without_dictionary
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.staging.layout import score_layout
from fourfold.kinds.confusion.staging.predicting import decide
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.metrics.classes import Classes
from fourfold.present.mistakes import Row
from fourfold.tally.cells import Ints, pack
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.sums import Floats


class Candidates(NamedTuple):
    truth: Ints
    truth_labels: Sequence[object]
    pred: Ints
    pred_labels: Sequence[object] | None
    """None where `pred` holds positions among the scored classes."""
    group: Ints
    group_keys: Sequence[GroupKey]
    columns: list[Array]
    """The fields of a `Row`, which end with the columns to show."""

    def cells(self, reader: ConfusionReader, group_code: Callable[[GroupKey], int]) -> Ints:
        """The key of each row's cell in the whole, which is negative for a row that has none."""
        layout, classes = reader.header.layout, reader.classes
        preds = self.pred_labels or list(layout.classes if layout else ())
        places = _places(preds, classes)
        places[places < 0] = -1 if classes.invalid is None else classes.invalid
        group = np.array([group_code(key) for key in self.group_keys], np.int64)[self.group]
        return pack(group, _places(self.truth_labels, classes)[self.truth], places[self.pred])

    def rows(self, chosen: Ints) -> list[Row]:
        each = zip(*(column.take(chosen).to_pylist() for column in self.columns), strict=True)
        return [Row(file, number, sure, score, rest) for file, number, sure, score, *rest in each]


def _places(labels: Sequence[object], classes: Classes) -> Ints:
    # A cell that holds a label's name is not that label.
    classes = Classes(classes.labels)
    found = (classes.find(x) if isinstance(x, int | str) else None for x in labels)
    return np.array([-1 if place is None else place for place in found], np.int64)


def candidates(
    roles: ColumnRoles[ConfusionTally],
    batch: ColumnBatch,
    settings: Settings,
    most: int,
    hits: bool,
    earlier: ScoreLayout | None,
) -> Candidates | None:
    """The batch must have been counted, so that it is known to be sound. None if it has none."""
    plan = roles.plan
    truth, truth_labels = row_labels(only_column(plan, batch, "truth"), plan.text_rules)
    pred, pred_labels = None, None
    if plan.names("pred"):
        pred, pred_labels = row_labels(only_column(plan, batch, "pred"), plan.text_rules)
    confidence = score = np.zeros(len(batch))
    if plan.names("scores"):
        scores = Scores(roles.columns(batch).scores, (len(batch),), settings.class_axis)
        counted = (truth_labels[code] for code in truth)
        truths = (x for x in counted if x is not None and x != settings.ignore)
        validator = LabelValidator(settings, plan.request.limits, plan.text_rules)
        layout = score_layout(scores, validator, truths, earlier)
        if layout is None:
            return None
        if pred is None and layout.single and settings.cutoff is None:
            raise FourfoldError(
                f"Raw scores alone make no mistakes. Set {option('threshold')}, or name the "
                f"predictions with {option('pred')}."
            )
        table = rows_of(*scores.block(0, len(batch)), len(batch))
        if pred is None or pred_labels is None:
            codes, _ = decide(table[:, :, None], 0, len(table), settings.cutoff)
            # A row with a NaN has no class. It is dropped below, so any may stand in.
            pred = called = codes.astype(np.int64) % len(layout.classes)
        else:
            called = _places(pred_labels, Classes(layout.classes))[pred]
        confidence, score = _sureness(table, called, layout, settings)
    assert pred is not None
    kept = ~np.isnan(confidence)
    if pred_labels is not None and not hits:
        places = {label: code for code, label in enumerate(truth_labels)}
        kept &= np.array([places.get(label, -1) for label in pred_labels])[pred] != truth
    group, keys = _row_groups(plan, batch)
    chosen = _best(batch, np.flatnonzero(kept), pack(group, truth, pred), confidence, most)
    columns = [
        batch.columns["file"],
        batch.columns["row"],
        *map(arrow_numbers, (confidence, score)),
    ]
    columns += plan.columns(batch, "show").values()
    # Without a dictionary, the chosen rows do not hold on to the others' text.
    columns = [without_dictionary(takeable(column).take(chosen)) for column in columns]
    return Candidates(
        truth[chosen], truth_labels, pred[chosen], pred_labels, group[chosen], keys, columns
    )


def _row_groups(plan: Plan, batch: ColumnBatch) -> tuple[Ints, list[GroupKey]]:
    """Each row's code, and each code's key. Without `by`, the one key is empty."""
    group, keys = np.zeros(len(batch), np.int64), list[GroupKey]([()])
    for column in plan.columns(batch, "by").values():
        codes, parts = row_labels(column, plan.text_rules)
        pairs, group = np.unique(group * len(parts) + codes, return_inverse=True)
        keys = [(*keys[x // len(parts)], parts[x % len(parts)]) for x in pairs.tolist()]
    return group, keys


def _sureness(
    table: NDArray[np.floating], called: Ints, layout: ScoreLayout, settings: Settings
) -> tuple[Floats, Floats]:
    """What rows are ranked by, which is NaN for a missing score, and the score that is shown."""
    if layout.single:
        score = table[:, 0].astype(np.float64)
        return np.where(called == 1, score, -score), score
    rows = np.arange(len(table))
    confidence = score = np.where(called < 0, -np.inf, table[rows, called].astype(np.float64))
    if settings.score_type == "logit":
        others = table.astype(np.float64)
        others[rows, called] = -np.inf
        # Log odds keep apart the rows whose probabilities all round to 1.
        with np.errstate(all="ignore"):
            confidence = np.nan_to_num(score - np.logaddexp.reduce(others, axis=1))
            score = 1 / (1 + np.exp(-confidence))
    return np.where(np.isnan(table).any(axis=1), np.nan, confidence), score


def _best(batch: ColumnBatch, rows: Ints, cells: Ints, confidence: Floats, most: int) -> Ints:
    """The first `most` of each cell, in the order of `Row.order`."""
    files, names = row_labels(batch.columns["file"], None)
    file_ranks = np.argsort(np.argsort(np.array(names[:-1], object)))
    numbers = np.asarray(batch.columns["row"])
    keys = (numbers[rows], file_ranks[files[rows]], -confidence[rows], cells[rows])
    rows = rows[np.lexsort(keys)]
    return rows[np.arange(len(rows)) - np.searchsorted(cells[rows], cells[rows]) < most]
