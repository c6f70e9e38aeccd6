"""Lengths of stream, in time or in rows, and how a window is cut into steps."""

import datetime
import numbers
import re
from dataclasses import dataclass

from fourfold.errors import FourfoldError, option_name, shown
from fourfold.io.times import as_datetime, length_of, length_text
from fourfold.limits import Limits, check_limit
from fourfold.options.monitor import Length

SECOND = 1_000_000

_ROUND_STEPS = "1ms 10ms 100ms 1s 5s 10s 30s 1m 5m 10m 30m 1h 6h 12h 1d"
_ROWS = r"([0-9][0-9_]{0,24}) ?(?:rows?)?"
_LONGEST = 2**58


def read_length(name: str, value: Length) -> tuple[int, bool]:
    """The microseconds or the rows that a value stands for, and whether they are rows."""
    size, in_rows = -1, False
    if (length := length_of(value)) is not None:
        size = length
    elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
        size, in_rows = int(value), True
    elif isinstance(value, str) and (rows := re.fullmatch(_ROWS, value.strip())):
        size, in_rows = int(rows[1].replace("_", "")), True
    if not 0 <= size < _LONGEST:
        raise FourfoldError(
            f'{name} is {shown(value)}. Use a time such as "30s", "10m", "1h30m" or "7d", '
            "or a whole number of rows."
        )
    return size, in_rows


@dataclass(frozen=True)
class WindowSpec:
    """Pane n covers the times, or the row numbers, from n * step up to (n + 1) * step."""

    in_rows: bool
    step: int
    panes: int
    wait: int
    correcting: int = 0
    """For how long after a prediction a new label replaces its earlier one."""

    @classmethod
    def of(
        cls,
        window: Length,
        step: Length | None,
        wait: Length | None,
        limits: Limits,
        correcting: Length | None = None,
    ) -> "WindowSpec":
        names = {
            name: option_name(name) for name in ("window", "step", "label_wait", "correct_within")
        }
        size, in_rows = read_length(names["window"], window)
        whole = cls(in_rows, size, 1, size)
        each = _usual_step(size, in_rows) if step is None else whole.length(names["step"], step)
        if not size or not each:
            raise FourfoldError(f"{names['step' if size else 'window']} is 0. It must be longer.")
        if size % each:
            raise FourfoldError(
                f"The window, {whole.text(size)}, is not a whole number of steps of "
                f"{whole.text(each)}. Choose a step that divides it; the window itself tumbles."
            )
        within = 0 if correcting is None else whole.length(names["correct_within"], correcting)
        waiting = max(size, within) if wait is None else whole.length(names["label_wait"], wait)
        if within > waiting:
            raise FourfoldError(
                f"{names['correct_within']} is {whole.text(within)}, and a prediction is kept only "
                f"for {names['label_wait']}, which is {whole.text(waiting)}. Lengthen that."
            )
        spec = cls(in_rows, each, size // each, waiting, within)
        for what, steps in (("the window", spec.panes), (names["label_wait"], spec.steps(waiting))):
            check_limit(limits, "panes", steps, f"steps in {what}", "Use a longer step.")
        return spec

    def length(self, name: str, value: Length) -> int:
        """A length in the window's own unit."""
        size, in_rows = read_length(name, value)
        if size and in_rows != self.in_rows:
            ours, fitting = ("rows", "a number of rows") if self.in_rows else ("time", "a unit")
            example = "" if self.in_rows else f', as in "{size}s"'
            raise FourfoldError(
                f"{name} is {shown(value)}, but the window is measured in {ours}. "
                f"Give it {fitting}{example}."
            )
        return size

    def steps(self, length: int) -> int:
        """The fewest steps that cover a length."""
        return -(-length // self.step)

    def edge(self, pane: int) -> datetime.datetime | int:
        """Where a pane begins."""
        return max(pane, 0) * self.step if self.in_rows else as_datetime(pane * self.step)

    def text(self, length: int) -> str:
        return f"{length:,} rows" if self.in_rows else length_text(length)

    def __str__(self) -> str:
        return f"{self.text(self.panes * self.step)} by {self.text(self.step)}"


def _usual_step(window: int, in_rows: bool) -> int:
    """A round step that gives a window of time 30 panes or more, and one of rows up to 20."""
    if in_rows:
        return window // max(panes for panes in range(1, 21) if window % panes == 0)
    steps = (read_length("step", text)[0] for text in _ROUND_STEPS.split())
    fitting = [step for step in steps if window % step == 0]
    return max((step for step in fitting if window >= 30 * step), default=min(fitting or [window]))
