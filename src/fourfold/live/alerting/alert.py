"""What a rule reports when it turns."""

import datetime
import math
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias

from fourfold.inputs.labels import KeyPart
from fourfold.present.blocks import key_text, number
from fourfold.present.data import finite
from fourfold.storage.container import State


@dataclass(frozen=True)
class Alert:
    """A rule that began to fire, or ceased to."""

    rule: str
    state: Literal["firing", "resolved"]
    time: datetime.datetime | int
    """The end of the window that decided it: a time in UTC, or a number of rows."""
    value: float
    """The rule's metric over that window or, when a drop fires, since it seems to have begun."""
    rows: int
    group: dict[str, KeyPart] | None = None
    name: str | None = None
    """The monitor's."""
    present: float | None = field(default=None, compare=False)
    """In `status().alerts`, the metric over the newest window that can be judged."""

    def to_dict(self) -> dict[str, object]:
        """As the JSON output and the webhook give it."""
        found = asdict(self) | {"time": moment(self.time), "value": finite(self.value)}
        left_out = ("present", "name") if self.name is None else ("present",)
        return {key: value for key, value in found.items() if key not in left_out}

    def __str__(self) -> str:
        where = "" if self.group is None else f" in {key_text(self.group)}"
        when = f"row {self.time:,}" if isinstance(self.time, int) else moment(self.time)
        whose = "" if self.name is None else f"{self.name}: "
        size = f"{number(self.value)} over {self.rows:,} rows"
        return f"{self.state.upper()} at {when}: {whose}{self.rule}{where} ({size})"


def case_of(alert: Alert) -> tuple[str, str]:
    """What its firing and its resolving share. The group 7 may have become "7" between them."""
    return alert.rule, key_text(alert.group or {}, sys.maxsize)


def alert_from_state(state: State) -> Alert:
    """The inverse of `to_dict`."""
    time, value = state["time"], state["value"]
    time = datetime.datetime.fromisoformat(time) if isinstance(time, str) else time
    fields: State = state | {"time": time, "value": math.nan if value is None else value}
    return Alert(**fields)


OnAlert: TypeAlias = Callable[[Alert], object]


def moment(time: datetime.datetime | int | None) -> str | int | None:
    return time.isoformat().replace("+00:00", "Z") if isinstance(time, datetime.datetime) else time
