"""What a SpanCounter takes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fourfold.options.counting import CounterOptions
from fourfold.options.flag import Flag


@dataclass(frozen=True, kw_only=True)
class SpanOptions(CounterOptions):
    PURPOSE = "entities in tagged sentences"
    SWITCH = Flag("Entities", None, "Count entities, from CoNLL files or from lists of tags.")
    ITEMS = "sentences"

    scheme: Annotated[
        Literal["IOB2", "IOE2", "IOBES", "BILOU"] | None,
        Flag(
            "Entities",
            "NAME",
            "Count only well-formed IOB2, IOE2, IOBES or BILOU. Default: lenient, as conlleval.",
        ),
    ] = None
    ignore: int | str | None = -100


OPTIONS = SpanOptions
