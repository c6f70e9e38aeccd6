"""Warnings, each given once, of what is legal in a stream and is most likely a mistake."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from fourfold.core.snapshot import reader_of
from fourfold.errors import listed, shown
from fourfold.inputs.label_cells import lists_warning
from fourfold.inputs.labels import Label
from fourfold.inputs.lookalikes import lookalike_warning
from fourfold.inputs.spelling import parse_label
from fourfold.io.table import Array
from fourfold.kinds.confusion.slips import likely_slips
from fourfold.kinds.confusion.snapshot import Snapshot

_ENOUGH_EVENTS = 100


class AbsentFields:
    """JSON has no header, so a misspelt field looks like one that every event leaves out."""

    def __init__(self, roles: dict[str, str]) -> None:
        self._unseen, self._events = dict(roles), 0

    def note(self, columns: dict[str, Array], sound_events: int) -> None:
        self._events += sound_events
        for name in list(self._unseen):
            if columns[name].null_count < len(columns[name]):
                del self._unseen[name]

    def forget(self) -> None:
        self._unseen.clear()

    def warnings(self, ended: bool, labels_overdue: bool) -> Iterator[str]:
        if self._events < (1 if ended else _ENOUGH_EVENTS):
            return
        for name, role in list(self._unseen.items()):
            if role != "truth" or ended or labels_overdue:
                del self._unseen[name]
                yield (
                    f"No event so far has a value for {shown(name)}, which --{role} names. Check "
                    "its spelling. A nested field is named with dots, as in outer.inner."
                )


class LookalikeLabels:
    def __init__(self) -> None:
        self._labels, self._events, self._told = 0, 0, False

    def warnings(self, labels: Collection[Label | None], events: int, ended: bool) -> Iterator[str]:
        # Each look reads every label, so it waits for as many events: the cost stays linear.
        is_due = ended or events - self._events >= len(labels)
        if self._told or len(labels) == self._labels or not is_due:
            return
        self._labels, self._events = len(labels), events
        # In a stream, 1 and 1.0 stay one label even among words.
        texts = sorted(map(str, {parse_label(label) for label in labels if label is not None}))
        remedy = "name the true labels with --labels, and such events are skipped as malformed"
        if message := lists_warning(texts) or lookalike_warning(texts, remedy) or _joined(labels):
            self._told = True
            yield message


def _joined(labels: Collection[Label | None]) -> str | None:
    """Among words, `eval` counts 1 and 1.0 apart, and they may well be two codes."""
    spellings = defaultdict[Label, list[Label]](list)
    for label in sorted((x for x in labels if x is not None), key=str):
        spellings[parse_label(label)].append(label)
    alike = next((each for each in spellings.values() if len(each) > 1), None)
    if alike is None or not any(isinstance(value, str) for value in spellings):
        return None
    return (
        f"The labels {listed(alike)} count as one, though eval counts them apart among words. If "
        "they differ, name all the labels with --labels."
    )


class LikelySlips:
    """A look reads the whole total, so each waits for ten times the events of the last."""

    def __init__(self) -> None:
        self._due, self._told = 10 * _ENOUGH_EVENTS, set[str]()

    def warnings(self, total: Callable[[], Snapshot], events: int, ended: bool) -> list[str]:
        if events < self._due and not ended:
            return []
        self._due = 10 * events
        new = [slip for slip in likely_slips(reader_of(total())) if slip not in self._told]
        self._told.update(new)
        return new
