"""`fourfold report`."""

import glob
import io
import json
import os
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fourfold.cli.command import command, write
from fourfold.cli.output import ReviewFlags, check_output, show
from fourfold.errors import FourfoldError

if TYPE_CHECKING:
    from fourfold.core.snapshot import AnySnapshot
    from fourfold.live.locked_state import LockedMonitorState

Saved = Annotated[
    list[Path],
    typer.Argument(
        metavar="SAVED...", help="Files that --save or watch --state wrote.", show_default=False
    ),
]


@command()
def report_command(saved: Saved, output: ReviewFlags) -> int:
    """Merge saved counts, and report on all their rows.

    Given the states of several monitors, it reports on the one monitor that would have seen all
    their events. Requirements and --save are then of its total.
    """
    from fourfold.storage.container import read_state

    check_output(output)
    saved = [
        each
        for path in saved
        for each in ([] if path.exists() else sorted(map(Path, glob.glob(str(path))))) or [path]
    ]
    seen = set()
    for path in saved:
        if (real := os.path.realpath(path)) in seen:
            raise FourfoldError(f"{path} is named twice, so its rows would count twice.")
        seen.add(real)
    if read_state(saved[0])[0] == "monitor":
        return _report_on_monitors(saved, output)
    return show(_total(saved), output)


def _report_on_monitors(saved: list[Path], output: ReviewFlags) -> int:
    from fourfold.live import wording
    from fourfold.live.serve.page import monitor_page
    from fourfold.live.status import read_out
    from fourfold.metrics.names import parse_names
    from fourfold.present.data import as_json
    from fourfold.present.text import as_markdown, as_text
    from fourfold.storage.container import write_atomically

    check_output(output, list(map(str, saved)))
    locked, names = _fleet(saved), parse_names(output.metric)
    readout = read_out(locked)
    with redirect_stdout(io.StringIO()) as of_total:
        status = show(readout.total, replace(output, html=None))
    if output.html is not None:
        page = monitor_page(locked, names, title=output.title)
        write_atomically(output.html, page.encode(errors="replace"))
    if output.format == "json":
        total = json.loads(of_total.getvalue())
        gates = {key: total.pop(key) for key in ("verdict", "requirements") if key in total}
        found = wording.as_plain(locked.settings, readout, names)
        write(f"{as_json(found | {'total': total} | gates)}\n")
        return status
    if output.format != "csv":
        blocks = [*wording.summary(locked.settings, readout, names), "The total:"]
        write(f"{(as_text if output.format == 'text' else as_markdown)(blocks)}\n\n")
    write(of_total.getvalue())
    return status


def _fleet(saved: list[Path]) -> "LockedMonitorState":
    from fourfold.live.fleet import require_mergeable
    from fourfold.live.locked_state import LockedMonitorState
    from fourfold.live.settings import MonitorSettings
    from fourfold.live.state_file import read_monitor_state

    first, *others = map(read_monitor_state, saved)
    settings = MonitorSettings.saved_in(first, str(saved[0]))
    for path, state in zip(saved[1:], others, strict=True):
        try:
            require_mergeable(settings, MonitorSettings.saved_in(state, str(path)))
        except FourfoldError as error:
            raise FourfoldError(f"{path} does not merge with {saved[0]}. {error}") from None
    locked = LockedMonitorState(settings, None, None)
    locked.resume(first, str(saved[0]))
    if others:
        locked.merge(others, "A state")
    # As at the end of a replay, so that the open step is judged too.
    locked.finish()
    return locked


def _total(saved: list[Path]) -> "AnySnapshot":
    """By halves, so that many files with groups of their own do not take quadratic time."""
    from fourfold.kinds.loading import load

    if not (half := len(saved) // 2):
        only: AnySnapshot = load(saved[0])
        return only
    first, second = _total(saved[:half]), _total(saved[half:])
    if type(first) is not type(second):
        kinds = f"a {type(second).__name__}, and {saved[0]} a {type(first).__name__}"
        raise FourfoldError(f"{saved[half]} holds {kinds}. Report on each kind apart.")
    try:
        return first + second
    except FourfoldError as error:
        raise FourfoldError(f"{saved[half]} does not merge with {saved[0]}. {error}") from None
