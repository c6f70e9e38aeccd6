"""Events as numbers alone, so that they can wait in arrays and be saved."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from fourfold.errors import FourfoldError, option_name
from fourfold.inputs.arrays import Array
from fourfold.inputs.arrow import ColumnSlice
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.labels import GroupKey, Label
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.storage.container import State
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.state import layout_from_state, layout_to_state

if TYPE_CHECKING:
    from fourfold.kinds.confusion.staging.staged import StagedSlices

PREDICTION, LABEL, NO_ID = 1, 2, 4
"""The bits of an event's kind, as `kernels.join` reads them."""
MISSING = 0
"""The code of a missing label."""
_FEW_VALUES = 256

Interned = TypeVar("Interned", Label | None, GroupKey)


@dataclass
class CodedEvents:
    """Predictions and labels in order of arrival. What an event's kind lacks is left as 0."""

    kinds: Array
    keys: Array
    times: Array
    truths: Array
    codes: Array
    """The prediction and the group. One that scores gave is its place in their layout, plus 1."""
    numbers: Array
    """The weight, where there is one, and then the scores."""

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: slice | Array) -> "CodedEvents":
        return CodedEvents(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def joined(parts: "Sequence[CodedEvents]") -> "CodedEvents":
        """Those that are all labels may have no column of numbers."""
        width = max(part.numbers.shape[1] for part in parts)
        parts = [
            x if x.numbers.shape[1] else replace(x, numbers=np.zeros((len(x), width)))
            for x in parts
        ]
        return CodedEvents(
            *map(np.concatenate, zip(*(vars(x).values() for x in parts), strict=True))
        )

    def to_state(self) -> State:
        """Of one event."""
        flat = {"kinds": self.kinds, "keys": self.keys[0], "times": self.times}
        return flat | {"truths": self.truths, "codes": self.codes[0], "numbers": self.numbers[0]}

    @classmethod
    def from_state(cls, state: State) -> "CodedEvents":
        keys, codes, numbers = state["keys"][None], state["codes"][None], state["numbers"][None]
        return cls(state["kinds"], keys, state["times"], state["truths"], codes, numbers)


@dataclass(frozen=True)
class PredictionShape:
    """What comes with every prediction."""

    has_pred: bool
    weighted: bool
    by: tuple[str, ...]
    layout: ScoreLayout | None

    def require_same(self, other: "PredictionShape") -> None:
        names = {"has_pred": "pred", "weighted": "weights", "by": "by", "layout": "scores"}
        for attribute, name in names.items():
            if getattr(self, attribute) != getattr(other, attribute):
                raise FourfoldError(
                    f"These predictions differ from the earlier ones in {option_name(name)}. "
                    "Give every prediction the same columns."
                )


class Interner(Generic[Interned]):
    """Values, numbered in order of arrival."""

    def __init__(self, values: list[Interned]) -> None:
        self.values: list[Interned] = values
        # True and 1 are one label, but a snapshot shows whichever came.
        self._codes: dict[object, int] = {(type(x), x): code for code, x in enumerate(values)}
        self._dictionaries: dict[int, ColumnSlice] = {}

    def code(self, value: Interned, check: Callable[[Interned], None] | None = None) -> int:
        """A value's code. `check` may refuse one that is new."""
        if (code := self._codes.get((type(value), value))) is None:
            if check:
                check(value)
            code = self._codes[type(value), value] = len(self.values)
            self.values.append(value)
            self._dictionaries.clear()
        return code

    def keep_first(self, count: int) -> None:
        for value in self.values[count:]:
            del self._codes[type(value), value]
            self._dictionaries.clear()
        del self.values[count:]

    def column(self, codes: Array, part: int = 0) -> ColumnSlice:
        """The values for these codes, or one part of each key, as a counter takes them."""
        import pyarrow as pa

        if len(self.values) > max(len(codes), _FEW_VALUES):
            # A few rows must not pay for every value that there is.
            used, codes = np.unique(codes, return_inverse=True)
            dictionary = _dictionary([self.values[code] for code in used.tolist()], part)
        else:
            if part not in self._dictionaries:
                self._dictionaries[part] = _dictionary(self.values, part)
            dictionary = self._dictionaries[part]
        if isinstance(dictionary, np.ndarray):
            return dictionary[codes]
        indices = pa.array(np.ascontiguousarray(codes))
        return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


def _dictionary(interned: Sequence[object], part: int) -> ColumnSlice:
    import pyarrow as pa

    values = [x[part] if isinstance(x, tuple) else x for x in interned]
    if len(set(map(type, values)) - {type(None)}) == 1:
        with suppress(OverflowError, UnicodeError):
            return pa.array(values)
    return np.fromiter(values, object, len(values))


class Codebook:
    """What the codes of events stand for."""

    def __init__(self) -> None:
        self.labels, self.groups = Interner[Label | None]([None]), Interner[GroupKey]([])
        self.shape: PredictionShape | None = None

    @contextmanager
    def unchanged_on_failure(self) -> Iterator[None]:
        labels, groups, shape = len(self.labels.values), len(self.groups.values), self.shape
        try:
            yield
        except FourfoldError:
            self.labels.keep_first(labels)
            self.groups.keep_first(groups)
            self.shape = shape
            raise

    def predicted(self, code: int, accumulator: ConfusionAccumulator) -> Label | None:
        """The label for a prediction's code, as the accumulator would count it."""
        assert self.shape is not None
        if self.shape.has_pred or self.shape.layout is None:
            return self.labels.values[code]
        label = self.shape.layout.classes[code - 1]
        untyped = accumulator.text_rules is not None and accumulator.settings.labels is None
        return str(label) if untyped and label is not None else label

    def codes_for(self, other: "Codebook") -> Array:
        """Our code for each of another's labels."""
        return np.array([self.labels.code(label) for label in other.labels.values], np.int32)

    def adopt(self, events: CodedEvents, other: "Codebook") -> None:
        """Recode events of another stream, in place."""
        if self.shape and other.shape:
            self.shape.require_same(other.shape)
        self.shape, labels = self.shape or other.shape, self.codes_for(other)
        events.truths[:] = np.where(
            events.truths < 0, events.truths, labels.take(events.truths, mode="clip")
        )
        if other.shape and other.shape.has_pred:
            events.codes[:, 0] = labels.take(events.codes[:, 0], mode="clip")
        if groups := [self.groups.code(key) for key in other.groups.values]:
            is_known = events.codes[:, 1] >= 0
            events.codes[is_known, 1] = np.take(groups, events.codes[is_known, 1], mode="clip")

    def stage(
        self, accumulator: ConfusionAccumulator, truths: Array, codes: Array, numbers: Array
    ) -> "StagedSlices":
        return accumulator.stage(self.columns(accumulator.settings, truths, codes, numbers))

    def columns(
        self, settings: Settings, truths: Array, codes: Array, numbers: Array
    ) -> GivenColumns:
        shape = self.shape
        assert shape is not None
        scores: Array | dict[str, Array] | None = None
        if (layout := shape.layout) is not None:
            scores = numbers[:, int(shape.weighted) :]
            if layout.single:
                scores = scores[:, 0]
            elif settings.labels is None and layout.classes != tuple(range(scores.shape[1])):
                scores = dict(zip(map(str, layout.classes), scores.T, strict=True))
            elif settings.class_axis in (0, -2):
                scores = scores.T
        by = {name: self.groups.column(codes[:, 1], part) for part, name in enumerate(shape.by)}
        truth, weights = self.labels.column(truths), numbers[:, 0] if shape.weighted else None
        pred = self.labels.column(codes[:, 0]) if shape.has_pred else None
        return GivenColumns(truth, pred, scores, weights, by or None)

    def to_state(self) -> State:
        saved = None
        if shape := self.shape:
            saved = {"has_pred": shape.has_pred, "weighted": shape.weighted, "by": list(shape.by)}
            saved["layout"] = layout_to_state(shape.layout)
        groups = [list(key) for key in self.groups.values]
        return {"labels": list(self.labels.values), "groups": groups, "shape": saved}

    def restore(self, state: State) -> None:
        self.labels = Interner(list(state["labels"]))
        self.groups = Interner([tuple(key) for key in state["groups"]])
        if shape := state["shape"]:
            by, layout = tuple(shape["by"]), layout_from_state(shape["layout"])
            self.shape = PredictionShape(shape["has_pred"], shape["weighted"], by, layout)
