"""Rows for every kind of count. A kind passes the law suite by being listed in CASES."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

import fourfold as ff
from fourfold.kinds import KINDS

ANIMALS = np.array(["ant", "bee", "cat", "dog", "eel"], object)


@dataclass(frozen=True)
class Case:
    kind: str
    rows: Callable
    """From a generator and a number of rows, the arguments of `update`, by name."""
    options: dict = field(default_factory=dict)
    metric: str = "accuracy"
    size: int = 1
    """The rows of each item, such as a sentence or an image."""

    def counter(self):
        return getattr(ff, KINDS[self.kind][0])(**self.options)

    def columns(self, seed, size):
        return self.rows(np.random.default_rng(seed), size)

    def counted(self, *batches):
        counter = self.counter()
        for batch in batches:
            counter.update(**batch)
        return counter

    def table(self, columns):
        """The rows as an Arrow table, and the options with which `evaluate` counts it."""
        arrays, options = {}, dict(self.options)
        for name, column in columns.items():
            parts = column if isinstance(column, dict) else {name: column}
            arrays |= {key: pa.array(part.tolist()) for key, part in parts.items()}
            role = "pred" if name in ("a", "b") else name.partition("_")[0]
            options.setdefault(role, []).extend(parts)
        if self.kind != "confusion":
            options[self.kind] = True
        return pa.table(arrays), options


def take(columns, rows):
    if isinstance(columns, dict):
        return {name: take(column, rows) for name, column in columns.items()}
    return columns[rows]


def near(random, truth, classes):
    return np.where(
        random.random(truth.shape) < 0.7, truth, random.integers(0, classes, truth.shape)
    )


def extras(random, size):
    """Weights with zeros among them, and two group columns."""
    region = np.array(["EU", "US", "Asia", None], object)[random.integers(0, 4, size)]
    weights = random.random(size) * (random.random(size) < 0.9)
    return {"weights": weights, "by": {"region": region, "age": random.integers(0, 3, size)}}


def labels(*names, classes=4):
    def rows(random, size):
        truth = random.integers(0, classes, size)
        return {"truth": truth} | {name: near(random, truth, classes) for name in names}

    return rows


def words(*names):
    def rows(random, size):
        columns = {name: ANIMALS[codes] for name, codes in labels(*names)(random, size).items()}
        columns[names[-1]][random.random(size) < 0.1] = None
        return columns | extras(random, size)

    return rows


def one_score(random, size):
    truth = random.integers(0, 2, size)
    return {"truth": truth, "scores": (random.random(size) + truth / 2) / 1.5}


def class_scores(random, size):
    return {"truth": random.integers(0, 3, size), "scores": random.normal(size=(size, 3))}


def indicator_scores(random, size):
    return {"truth": random.random((size, 3)) < 0.4, "scores": random.random((size, 3))}


def indicators(random, size):
    return {name: random.random((size, 4)) < 0.4 for name in ("truth", "pred")}


def label_lists(random, size):
    def lists():
        sets = (ANIMALS[random.random(5) < 0.3].tolist() for _ in range(size))
        return np.fromiter(sets, object, size)

    return {"truth": lists(), "pred": lists()} | extras(random, size)


def grouped(rows):
    return lambda random, size: rows(random, size) | extras(random, size)


def by_shop(rows):
    return lambda random, size: rows(random, size) | {"by": {"shop": random.integers(0, 9, size)}}


def clustered(rows):
    def with_ids(random, size):
        ids = np.array([f"user {at}" for at in range(40)], object)[random.integers(0, 40, size)]
        return rows(random, size) | {"cluster": ids}

    return with_ids


def of_two_models(rows):
    def both(random, size):
        columns = rows(random, size)
        a = columns.pop("scores")
        return columns | {"scores_a": a, "scores_b": (a + random.random(a.shape)) / 2}

    return both


def abstaining(*names):
    def rows(random, size):
        columns = words(*names)(random, size)
        columns[names[0]][random.random(size) < 0.1] = "no idea"
        return columns

    return rows


def items(shape, classes, ignore, scored=False):
    def rows(random, size):
        truth = random.integers(0, classes, (size, *shape))
        pred = near(random, truth, classes)
        truth[random.random(truth.shape) < 0.2] = ignore
        if scored:
            return {"truth": truth, "scores": np.eye(classes)[pred] + random.random(classes) / 2}
        return {"truth": truth, "pred": pred}

    return rows


def tag_texts(random, size):
    columns = items((6,), 5, 0)(random, size)
    columns = {name: np.array(TAGS, object)[codes] for name, codes in columns.items()}
    columns["pred"][random.random((size, 6)) < 0.05] = "person"
    return columns


TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
MISSES = {"labels": ANIMALS.tolist(), "invalid": "miss", "exclude": "ant", "names": {"bee": "Apis"}}
PROBABILITY = {"score_type": "probability"}
NO_CURVES = {"score_type": "logit", "curves": False}
CASES = {
    "numbers": Case("confusion", labels("pred"), {"ignore": 3}),
    "sparse": Case("confusion", by_shop(labels("pred", classes=3_000))),
    "words": Case("confusion", words("pred"), {"missing": "skip"}),
    "one score": Case("confusion", one_score, PROBABILITY, "roc_auc"),
    "class scores": Case("confusion", grouped(class_scores), {"score_type": "logit", "top_k": 2}),
    "no curves": Case("confusion", grouped(class_scores), NO_CURVES | {"top_k": 2}, "perplexity"),
    "label losses": Case("multilabel", grouped(indicator_scores), NO_CURVES, "cross_entropy"),
    "indicators": Case("multilabel", indicators),
    "label lists": Case("multilabel", label_lists),
    "label scores": Case("multilabel", by_shop(indicator_scores), PROBABILITY, "log_loss"),
    "paired numbers": Case("paired", labels("a", "b"), {"ignore": 3}),
    "paired words": Case("paired", words("a", "b"), {"missing": "skip"}),
    "paired in groups": Case("paired", by_shop(labels("a", "b", classes=50))),
    "paired scores": Case("paired", of_two_models(one_score), PROBABILITY, "roc_auc"),
    "paired class scores": Case(
        "paired", clustered(grouped(of_two_models(class_scores))), {"score_type": "logit"}, "brier"
    ),
    "clusters": Case("confusion", clustered(one_score), PROBABILITY, "average_precision"),
    "clusters in groups": Case("confusion", clustered(words("pred")), {"missing": "skip"}),
    "label clusters": Case("multilabel", clustered(indicator_scores), PROBABILITY, "f1.macro"),
    "documents": Case("spans", clustered(items((6,), 5, -100)), {"names": TAGS}, "f1.micro", 6),
    "patients": Case("segmentation", clustered(items((8,), 4, 3)), {}, "image_dice.macro", 8),
    "misses": Case("confusion", abstaining("pred"), MISSES, "f1.micro"),
    "paired misses": Case("paired", abstaining("a", "b"), MISSES),
    "tag ids": Case("spans", items((6,), 5, -100), {"names": TAGS}, "f1.micro", 6),
    "tag texts": Case("spans", grouped(tag_texts), {"scheme": "IOB2", "invalid": "miss"}, "f1", 6),
    "masks": Case("segmentation", items((8,), 4, 255), {"ignore": 255}, "image_dice.macro", 8),
    "mask scores": Case(
        "segmentation",
        grouped(items((8,), 3, 255, scored=True)),
        {"labels": 3, "ignore": 255, "exclude": 0, "skip_empty": "none", "class_axis": -1},
        "image_iou.samples",
        8,
    ),
}
