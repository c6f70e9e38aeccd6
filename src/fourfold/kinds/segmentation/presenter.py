"""What reports, pages and summaries say about masks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fourfold.core.presenter import Presenter
from fourfold.core.wording import class_title
from fourfold.kinds.confusion import charts
from fourfold.kinds.confusion.presenter import ConfusionPresenter
from fourfold.kinds.segmentation.reader import SegmentationReader
from fourfold.kinds.segmentation.settings import SegmentationSettings
from fourfold.metrics.names import parse_names
from fourfold.present.blocks import Block, TextTable, amount, counted, number
from fourfold.present.data import Summary, finite, json_pairs
from fourfold.present.page import Section

_EACH_CLASS = parse_names(["image_dice", "image_iou", "f1", "iou"])
_RULES = {
    "both": "A class is left out of an image that has it in neither mask.",
    "truth": "A class is left out of an image whose truth lacks it.",
    "none": "A class that an image has in neither mask scores 1 there.",
}


class SegmentationPresenter(Presenter[SegmentationReader]):
    TITLE = "Segmentation report"
    ROW_TITLES = {  # noqa: RUF012 (a class variable)
        name: f"{name} (all pixels together)" for name in ("accuracy", "iou.macro", "f1.macro")
    }
    MOST_RESAMPLED_GROUPS = 200

    @property
    def _skip_empty(self) -> str:
        settings = self.reader.header.settings
        assert isinstance(settings, SegmentationSettings)
        return settings.skip_empty

    def _rules(self) -> str:
        images = counted(self.reader.tally["images"].total_rows, "image")
        return f"Rows are the pixels of {images}. {_RULES[self._skip_empty]}"

    def lead(self) -> Iterator[str]:
        yield self._rules()
        yield from super().lead()

    def subtitle(self) -> str:
        return f". {self._rules()}"

    def tables(self) -> Iterator[Block]:
        yield self._class_table()

    def sections(self) -> Iterator[Section]:
        yield Section("Metrics", [replace(self.metric_table(), title="")])
        yield Section("Each class", [replace(self._class_table(), wide=True)])
        yield Section("Pixels", [charts.matrix_chart(self.reader.pixels)])

    def _class_table(self) -> TextTable:
        reader, images, title = self.reader, self.reader.images_by_class(), "Classes"
        places = np.arange(reader.classes.size)
        if len(places) > self.top:
            title = f"Classes: the {self.top:,} with the lowest image_dice, of {len(places):,}"
            names = map(_EACH_CLASS[0].of, reader.header.labels[: len(places)])
            places = np.argsort([reader.estimate(x).value for x in names], kind="stable")[
                : self.top
            ]
        rows = []
        for at in places.tolist():
            label = reader.header.labels[at]
            values = (number(reader.estimate(x.of(label)).value, self.digits) for x in _EACH_CLASS)
            rows.append([class_title(reader, label), amount(images[at].item()), *values])
        header = ["label", "images", "image_dice", "image_iou", "pooled dice", "pooled iou"]
        return TextTable(title, header, rows)

    def add_details(self, summary: Summary) -> None:
        reader = self.reader
        summary |= {"segmentation": True, "skip_empty": self._skip_empty}
        summary["images"] = reader.tally["images"].total_rows
        ConfusionPresenter(reader.pixels, []).add_matrix(summary)
        if self.chosen:
            return
        names = [name.of(label) for name in _EACH_CLASS for label in reader.classes.handles()]
        summary["metrics"] |= {str(name): finite(reader.estimate(name).value) for name in names}
        if self.level is not None:
            summary["intervals"] |= json_pairs(reader.intervals(names, self.level))
