"""One label a row, from files and frames."""

from typing import Any

import numpy as np

from fourfold.core.roles import ColumnRoles
from fourfold.counting.accumulator import Accumulator
from fourfold.errors import listed, option, shown, warn
from fourfold.inputs.label_cells import lists_warning
from fourfold.inputs.lookalikes import lookalike_warning
from fourfold.io.rows import ColumnBatch
from fourfold.io.sequences import one_row_an_item
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.slips import likely_slips
from fourfold.kinds.confusion.tally import ConfusionTally


class ConfusionRoles(ColumnRoles[ConfusionTally]):
    def takes_repeats(self, accumulator: Accumulator[ConfusionTally, Any]) -> bool:
        return not (accumulator.settings.flatten or self.plan.names("cluster"))

    def count(self, accumulator: Accumulator[ConfusionTally, Any], batch: ColumnBatch) -> None:
        if accumulator.settings.flatten:
            batch = one_row_an_item(self.plan, batch)
        with self.plan.placing_faults(batch):
            super().count(accumulator, batch)

    def tell_choices(self) -> None:
        plan = self.plan
        both = set(plan.names("truth")) & set(plan.names("pred"))
        if both and plan.request.truth_file is None:
            warn(f"The column {shown(both.pop())} is both the truth and the predictions.")

    def warn_of_slips(self, whole: ConfusionTally) -> None:
        scored, positive = self.plan.names("scores"), whole.header.settings.positive
        others = set(whole.header.labels) - {positive}
        if len(scored) == 1 and isinstance(positive, str) and scored[0] in others:
            warn(
                f"The scores are in the column {shown(scored[0])}, but are taken as those of the "
                f"positive class {shown(positive)}. Check {option('scores')} and "
                f"{option('positive')}."
            )
        warn_of_labels(whole)


def warn_of_labels(whole: ConfusionTally) -> None:
    reader = ConfusionReader(whole)
    for slip in likely_slips(reader):
        warn(slip)
    resolved = reader.tally
    labels, settings, cells = resolved.header.labels, resolved.header.settings, resolved.cells
    truths, predictions = np.unique(cells.truth), np.unique(cells.pred)
    if len(truths) and not len(np.intersect1d(truths, predictions, assume_unique=True)):
        warn(
            f"The truth ({listed([labels[at] for at in truths], 5)}) and the predictions "
            f"({listed([labels[at] for at in predictions], 5)}) share no label, so every row is "
            "a miss. Check that both columns name the classes in the same way."
        )
    if settings.positive is not None:
        occurring = [labels[at] for at in np.union1d(truths, predictions)]
        if occurring and settings.positive not in occurring:
            warn(
                f"The positive class {shown(settings.positive)} never occurs. The labels are "
                f"{listed(occurring, 5)}. Check {option('positive')}."
            )
    texts = [label for label in labels if isinstance(label, str) and settings.labels is None]
    if message := lists_warning(texts, settings.flatten):
        warn(message)
    elif whole.header.untyped:
        remedy = f"correct the file, or skip such truths with {option('ignore')}"
        if message := lookalike_warning(texts, remedy):
            warn(message)


ROLES = ConfusionRoles
