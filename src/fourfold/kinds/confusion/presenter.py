"""What reports, pages and summaries say about a confusion table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fourfold.core.presenter import TILES, Presenter
from fourfold.core.summary import json_lists
from fourfold.core.wording import Remark, class_title, leading, tile_title
from fourfold.kinds.confusion import charts, explanation
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.metrics.counts import ConfusionTable
from fourfold.metrics.evaluate import apply
from fourfold.metrics.names import MetricName, bracketed, named, parse_names
from fourfold.present import explain
from fourfold.present.blocks import Block, TextTable, amount, counted, number, percent
from fourfold.present.charts import MOST_NAMED
from fourfold.present.data import Summary
from fourfold.present.page import Notice, Part, Section
from fourfold.present.text import WIDTH, width_of
from fourfold.uncertainty.intervals import class_intervals

_RATES = ("precision", "recall", "f1")
_PAIRS_IN_A_REPORT, _PAIRS_ON_A_PAGE, _CLASSES_ON_A_PAGE, _CLOSE_UP = 10, 100, 2_000, 10
# Past this many cells, resampling takes long enough that it should be asked for.
_QUICK_CELLS = 200_000
# Past these sizes, a summary lists cells and not a matrix, and leaves out the groups' classes.
_MATRIX_LABELS, _GROUP_MATRIX_CELLS, _GROUP_CLASSES = 1_000, 20_000_000, 2_000_000
_NO_MATRIX = "These rows have raw scores and no threshold, so there is no matrix."
_ESTIMATES = "at_threshold cut through a bin of the score sketch, so these counts are estimates."


class ConfusionPresenter(Presenter[ConfusionReader]):
    MOST_RESAMPLED_GROUPS = 200

    def usual_level(self, for_page: bool) -> float | None:
        quick = for_page and len(self.reader.table.amounts) <= _QUICK_CELLS
        return super().usual_level(quick)

    def explanation(self) -> list[str]:
        return explanation.paragraphs(self.reader, self.chosen)

    def has_probabilities(self) -> bool:
        return named("ece") in self.reader.defaults("headline")

    def cautions(self) -> Iterator[Remark]:
        reader = self.reader
        if not reader.header.predicted or not (warning := explanation.flattering_accuracy(reader)):
            return
        support = reader.table.counts.tp + reader.table.counts.fn
        text = warning.removeprefix("Warning: ")
        if np.count_nonzero(support) > 1:
            label = reader.header.labels[reader.table.occurring[support.argmax()]]
            accuracy, balanced = (
                number(reader.estimate(named(x)).value, 3)
                for x in ("accuracy", "balanced_accuracy")
            )
            text = (
                f"the classes are imbalanced, so accuracy flatters this model: it is {accuracy}, "
                f'and always answering "{reader.label_text(label)}" would score '
                f"{number(support.max() / support.sum(), 3)}. Balanced accuracy is {balanced}."
            )
        yield Remark("accuracy", text[0].upper() + text[1:])

    def lead(self) -> Iterator[str]:
        yield from super().lead()
        if self.reader.tally.estimate:
            yield _ESTIMATES

    def tables(self) -> Iterator[Block]:
        reader, size = self.reader, len(self.reader.header.labels)
        if not reader.header.predicted:
            yield _NO_MATRIX
            return
        yield self._class_table(self.top)
        if reader.classes.size <= self.top and size * size <= reader.header.limits.matrix_cells:
            yield self._matrix()
        else:
            yield f"The matrix of {size:,} labels is too large to show."
        if size > 5 and (confused := self._confused_table(_PAIRS_IN_A_REPORT)).rows:
            yield confused

    def _class_table(self, top: int) -> TextTable:
        reader, digits = self.reader, self.digits
        table, size, title = reader.table, reader.classes.size, "Classes"
        positions = np.arange(size)
        if size > top:
            occurring = table.occurring < size
            f1 = apply(named("f1"), table.counts)[occurring]
            order = np.lexsort((-(table.counts.fp + table.counts.fn)[occurring], f1))
            positions = table.occurring[occurring][order[:top]]
            title = f"Classes: the {len(positions):,} with the lowest F1, of {size:,}"
        counts = table.counts_of(positions)
        columns = [
            [class_title(reader, reader.header.labels[at]) for at in positions],
            *([number(x, digits) for x in apply(named(name), counts).tolist()] for name in _RATES),
            [amount(value) for value in apply(named("support"), counts).tolist()],
        ]
        tp, _, fn, _ = table.counts.exact
        covered = table.counts.averaged
        support = table.total if covered is None else (tp + fn)[covered].sum()
        averages = [
            [
                f"{average} average",
                *(number(reader.estimate(named(x, average=average)).value, digits) for x in _RATES),
                amount(support.item()),
            ]
            for average in ("macro", "weighted")
        ]
        rows = [*zip(*columns, strict=True), *averages]
        return TextTable(title, ["label", *_RATES, "support"], rows)

    def _confused_table(self, top: int) -> TextTable:
        rows = []
        for truth, pred, count in self.reader.most_confused(top):
            support = self.reader.estimate(named("support", label=truth)).value
            rows.append(
                [
                    self.reader.label_text(truth),
                    self.reader.label_text(pred),
                    amount(count),
                    percent(count / support),
                ]
            )
        header = ["truth", "predicted", "count", "of that truth"]
        return TextTable("Most confused", header, rows, left=2)

    def _matrix(self) -> TextTable:
        reader = self.reader
        cells = [[amount(value) for value in row] for row in reader.dense(reader.table).tolist()]
        names = heads = [self.reader.label_text(label) for label in reader.header.labels]
        if reader.classes.ignored is not None:
            names[reader.classes.ignored] += " (ignored)"
        widest = max(map(width_of, names))
        if sum(width_of(name) + 2 for name in names) + widest > WIDTH and widest > 4:
            heads = [f"#{place}" for place in range(1, len(names) + 1)]
            names = [f"{head} {name}" for head, name in zip(heads, names, strict=True)]
        rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
        rows = rows[: reader.classes.invalid]
        return TextTable("Confusion matrix", ["truth", *heads], rows, over="predicted")

    def subtitle(self) -> str:
        reader = self.reader
        text = f". {counted(len(reader.header.labels), 'label')}"
        if reader.positive is not None:
            text += f", positive class {self.reader.label_text(reader.positive)}"
        if reader.tally.weighted:
            text += f". The weights total {amount(reader.total_weight)}"
        return f"{text}."

    def tile_names(self) -> list[MetricName]:
        return self.chosen[:TILES] or leading(self.headline, TILES)

    def tile_wording(self, name: MetricName) -> tuple[str, str]:
        found = explanation.finding(self.reader, name)
        numbers = found.proportion and explain.in_numbers(found, self.reader.tally.weighted)
        return tile_title(name), numbers or name.metric.sentence

    def notices(self) -> Iterator[Part]:
        if self.reader.tally.estimate:
            yield Notice(_ESTIMATES)
        if not self.reader.header.predicted:
            yield Notice(_NO_MATRIX, "")

    def sections(self) -> Iterator[Section]:
        reader, metrics = self.reader, replace(self.metric_table(), title="Metrics")
        if reader.header.predicted:
            size, whole = len(reader.header.labels), charts.matrix_chart(reader)
            matrices: list[Part] = [whole]
            if size > MOST_NAMED:
                caption = (
                    "Blue is right and orange is wrong, on separate scales. Of very many labels, "
                    "each square stands for a few neighbours."
                )
                matrices = [replace(whole, caption=caption), charts.matrix_chart(reader, _CLOSE_UP)]
            yield Section("Matrix", [*matrices, metrics])
            pairs, classes = self._confused_table(_PAIRS_ON_A_PAGE), _CLASSES_ON_A_PAGE
            confused = [pairs] if size > 2 and pairs.rows else []
            yield Section("Classes", [replace(self._class_table(classes), footer=2), *confused])
        else:
            yield Section("Metrics", [metrics])
        if reader.tally.scores is not None:
            settings, curves = reader.header.settings, []
            if settings.curves:
                curves += [charts.roc_chart(reader), charts.precision_recall_chart(reader)]
            if settings.score_type != "raw":
                curves.append(charts.calibration_chart(reader))
            if settings.curves and reader.positive is not None:
                curves.append(charts.threshold_chart(reader, parse_names(_RATES)))
            if curves:
                yield Section("Curves", curves)

    def add_details(self, summary: Summary) -> None:
        reader, entries = self.reader, summary["groups"]
        count, size = len(entries), len(reader.header.labels)
        summary["positive"] = reader.positive
        summary.setdefault("bounds", {})
        self.add_matrix(summary)
        if not self.chosen:
            self._add_classes([summary], reader.table)
            if reader.header.predicted and not reader.has_plain_rows:
                self.add_class_intervals(summary, _RATES)
        dense, done = size <= _MATRIX_LABELS and count * size * size <= _GROUP_MATRIX_CELLS, 0
        for table in reader.group_tables():
            part, done = entries[done : done + table.groups], done + table.groups
            self._add_matrices(part, table, dense)
            if not self.chosen and count * size <= _GROUP_CLASSES:
                self._add_classes(part, table)

    def add_matrix(self, summary: Summary) -> None:
        dense = len(self.reader.header.labels) <= _MATRIX_LABELS
        self._add_matrices([summary], self.reader.table, dense)

    def _add_matrices(self, entries: Sequence[Summary], table: ConfusionTable, dense: bool) -> None:
        """The matrix of each group of a table, or its cells."""
        labels, predicted = self.reader.header.labels, self.reader.header.predicted
        group = np.zeros(len(table.truth), np.int64) if table.group is None else table.group
        if predicted and dense:
            matrices = np.zeros((table.groups, len(labels), len(labels)), table.amounts.dtype)
            matrices[group, table.truth, table.pred] = table.amounts
            for entry, matrix in zip(entries, json_lists(matrices), strict=True):
                entry["matrix"] = matrix
            return
        for entry in entries:
            entry["matrix"] = None
            if predicted:
                entry["cells"] = []
        columns = (group, table.truth, table.pred, table.amounts) if predicted else ()
        for code, truth, pred, rows in zip(*map(json_lists, columns), strict=True):
            entries[code]["cells"].append([labels[truth], labels[pred], rows])

    def _add_classes(self, entries: Sequence[Summary], table: ConfusionTable) -> None:
        """Each class's values, for each group of a table."""
        classes = self.reader.classes
        few = len(classes.labels) <= _MATRIX_LABELS
        positions = np.arange(classes.size) if few else table.occurring
        positions = positions[positions < classes.size]
        counts = table.counts_of(positions)
        labels = list(
            map(bracketed, classes.handles([classes.labels[x] for x in positions.tolist()]))
        )
        shape = (len(entries), len(labels))
        for name in parse_names(
            [*_RATES, "support"] if self.reader.header.predicted else "support"
        ):
            keys = [name.metric.name + label for label in labels]
            values = json_lists(apply(name, counts).reshape(shape))
            for entry, row in zip(entries, values, strict=True):
                entry["metrics"].update(zip(keys, row, strict=True))
            if self.level is not None and self.reader.has_plain_rows and not name.metric.is_count:
                ends = np.stack(class_intervals(name, counts, self.level), axis=-1)
                for entry, row in zip(entries, json_lists(ends.reshape(*shape, 2)), strict=True):
                    entry["intervals"].update(zip(keys, row, strict=True))
