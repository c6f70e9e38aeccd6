"""The labels of a table, and how a name or an argument picks one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fourfold.errors import FourfoldError, listed, option, shown
from fourfold.inputs.labels import Label, checked_label
from fourfold.inputs.spelling import parse_flag, parse_label
from fourfold.tally.naming import label_key
from fourfold.tally.settings import Settings

ABSENT = -1
"""The position of a label that has no row and no place among the labels."""


class UnknownLabelError(FourfoldError):
    """A label that is neither declared nor seen so far."""


@dataclass(frozen=True, eq=False)
class Classes:
    """After the classes may come two labels that are only ever predicted: ignored, and invalid."""

    labels: tuple[Label | None, ...]
    positive: Label | None = None
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def _positions(self) -> dict[Label | None, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @cached_property
    def _by_name(self) -> dict[Label | None, int]:
        named = enumerate(self.labels[: self.size] if self.settings.names else ())
        return {self.settings.name_of(label): position for position, label in named}

    @property
    def invalid(self) -> int | None:
        """The position of invalid predictions, if there are any."""
        return (
            len(self.labels) - 1 if self.settings.misses and self.labels[-1:] == (None,) else None
        )

    @property
    def ignored(self) -> int | None:
        """The position of the ignored label, which is there only if it was predicted."""
        at, ignore = len(self.labels) - 1 - (self.invalid is not None), self.settings.ignore
        return at if ignore is not None and at >= 0 and self.labels[at] == ignore else None

    @property
    def size(self) -> int:
        """The number of classes."""
        return len(self.labels) - (self.ignored is not None) - (self.invalid is not None)

    @cached_property
    def averaged(self) -> NDArray[np.bool_] | None:
        """Which labels averages cover. None where that is all of them."""
        covered = np.arange(len(self.labels)) < self.size
        if excluded := set(self.settings.exclude):
            covered &= np.array(
                [x is None or label_key(x) not in excluded for x in self.labels], bool
            )
        return None if covered.all() else covered

    def is_averaged(self, label: Label | None) -> bool:
        if label is None or label == self.settings.ignore:
            return False
        return label_key(label) not in self.settings.exclude if self.settings.exclude else True

    def handles(self, labels: Sequence[Label | None] | None = None) -> list[Label | None]:
        """What to call labels in metrics' names: by their names, unless one is another's label."""
        labels = self.labels[: self.size] if labels is None else labels
        if not self.settings.names:
            return list(labels)
        pairs = ((label, self.settings.name_of(label)) for label in labels)
        return [
            name if self.find(name) in (None, self._positions.get(x)) else x for x, name in pairs
        ]

    def find(self, label: object) -> int | None:
        """The position of a label, of the one that a text spells, or of the one so named."""
        label = checked_label(label)
        for meaning in (label, parse_label(label)):
            if meaning in self._positions:
                return self._positions[meaning]
        if label in self._by_name:
            return self._by_name[label]
        if self.labels[:2] == (False, True) and isinstance(self.labels[0], bool):
            label = parse_flag(label)
            if isinstance(label, bool):
                return int(label)
        names = self.settings.names
        is_known = self.positive in (label, parse_label(label))
        return ABSENT if is_known or label in names.values() or label_key(label) in names else None

    def position(self, label: object) -> int:
        """As `find`, but an unknown label is an error, unless there are no labels at all."""
        position = self.find(label)
        if position is None and self.labels:
            advice = (
                f"To ask about a label that has not occurred, declare it with {option('labels')}."
            )
            if label == "*":
                advice = "[*] stands for every class only where several metrics can be given."
            known = f"The labels are {listed(self.handles())}."
            raise UnknownLabelError(f"There is no label {shown(label)}. {known} {advice}")
        return ABSENT if position is None else position
