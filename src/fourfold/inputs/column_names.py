"""Finding labels in the names of columns, as in p_cat, P(dog) and spam_score."""

import re
from collections.abc import Sequence
from itertools import takewhile

from fourfold.inputs.labels import Label


def readings(names: Sequence[str]) -> list[list[str]]:
    """The names as they are, and then less the words that all begin with, end with, or both."""
    start, end = _shared_start(names), _shared_start([name[::-1] for name in names])[::-1]
    start = re.sub(r"\d+$" if names[0][-1:].isdigit() else r"[^\W_]+$", "", start)
    end = re.sub(r"^[^\W_]+", "", end)
    return [
        [name.removeprefix(before).removesuffix(after) for name in names]
        for before, after in dict.fromkeys([("", ""), (start, ""), ("", end), (start, end)])
    ]


def columns_of(labels: Sequence[Label], names: Sequence[str]) -> list[int] | None:
    """The place of each label's column, if the names spell just the labels, in any case."""
    for spell in (str, lambda label: str(label).casefold()):
        wanted = [spell(label) for label in labels]
        for reading in readings(names):
            places = {spell(name): place for place, name in enumerate(reading)}
            if len(places) == len(names) == len(labels) and places.keys() == set(wanted):
                return [places[label] for label in wanted]
    return None


def _shared_start(names: Sequence[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(letter for letter, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
