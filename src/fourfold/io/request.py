"""The options of `evaluate`, and what they mean for a reader and for a counter."""

import re
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, fields
from numbers import Integral
from typing import TypeGuard

from fourfold.errors import FourfoldError, listed, option, option_name, shown
from fourfold.inputs.spelling import MISSING_WORDS, TextLabelRules, parse_label
from fourfold.io.derived.calendar import Calendar, zone_named
from fourfold.io.derived.clauses import likely_clause
from fourfold.io.table import ReadOptions
from fourfold.io.times import checked_format
from fourfold.limits import Limits
from fourfold.options.counting import CounterOptions
from fourfold.options.files import ColumnNames, ColumnOptions, FileOptions, FormatOptions
from fourfold.tally.settings import checked_settings, checked_threads, named_as_text

_CHOICES = {"unmatched": ("error", "skip"), "duplicates": ("error", "first", "last", "skip")}


def names_in(given: ColumnNames, name: str = "A column") -> list[str]:
    """Column names or positions, given as one or as several."""
    if given is None:
        return []
    names = list(given) if isinstance(given, list | tuple | range) else [given]
    if not all(isinstance(name, str | Integral) for name in names):
        raise FourfoldError(
            f"{name} is {shown(given)}. Name a column of the source, or give its position "
            "from 1. To count arrays, use ConfusionCounter."
        )
    return [str(name) for name in names]


@dataclass(frozen=True, kw_only=True)
class Request(FileOptions):
    kind: str
    counter: CounterOptions
    b_file: object = None
    """Where a comparison's model B is, if not beside A."""

    def __post_init__(self) -> None:
        for name in (*(field.name for field in fields(ColumnOptions)), "on", "time"):
            names_in(getattr(self, name), option_name(name))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise FourfoldError(
                    f"{option_name(name)} is {shown(value)}. Use one of {listed(choices)}."
                )
            if value != "error" and not self.on:
                raise FourfoldError(
                    f"{option(name)} is for a join. Name the column of ids with {option('on')}."
                )
        checked_threads(self.threads)
        checked_settings(self.limits)
        self._check_times()

    def _check_times(self) -> None:
        compares_times = "time" in {likely_clause(text).kind for text in self.filters}
        zone_named(self.timezone)
        checked_format(self.time_format)
        if self.every is not None:
            Calendar.of(self.every, self.timezone)
        if (self.time is None) != (self.every is None) or len(names_in(self.time)) > 1:
            example = f"{option('time', 'ts')} and {option('every', 'week')}"
            raise FourfoldError(f"Periods need one column of times and a length, as in {example}.")
        for name in ("time_format",) if self.sql else ("timezone", "time_format"):
            if getattr(self, name) is not None and self.time is None and not compares_times:
                raise FourfoldError(
                    f"{option(name)} is for {option('time')}, or for a date in {option('where')}. "
                    "Give one of those, or leave it out."
                )

    @property
    def filters(self) -> list[str]:
        if self.where is None:
            return []
        return list(self.where) if isinstance(self.where, list | tuple) else [self.where]  # type: ignore[list-item]

    @property
    def extra_columns(self) -> list[str]:
        """Those that every kind takes in the same way."""
        extras = (self.weights, self.by, self.cluster, self.time)
        return [name for given in extras for name in names_in(given)]

    @property
    def threads(self) -> int | None:
        return self.counter.threads

    @property
    def limits(self) -> Limits:
        return self.counter.limits

    @property
    def holds_arrays(self) -> bool:
        """Whether each element of a cell is a row to count."""
        return bool(self.counter.ITEMS or self.counter.settings().get("flatten"))

    def read_options(self, *named: ColumnNames) -> ReadOptions:
        """For a file in which the user has named those columns."""
        names = [name for given in named for name in names_in(given)]
        names += [likely_clause(text).column for text in self.filters]
        # With the columns that bands and items are made from.
        names += [re.split(r"\[|:(?=[^:]*$)", name)[0] for name in names]
        return ReadOptions(
            **{field.name: getattr(self, field.name) for field in fields(FormatOptions)},
            limits=self.limits,
            named=tuple(dict.fromkeys(names)),
            keep_empty_rows=self.counter.missing == "skip" or self.counter.LABEL_SETS,
            keep_blank_lines=self.counter.ITEMS == "sentences",
            label_lists=self.counter.LABEL_SETS or self.holds_arrays,
        )

    def text_rules(self) -> TextLabelRules:
        """For labels that come from text. A word that is named as a label is not missing."""
        given, labels = self.counter.settings(), self.counter.labels
        kept = [self.not_missing] if isinstance(self.not_missing, str) else [*self.not_missing]
        named = [given.get("positive"), given.get("ignore"), *(labels if _is_list(labels) else ())]
        kept += [label for label in named if isinstance(label, str)]
        return TextLabelRules(MISSING_WORDS.difference(kept), self.fold_case)

    def settings(
        self, text_rules: TextLabelRules | None, numeric_labels: bool = False
    ) -> dict[str, object]:
        """Labels may be named by their text even where a column holds numbers, as flags do."""
        given = self.counter.settings()
        if text_rules is not None:
            return named_as_text(self.limits, text_rules, given)
        if numeric_labels:
            given |= {name: _parsed(given[name]) for name in given.keys() & {"positive", "ignore"}}
            if isinstance(labels := given["labels"], Mapping):
                given["labels"] = dict(zip(map(_parsed, labels), labels.values(), strict=True))
            elif _is_list(labels):
                given["labels"] = list(map(_parsed, labels))
        return given


def _parsed(label: object) -> object:
    return parse_label(label) if isinstance(label, str) else label


def _is_list(labels: object) -> TypeGuard[Collection[object]]:
    is_iterable = hasattr(labels, "__iter__") and hasattr(labels, "__len__")
    return is_iterable and not isinstance(labels, str | bytes | Set | range)
