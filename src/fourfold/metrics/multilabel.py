"""The metrics of how a row's scores rank its labels."""

import math
from functools import partial

from fourfold.metrics.record import Metric

_ranking = partial(Metric, needs="multilabel", undefined="there are no rows")

MULTILABEL_METRICS = (
    _ranking(
        name="coverage_error",
        title="Coverage error",
        formula="mean over rows of the rank of the lowest-scored true label",
        sentence="How far down a row's ranked labels one must read to have met all its true ones.",
        source="scikit-learn's coverage_error",
        range=(0, math.inf),
        better="lower",
    ),
    _ranking(
        name="ranking_loss",
        title="Ranking loss",
        aliases=("label_ranking_loss",),
        formula="mean over rows of the share of (true, other) pairs of labels in the wrong order",
        sentence="How often a label that a row lacks scores as high as one that it has.",
        source="scikit-learn's label_ranking_loss",
        better="lower",
    ),
    _ranking(
        name="label_ranking_average_precision",
        title="Label ranking average precision",
        aliases=("lrap", "label_ranking_average_precision_score"),
        formula="mean over rows and their true labels of (true labels ranked as high) / rank",
        sentence="Of the labels that score as high as a true one, how many are true as well.",
        source="scikit-learn's label_ranking_average_precision_score",
    ),
)
