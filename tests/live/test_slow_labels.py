"""Labels that take weeks, and what is said and judged in the meantime."""

import pickle

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import fourfold as ff

DAY, START, ROWS = 86_400, 1_767_225_600, 400


def day_of(day, flipped=False, shape=(2, 3)):
    random = np.random.default_rng(day)
    scores = random.beta(*shape, ROWS)
    truth = (random.random(ROWS) < (1 - scores if flipped else scores)).astype(int)
    return ROWS * day + np.arange(ROWS), truth, scores


def counted(truth, scores, **columns):
    counter = ff.ConfusionCounter(score_type="probability")
    counter.update(truth, scores=scores, **columns)
    return counter.snapshot()


@pytest.fixture(scope="module")
def baseline():
    random = np.random.default_rng(99)
    scores = random.beta(2, 3, 20_000)
    return counted(random.random(20_000) < scores, scores)


def monitor_of(**options):
    options = {"window": "2d", "step": "1d", "label_wait": "30d"} | options
    return ff.Monitor(ff.ConfusionCounter(score_type="probability"), **options)


def run(monitor, days, lag=14, rows_of=day_of):
    for day in days:
        ids, _, scores = rows_of(day)
        monitor.add_predictions(ids, scores=scores, by=ids % 2, time=START + day * DAY)
        if day >= lag:
            monitor.add_labels(*rows_of(day - lag)[:2])
    return monitor


def samples(monitor):
    registry = CollectorRegistry()
    registry.register(monitor.collector())
    return lambda name, **labels: registry.get_sample_value(f"fourfold_{name}", labels)


def test_the_newest_window_whose_labels_are_in():
    monitor = run(monitor_of(name="fraud-v7"), range(10))
    assert monitor.labelled() is monitor.status().labelled_age is None
    assert "awaits its labels" in monitor.to_html()
    run(monitor, range(10, 20))
    ids, truth, scores = map(np.concatenate, zip(day_of(4), day_of(5), strict=True))
    status, wanted = monitor.status(), counted(truth, scores, by=ids % 2)
    assert (monitor.snapshot().rows, monitor.labelled()) == (0, wanted)
    assert (status.labelled_age, status.labelled_coverage) == (14 * DAY, 1)
    assert status.labelled_end.timestamp() == START + 6 * DAY
    sample = samples(monitor)
    assert sample("labelled_metric", monitor="fraud-v7", metric="f1") == wanted.f1()
    assert sample("labelled_age_seconds", monitor="fraud-v7") == 14 * DAY
    for text in ("<title>fraud-v7", "14d ago, coverage 100%", f"{wanted.f1():.4f}"):
        assert text in monitor.to_html()


@pytest.mark.parametrize(("min_coverage", "age"), [(None, 6), (0.7, 2)])
def test_labels_that_never_come_are_waited_for_unless_enough_have(min_coverage, age):
    monitor = monitor_of(label_wait="5d", min_coverage=min_coverage, history=1)
    for day in range(12):
        monitor.add_predictions(day_of(day)[0], scores=day_of(day)[2], time=START + day * DAY)
        if day >= 2:
            monitor.add_labels(*(column[:300] for column in day_of(day - 2)[:2]))
        monitor = pickle.loads(pickle.dumps(monitor))
    status = monitor.status()
    assert (status.labelled_age, status.labelled_coverage) == (age * DAY, 0.75)
    assert monitor.labelled().roc_auc() > 0.6


def test_with_prompt_labels_it_is_the_window():
    monitor = ff.Monitor(window=4, step=2)
    monitor.update([1, 1, 0, 1, 0], [0, 0, 0, 1, 0])
    assert (monitor.labelled(), monitor.status().labelled_age) == (monitor.snapshot(), 0)


def test_a_metric_of_the_predictions_alone_fires_without_labels():
    alerts, rules = [], ["selection_rate > 0.6", "predicted > 300 for each group", "f1 < 0.99"]
    monitor = run(monitor_of(alerts=rules, on_alert=alerts.append), range(3))
    assert alerts == []
    run(monitor, range(3, 6), rows_of=lambda day: day_of(day, shape=(6, 2)))
    assert [(x.rule, x.group) for x in alerts] == [
        (rules[0], None),
        (rules[1], {"group": 0}),
        (rules[1], {"group": 1}),
    ]
    scores = np.append(day_of(2)[2], day_of(3, shape=(6, 2))[2])
    assert (alerts[0].value, alerts[0].rows) == ((scores >= 0.5).mean(), 2 * ROWS)


def test_such_a_rule_added_to_a_saved_monitor_waits_for_a_whole_window():
    alerts, state = [], run(monitor_of(), range(3)).state_dict()
    monitor = monitor_of(alerts="predicted < 200", on_alert=alerts.append)
    monitor.load_state_dict(state)
    assert run(monitor, range(3, 7)).status().alerts == () == tuple(alerts)


def test_a_firing_alert_shows_its_present_value():
    monitor = ff.Monitor(window=100, step=100, alerts="accuracy < 0.9")
    for right in (80, 50):
        monitor.update(np.ones(100, int), np.arange(100) < right)
    (alert,) = monitor.status().alerts
    assert (alert.value, alert.present) == (0.8, 0.5)
    assert "(0.8000 over 100 rows). Now 0.5000." in monitor.to_html()


@pytest.mark.parametrize("late", [False, True])
def test_the_estimate_is_that_of_a_counter_over_the_window(baseline, late):
    monitor, counter = monitor_of(baseline=baseline), ff.EstimatingCounter(baseline)
    for day in range(2):
        ids, truth, scores = day_of(day)
        for rows in (slice(2), slice(2, None)):
            columns = {"scores": scores[rows], "by": ids[rows] % 2}
            if late:
                monitor.add_predictions(ids[rows], **columns, time=START + day * DAY)
                monitor.add_labels(ids[rows], truth[rows])
            else:
                monitor.update(truth[rows], **columns, time=START + day * DAY)
            counter.update(**columns)
            monitor = pickle.loads(pickle.dumps(monitor))
    assert monitor.estimate() == counter.snapshot()
    assert monitor.status().estimate_trusted is True


def test_an_alert_on_the_estimate_comes_weeks_before_the_labels(baseline):
    def harder(day):
        return day_of(day, shape=(2, 3) if day < 4 else (30, 30))

    alerts, rules = [], ["estimated accuracy < 0.62", "accuracy < 0.62"]
    monitor = monitor_of(baseline=baseline, alerts=rules, on_alert=alerts.append)
    run(monitor, range(8), rows_of=harder)
    assert [alert.rule for alert in alerts] == rules[:1]
    run(monitor, range(8, 22), rows_of=harder)
    assert [alert.rule for alert in alerts] == rules
    assert monitor.status().estimate_trusted is True
    history = monitor.history("accuracy").to_pydict()
    assert history["estimated accuracy"][:7] == pytest.approx(history["accuracy"][:7], abs=0.06)
    assert (history["accuracy"][-1], history["estimated accuracy"][-1] < 0.6) == (None, True)
    assert "accuracy: real and estimated" in monitor.to_html()


def test_labels_refute_an_estimate_whose_scores_changed_their_meaning(baseline):
    def flipping(day):
        return day_of(day, flipped=day >= 4)

    monitor = run(monitor_of(baseline=baseline), range(5), lag=2, rows_of=flipping)
    assert monitor.status().estimate_trusted is True
    run(monitor, range(5, 9), lag=2, rows_of=flipping)
    with pytest.warns(ff.FourfoldWarning, match="no longer trustworthy"):
        assert monitor.estimate().metric("accuracy") > 0.6 > 0.4 > monitor.labelled().accuracy()
    assert monitor.status().estimate_trusted is False
    assert samples(monitor)("estimate_trusted") == 0
    assert "no longer trustworthy" in monitor.to_html()


def test_the_check_seldom_refutes_a_sound_estimate(baseline):
    monitor, refuted = monitor_of(baseline=baseline, window="1d", label_wait="1d"), 0
    for day in range(100):
        _, truth, scores = day_of(day, shape=(3, 2))
        monitor.update(truth[:200], scores=scores[:200], time=START + day * DAY)
        refuted += not monitor._locked.pipeline.window().check.is_passed
    assert refuted <= 4


@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_many_classes_with_given_predictions_and_columns_in_another_order(score_type):
    random, names = np.random.default_rng(0), np.array(["cat", "ant", "bee"])
    scores = random.dirichlet([1, 1, 1], 6000)
    truth = names[(scores.cumsum(axis=1) < random.random((6000, 1))).sum(axis=1)]
    scores, pred = scores if score_type == "probability" else np.log(scores), scores.argmax(axis=1)
    before = ff.ConfusionCounter(names.tolist(), score_type=score_type)
    before.update(truth[:5000], scores=scores[:5000])
    counter = ff.EstimatingCounter(before.snapshot())
    counter.update(scores=scores[5000:])
    monitor = ff.Monitor(ff.ConfusionCounter(score_type=score_type), baseline=before.snapshot())
    columns = dict(zip(names.tolist(), scores[5000:].T, strict=True))
    monitor.add_predictions(range(1000), names[pred[5000:]], scores=columns)
    monitor.add_labels(range(1000), truth[5000:])
    for name in ("f1[cat]", "accuracy"):
        assert monitor.estimate().metric(name) == pytest.approx(counter.snapshot().metric(name))
    assert monitor.status().estimate_trusted is True


@pytest.mark.parametrize(
    ("counter", "message"),
    [({}, 'score_type="probability"'), ({"score_type": "probability", "positive": 0}, "positive=")],
)
def test_a_monitor_that_cannot_estimate_says_why(baseline, counter, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.Monitor(ff.ConfusionCounter(**counter), baseline=baseline).estimate()
    with pytest.raises(ff.FourfoldError, match=message):
        ff.Monitor(ff.ConfusionCounter(**counter), baseline=baseline, alerts="estimated f1 < 0.5")


@pytest.mark.parametrize(
    "rule", ["estimated f1 drops below 0.5", "estimated drift > 0.1", "estimated log_loss > 1"]
)
def test_what_cannot_be_estimated_is_no_rule(baseline, rule):
    with pytest.raises(ff.FourfoldError, match="estimate"):
        monitor_of(baseline=baseline, alerts=rule)


@pytest.mark.filterwarnings("ignore:The .* has more groups")
@pytest.mark.parametrize("groups", [3, 5000])
def test_labels_that_come_for_many_steps_at_once_count_as_in_order(baseline, groups):
    ids, truth, scores = map(np.concatenate, zip(*map(day_of, range(12)), strict=True))
    limits, found = ff.Limits(groups=1000), []
    for order in (ids, np.random.default_rng(0).permutation(ids)):
        counter = ff.ConfusionCounter(score_type="probability", limits=limits)
        monitor = ff.Monitor(counter, "2d", "1d", label_wait="30d", baseline=baseline)
        for rows in np.split(ids, 12):
            when = START + rows // ROWS * DAY
            monitor.add_predictions(rows, scores=scores[rows], by=rows % groups, time=when)
        for at, rows in enumerate(np.split(order, 24)):
            monitor.add_labels(rows, truth[rows])
            assert at != 11 or monitor.history("rows")["rows"][0].as_py() > 0
        check = monitor._locked.pipeline.window().check
        found.append((monitor.snapshot(), monitor.total(), monitor.history("f1"), check))
    assert found[0] == found[1]


def test_the_state_stops_growing_with_estimates_corrections_and_rules_on_predictions(baseline):
    def rounded(day):
        ids, truth, scores = day_of(day)
        return ids, truth, scores.round(2)

    options = {"label_wait": "3d", "correct_within": "3d", "history": 3, "baseline": baseline}
    monitor, sizes = monitor_of(alerts="selection_rate > 0.9", **options), []
    for days in (range(15), range(15, 45)):
        sizes.append(len(pickle.dumps(run(monitor, days, lag=2, rows_of=rounded))))
    assert sizes[1] < 1.05 * sizes[0]


def test_unnamed_columns_of_words_are_in_the_order_of_the_baseline():
    counter = ff.ConfusionCounter(labels=["z", "a", "m"], score_type="probability")
    scores = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]
    counter.update(["z", "m", "m"], scores=scores)
    monitor = ff.Monitor(ff.ConfusionCounter(score_type="probability"), baseline=counter.snapshot())
    monitor.add_predictions([1, 2, 3], scores=scores[:1] * 3)
    assert monitor.estimate().metric("predicted[z]") == 3
