"""What `fourfold watch` prints: a live view on a terminal, and otherwise lines."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fourfold.cli.command import write
from fourfold.core.snapshot import AnySnapshot
from fourfold.errors import FourfoldError
from fourfold.live import wording
from fourfold.live.alerting.alert import Alert, moment
from fourfold.live.history import history_table
from fourfold.live.status import listed_metrics, read_out, read_status, shown_metrics
from fourfold.live.watching import WatchLoop
from fourfold.metrics.names import MetricName
from fourfold.present.blocks import Block, counted, escape_controls, percent
from fourfold.present.data import as_json
from fourfold.present.text import as_text

if TYPE_CHECKING:
    from rich.live import Live

_BARS = "▁▂▃▄▅▆▇█"
_TREND_POINTS = 60


class WatchOutput:
    def __init__(self, format: str, names: Sequence[MetricName], seconds: float | None) -> None:
        self._json, self._names = format == "json", list(names)
        self._is_live = not self._json and sys.stdout.isatty()
        self._seconds = (1 if self._is_live else 5) if seconds is None else seconds
        self._changes: list[Alert] = []
        self._live: Live | None = None
        self._due = 0.0
        self._shown: object = (0, False, 0, 0, ())

    def alert(self, alert: Alert) -> None:
        """It may be called on the server's thread, so the printing is left to `refresh`."""
        self._changes.append(alert)

    @contextmanager
    def showing(self, watch: WatchLoop) -> Iterator[None]:
        self._watch, self._locked = watch, watch.locked
        if not self._is_live:
            self._due = time.monotonic() + min(self._seconds, 1)
            yield
            return
        from rich.live import Live

        with Live(auto_refresh=False, transient=True) as self._live:
            yield
        self._live = None

    def refresh(self) -> None:
        began = time.monotonic()
        if not self._json:
            self._print_changes()
        if began < self._due and not self._changes:
            return
        status = read_status(self._locked)
        news = (self._watch.events, status.stale, status.lost, status.gaps, status.troubles)
        if self._live is not None:
            self._draw(self._live)
        elif news != self._shown or self._changes:
            write(f"{self._as_json() if self._json else self._as_line()}\n")
        now = time.monotonic()
        self._shown, self._due = news, now + max(self._seconds, 4 * (now - began))

    def finish(self) -> None:
        if self._json:
            write(f"{self._as_json()}\n")
        else:
            self._print_changes()
            write(f"{as_text(self._summary())}\n")

    def _taken_changes(self) -> list[Alert]:
        return [self._changes.pop(0) for _ in range(len(self._changes))]

    def _print_changes(self) -> None:
        for alert in self._taken_changes():
            if self._live is None:
                write(f"{escape_controls(str(alert))}\n")
            else:
                from rich.text import Text

                colour = "bold red" if alert.state == "firing" else "green"
                self._live.console.print(Text(escape_controls(str(alert)), colour))

    def _as_json(self) -> str:
        found = wording.as_plain(self._locked.settings, read_out(self._locked), self._names)
        return as_json(found | {"changes": [alert.to_dict() for alert in self._taken_changes()]})

    def _as_line(self) -> str:
        readout = read_out(self._locked)
        window, _, status, labelled, estimate, _ = readout
        names = shown_metrics(readout, self._names)[: None if self._names else 4]

        def values(snapshot: AnySnapshot) -> list[str]:
            return [f"{name} {wording.metric_text(snapshot, name)}" for name in names]

        parts = [f"{moment(status.end) or 'waiting'}", f"{window.rows:,} rows"]
        parts += ["awaiting labels"] if wording.awaits_labels(status) else values(window)
        parts += [f"coverage {percent(status.coverage)}"] * (status.coverage < 1)
        if labelled is not None and status.labelled_age:
            age = wording.age_text(self._locked.settings, status)
            coverage = percent(status.labelled_coverage or 0)
            parts += [f"| labelled {age} ago, coverage {coverage}:", *values(labelled)]
        if estimate is not None:
            doubt = ", UNTRUSTWORTHY" * (status.estimate_trusted is False)
            parts += [f"| estimated{doubt}:", *values(estimate)]
        parts += [f"{len(status.alerts)} firing"] * bool(status.alerts) + ["STALE"] * status.stale
        parts += [f"{status.lost:,} LOST"] * bool(status.lost)
        parts += [counted(status.gaps, "gap").upper()] * bool(status.gaps)
        parts += ["TROUBLE"] * bool(status.troubles) + ["UNMATCHED LABELS"] * status.unmatched
        return escape_controls("  ".join(parts))

    def _summary(self) -> list[Block]:
        return wording.summary(self._locked.settings, read_out(self._locked), self._names)

    def _draw(self, live: "Live") -> None:
        from rich.text import Text

        view = Text(as_text([*self._summary(), *self._trend()]))
        view.highlight_regex(r"(?m)^(FIRING|LOST|TROUBLE|WARNING)|STALE", "bold red")
        live.update(view, refresh=True)

    def _trend(self) -> list[str]:
        name = listed_metrics(read_out(self._locked).total, self._names)[0]
        try:
            values = history_table(self._locked, [name], True, _TREND_POINTS)[str(name)].to_pylist()
        except FourfoldError:
            return []
        known = [value for value in values if value is not None and abs(value) < float("inf")]
        if len(known) < 2:
            return []
        low, high = min(known), max(known)
        bars = "".join(_BARS[int(7.999 * (x - low) / (high - low or 1))] for x in known)
        return [f"{name} by step, from {low:.3g} to {high:.3g}\n{bars}"]
