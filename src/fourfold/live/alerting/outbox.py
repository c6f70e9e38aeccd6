"""Which alerts go to the webhook, and when."""

from __future__ import annotations

import datetime
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import TypeAlias
from urllib.parse import urlsplit

from fourfold.errors import FourfoldError, listed, option, option_name, shown
from fourfold.live.alerting.alert import Alert, alert_from_state, case_of
from fourfold.live.alerting.payloads import WEBHOOK_FORMATS, for_alertmanager, for_slack
from fourfold.live.alerting.webhook import Webhook
from fourfold.storage.container import State

_LONGEST_HOLD_SECONDS = 60.0
# Alertmanager resolves an alert that it has not heard of for five minutes.
_REPEAT_SECONDS = 60.0

_Key: TypeAlias = tuple[str, str]


class Outbox:
    """An alert waits here while old events are read, and is dropped if it turns back meanwhile."""

    def __init__(self, url: str, format: str, replays: bool, notify: Callable[[str], None]) -> None:
        self.webhook = Webhook(url, notify)
        if format == "alertmanager" and urlsplit(url).path in ("", "/"):
            self.webhook = Webhook(urlsplit(url)._replace(path="/api/v2/alerts").geturl(), notify)
        self._format, self._replays = format, replays
        self._held: dict[_Key, tuple[float, Alert]] = {}
        self._firing: dict[_Key, tuple[datetime.datetime, Alert]] = {}
        """What Alertmanager has been told of, and when."""
        self._repeater: threading.Thread | None = None
        self._lock = threading.Lock()

    def add(self, alert: Alert) -> None:
        if self._replays:
            self._send(alert)
        elif self._held.pop(case_of(alert), None) is None:
            self._held[case_of(alert)] = time.monotonic(), alert

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def release(self, is_behind: bool) -> None:
        """A monitor that never catches up must still be heard, so nothing is held for long."""
        due = time.monotonic() - _LONGEST_HOLD_SECONDS
        for key, (since, alert) in list(self._held.items()):
            if is_behind and since > due:
                break
            del self._held[key]
            self._send(alert)

    def _send(self, alert: Alert) -> None:
        if self._format != "alertmanager":
            self.webhook.send(for_slack(alert) if self._format == "slack" else alert.to_dict())
            return
        with self._lock:
            since, _ = self._firing.pop(case_of(alert), (datetime.datetime.now(datetime.UTC), None))
            self.webhook.send([for_alertmanager(alert, since)])
            if alert.state == "firing":
                self._firing[case_of(alert)] = since, alert
            if self._repeater is None or not self._repeater.is_alive():
                self._repeater = threading.Thread(
                    target=_keep_repeating, args=(weakref.WeakMethod(self._repeat),), daemon=True
                )
                self._repeater.start()

    def _repeat(self) -> None:
        with self._lock:
            if items := [for_alertmanager(alert, since) for since, alert in self._firing.values()]:
                self.webhook.send(items)

    def to_state(self) -> list[State]:
        return [alert.to_dict() for _, alert in self._held.values()]

    def resume(self, held: Iterable[State], firing: Iterable[Alert]) -> None:
        """Alertmanager must go on hearing of what is firing, and the others have heard."""
        self._held = {case_of(x): (time.monotonic(), x) for x in map(alert_from_state, held)}
        with self._lock:
            self._firing.clear()
        for alert in firing if self._format == "alertmanager" else ():
            self._held.setdefault(case_of(alert), (time.monotonic(), alert))


def open_outbox(
    url: str | None, format: str, replays: bool, notify: Callable[[str], None]
) -> Outbox | None:
    if format not in WEBHOOK_FORMATS:
        raise FourfoldError(
            f"{option_name('webhook_format')} is {shown(format)}. Use one of "
            f"{listed(WEBHOOK_FORMATS)}."
        )
    if url is None and (format != "json" or replays):
        given = option_name("replay_alerts" if replays else "webhook_format")
        raise FourfoldError(f"{given} is for a webhook. Give its address with {option('webhook')}.")
    return None if url is None else Outbox(url, format, replays, notify)


def _keep_repeating(method: weakref.WeakMethod[Callable[[], None]]) -> None:
    """Weakly, so that a monitor that is gone stops firing."""
    while True:
        time.sleep(_REPEAT_SECONDS)
        if (repeat := method()) is None:
            return
        repeat()
        del repeat
