import pytest

import fourfold as ff

prometheus = pytest.importorskip("prometheus_client")


def registered(monitor, *arguments, **options):
    registry = prometheus.CollectorRegistry()
    registry.register(monitor.collector(*arguments, **options))
    return registry


def test_a_collector_in_the_users_own_registry():
    monitor = ff.Monitor(window=100, step=100, alerts="accuracy < 0.9")
    value = registered(monitor, ["accuracy", "recall[dog]"], prefix="pets").get_sample_value
    assert value("pets_window_rows") == 0
    assert value("pets_window_metric", {"metric": "accuracy"}) is None
    odd = 'a"}\n\\'
    monitor.update([odd, "dog"] * 50, [odd] * 75 + ["dog"] * 25, by=["EU"] * 50 + [odd] * 50)
    assert value("pets_window_metric", {"metric": "recall[dog]"}) == 0.26
    assert value("pets_window_class_metric", {"label": "dog", "metric": "precision"}) == 0.52
    assert value("pets_window_predicted_ratio", {"label": "dog"}) == 0.25
    assert value("pets_window_group_metric", {"group": "group=EU", "metric": "accuracy"}) == 0.5
    assert value("pets_alerts_firing", {"rule": "accuracy < 0.9"}) == 1
    assert value("pets_rows_total") == 100

    from prometheus_client.parser import text_string_to_metric_families

    text = prometheus.generate_latest(registered(monitor)).decode()
    assert "NaN" not in text
    labels = {
        x.labels.get("label") for each in text_string_to_metric_families(text) for x in each.samples
    }
    assert labels == {None, "dog", 'a"}\\n\\'}


def test_the_series_stay_bounded_while_classes_and_groups_come_and_go():
    monitor = ff.Monitor(window=150, step=150)
    registry, series = registered(monitor, "accuracy"), set()
    for start in range(0, 450, 150):
        keys = range(start, start + 150)
        monitor.update(keys, keys, by=keys)
        series |= {
            (x.name, *x.labels.values()) for each in registry.collect() for x in each.samples
        }
    assert len({each[1] for each in series if each[0] == "fourfold_window_class_rows"}) == 100
    assert len({each[1] for each in series if each[0] == "fourfold_window_group_rows"}) == 100
    assert registry.get_sample_value("fourfold_window_omitted") == 300


def test_a_stray_label_that_has_left_the_window_ends_no_series():
    monitor = ff.Monitor(window=2, step=1)
    monitor.update([7, 0, 1], [7, 0, 1])
    families = {family.name: family for family in monitor.collector().collect()}
    samples = families["fourfold_window_metric"].samples
    assert {"f1", "f1.macro"} <= {sample.labels["metric"] for sample in samples}
