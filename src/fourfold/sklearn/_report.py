"""scikit-learn's report, to the character."""

from typing import Any

import numpy as np

from fourfold.sklearn._fallback import expect, expect_flags, or_sklearn, warn
from fourfold.sklearn._per_class import EVERY_SCORE, Ratios, expect_zero_division
from fourfold.sklearn._targets import LabelCounts, count

_COLUMNS = ("precision", "recall", "f1-score", "support")

Line = tuple[Any, ...]
"""A heading, and a value for each column."""


@or_sklearn
def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: str | float = "warn",
) -> Any:
    """Each class's scores and their averages, as `sklearn.metrics.classification_report`."""
    expect_flags(output_dict)
    expect(isinstance(digits, int) and digits >= 0)
    expect_zero_division(zero_division)
    counts = count(y_true, y_pred, sample_weight)
    sums = counts.sums(labels)
    shown = counts.typed_labels() if labels is None else np.asarray(labels)
    names = [str(label) for label in shown] if target_names is None else target_names
    expect(isinstance(names, list | tuple) or np.ndim(names) == 1)
    expect(len(names) and all(isinstance(name, str) for name in names))
    if len(names) != len(shown):
        expect(labels is not None)
        warn(f"labels size, {len(shown)}, does not match size of target_names, {len(names)}")

    def scores(average: str | None) -> tuple[Any, Any, Any]:
        chosen = counts.sums(labels, samplewise=True) if average == "samples" else sums
        ratios = Ratios(counts, chosen, average, zero_division, EVERY_SCORE)
        return ratios.precision_recall_fscore(1)

    averages = {f"{average} avg": average for average in ("micro", "macro", "weighted")}
    if not isinstance(counts, LabelCounts):
        averages["samples avg"] = "samples"
    elif set(shown.tolist()).issuperset(counts.labels):
        averages = {"accuracy": averages.pop("micro avg"), **averages}
    classes = list(zip(names, *scores(None), sums.actual, strict=False))
    summary = [(name, *scores(average), sums.actual.sum()) for name, average in averages.items()]
    if output_dict:
        return _as_dict(classes + summary)
    return _as_text(classes, summary, max(*map(len, [*names, *averages]), digits), digits)


def _as_dict(lines: list[Line]) -> dict[str, Any]:
    report: dict[str, Any] = {
        name: dict(zip(_COLUMNS, map(float, values), strict=True)) for name, *values in lines
    }
    if "accuracy" in report:
        report["accuracy"] = report["accuracy"]["precision"]
    return report


def _as_text(classes: list[Line], summary: list[Line], width: int, digits: int) -> str:
    def cells(line: Line) -> list[str]:
        return [line[0], *(f"{score:.{digits}f}" for score in line[1:4]), f"{line[4]}"]

    blocks = [[["", *_COLUMNS]], list(map(cells, classes)), list(map(cells, summary))]
    if blocks[2][0][0] == "accuracy":
        blocks[2][0][1:3] = "", ""
    return "\n".join(
        "".join(
            f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in rest) + "\n"
            for name, *rest in block
        )
        for block in blocks
    )
