"""What a counter's settings make of a value: a label, a reason to skip its row, or a fault."""

from collections.abc import Iterable
from enum import Enum

import numpy as np

from fourfold.errors import listed, option, shown
from fourfold.inputs.arrays import Array
from fourfold.inputs.columns import Column
from fourfold.inputs.labels import GroupKey, KeyPart, Label, NotALabel, TooMany, as_key, as_label
from fourfold.inputs.row_rules import miss_advice, missing_problem
from fourfold.inputs.spelling import TextLabelRules, parse_flag, parse_label
from fourfold.limits import ID_HINT, Limits, check_limit
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.vocabulary import ignore_advice


class Skip(Enum):
    IGNORED = "ignored"
    MISSING = "missing"


class MissingScore:
    """Stands in for the prediction of a row that has a NaN among its scores."""


class InvalidLabel(NotALabel):
    """It is missing, or not among the declared labels."""


class LabelValidator:
    """One that is `lenient` leaves it to its caller whether a missing value is a fault."""

    def __init__(
        self,
        settings: Settings,
        limits: Limits,
        text_rules: TextLabelRules | None,
        lenient: bool = False,
    ) -> None:
        self.settings, self.limits, self.text_rules = settings, limits, text_rules
        self._skips_missing = lenient or settings.missing == "skip"
        labels = settings.labels
        self._declared = None if labels is None else frozenset(labels)
        self._text = labels is not None and isinstance(labels[0], str)

    def all_plain(self, values: list[object]) -> bool:
        """Whether every value is a label just as it stands, which spares checking each."""
        return (
            self.text_rules is None
            and set(map(type, values)) <= {int, str, bool}
            and self.settings.ignore not in values
            and (self._declared is None or self._declared.issuperset(values))
        )

    @property
    def takes_any_number(self) -> bool:
        return self.text_rules is None and self._declared is None

    def are_keys(self, values: Iterable[object]) -> bool:
        """Whether every value is a group key just as it stands."""
        return self.text_rules is None and set(map(type, values)) <= {int, str, bool}

    def truth(self, value: object, layout: ScoreLayout | None) -> Label | Skip:
        label = self.pred(value, layout)
        ignore = self.settings.ignore
        return Skip.IGNORED if label == self.as_counted(ignore) else label

    def pred(self, value: object, layout: ScoreLayout | None) -> Label | Skip:
        if value is TooMany:
            check_limit(
                self.limits, "labels", self.limits.labels + 1, "or more distinct labels", ID_HINT
            )
        if value is MissingScore:
            return self._missing("is NaN or missing")
        label = as_label(value) if self.text_rules is None else self._read(value, layout)
        if label is None:
            if self.text_rules is not None and as_key(value):
                return self._missing(f"is {shown(as_key(value))}, which stands for a missing value")
            return self._missing("is missing")
        declared = self._declared
        if declared is not None and label not in declared and label != self.settings.ignore:
            advice = f"Fix the value, or leave out {option('labels')} to count whatever appears."
            raise InvalidLabel(
                f"is {shown(label)}, which is not among the declared labels "
                f"{listed(self.settings.labels or ())}. {ignore_advice(label, advice)}"
            )
        return label

    def prediction(self, value: object, layout: ScoreLayout | None) -> Label | Skip | None:
        """As `pred`, but None for one that is invalid and counts as a miss."""
        settings, declared = self.settings, self._declared
        try:
            label = self.pred(value, layout)
        except NotALabel as fault:
            is_invalid = isinstance(fault, InvalidLabel) or declared is not None
            if value is MissingScore or not is_invalid:
                raise
            if settings.misses:
                return None
            advice = f" {miss_advice()}" if isinstance(fault, InvalidLabel) else ""
            raise NotALabel(f"{fault}{advice}") from None
        is_stray = declared is not None and label not in declared
        is_invalid = value is not MissingScore and (is_stray or label is Skip.MISSING)
        return None if settings.misses and is_invalid else label

    def key(self, value: object) -> KeyPart:
        if value is TooMany:
            check_limit(self.limits, "groups", self.limits.groups + 1, "or more groups", ID_HINT)
        return as_key(value) if self.text_rules is None else self.text_rules.group(as_key(value))

    def groups(
        self, columns: Iterable[Column], start: int, stop: int, kept: Array | None
    ) -> tuple[Array | None, tuple[GroupKey, ...]]:
        """The code of each row that is kept, and the keys that those stand for."""
        from fourfold.inputs.label_sets import distinct

        groups: Array | None = None
        keys: list[GroupKey] = [()]
        for column in columns:
            codes, values = distinct(column.slice(start, stop))
            codes = codes if kept is None else codes[kept]
            if groups is not None:
                codes = groups.astype(np.int64) * len(values) + codes
            groups, pairs = distinct(codes)
            parts = []
            for code, pair in enumerate(pairs):
                earlier, own = divmod(pair, len(values))
                try:
                    parts.append((*keys[earlier], self.key(values[own])))
                except NotALabel as fault:
                    row = int(np.argmax(groups == code))
                    row = row if kept is None else int(kept.nonzero()[0][row])
                    raise column.fault(start + row, str(fault)) from None
            keys = parts
        return groups, () if groups is None else tuple(keys)

    def as_counted(self, label: Label | None) -> Label | None:
        """A label that was named in the settings, in the form in which cells are counted."""
        untyped = self.text_rules is not None and self._declared is None
        return str(label) if untyped and label is not None else label

    def _read(self, value: object, layout: ScoreLayout | None) -> Label | None:
        assert self.text_rules is not None
        value = as_key(value) if isinstance(value, bytes | str) else as_label(value)
        if (text := self.text_rules.clean(value)) is None or self._text:
            return text
        classes = self._declared or (layout.classes if layout else ())
        if text in ("t", "f") and len(classes) == 2 and {*classes} <= {0, 1, None}:
            text = str(parse_flag(text)).lower()
        meaning = parse_label(text)
        if self._declared is not None:
            return meaning
        # Every spelling of a named label is that label.
        single = layout is not None and layout.single
        for named in (self.settings.ignore, self.settings.positive if single else None):
            if named == meaning:
                return str(named)
        return text

    def _missing(self, problem: str) -> Skip:
        if not self._skips_missing:
            raise InvalidLabel(missing_problem(problem))
        return Skip.MISSING
