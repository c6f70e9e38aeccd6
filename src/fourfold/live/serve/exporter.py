"""A monitor as Prometheus metrics. What is undefined is left out, and is never NaN."""

import datetime
import hashlib
import heapq
import math
import re
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from fourfold.core.reader import AnyReader
from fourfold.core.snapshot import reader_of
from fourfold.errors import FourfoldError, require, shown
from fourfold.inputs.labels import Label
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.status import Status, headline, read_out
from fourfold.live.window_view import value_or_nan
from fourfold.metrics.names import MetricName, parse_name
from fourfold.present.blocks import key_text, label_text

if TYPE_CHECKING:
    from prometheus_client import Metric

_Key = TypeVar("_Key")
Samples = Iterable[tuple[Sequence[str], float]]
MOST_VALUES = 100
_LONGEST_VALUE = 120
_OF_EACH_CLASS = ("precision", "recall", "f1")
_REASONS = ("duplicate", "expired", "lost", "malformed", "orphan", "pending_limit")


class MetricFamilies:
    def __init__(self, prefix: str, monitor: str | None) -> None:
        self._core = require("prometheus_client.core", "serve", "Serving metrics")
        if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", prefix):
            raise FourfoldError(f"prefix is {shown(prefix)}. Use letters, digits and underscores.")
        self._prefix, self._own = prefix, {} if monitor is None else {"monitor": monitor}

    def several(self, name: str, about: str, labels: Sequence[str], samples: Samples) -> "Metric":
        counts = name.endswith("_total")
        kind = self._core.CounterMetricFamily if counts else self._core.GaugeMetricFamily
        family = kind(f"{self._prefix}_{name}", about, labels=[*self._own, *labels])
        for values, value in samples:
            if not math.isnan(value):
                family.add_metric([*self._own.values(), *values], value)
        return family

    def one(self, name: str, about: str, value: float | None) -> "Metric":
        return self.several(name, about, (), [] if value is None else [((), value)])


class MetricsCollector:
    """So many classes and groups get series at a time. Each keeps its own while in the window."""

    def __init__(
        self, locked: LockedMonitorState, names: Sequence[MetricName], prefix: str
    ) -> None:
        self._locked, self._names = locked, names
        self._families = MetricFamilies(prefix, locked.settings.policy.name)
        self._admitted = defaultdict[str, set[object]](set)
        self._lock = threading.Lock()

    def describe(self) -> Iterator["Metric"]:
        """With this, any registry refuses a second collector that has the same prefix."""
        return self.collect()

    def collect(self) -> Iterator["Metric"]:
        locked, one, several = self._locked, self._families.one, self._families.several
        with locked.changing() as pipeline:
            window, total, status, labelled, estimate, _ = read_out(locked)
            # A held event may yet be believed, and a counter must never fall.
            skipped = dict.fromkeys(_REASONS, 0) | total.skipped
            skipped["stray_time"] = pipeline.clock.strays
        # The window's usual metrics too, so that a stray label in the total ends no series.
        own = () if reader_of(window).positive is None else headline(window)
        names = reader_of(total).metrics_named(self._names)
        names = names or list(dict.fromkeys([*headline(total), *own]))
        yield from self._of_window(reader_of(window), names, status)
        yield from self._of_labelled(reader_of(labelled) if labelled else None, names, status)
        if estimate is not None:
            yield from self._of_estimate(reader_of(estimate), status)
        spans = {"window": window, "labelled": labelled, "total": total}
        yield from self._outcomes({span: reader_of(x) for span, x in spans.items() if x})
        yield one("labels_unmatched", "1 if many labels find no prediction.", status.unmatched)
        yield one("rows_total", "Labelled rows counted.", total.rows)
        reasons = (([reason], rows) for reason, rows in skipped.items())
        yield several("skipped_total", "Events not counted.", ["reason"], reasons)
        yield one("gaps_total", "Losses of an unknown number of events.", status.gaps)
        yield one("late_total", "Events that were older than the window.", status.late)
        yield one("pending_predictions", "Predictions waiting for a label.", status.pending)
        yield one("waiting_labels", "Labels waiting for a prediction.", status.waiting_labels)
        yield one("idle_seconds", "Time since the last prediction came.", status.idle_seconds)
        yield one("stale", "1 if the stream has gone silent.", status.stale)
        firing = (
            ([rule.text], sum(alert.rule == rule.text for alert in status.alerts))
            for rule in locked.settings.rules
        )
        yield several("alerts_firing", "Groups in which a rule fires, or 1.", ["rule"], firing)
        failed = hook.failed if (hook := locked.webhook) else None
        yield one("webhook_failures_total", "Alerts that never reached the webhook.", failed)

    def _of_window(
        self, window: AnyReader, names: Sequence[MetricName], status: Status
    ) -> Iterator["Metric"]:
        one, several = self._families.one, self._families.several
        end = _seconds(status.end)
        yield one("window_end_timestamp_seconds", "The end of the window, in event time.", end)
        yield one("window_rows", "Labelled rows in the window.", window.rows)
        yield one("window_coverage_ratio", "Predictions that have a label.", status.coverage)
        yield one("window_drift_ratio", "The predicted mix against the baseline.", status.drift)
        values = (([str(name)], value_or_nan(window, name)) for name in names)
        yield several("window_metric", "A metric over the window.", ["metric"], values)

        sizes = dict.fromkeys(window.header.labels, 0.0) | status.mix
        labels = _label_texts(window, self._chosen("label", sizes))
        shares = (([text], status.mix.get(label, math.nan)) for label, text in labels.items())
        yield several(
            "window_predicted_ratio", "A class's share of predictions.", ["label"], shares
        )
        classes = {label: text for label, text in labels.items() if label is not None}
        samples = (
            ([text, metric], value_or_nan(window, parse_name(metric).of(label)))
            for label, text in classes.items()
            for metric in _OF_EACH_CLASS
        )
        yield several("window_class_metric", "A metric of one class.", ["label", "metric"], samples)
        support = parse_name("support")
        samples = (([text], value_or_nan(window, support.of(x))) for x, text in classes.items())
        yield several("window_class_rows", "Rows whose truth is this class.", ["label"], samples)

        keys, named = window.header.groups, window.header.named_key
        rows = dict(zip(keys, window.tally.group_rows().tolist(), strict=True))
        chosen = self._chosen("group", rows)
        groups = _distinct_texts(chosen, lambda key, most: key_text(named(key), most))
        counts = (([text], rows[key]) for key, text in groups.items())
        yield several("window_group_rows", "Labelled rows of one group.", ["group"], counts)
        readers = ((groups[x], window.group(code)) for code, x in enumerate(keys) if x in groups)
        samples = (
            ([text, str(x)], value_or_nan(group, x)) for text, group in readers for x in names
        )
        yield several("window_group_metric", "A metric of one group.", ["group", "metric"], samples)
        omitted = len(sizes) + len(keys) - len(labels) - len(groups)
        yield one("window_omitted", "Classes and groups that have no series.", omitted)
        about = "1 if the window has too many groups to keep them apart."
        yield one("window_ungrouped", about, "window" in status.ungrouped)

    def _of_labelled(
        self, window: AnyReader | None, names: Sequence[MetricName], status: Status
    ) -> Iterator["Metric"]:
        one, about = self._families.one, "the newest window whose labels are in"
        end = _seconds(status.labelled_end)
        yield one("labelled_end_timestamp_seconds", f"The end of {about}.", end)
        age = None if end is None else status.labelled_age
        yield one("labelled_age_seconds", f"The age of {about}.", age)
        yield one("labelled_rows", f"Labelled rows in {about}.", window.rows if window else 0)
        yield one("labelled_coverage_ratio", f"The coverage of {about}.", status.labelled_coverage)
        values = [([str(x)], value_or_nan(window, x)) for x in names] if window else []
        yield self._families.several("labelled_metric", f"A metric of {about}.", ["metric"], values)

    def _of_estimate(self, estimate: AnyReader, status: Status) -> Iterator["Metric"]:
        one = self._families.one
        names = estimate.metrics_named(self._names) or estimate.defaults("headline")
        values = (([str(name)], value_or_nan(estimate, name)) for name in names)
        about = "A metric over the window, estimated without labels."
        yield self._families.several("estimated_metric", about, ["metric"], values)
        yield one("estimated_rows", "Predictions in the window.", estimate.rows)
        about = "1 if the newest labels bear out the estimate, and 0 if they refute it."
        yield one("estimate_trusted", about, status.estimate_trusted)

    def _outcomes(self, spans: Mapping[str, AnyReader]) -> Iterator["Metric"]:
        """Counts add up across workers, where metrics do not. A corrected label can lower them."""
        samples, omitted = [], []
        for span, reader in spans.items():
            known = reader.header.labels[: reader.classes.size]
            texts = _label_texts(reader, [*known[:MOST_VALUES]])
            omitted.append(([span], len(known) - len(texts)))
            samples += [
                ([span, text, outcome], value_or_nan(reader, parse_name(outcome).of(label)))
                for label, text in texts.items()
                for outcome in ("tp", "fp", "fn")
            ]
        several, about = self._families.several, "A class's hits, false alarms or misses."
        yield several("outcomes", about, ["span", "label", "outcome"], samples)
        yield several("outcomes_omitted", "Classes that have no outcomes.", ["span"], omitted)

    def _chosen(self, kind: str, sizes: Mapping[_Key, float]) -> list[_Key]:
        """Those that had series and are still there, and then the largest of the rest."""
        with self._lock:
            had = self._admitted[kind]
            chosen = set(heapq.nlargest(MOST_VALUES, sizes, key=lambda x: (x in had, sizes[x])))
            self._admitted[kind] = set(chosen)
        return [key for key in sizes if key in chosen]


def _seconds(edge: datetime.datetime | int | None) -> float | None:
    return edge.timestamp() if isinstance(edge, datetime.datetime) else None


def _label_texts(reader: AnyReader, labels: list[Label | None]) -> dict[Label | None, str]:
    name_of = reader.header.settings.name_of
    return _distinct_texts(labels, lambda label, most: label_text(name_of(label), most))


def _distinct_texts(keys: list[_Key], text_of: Callable[[_Key, int], str]) -> dict[_Key, str]:
    """A text that was cut short, or that two keys share, ends in a digest of its key."""
    texts = {key: text_of(key, _LONGEST_VALUE) for key in keys}
    uses = Counter(texts.values())
    for key, text in texts.items():
        if uses[text] > 1 or text != text_of(key, sys.maxsize):
            texts[key] = f"{text} #{hashlib.sha256(ascii(key).encode()).hexdigest()[:12]}"
    return texts
