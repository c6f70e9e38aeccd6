"""Tiny and lopsided samples, on which every metric must still give a sound interval or NaN."""

import math
import warnings
from contextlib import suppress

import numpy as np
import pytest
from support import populations as people
from support.effort import cases

import fourfold as ff
from fourfold.metrics.catalogue import CATALOGUE
from fourfold.metrics.names import example_of

NAMES = [
    f"{name}{ending}"
    for metric in CATALOGUE.values()
    for name in {example_of(metric), *[metric.name] * (metric.name in ("roc_auc", "kappa"))}
    for ending in ["", *["[1]"] * metric.per_class, *(f".{x}" for x in metric.every_average)]
]
KINDS = {
    "one score": (ff.ConfusionCounter, "probability", people.two_classes()),
    "classes": (ff.ConfusionCounter, "logit", people.many_classes(3)),
    "labels": (ff.MultilabelCounter, "probability", people.label_sets(3, 1)),
    "paired": (ff.PairedCounter, "probability", people.two_classes(models=2)),
    "spans": (lambda: ff.SpanCounter(names=people.TAGS), None, people.items(3, 5)),
    "masks": (ff.SegmentationCounter, None, people.items(3, 3)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(cases(2)))
def test_an_interval_holds_its_value(kind, seed):
    random, (make, score_type, draw) = np.random.default_rng([seed, len(kind)]), KINDS[kind]
    size = random.choice([1, 2, 3, 6])
    columns = draw(random, size)
    for name in [x for x in columns if "scores" in x and random.random() < 0.4]:
        columns[name] = columns[name].round()
    extras = {"weights": random.lognormal(0, 3, size), "cluster": random.integers(0, 3, size)}
    counter = make(score_type=score_type) if score_type else make()
    counter.update(**columns, **{name: x for name, x in extras.items() if random.random() < 0.4})
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ff.FourfoldWarning)
        s, answered = counter.snapshot(), 0
        for name in random.permutation(sorted(NAMES))[:80].tolist():
            with suppress(ff.FourfoldError):
                (found,) = s.check(f"{name} > 0", level=0.9).outcomes
                ends = s.interval(name) if kind != "paired" else (found.low, found.high)
                assert np.isnan(ends).all() or ends[0] <= found.value <= ends[1], name
                assert not math.isnan(found.value) or np.isnan(ends).all(), name
                answered += 1
        assert answered and s.to_dict(level=0.9)["level"] == 0.9
