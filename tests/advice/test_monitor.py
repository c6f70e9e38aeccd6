"""Each message of the monitor that recommends an argument is followed, to the right value."""

import datetime
import json
import re
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from support.commands import run

import fourfold as ff

pytestmark = pytest.mark.filterwarnings("error::fourfold.FourfoldWarning")
START = 1_700_000_040
TRUTH, PRED = [1, 1, 0, 0] * 25, [1, 0, 0, 0] * 25
BASELINE = ff.Snapshot.from_counts(tp=5000, fp=0, fn=10, tn=4990)
SCORED = {"score_type": "probability"}


def refused(advice):
    return pytest.raises(ff.FourfoldError, match=re.escape(advice))


@contextmanager
def warned(advice):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert any(advice in str(each.message) for each in caught)


def monitor_of(counter=None, **options):
    options = {"window": 100, "step": 100} | options
    return ff.Monitor(ff.ConfusionCounter(**counter or {}), **options)


def fired(monitor, truth=TRUTH, pred=PRED, **columns):
    monitor.update(truth, pred, **columns)
    monitor.finish()
    return [alert.value for alert in monitor.status().alerts]


def limits(**fields):
    return {"limits": ff.Limits(**fields)}


@pytest.mark.parametrize(
    ("given", "advice", "followed"),
    [
        ({"window": "soon"}, 'such as "30s"', {"window": "30s", "step": None}),
        ({"window": "soon"}, "a whole number of rows", {"window": 100}),
        ({"step": 0}, "step is 0. It must be longer", {"step": 1}),
        ({"step": 30}, "Choose a step that divides it", {"step": 20}),
        ({"step": "10s"}, "Give it a number of rows", {"step": 10}),
        ({"window": "1h", "step": 60}, 'as in "60s"', {"step": "60s"}),
        ({"window": "7d", "step": "1s"}, "Use a longer step", {"step": "1m"}),
        ({"step": 1, "label_wait": 10**6}, "Use a longer step", {"step": 10}),
        ({"history": 10**6}, "limits=Limits(panes=...)", {"counter": limits(panes=10**6)}),
        ({"stale_after": 5}, 'as in "5m"', {"stale_after": "5m"}),
        ({"min_coverage": 90}, "from 0 to 1", {"min_coverage": 0.9}),
        ({"false_alarm_rows": 0.01}, "a number above 1", {"false_alarm_rows": 100}),
        ({"baseline": 0.9}, "Pass a Snapshot with rows", {"baseline": BASELINE}),
        ({"on_alert": "print"}, "Pass a function of one Alert", {"on_alert": str}),
        ({"alerts": "accuracy < 80"}, "as in 80%", {"alerts": "accuracy < 80%"}),
        (
            {"alerts": "accuracy drops"},
            "'accuracy drops below 0.9'",
            {"alerts": "accuracy drops below 0.9"},
        ),
        ({"alerts": "accuracy drops"}, "pass a snapshot as baseline=", {"baseline": BASELINE}),
    ],
)
def test_options(given, advice, followed):
    given = {"alerts": "accuracy < 0.8", "false_alarm_rows": 100} | given
    with refused(advice):
        monitor_of(**given)
    assert fired(monitor_of(**given | followed))[-1:] == [pytest.approx(0.75, abs=0.03)]


def test_drift_needs_a_baseline_and_a_comparison():
    with refused("Write 'drift > 0.2'"):
        monitor_of(alerts="drift")
    with refused("a snapshot as baseline="):
        monitor_of(alerts="drift > 0.2")
    assert fired(monitor_of(alerts="drift > 0.2", baseline=BASELINE)) == [0.25]


def test_a_metric_that_has_no_drop():
    with refused("as in 'mcc < 0.8 for 10m'"):
        monitor_of(alerts="mcc drops")
    monitor = monitor_of(alerts="mcc < 0.8 for 10m", window="1m", step="1m")
    times = START + np.arange(1100) // 100 * 60
    assert fired(monitor, TRUTH * 11, PRED * 11, time=times) == [pytest.approx(3**-0.5)]


def test_a_rule_that_needs_scores():
    with refused("Declare score_type, and pass scores"):
        monitor_of(alerts="roc_auc < 0.8")
    assert fired(monitor_of(SCORED, alerts="roc_auc < 0.8"), pred=None, scores=PRED) == [0.75]


def test_a_rule_that_needs_groups():
    rule = "accuracy < 0.8 for each group"
    with warned("Pass by="):
        assert fired(monitor_of(alerts=rule)) == []
    assert fired(monitor_of(alerts=rule), by=TRUTH) == [0.5]


def test_a_rare_label_is_declared():
    rule = "recall[2] < 0.8"
    with warned("declare it with labels="):
        fired(monitor_of(alerts=rule))
    monitor = monitor_of({"labels": [0, 1, 2]}, alerts=rule)
    assert (fired(monitor), fired(monitor, [2] * 100, [2, 0] * 50)) == ([], [0.5])


def test_stray_labels():
    rule, truth = "recall < 0.8", [*TRUTH[:-1], 7]
    with warned("Name the class with positive=, or refuse such rows with labels="):
        fired(monitor_of(alerts=rule), truth)
    assert fired(monitor_of({"positive": 1}, alerts=rule), truth) == [0.5]
    with refused("truth[99] is 7"):
        fired(monitor_of({"labels": [0, 1]}, alerts=rule), truth)


@pytest.mark.parametrize("followed", [{"label_wait": 300}, {"min_coverage": 0.2}])
def test_labels_that_come_too_late(followed):
    def first_alert(**options):
        monitor = monitor_of(alerts="accuracy < 0.8", **{"label_wait": 100} | options)
        monitor.add_labels(range(40), TRUTH[:40])
        monitor.add_predictions(range(201), [*PRED, *PRED, 0])
        monitor.add_labels(range(40, 100), TRUTH[40:])
        monitor.add_predictions(range(201, 300), PRED[1:])
        return [alert.value for alert in monitor.status().alerts]

    with warned("Lengthen label_wait, or lower min_coverage"):
        assert first_alert() == []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Many labels find no prediction")
        assert first_alert(**followed) == [0.75]


@pytest.mark.parametrize("followed", [{"label_wait": 10}, {"counter": limits(pending_ids=200)}])
def test_too_many_waiting_ids(followed):
    def accuracy(**options):
        monitor = monitor_of(**{"counter": limits(pending_ids=50), "step": 10} | options)
        monitor.add_predictions(range(100), PRED)
        monitor.add_labels(range(92, 100), TRUTH[92:])
        return monitor.total().accuracy()

    with refused("Shorten label_wait. To allow more, pass limits=Limits(pending_ids=...)"):
        accuracy()
    assert accuracy(**followed) == 0.75


def test_too_many_groups():
    def groups(most, **options):
        monitor = monitor_of(limits(groups=most), **options)
        monitor.update(TRUTH, PRED, by=range(100))
        return len(monitor.total().groups)

    with refused("pass limits=Limits(groups=...)"):
        groups(50)
    with warned("To keep more, pass limits=Limits(groups=...)"):
        assert groups(50, window=10, step=10) == 0
    assert groups(100) == groups(100, window=10, step=10) == 100


def test_too_many_labels():
    with refused("pass limits=Limits(labels=...)"):
        monitor_of(limits(labels=2)).add_predictions([1, 2, 3], list("abc"))
    monitor = monitor_of(limits(labels=3))
    monitor.add_predictions([1, 2, 3], list("abc"))
    assert monitor.status().mix == dict.fromkeys("abc", 1 / 3)


def test_times_for_every_row_or_for_none():
    monitor = ff.Monitor()
    monitor.update(TRUTH, PRED, time=START)
    with refused("Pass time= for every row, or for none"):
        monitor.update(TRUTH, PRED)
    monitor.update(TRUTH, PRED, time=START)
    assert monitor.snapshot().rows == 200


def test_one_event_and_the_shape_of_predictions():
    monitor = ff.Monitor()
    with refused("as in add_predictions([7], [1])"):
        monitor.add_predictions(7, 1)
    monitor.add_predictions([7], [1])
    with refused("in weights. Give every prediction the same columns"):
        monitor.add_predictions([8], [1], weights=[1])
    with refused("It needs one value for each id"):
        monitor.add_predictions([8], [1, 1])
    with refused("Pass one id for each row"):
        monitor.add_predictions(np.array([[8, 9]]), [1])
    monitor.add_predictions([8], [1])
    with refused("as in add_labels([7], [1])"):
        monitor.add_labels([7], 1)
    monitor.add_labels([7, 8], [1, 0])
    assert monitor.total().matrix.tolist() == [[0, 1], [0, 1]]


def test_named_scores_before_any_label():
    scores = {"p_dog": [0.9, 0.2], "p_cat": [0.1, 0.8]}
    with refused("Pass labels= with one label for each column, in order"):
        monitor_of(SCORED).add_predictions([1, 2], scores=scores)
    monitor = monitor_of(SCORED | {"labels": ["dog", "cat"]})
    monitor.add_predictions([1, 2], scores=scores)
    monitor.add_labels([1, 2], ["dog", "cat"])
    assert monitor.total().accuracy() == 1


def test_what_is_no_confusion_counter():
    for counter, advice in (("1h", "name window="), (ff.PairedCounter(), "a ConfusionCounter")):
        with refused(advice):
            ff.Monitor(counter)
    monitor = ff.Monitor(ff.ConfusionCounter(), window="1h")
    monitor.update(TRUTH, PRED)
    status = monitor.status()
    assert (monitor.snapshot().rows, status.end - status.start) == (
        100,
        datetime.timedelta(hours=1),
    )


def test_a_state_with_other_settings():
    fired(saved := monitor_of(label_wait=300))
    with refused("label_wait was 300 rows and is now 100 rows. Use the same settings"):
        monitor_of().load_state_dict(saved.state_dict())
    (monitor := monitor_of(label_wait=300)).load_state_dict(saved.state_dict())
    assert monitor.total().accuracy() == 0.75


def test_a_prefix():
    pytest.importorskip("prometheus_client")
    fired(monitor := monitor_of())
    with refused("Use letters, digits and underscores"):
        monitor.collector(prefix="my-model")
    samples = [x for each in monitor.collector(prefix="my_model").collect() for x in each.samples]
    assert [x.value for x in samples if x.name == "my_model_rows_total"] == [100]


@pytest.mark.parametrize(
    ("given", "advice", "followed"),
    [
        (["--pred", "s"], "as --scores", ["--scores", "s", "--score-type", "probability"]),
        (["--pred", "p", "--alert", "accuracy drops"], "as --baseline", None),
        (["--pred", "p", "--by", "id", "--limit", "groups=9"], "--limit groups=N", None),
        (["--pred", "p", "--alert", "accuracy < 0.8 for each group"], "Pass --by", None),
    ],
)
def test_flags(tmp_path, given, advice, followed):
    path = tmp_path / "events.csv"
    rows = (
        f"{n},{y},{p},{0.25 + p / 2}\n" for n, (y, p) in enumerate(zip(TRUTH, PRED, strict=True))
    )
    path.write_text("id,y,p,s\n" + "".join(rows))
    BASELINE.save(tmp_path / "baseline")
    usual = ["watch", path, "--truth", "y", "--window", 100, "--until-end", "--format", "json"]
    assert advice in " ".join(run(*usual, *given).stderr.split())
    followed = (
        followed
        or {
            "as --baseline": [*given, "--baseline", tmp_path / "baseline"],
            "--limit groups=N": [*given[:-1], "groups=100"],
            "Pass --by": [*given, "--by", "y"],
        }[advice]
    )
    result = run(*usual, *followed)
    line = json.loads(result.stdout.splitlines()[-1])
    assert (result.stderr, line["ungrouped"], line["total"]["metrics"]["accuracy"]) == (
        "",
        [],
        0.75,
    )
    assert len(line["alerts"]) == given.count("--alert")


def test_fractions_that_are_labels(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("y,p\n0.5,0.5\n1.5,0.5\n")
    usual = ["watch", path, "--truth", "y", "--pred", "p", "--until-end", "--format", "json"]
    assert "list such labels in --labels" in " ".join(run(*usual).stderr.split())
    line = json.loads(run(*usual, "--labels", "0.5,1.5").stdout.splitlines()[-1])
    assert line["total"]["metrics"]["accuracy"] == 0.5
