"""The options that several kinds of counter take. A kind's own are in its folder."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

from fourfold.limits import Limits
from fourfold.options.flag import (
    Flag,
    comma_list,
    read_labels,
    read_limits,
    read_names,
    read_thresholds,
)

THRESHOLD = Flag(
    "Scores",
    "T",
    "The lowest score that counts as positive. Default: 0.5 for probabilities, 0 for logits.",
    str,
    read_thresholds,
)


@dataclass(frozen=True)
class CounterOptions:
    """What every kind takes."""

    PURPOSE: ClassVar[str] = ""
    """What the kind is for, to end the sentence "This option is for ..."."""
    SWITCH: ClassVar[Flag | None] = None
    """The flag of `eval` that chooses the kind."""
    LABEL_SETS: ClassVar[bool] = False
    """Whether a cell holds any number of labels, so that a row of empty cells is no blank line."""
    ITEMS: ClassVar[str] = ""
    """What a file's row holds if that is many of the kind's rows: "sentences" or "images"."""

    labels: Annotated[
        Iterable[int | str] | int | None,
        Flag(
            "Labels",
            "A,B",
            "All the labels in order, or a number N for 0 to N-1. Any other is an error.",
            str,
            read_labels,
        ),
    ] = None
    _: KW_ONLY
    missing: Annotated[
        Literal["error", "skip"],
        Flag(
            "Labels",
            "error|skip",
            "What to do with a row that has a missing value. Default: error.",
        ),
    ] = "error"
    invalid: Annotated[
        Literal["error", "miss"],
        Flag(
            "Labels",
            "error|miss",
            "With miss, a prediction that is missing or not among --labels counts as wrong.",
        ),
    ] = "error"
    names: Annotated[
        Mapping[Any, str] | Iterable[str] | None,
        Flag(
            "Labels",
            "0=A,1=B",
            "Names to show for the labels, as in 0=ok,1=fraud.",
            str,
            read_names,
        ),
    ] = None
    exclude: Annotated[
        Iterable[int | str] | int | None,
        Flag(
            "Labels",
            "LABEL",
            "Leave this label out of averages. Its rows still count.",
            list[str],
            lambda texts: [label for text in texts for label in comma_list(text)],
        ),
    ] = None
    threads: Annotated[
        int | None,
        Flag("Reading", "N", "How many threads to use. Default: one for each core, up to 16."),
    ] = None
    limits: Annotated[
        Limits,
        Flag(
            "Reading",
            "NAME=N",
            "Raise or lower a limit on memory, as in groups=500000.",
            list[str],
            read_limits,
            name="limit",
        ),
    ] = Limits()  # noqa: RUF009 (frozen)

    def settings(self) -> dict[str, object]:
        """Those that decide the counts, as yet unchecked."""
        return {name: x for name, x in vars(self).items() if name not in ("threads", "limits")}


@dataclass(frozen=True, kw_only=True)
class OneLabelOptions(CounterOptions):
    """For the kinds that count one label a row."""

    positive: Annotated[
        int | str | None,
        Flag("Labels", "LABEL", "The class that the model looks for. Default: 1 or true.", str),
    ] = None
    ignore: Annotated[
        int | str | None,
        Flag("Labels", "LABEL", "Skip the rows whose truth is this, such as 255.", str),
    ] = None
    flatten: Annotated[
        bool, Flag("Labels", None, "Count each item of a list or an array as a row, as for pixels.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(CounterOptions):
    """For the kinds that take scores."""

    score_type: Annotated[
        Literal["probability", "logit", "raw"] | None,
        Flag(
            "Scores",
            "TYPE",
            "What the scores are: probability, logit or raw. Adds ROC AUC and more.",
        ),
    ] = None
    curves: Annotated[
        bool,
        Flag("Scores", None, "Go faster without ROC AUC, curves and the choice of a threshold."),
    ] = True
