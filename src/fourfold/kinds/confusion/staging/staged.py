"""What staging hands to a commit. It loads no kernel, since a merged tally takes this form too."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Protocol

from fourfold.counting.validator import LabelValidator
from fourfold.errors import FourfoldError, shown
from fourfold.inputs.labels import GroupKey, Label
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.tally.cells import Ints
from fourfold.tally.header import NO_HINTS, Hints
from fourfold.tally.scores import ScoreTally
from fourfold.tally.settings import ScoreLayout
from fourfold.tally.sums import Floats
from fourfold.tally.vocabulary import find_misfit

if TYPE_CHECKING:
    from fourfold.counting.scoring import ScoredRows


class CountedRows(Protocol):
    """Some rows as entries, each of which is a cell and its amounts."""

    labels: Mapping[Label | None, int]
    keys: dict[GroupKey, int]
    skipped: dict[str, int]
    booleans: bool
    scored: "ScoredRows | ScoreTally | None"

    @property
    def amounts(self) -> tuple[Ints, Floats | None]:
        """Each entry's rows and weight."""

    def cells(self, labels: Ints, groups: Ints | None) -> tuple[Ints | None, list[Ints]]:
        """Each entry's group and labels, given a code for each key and label, and then a -1."""

    def label_fault(self, label: Label, problem: str) -> FourfoldError:
        """The error for one of the labels, given the rest of a sentence."""


@dataclass(frozen=True)
class StagedSlices:
    """A batch that is counted, and can be committed to any accumulator with the same settings."""

    slices: Sequence[CountedRows]
    by: tuple[str, ...] = ()
    layout: ScoreLayout | None = None
    predicted: bool = True
    hints: Hints = NO_HINTS
    from_kernels: bool = True

    @classmethod
    def of(cls, tally: ConfusionTally) -> "StagedSlices":
        header = tally.header
        slices = [_FrozenRows(tally)]
        return cls(slices, header.by, header.layout, header.predicted, header.hints, False)

    @property
    def counted(self) -> list[CountedRows]:
        """The slices that did not skip all their rows."""
        return [each for each in self.slices if each.labels]

    def require_fit(
        self,
        new: Iterable[Label | None],
        known: Collection[Label | None],
        validator: LabelValidator,
        layout: ScoreLayout | None,
    ) -> None:
        """Refuse a new label that cannot join the known ones, at the first row that has it."""
        untyped = validator.text_rules is not None
        if misfit := find_misfit(new, known, validator.settings, layout, untyped):
            raise next(x for x in self.slices if misfit[0] in x.labels).label_fault(*misfit)


class _FrozenRows(CountedRows):
    def __init__(self, tally: ConfusionTally) -> None:
        header, self._cells = tally.header, tally.cells
        self.labels = dict(zip(header.labels, count()))
        self.keys = dict(zip(header.groups, count()))
        self.skipped = dict(header.skipped)
        self.booleans, self.scored = header.booleans, tally.scores

    @property
    def amounts(self) -> tuple[Ints, Floats | None]:
        return self._cells.rows, self._cells.weights

    def cells(self, labels: Ints, groups: Ints | None) -> tuple[Ints | None, list[Ints]]:
        cells = self._cells
        codes = [labels[cells.truth], labels[cells.pred]]
        return None if groups is None else groups[cells.group], codes

    def label_fault(self, label: Label, problem: str) -> FourfoldError:
        return FourfoldError(f"One of the labels is {shown(label)}, {problem}")
