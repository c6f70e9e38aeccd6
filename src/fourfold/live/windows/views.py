"""Panes as they are read. A stray label changes no window but those that it is in."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from fourfold.inputs.labels import Label
from fourfold.inputs.spelling import parse_label
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.confusion.tally import ConfusionTally, resolve
from fourfold.kinds.loading import kind_named
from fourfold.live.windows.groups import TotalAccumulator
from fourfold.metrics.names import MetricName
from fourfold.tally.cells import Cells, pack
from fourfold.tally.header import Header
from fourfold.tally.merge import typed
from fourfold.tally.protocol import amended
from fourfold.tally.settings import ScoreLayout
from fourfold.tally.vocabulary import ordered_labels, positions

_LEAST_BINARY_SHARE = 0.9

Mix: TypeAlias = dict[Label | None, float]
"""Each label's share of some predictions."""


def as_snapshot(tally: ConfusionTally) -> Snapshot:
    """Several labels a row give a MultilabelSnapshot, of which a monitor asks nothing more."""
    return cast("Snapshot", kind_named(tally.KIND).snapshot(tally))


def like_the_total(tally: ConfusionTally, total: TotalAccumulator) -> ConfusionTally:
    """A window's tally, with the classes that scores stand for and the types of the total."""
    header, settings = tally.header, total.settings
    if settings.labels is None and total.layout is not None:
        labels = ordered_labels([*total.labels, *header.labels], settings)
        booleans = total.booleans and not header.untyped
        labels = tuple(bool(x) if booleans and x in (0, 1) else x for x in labels)
        whole = amended(tally, labels=labels, layout=header.layout or total.layout)
        tally = replace(whole, cells=tally.cells.recoded(positions(header.labels, labels)))
    if not header.untyped:
        return tally
    # Where any of a column's keys is text they all are, even in a window that has only numbers.
    key = tuple("" if column in total.text_columns else 0 for column in range(len(header.by)))
    return typed(numbers_joined(tally), beside=[Header(by=header.by, groups=(key,))])


def numbers_joined(tally: ConfusionTally) -> ConfusionTally:
    """A word makes every label text. Even so, 1 and 1.0 stay one, under the shorter text."""
    header = tally.header
    if not (header.untyped and tally.ONE_LABEL_A_ROW) or _has_fixed_labels(header):
        return tally
    texts = [str(label) for label in header.labels]
    shortest = {parse_label(text): text for text in sorted(texts, key=len, reverse=True)}
    if len(shortest) == len(texts) or not any(isinstance(x, str) for x in shortest):
        return tally
    labels = ordered_labels(shortest.values(), header.settings)
    codes = positions([shortest[parse_label(text)] for text in texts], labels)
    return replace(amended(tally, labels=labels), cells=tally.cells.recoded(codes))


def _has_fixed_labels(header: Header) -> bool:
    return header.settings.labels is not None or header.layout is not None


def needs_positive(name: MetricName) -> bool:
    return name.metric.per_class and name.label is None and name.average is None


def is_binary_but_for_strays(reader: ConfusionReader) -> bool:
    """Whether a few rows with other labels than 0 and 1 are why there is no positive class."""
    if not reader.tally.ONE_LABEL_A_ROW:
        return False
    header, cells, ignore = reader.header, reader.tally.cells, reader.header.settings.ignore
    if reader.positive is not None or _has_fixed_labels(header):
        return False
    if ignore is not None and parse_label(ignore) == 1:
        return False
    flags = [x is None or x == ignore or parse_label(x) in (0, 1) for x in header.labels]
    binary = np.array(flags, bool)
    rows = int(cells.rows[binary[cells.truth] & binary[cells.pred]].sum())
    return _LEAST_BINARY_SHARE * reader.rows <= rows < reader.rows


def with_one_as_positive(reader: ConfusionReader) -> ConfusionReader:
    labels, settings = reader.header.labels, reader.header.settings
    absent = "1" if any(isinstance(label, str) for label in labels) else 1
    one = next((x for x in labels if x is not None and parse_label(x) == 1), absent)
    return ConfusionReader(amended(reader.tally, settings=replace(settings, positive=one)))


def predicted_rows(tally: ConfusionTally) -> Counter[Label | None]:
    """How often each label was predicted."""
    if not (tally.header.predicted and tally.ONE_LABEL_A_ROW):
        return Counter()
    rows = np.zeros(len(tally.header.labels), np.int64)
    np.add.at(rows, tally.cells.pred, tally.cells.rows)
    return Counter({x: n for x, n in zip(tally.header.labels, rows.tolist(), strict=True) if n})


def mix_of(tally: ConfusionTally) -> Mix:
    rows = predicted_rows(tally)
    return {label: count / tally.rows for label, count in rows.items()}


def named_mix(
    rows: Mapping[Label | None, int], total: ConfusionAccumulator, layout: ScoreLayout | None
) -> Mix:
    """From how often each label was predicted, under the names that a snapshot would give."""
    labels = ordered_labels([*rows, *(total.labels if layout else ())], total.settings)
    places, untyped = positions(rows, labels), total.text_rules is not None
    cells = Cells.collect(pack(None, places, places), np.array([*rows.values()], np.int64))
    header = Header(total.settings, labels=labels, layout=layout, untyped=untyped)
    return mix_of(resolve(numbers_joined(ConfusionTally(header, cells))))


def drift_between(mix: Mix, baseline: Mix, positive: Label | None) -> float:
    """The share of predictions that would have to change class for the two mixes to agree."""
    if not mix or not baseline:
        return float("nan")
    if f"not {positive}" in mix.keys() | baseline.keys():
        # The other class has no name on one side, but there is only the one.
        return abs(mix.get(positive, 0.0) - baseline.get(positive, 0.0))
    gaps = defaultdict[Label | None, float](float)
    for sign, side in ((1, mix), (-1, baseline)):
        for label, share in side.items():
            gaps[label and parse_label(label)] += sign * share
    return sum(map(abs, gaps.values())) / 2
