"""The accumulator for two models' predictions on the same rows."""

from dataclasses import replace

import numpy as np

from fourfold.counting.backlog import BacklogAccumulator
from fourfold.counting.validator import LabelValidator
from fourfold.inputs.columns import GivenColumns
from fourfold.kinds.confusion.staging.staged import CountedRows
from fourfold.kinds.paired.tally import PairedTally
from fourfold.tally.cells import Cells, pack
from fourfold.tally.header import Header
from fourfold.tally.joint_cells import JointCells
from fourfold.tally.merge import merge
from fourfold.tally.vocabulary import as_booleans


class PairedAccumulator(BacklogAccumulator[PairedTally, PairedTally]):
    def empty(self, header: Header) -> PairedTally:
        return PairedTally(header)

    def stage(self, columns: GivenColumns) -> PairedTally:
        # This loads Numba, which merging and reading counts do without.
        from fourfold.kinds.confusion.staging.stage import stage_slices
        from fourfold.kinds.paired.scoring import ScoresOfSlices

        blank, seen = self.blank, self.seen
        validator = LabelValidator(blank.settings, self.limits, self.text_rules)
        scores = ScoresOfSlices(blank.settings, self.limits)
        columns = columns.grouped_like(seen.by)
        staged = stage_slices(columns, validator, self.threads, seen.layout, scores.visit)
        if blank.settings.labels is None:
            labels = [label for each in staged.slices for label in each.labels]
            staged.require_fit(labels, seen.labels[:2], validator, staged.layout)
        header = replace(blank, by=staged.by, hints=staged.hints)
        if staged.counted:
            header = replace(header, layout=staged.layout, predicted=staged.predicted)
        parts = [replace(_tally_of(each, header), scores=scores.of(each)) for each in staged.slices]
        return parts[0] if len(parts) == 1 else merge([PairedTally(blank), *parts])


def _tally_of(counted: CountedRows, blank: Header) -> PairedTally:
    """With labels and groups in their order of arrival."""
    labels = as_booleans(list(counted.labels), blank.settings, counted.booleans)
    header = replace(
        blank, labels=tuple(labels), groups=tuple(counted.keys), skipped=counted.skipped
    )
    groups = np.append(np.arange(len(counted.keys)), -1) if blank.by else None
    group, (truth, a, b) = counted.cells(np.append(np.arange(len(labels)), -1), groups)
    cells = Cells(pack(b, truth, a), *counted.amounts)
    return PairedTally(header, JointCells.collect(group, cells))
