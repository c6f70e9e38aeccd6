"""A progress bar, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 0.3


@contextmanager
def progress_bar() -> Iterator[Callable[[int, float | None], None] | None]:
    """Yields what `Rows.scan` takes as `progress`. The bar appears only once a read proves long."""
    if not sys.stderr.isatty():
        yield None
        return
    bar: Any = None
    first: tuple[float, int, float] | None = None
    latest = 0

    def advance(rows: int, share: float | None) -> None:
        nonlocal bar, first, latest
        # The first batch may wait for kernels to load, so the rate is taken from then on.
        # A join reads one source after another, and the count starts again with each.
        if first is None or rows < latest:
            first = (time.monotonic(), rows, share or 0)
        latest = rows
        seconds = time.monotonic() - first[0]
        if seconds < _QUIET_SECONDS:
            return
        bar = bar or stack.enter_context(_new_bar())
        text = f"{rows:,} rows, {(rows - first[1]) / seconds:,.0f} rows/s"
        if share is not None and share > first[2]:
            left = max(round(seconds * (1 - share) / (share - first[2])), 0)
            text += f", {left // 60}:{left % 60:02} left"
        bar.update(0, description=text, completed=share, total=None if share is None else 1)

    with ExitStack() as stack:
        yield advance


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = (BarColumn(24), TaskProgressColumn(), "{task.description}")
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    return bar
