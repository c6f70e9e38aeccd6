"""One checklist that every metric passes."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import populations as people
from support.metrics_page import page
from support.snapshots import counted, noisy_rows

import fourfold as ff
from fourfold.core.snapshot import reader_of
from fourfold.metrics.catalogue import CATALOGUE, look_up
from fourfold.metrics.evaluate import value_of_table
from fourfold.metrics.names import example_of, parse_name

pytestmark = pytest.mark.filterwarnings("error")

every_metric = pytest.mark.parametrize("metric", CATALOGUE.values(), ids=list(CATALOGUE))
COUNTED = {name: metric for name, metric in CATALOGUE.items() if metric.needs == "counts"}
every_count_metric = pytest.mark.parametrize("metric", COUNTED.values(), ids=list(COUNTED))


def forms(metric):
    name = example_of(metric)
    endings = ["", *["[0]"] * metric.per_class, *(f".{average}" for average in metric.averages)]
    return [parse_name(name + ending) for ending in endings]


def test_no_name_is_taken_twice():
    names = [name for metric in CATALOGUE.values() for name in metric.names]
    assert len(names) == len(set(names))


def test_the_docs_page_is_current():
    path = Path(__file__).parents[2] / "docs" / "metrics.md"
    assert path.read_text(encoding="utf-8") == page(), "run tests/support/metrics_page.py"


@every_metric
def test_is_described_and_named(metric):
    assert all((metric.title, metric.formula, metric.source, metric.sentence.endswith(".")))
    assert all(look_up(alias.upper()) is metric for alias in metric.names)
    assert all(parse_name(str(name)) == name for name in forms(metric))


@every_count_metric
def test_has_a_method(metric):
    s, name = ff.Snapshot.from_counts(tp=5, fp=3, fn=7, tn=87), forms(metric)[0]
    method = getattr(s, {"for": "false_omission_rate"}.get(metric.name, metric.name))
    assert (method if metric.name == "rows" else method(**name.arguments)) == s.metric(name)


@every_count_metric
def test_has_no_value_without_rows(metric):
    for labels in (None, 2):
        s = ff.ConfusionCounter(labels).snapshot()
        for name in forms(metric):
            assert s.metric(name) == 0 if metric.is_count else math.isnan(s.metric(name))
            assert np.isnan(s.interval(name)).all()


@every_count_metric
def test_lies_in_its_range_and_its_interval(metric):
    least, most = (-1, 1) if metric.name == "balanced_accuracy" else metric.range
    for matrix in ([[9, 0], [0, 4]], [[0, 3], [5, 0]], [[7, 0], [0, 0]], [[0, 2], [0, 6]]):
        s = ff.Snapshot.from_matrix(matrix)
        for name in forms(metric):
            value, (low, high) = s.metric(name), s.interval(name)
            assert math.isnan(value) or least <= low <= value <= high <= most, (name, matrix)
            assert math.isnan(value) or low < high or metric.name == "rows", (name, matrix)
            assert ("undefined" in s.explain(name)) == math.isnan(value)


@every_count_metric
def test_prefers_the_better_model(metric):
    good, bad = (ff.Snapshot.from_matrix(m) for m in ([[80, 5], [2, 13]], [[60, 25], [7, 8]]))
    for name in forms(metric):
        gain = good.metric(name) - bad.metric(name)
        assert metric.better is None or (gain > 0) == (metric.better == "higher")


@every_count_metric
def test_ignores_labels_that_never_occur(metric):
    truth, pred = noisy_rows(1, 80, 3)
    plain, padded = (counted(truth, pred, labels=size, positive=1) for size in (3, 9))
    for name in forms(metric):
        assert padded.metric(name) == pytest.approx(plain.metric(name), rel=1e-13)


@every_count_metric
@pytest.mark.parametrize("weighted", [False, True])
def test_broadcasts_over_groups_and_replicates(metric, weighted):
    truth, pred = noisy_rows(2, 90, 4)
    by, weights = np.arange(90) ** 2 // 700, np.linspace(0.1, 3, 90) if weighted else None
    s = counted(truth, pred, by=by, weights=weights, positive=1)
    table = replace(reader_of(s).table, rows=None)
    stack = np.random.default_rng(0).integers(0, 3, (2, 3, len(table.truth)))
    for name, (values, _, _) in reader_of(s).by_group(forms(metric)).items():
        alone = [group.metric(name) for group in s.groups.values()]
        np.testing.assert_allclose(values, alone, rtol=1e-12, atol=1e-14)
        alone = [[value_of_table(name, replace(table, amounts=x)) for x in row] for row in stack]
        np.testing.assert_allclose(
            value_of_table(name, table.with_amounts(stack)), alone, atol=1e-14
        )


@every_metric
@pytest.mark.parametrize("extra", [None, "weights", "cluster"])
def test_has_an_interval_or_says_why_not(metric, extra):
    random, name = np.random.default_rng(0), example_of(metric)
    if metric.needs == "images":
        counter, columns = ff.SegmentationCounter(), people.items(20, 2)(random, 60)
    elif metric.needs == "multilabel":
        counter = ff.MultilabelCounter(score_type="probability")
        columns = people.label_sets(4, 1)(random, 60)
    else:
        counter = ff.ConfusionCounter(positive=1, score_type="logit", top_k=2)
        columns = people.many_classes(3, skill=1)(random, 60)
    extras = {"weights": random.random(60) + 0.1, "cluster": np.arange(60) // 5}
    counter.update(**columns, **({extra: extras[extra]} if extra else {}))
    s = counter.snapshot()
    if metric.no_interval:
        with pytest.raises(ff.FourfoldError, match=f"{metric.no_interval}|equal weight"):
            s.interval(name)
        return
    for each in [name, *(f"{name}.{average}" for average in metric.averages)]:
        (low, high), (wide_low, wide_high) = s.interval(each, 0.8), s.interval(each, 0.99)
        assert wide_low <= low <= s.metric(each) <= high <= wide_high
        # The classes' shares of the rows always add up to 1.
        is_fixed = each != name and metric.name in ("prevalence", "selection_rate")
        assert low < high or is_fixed or metric.name == "rows"
