"""Any number of labels a row, from files and frames."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, cast

from fourfold.core.roles import ColumnRoles
from fourfold.counting.accumulator import Accumulator
from fourfold.errors import FourfoldError, RowError, option, warn
from fourfold.inputs.column_names import order_within, readings
from fourfold.inputs.labels import Label
from fourfold.inputs.lookalikes import lookalike_warning
from fourfold.inputs.spelling import parse_label
from fourfold.io.dataset import Dataset
from fourfold.io.derived.bands import Bands
from fourfold.io.plan import Plan
from fourfold.io.request import names_in
from fourfold.io.rows import ColumnBatch
from fourfold.io.table import ColumnType
from fourfold.kinds.multilabel.options import MultilabelOptions
from fourfold.kinds.multilabel.reader import MultilabelReader
from fourfold.kinds.multilabel.tally import MultilabelTally

_LABEL_ROLES = ("truth", "pred", "scores")


class MultilabelRoles(ColumnRoles[MultilabelTally]):
    _labels: Mapping[str, list[str]] = {}

    def choose(self, source: object) -> None:
        plan, request = self.plan, self.plan.request
        options = cast("MultilabelOptions", request.counter)
        predictions, truths = plan.open_usual(source)
        apart = predictions is not truths
        self._want("truth", truths, ColumnType.LABEL, apart)
        decides = options.score_type is not None or options.threshold is not None
        implied = request.pred is None and request.scores is None and apart and decides
        if request.pred is not None or not (implied or request.scores is not None):
            self._want("pred", predictions, ColumnType.LABEL, apart)
        if request.scores is not None or implied:
            self._want("scores", predictions, ColumnType.NUMBER, apart)
        plan.want_extras()
        self.require_one_column("weights")
        # Batches come from several threads, but one of them folds the scores of all.
        self.threads = request.threads if options.score_type else 1

    def _want(self, role: str, source: Dataset, kind: ColumnType, own_file: bool) -> None:
        request = self.plan.request
        names = getattr(request, role)
        if isinstance(names, str) and "," in names and not source.has_column(names):
            names = [name.strip() for name in names.split(",")]
        if names is None and role != "scores":
            try:
                names = self.plan.guess(role, source)
            except FourfoldError:
                if not own_file:
                    raise
        if names is None and not source.has_one_column and not source.is_empty:
            # A file of its own, with a column for each label.
            ids = [name for pair in names_in(request.on) for name in pair.split("=")]
            bands = (Bands.named(name, source.has_column) for name in names_in(request.by))
            others = {*ids, *request.extra_columns, *(x.column for x in bands if x)}
            names = [name for name in source.columns if name not in others]
        self.plan.want(role, source, names, kind)

    def settings(self) -> dict[str, object]:
        plan, rules = self.plan, self.plan.text_rules
        indicators = len(plan.names("truth")) > 1
        given = plan.request.settings(rules, plan.has_numeric_labels and not indicators)
        if isinstance(thresholds := given["threshold"], Mapping):
            labels = (parse_label(rules.spelling_of(x)) if rules else x for x in thresholds)
            given["threshold"] = dict(zip(map(str, labels), thresholds.values(), strict=True))
        return given

    def several(self, role: str, columns: dict[str, Any]) -> object:
        return dict(zip(self._labels[role], columns.values(), strict=True))

    def count(self, accumulator: Accumulator[MultilabelTally, Any], batch: ColumnBatch) -> None:
        if not self._labels:
            plan = self.plan
            names = {role: _matched_by_pattern(plan, role) for role in _LABEL_ROLES}
            self._labels = label_names(names, accumulator.settings.labels, plan.nameless_roles)
        try:
            super().count(accumulator, batch)
        except RowError as error:
            # The file's own name for the column, in place of its label.
            for role, labels in self._labels.items():
                for label, column in zip(labels, self.plan.names(role), strict=True):
                    if error.argument == f"{role}[{label!r}]":
                        raise RowError(f"{role}[{column!r}]", error.row, error.problem) from None
            raise

    def warn_of_slips(self, whole: MultilabelTally) -> None:
        reader, header = MultilabelReader(whole), whole.header
        if not header.predicted or header.closed:
            return
        counts = reader.counts
        true, predicted = counts.tp + counts.fn > 0, counts.tp + counts.fp > 0
        if true.any() and predicted.any() and not (true & predicted).any():
            warn(
                "The truth and the predictions share no label, so every label is a miss. Check "
                "that both columns name the labels in the same way, and that "
                f"{option('separator')} is right."
            )
        texts = [label for label in reader.header.labels if isinstance(label, str)]
        if header.untyped and (message := lookalike_warning(texts, "correct the file")):
            warn(message)


def label_names(
    columns: Mapping[str, list[str]],
    declared: Sequence[Label] | None,
    nameless: Set[str] = frozenset(),
) -> dict[str, list[str]]:
    """For each role, the label that each column names: for p_cat and p_dog, cat and dog."""
    found = {role: columns[role] for role in _LABEL_ROLES}
    # Positions are no labels. Such columns follow the declared labels or named ones, or are 0..K-1.
    named = [names for role, names in found.items() if role not in nameless]
    for role in nameless & found.keys():
        if (width := len(found[role])) > 1:
            model = next(x for x in (declared or (), *named, range(width)) if len(x) == width)
            found[role] = list(map(str, model))
    if declared is not None:
        return found
    for role in ("pred", "scores"):
        truth, short = found["truth"], _shortened(found[role])
        if fitted := _as_labels(found[role], truth):
            found[role] = fitted
        elif len(truth) == 1:
            found[role] = short
        elif set(short) == set(_shortened(truth)):
            found["truth"], found[role] = _shortened(truth), short
    return found


def _matched_by_pattern(plan: Plan, role: str) -> list[str]:
    names, given = plan.names(role), names_in(getattr(plan.request, role))
    if len(names) > 1 and len(given) == 1 and given[0].count("*") == 1:
        return _without(names, *given[0].split("*"))
    return names


def _as_labels(names: list[str], labels: list[str]) -> list[str] | None:
    """The labels, in the names' order, if each name is a label with the same text round it."""
    order = order_within(labels, names) if labels and names else None
    return (
        None if order is None else [label for _, label in sorted(zip(order, labels, strict=True))]
    )


def _shortened(names: list[str]) -> list[str]:
    short = list(readings(tuple(names))[-1]) if names[1:] else names
    return short if all(short) else names


def _without(names: list[str], before: str, after: str) -> list[str]:
    short = [name.removeprefix(before).removesuffix(after) for name in names]
    return short if all(short) and len(set(short)) == len(names) else names


ROLES = MultilabelRoles
