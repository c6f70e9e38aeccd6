"""What a Monitor takes. Its docstring describes them."""

import datetime
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from fourfold.options.flag import Flag

if TYPE_CHECKING:
    from fourfold.kinds.confusion.counter import ConfusionCounter
    from fourfold.kinds.confusion.snapshot import Snapshot
    from fourfold.kinds.multilabel.counter import MultilabelCounter
    from fourfold.live.alerting.alert import OnAlert
    from fourfold.storage.container import FilePath

Length: TypeAlias = str | int | datetime.timedelta
"""A time, or a number of rows."""


@dataclass(frozen=True)
class MonitorOptions:
    counter: "ConfusionCounter | MultilabelCounter | None" = None
    window: Annotated[
        Length,
        Flag(
            "Window",
            "LENGTH",
            "How much of the stream to report on: a time such as 1h, or a number of rows. "
            "Default: 1h.",
            str,
        ),
    ] = "1h"
    step: Annotated[
        Length | None, Flag("Window", "LENGTH", "How often the window advances, such as 1m.", str)
    ] = None
    _: KW_ONLY
    label_wait: Annotated[
        Length | None,
        Flag(
            "Late labels",
            "LENGTH",
            "How long a prediction waits for its label. Default: one window.",
            str,
        ),
    ] = None
    alerts: Annotated[
        str | Iterable[str],
        Flag(
            "Alerts",
            "RULE",
            "As in 'f1 < 0.8 for 10m', 'estimated f1 < 0.7' or 'accuracy drops below 0.9'.",
            list[str],
            name="alert",
        ),
    ] = ()
    on_alert: "OnAlert | None" = None
    webhook: Annotated[str | None, Flag("Alerts", "URL", "Post alerts to this address.")] = None
    baseline: Annotated[
        "Snapshot | FilePath | None",
        Flag(
            "Alerts",
            "FILE",
            "Saved counts from when the model was healthy, to compare with and to estimate from.",
            Path,
        ),
    ] = None
    min_rows: Annotated[
        int | None, Flag("Alerts", "N", "Judge no window with fewer rows than this. Default: 30.")
    ] = None
    min_coverage: Annotated[
        float | None,
        Flag("Alerts", "SHARE", "Judge a window once this share of it has labels, such as 0.8."),
    ] = None
    false_alarm_rows: Annotated[
        float,
        Flag(
            "Alerts",
            "N",
            "How many rows pass, on average, between false alarms of a drops rule. Default: 1e6.",
        ),
    ] = 1_000_000
    max_gap: Annotated[
        Length | None,
        Flag(
            "Window", "TIME", "Distrust a longer jump in time until later events confirm it.", str
        ),
    ] = None
    stale_after: Annotated[
        Length | None,
        Flag("Window", "TIME", "Call the stream stale after this long with no event.", str),
    ] = None
    history: Annotated[
        int, Flag("Window", "STEPS", "How many steps of history to keep. Default: 500.")
    ] = 500
    time_format: Annotated[
        str | None,
        Flag(
            "Window",
            "FORMAT",
            "How times are written: s, ms, us, ns, excel, or as in '%d/%m/%Y %H:%M'.",
        ),
    ] = None
    name: Annotated[
        str | None,
        Flag("Output", "NAME", "What to call this monitor in pages, alerts and Prometheus."),
    ] = None
    correct_within: Annotated[
        Length | None,
        Flag(
            "Late labels",
            "LENGTH",
            "With --id, a new label replaces an earlier one for this long after its prediction.",
            str,
        ),
    ] = None
    webhook_format: Annotated[
        Literal["json", "slack", "alertmanager"],
        Flag("Alerts", "FORMAT", "json (the default), slack or alertmanager."),
    ] = "json"
    replay_alerts: Annotated[
        bool,
        Flag(
            "Alerts",
            None,
            "When catching up on old events, post even the alerts that have since been resolved.",
        ),
    ] = False
