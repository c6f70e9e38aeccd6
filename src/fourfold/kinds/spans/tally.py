"""All that is counted of tagged sentences."""

from fourfold.kinds.spans.settings import checked_span_settings
from fourfold.tally.tables import TableTally


class SpanTally(TableTally):
    """The tables, each by the true and the predicted tag:

    - tokens: every token.
    - aligned: pairs of entities with the same ends.

    And those of the other entities, which have their own tag on both axes:

    - cut: true ones that a predicted one overlaps. missed: those that none does.
    - misplaced: predicted ones that overlap a true one. spurious: those that overlap none.
    And for intervals, the products of each sentence's entities, and those of its tokens.
    """

    KIND = "spans"
    TABLES = ("tokens", "aligned", "cut", "missed", "misplaced", "spurious")

    UNLABELLED = ("token_products",)
    saved_settings = staticmethod(checked_span_settings)
