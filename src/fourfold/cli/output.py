"""The flags that say what to print and write, and doing what they ask."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from fourfold.cli.command import tell, write
from fourfold.errors import FourfoldError
from fourfold.options.flag import Flag

if TYPE_CHECKING:
    from fourfold.core.gates import Gates
    from fourfold.core.snapshot import AnySnapshot

Format = Annotated[
    Literal["text", "json", "csv", "markdown"],
    Flag("Output", "FORMAT", "text (the default), json, csv or markdown."),
]


@dataclass(frozen=True)
class OutputFlags:
    metric: Annotated[
        list[str] | None,
        Flag("Output", "NAME", "A metric to report, such as f1.macro or recall[cat]."),
    ] = None
    interval: Annotated[
        float | None, Flag("Output", "LEVEL", "Add confidence intervals, at a level such as 0.95.")
    ] = None
    require: Annotated[
        list[str] | None,
        Flag("Output", "RULE", "A rule such as 'f1.macro >= 0.8'. Unless it holds, exit with 1."),
    ] = None
    choose_threshold: Annotated[
        str | None,
        Flag("Output", "NAME", "Report at this metric's best threshold that meets --require."),
    ] = None
    explain: Annotated[bool, Flag("Output", None, "Say in plain words what each metric means.")] = (
        False
    )
    format: Format = "text"
    title: Annotated[str | None, Flag("Output", "TEXT", "The report's title.")] = None
    html: Annotated[
        Path | None, Flag("Output", "FILE", "Also write the report as one web page.")
    ] = None
    save: Annotated[
        Path | None, Flag("Output", "FILE", "Also save the counts, for fourfold report.")
    ] = None


@dataclass(frozen=True)
class ReviewFlags(OutputFlags):
    """For the commands in which a baseline is the last release, and not part of a method."""

    baseline: Annotated[
        Path | None,
        Flag("Output", "FILE", "Saved counts to compare with, as in 'f1 >= baseline - 0.01'."),
    ] = None


def check_output(flags: OutputFlags, inputs: Sequence[str] = ()) -> None:
    """Refuse a mistake now, and not after a long read."""
    from fourfold.core.gates import require_baseline
    from fourfold.metrics.names import parse_name
    from fourfold.metrics.requirement import parse_requirement
    from fourfold.storage.container import read_state
    from fourfold.uncertainty.intervals import checked_level

    for name in filter(None, [*(flags.metric or ()), flags.choose_threshold]):
        parse_name(name)
    if (baseline := _baseline(flags)) is not None:
        read_state(baseline)
        inputs = [*inputs, str(baseline)]
    for rule in flags.require or ():
        requirement = parse_requirement(rule, for_gate=True)
        if requirement.from_baseline and not isinstance(flags, ReviewFlags):
            raise FourfoldError(f"'{requirement}' needs a baseline, as eval and report can have.")
        require_baseline(requirement, baseline is not None)
    if flags.interval is not None:
        checked_level(flags.interval)
    for path in filter(None, (flags.html, flags.save)):
        if not path.parent.is_dir() or path.is_dir():
            problem = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise FourfoldError(f"{path} cannot be written: {problem}.")
        if os.path.realpath(path) in map(os.path.realpath, inputs):
            raise FourfoldError(
                f"{path} is an input, and would be overwritten. Choose another name."
            )


def _baseline(flags: OutputFlags) -> Path | None:
    return flags.baseline if isinstance(flags, ReviewFlags) else None


def show(snapshot: "AnySnapshot", flags: OutputFlags) -> int:
    """Print and write a snapshot. Returns the exit status that its requirements give."""
    from fourfold.core.report import formatted, html_page
    from fourfold.core.snapshot import presenter_of
    from fourfold.storage.container import write_atomically

    # Saved first, so that a long read is not lost to a metric that cannot be given.
    if flags.save is not None:
        snapshot.save(flags.save)
    threshold, gates, baseline = None, None, _baseline(flags)
    if flags.choose_threshold is not None:
        threshold, snapshot, gates = _at_chosen_threshold(snapshot, flags.choose_threshold, flags)
    elif flags.require:
        gates = snapshot.check(*flags.require, level=flags.interval, baseline=baseline)
    presenter = presenter_of(snapshot, flags.metric, flags.interval, baseline)
    presenter = replace(presenter, title=flags.title)
    text = formatted(presenter, flags.format, flags.explain, gates, threshold)
    if flags.html is not None:
        write_atomically(flags.html, html_page(presenter, gates=gates).encode(errors="replace"))
    write(text)
    return 0 if gates is None else gates.exit_status


def _at_chosen_threshold(
    snapshot: "AnySnapshot", metric: str, flags: OutputFlags
) -> "tuple[float, AnySnapshot, Gates | None]":
    from fourfold.core.gates import joined_gates
    from fourfold.kinds.confusion.snapshot import Snapshot
    from fourfold.metrics.names import parse_name
    from fourfold.metrics.requirement import parse_requirement

    if not isinstance(snapshot, Snapshot):
        raise FourfoldError("--choose-threshold is for the scores of one model, one label a row.")
    rules = {text: parse_requirement(text, for_gate=True) for text in flags.require or ()}
    floors = [x for x in rules if rules[x].name.metric.needs == "counts" and rules[x].is_plain]
    if others := [x for x in rules if x not in floors and rules[x].name.metric.needs == "counts"]:
        tell("note", f"The threshold is chosen without {others[0]!r}, which is only checked.")
    if flags.save is not None:
        tell("note", "--save keeps the counts as they were. Count with --threshold to save these.")
    level = flags.interval if floors else None
    threshold = snapshot.best_threshold(metric, require=floors, level=level)
    if math.isnan(threshold):
        raise FourfoldError(f"{metric} is undefined at every threshold, so none is best.")
    if flags.format == "csv":
        tell("note", f"The chosen threshold is {threshold!r}.")
    has_classes = len(snapshot.labels) > 2
    chosen = snapshot.at_threshold(
        threshold, label=parse_name(metric).label if has_classes else None
    )
    # The choice has already allowed for chance, and an interval would do so a second time.
    checks = [
        chosen.check(x, level=None if x in floors else flags.interval, baseline=_baseline(flags))
        for x in rules
    ]
    return threshold, chosen, joined_gates(checks) if checks else None
