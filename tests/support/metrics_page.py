"""Writes docs/metrics.md from the catalogue. Run this file after changing a metric."""

from pathlib import Path

from fourfold.metrics.catalogue import CATALOGUE
from fourfold.metrics.names import example_of

SECTIONS = {
    "The whole table": lambda metric: metric.needs == "counts" and not metric.per_class,
    "One class against the rest": lambda metric: metric.needs == "counts" and metric.per_class,
    "Scores": lambda metric: metric.needs == "scores",
    "Several labels a row": lambda metric: metric.needs == "multilabel",
    "Masks, image by image": lambda metric: metric.needs == "images",
}
NOTES = {
    "One class against the rest": "TP, FP, FN and TN are the class's true and false positives and "
    "negatives, and N is their sum. All but the counts take an average.",
    "Scores": "These need `score_type`: see [Scores](scores.md).",
    "Several labels a row": "These need a `MultilabelCounter` with scores.",
    "Masks, image by image": "These need a [`SegmentationCounter`](segmentation.md).",
}


def row(metric):
    names = [f"`{example_of(metric)}`"]
    if aliases := metric.names[1:]:
        names.append("also " + ", ".join(f"`{alias}`" for alias in aliases))
    least, most = (f"{end:g}".replace("inf", "∞") for end in metric.range)
    meaning = [metric.sentence, f"`{metric.formula}`"]
    meaning += [f"`{each.name}` is {each.expects}." for each in metric.parameters]
    if metric.no_interval:
        meaning.append(f"It has no interval, since {metric.no_interval}.")
    scale = f"{least} to {most}" + (f"; {metric.better} is better" if metric.better else "")
    cells = ["<br>".join(names), "<br>".join(meaning), scale, metric.undefined, metric.source]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page():
    lines = [Path(__file__).with_suffix(".md").read_text(encoding="utf-8")]
    for title, belongs in SECTIONS.items():
        metrics = [metric for metric in CATALOGUE.values() if belongs(metric)]
        header = ["Name", "Meaning", "Range", "Undefined when", "Follows"]
        lines += [f"## {title}\n", *([NOTES[title] + "\n"] if title in NOTES else [])]
        lines += [f"| {' | '.join(header)} |", "|---" * len(header) + "|", *map(row, metrics), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    (Path(__file__).parents[2] / "docs" / "metrics.md").write_text(page(), encoding="utf-8")
