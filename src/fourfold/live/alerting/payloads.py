"""An alert as each kind of receiver takes it."""

from __future__ import annotations

import datetime
import html
import sys

from fourfold.live.alerting.alert import Alert, moment
from fourfold.present.blocks import escape_controls, key_text, number

WEBHOOK_FORMATS = ("json", "slack", "alertmanager")


def for_slack(alert: Alert) -> dict[str, object]:
    """Escaped as Slack asks, so that no label or group can mention anyone or make a link."""
    return {"text": html.escape(escape_controls(str(alert)), quote=False), "mrkdwn": False}


def for_alertmanager(alert: Alert, since: datetime.datetime) -> dict[str, object]:
    """One item of a POST to /api/v2/alerts. Its times are the wall clock's, as the server's are."""
    labels = {"alertname": "FourfoldAlert", "rule": alert.rule}
    if alert.name is not None:
        labels["monitor"] = alert.name
    if alert.group is not None:
        labels["group"] = key_text(alert.group, sys.maxsize)
    about = {"summary": str(alert), "value": number(alert.value), "rows": str(alert.rows)}
    item = {"labels": labels, "annotations": about, "startsAt": moment(since)}
    if alert.state == "resolved":
        return item | {"endsAt": moment(max(datetime.datetime.now(datetime.UTC), since))}
    return dict(item)
