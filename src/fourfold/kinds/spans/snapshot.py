"""Frozen counts of entities."""

from functools import cached_property

from fourfold.core.class_methods import HitMethods, whole_metric
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.spans.presenter import SpanPresenter
from fourfold.kinds.spans.reader import SpanReader


class SpanSnapshot(HitMethods[SpanReader]):
    """Frozen counts of entities. Its `labels` are their types, and its `rows` are tokens.

    A metric with neither a type nor an average, such as `f1()`, is of all entities together.
    """

    _NAME = "SpanSnapshot"
    _BARE_AVERAGE = "micro"
    _reader_type, _presenter_type = SpanReader, SpanPresenter

    accuracy = whole_metric("accuracy", "The share of tokens that have the right tag.")

    @cached_property
    def tokens(self) -> Snapshot:
        """The counts of the tags, token by token."""
        return Snapshot(self._reader.tokens.counted)
