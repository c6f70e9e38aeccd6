"""All that is counted of rows with any number of labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, cast

from fourfold.kinds.multilabel.settings import MultilabelSettings, checked_multilabel_settings
from fourfold.storage.container import State
from fourfold.tally.cells import NO_CELLS, Cells, pack
from fourfold.tally.header import Header
from fourfold.tally.joint_cells import JointCells
from fourfold.tally.merge import merge
from fourfold.tally.protocol import Aligned, Tally
from fourfold.tally.scores import ScoreTally, SketchMerge
from fourfold.tally.state import (
    cells_from_state,
    cells_to_state,
    codes_from_state,
    header_from_state,
    header_to_state,
)

EXTRA, MISSED, HIT = 1, 2, 3
"""What became of a label in a row: twice its truth, plus its prediction."""
INVALID_BIT = 1 << 20
"""Among a row's hits, it marks a prediction that was missing or had an undeclared label."""
RANKING_METRICS = ("coverage_error", "ranking_loss", "label_ranking_average_precision")


@dataclass(frozen=True, eq=False)
class MultilabelTally(Tally):
    KIND, ONE_LABEL_A_ROW = "multilabel", False

    header: Header
    outcomes: Cells = NO_CELLS
    """Rows by group, label and outcome. A label's true negatives are the rest."""
    sizes: JointCells = field(default_factory=JointCells)
    """Rows by group, and by their numbers of hits, extra labels and missed labels. That is all
    that an average over rows needs."""
    ranking: Cells = NO_CELLS
    """By group and place in RANKING_METRICS. The weights are the sums of the rows' values."""
    scores: ScoreTally | None = None

    @property
    def settings(self) -> MultilabelSettings:
        return cast("MultilabelSettings", self.header.settings)

    @property
    def row_cells(self) -> Cells:
        return self.sizes.cells

    @property
    def cell_count(self) -> int:
        return len(self.outcomes.keys) + len(self.row_cells.keys)

    @classmethod
    def merged(cls, parts: Sequence[Aligned[Self]], header: Header, bins: SketchMerge) -> Self:
        scores = None
        if scored := [(x.tally.scores, x.groups) for x in parts if x.tally.scores is not None]:
            scores = ScoreTally.merged(scored, len(header.groups), header.score_limits, bins)
        return cls(
            header,
            Cells.merged([_recoded_outcomes(part) for part in parts]),
            JointCells.merged([part.tally.sizes.recoded(None, part.groups) for part in parts]),
            Cells.merged([part.tally.ranking.recoded(groups=part.groups) for part in parts]),
            scores,
        )

    def of_groups(self, start: int, stop: int, header: Header) -> Self:
        return type(self)(
            header,
            self.outcomes.of_groups(start, stop),
            self.sizes.of_groups(start, stop),
            self.ranking.of_groups(start, stop),
            self.scores and self.scores.of_groups(start, stop, header),
        )

    def same_as(self, other: Self) -> bool:
        ours, theirs = self.scores, other.scores
        return (
            self.outcomes.same_as(other.outcomes)
            and self.sizes.same_as(other.sizes)
            and self.ranking.same_as(other.ranking)
            and (ours.same_as(theirs) if ours and theirs else ours is theirs)
        )

    def to_state(self) -> State:
        outcomes, (hits, extra, missed) = self.outcomes, self.sizes.codes
        scores = self.scores.to_state() if self.scores else {}
        return header_to_state(self.header) | {
            "closed": self.header.closed,
            "outcomes": cells_to_state(outcomes, label=outcomes.truth, outcome=outcomes.pred),
            "kinds": cells_to_state(self.sizes.cells, hits=hits, extra=extra, missed=missed),
            "ranking": cells_to_state(self.ranking, metric=self.ranking.truth),
            "scores": scores.get("whole"),
            "group_scores": scores.get("groups"),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        header = header_from_state(state, checked_multilabel_settings)
        width, depth = len(header.labels), max(len(header.groups), 1)
        outcomes, sizes, ranking = state["outcomes"], state["kinds"], state["ranking"]
        outcome_codes = codes_from_state(outcomes, group=depth, label=width, outcome=HIT + 1)
        most = width + 1
        hits = most + INVALID_BIT * header.settings.misses
        group, *numbers = codes_from_state(sizes, group=depth, hits=hits, extra=most, missed=most)
        ranking_codes = codes_from_state(ranking, group=depth, metric=len(RANKING_METRICS))
        tally = cls(
            header,
            cells_from_state(outcomes, pack(*outcome_codes)).sorted(),
            JointCells.collect(group, cells_from_state(sizes, pack(*numbers))),
            cells_from_state(ranking, pack(ranking_codes[0], ranking_codes[1], 0)).sorted(),
            None if state["scores"] is None else _scores_from_state(state, header),
        )
        return merge([tally])


def _recoded_outcomes(part: Aligned[MultilabelTally]) -> Cells:
    outcomes = part.tally.outcomes
    if part.labels is not None:
        keys = pack(outcomes.group, part.labels[outcomes.truth], outcomes.pred)
        outcomes = outcomes.with_keys(keys).sorted()
    return outcomes.recoded(groups=part.groups)


def _scores_from_state(state: State, header: Header) -> ScoreTally:
    scores = ScoreTally.from_state({"whole": state["scores"], "groups": state["group_scores"]})
    for part, count in ((scores.whole, 1), (scores.groups, len(header.groups))):
        sizes = {0} if part is None else {len(part), len(part.sketches)}
        if sizes != {count * len(header.labels)}:
            raise ValueError("its scores do not fit its labels")
    return scores
