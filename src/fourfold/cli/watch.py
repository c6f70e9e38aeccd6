"""`fourfold watch`."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fourfold.cli.command import command, tell
from fourfold.cli.flags import declared_flag, file_flags
from fourfold.cli.output import OutputFlags, check_output
from fourfold.errors import FourfoldError, shown
from fourfold.options.flag import Flag, comma_list
from fourfold.options.monitor import MonitorOptions
from fourfold.options.signatures import parameters_of

if TYPE_CHECKING:
    from fourfold.io.request import Request
    from fourfold.live.feeding.feed import Fields
    from fourfold.live.settings import MonitorSettings
    from fourfold.live.watching import WatchLoop

Text = str | None


@dataclass(frozen=True)
class StreamFlags:
    time: Annotated[
        Text, Flag("Columns", "COL", "When each event happened. Default: when it came.")
    ] = None
    id: Annotated[
        Text,
        Flag(
            "Late labels",
            "COL",
            "The column that joins a label to its prediction. ID=OTHER if --truth-file names it "
            "otherwise.",
        ),
    ] = None
    truth_file: Annotated[
        Text, Flag("Late labels", "SOURCE", "A second source, of the labels.")
    ] = None
    truth_time: Annotated[
        Text,
        Flag(
            "Late labels",
            "COL",
            "The column of --truth-file that says when each label became known.",
        ),
    ] = None


@dataclass(frozen=True)
class RunFlags:
    until_end: Annotated[bool, Flag("Running", None, "Stop at the end of the source.")] = False
    state: Annotated[
        Path | None,
        Flag("Running", "FILE", "Keep the state in this file, and resume from it after a restart."),
    ] = None
    save_every: Annotated[str, Flag("Running", "TIME", "How often to save. Default: 5s.")] = "5s"
    serve: Annotated[Text, Flag("Output", "[HOST:]PORT", "Serve /metrics, /health and a page.")] = (
        None
    )
    metric: Annotated[
        list[str] | None, Flag("Output", "NAME", "A metric to show, such as f1.macro.")
    ] = None
    format: Annotated[
        Literal["text", "json"], Flag("Output", "FORMAT", "text (the default) or json.")
    ] = "text"
    print_every: Annotated[
        Text, Flag("Output", "TIME", "How often to print. Default: 1s on a terminal, otherwise 5s.")
    ] = None
    html: Annotated[Path | None, Flag("Output", "FILE", "Write the page at exit.")] = None
    save: Annotated[
        Path | None, Flag("Output", "FILE", "Save the total at exit, as a snapshot.")
    ] = None


_NOT_FOR_STREAMS = (
    *("truth_file", "on", "unmatched", "duplicates"),
    *("decimal", "quotes", "sheet", "flatten", "class_axis", "cluster"),
    *("sql", "every", "time", "time_format"),
)


def _flags() -> dict[str, Parameter]:
    declared = parameters_of(StreamFlags, MonitorOptions)
    flags = {name: option for name, option in declared.items() if declared_flag(option)}
    # These go last in their panels of the help.
    last = {name: flags.pop(name) for name in ("max_gap", "stale_after", "history", "webhook")}
    counting = file_flags("multilabel", without=_NOT_FOR_STREAMS) | file_flags(
        "confusion", without=_NOT_FOR_STREAMS
    )
    return counting | {"multilabel": file_flags()["multilabel"]} | flags | last


def _taken(options: dict[str, Any], declaration: type) -> dict[str, Any]:
    return {name: options.pop(name) for name in parameters_of(declaration) if name in options}


@command(_flags())
def watch_command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A file, - for standard input, kafka://HOST:PORT/TOPIC or redis://HOST:PORT/KEY.",
            show_default=False,
        ),
    ],
    options: dict[str, Any],
    run: RunFlags,
) -> None:
    """Follow a stream of predictions, over a window, with late labels and alerts.

    Reads JSON Lines, CSV and Arrow streams from their start, and replays Parquet. For example:
    `fourfold watch events.jsonl --truth label --pred guess --time at --alert 'f1 < 0.8 for 10m'`
    """
    from fourfold.cli.watch_output import WatchOutput
    from fourfold.files.driver import request_of
    from fourfold.kinds.loading import kind_named
    from fourfold.live.alerting.rules import check_answerable
    from fourfold.live.locked_state import LockedMonitorState
    from fourfold.live.settings import Counting, MonitorSettings
    from fourfold.live.sources.opening import open_source
    from fourfold.live.sources.read_ahead import ReadAhead
    from fourfold.live.sources.table_files import is_finished_table
    from fourfold.live.state_file import StateFile
    from fourfold.live.watching import WatchedSource, WatchLoop
    from fourfold.metrics.names import parse_names

    stream = StreamFlags(**_taken(options, StreamFlags))
    monitoring = MonitorOptions(**_taken(options, MonitorOptions))
    if "timezone" in options and not options.get("where"):
        raise FourfoldError(
            "--timezone is for the dates in --where. A window's edges, and times that have no "
            "offset, are in UTC. Leave it out."
        )
    if monitoring.correct_within is not None and stream.id is None:
        raise FourfoldError("--correct-within needs --id, by which a label finds the earlier one.")
    request = request_of(**options | {"header": options.get("header") is not False})
    sources = _fields(source, request, stream)
    inputs = [name for name, _ in sources] + [str(x) for x in (run.state, monitoring.baseline) if x]
    check_output(OutputFlags(html=run.html, save=run.save), inputs)
    names, text_rules = parse_names(run.metric), request.text_rules()
    if all(is_finished_table(Path(name).expanduser()) for name, _ in sources):
        # As in eval, a typed column has its own nulls, so "NA" is a label.
        text_rules = replace(text_rules, missing_words=frozenset())
    pause = None if run.print_every is None else _seconds("--print-every", run.print_every)
    output = WatchOutput(run.format, names, pause)
    settings = kind_named(request.kind).settings(request.limits, **request.settings(text_rules))
    for metric in names:
        check_answerable(str(metric), metric, settings)
    counting = Counting(settings, request.limits, request.threads, text_rules)
    checked = MonitorSettings.checked(monitoring, counting)
    if all(fields.truth is None for _, fields in sources):
        _check_without_truth(checked, monitoring, run)
    locked = LockedMonitorState(
        checked,
        output.alert,
        monitoring.webhook,
        monitoring.webhook_format,
        monitoring.replay_alerts,
    )
    locked.notify = _warn
    with ExitStack() as opened:
        state = opened.enter_context(closing(StateFile(run.state))) if run.state else None
        streams = []
        for name, fields in sources:
            wanted = fields.wanted(request.read_options())
            reader = open_source(name, wanted, not run.until_end)
            reader = reader if request.threads == 1 else ReadAhead(reader)
            opened.callback(reader.close)
            streams.append(WatchedSource(reader, fields, locked))
        watching = WatchLoop(locked, streams, state, _seconds("--save-every", run.save_every))
        if run.serve is not None:
            from fourfold.live.serve.server import MetricsServer

            server = opened.enter_context(closing(MetricsServer(run.serve, watching, names)))
            tell("note", f"Serving {server.url}/ with /metrics and /health.")
        with _stopping_on_signals(watching), output.showing(watching):
            watching.run(output.refresh)
    if run.save is not None:
        with locked.reading() as pipeline:
            pipeline.total().save(run.save)
    output.finish()
    if run.html is not None:
        from fourfold.live.serve.page import monitor_page
        from fourfold.storage.container import write_atomically

        write_atomically(run.html, monitor_page(locked, names).encode(errors="replace"))


def _check_without_truth(settings: "MonitorSettings", given: MonitorOptions, run: RunFlags) -> None:
    """With no labels there are still the estimate, the drift and the rules on predictions."""
    if given.baseline is None and not settings.rules:
        raise FourfoldError(
            "Name the field of the labels with --truth. If the stream has none, give a --baseline "
            "to estimate from, or an --alert on the predictions."
        )
    flags = {
        "--label-wait": given.label_wait,
        "--min-coverage": given.min_coverage,
        "--ignore": settings.counting.settings.ignore,
        "--save": run.save,
    }
    in_need = [flag for flag, value in flags.items() if value is not None]
    in_need += [
        f"The alert {rule.text!r}"
        for rule in settings.rules
        if rule.reads == "labels" and rule.subject != "drift"
    ]
    if in_need:
        raise FourfoldError(
            f"{in_need[0]} needs labels. Name their field with --truth, or leave it out."
        )


def _warn(message: str) -> None:
    tell("warning", message)


def _seconds(name: str, text: str) -> float:
    from fourfold.live.windows.spec import SECOND, read_length

    size, in_rows = read_length(name, text)
    return size if in_rows else size / SECOND


def _fields(source: str, request: "Request", flags: StreamFlags) -> "list[tuple[str, Fields]]":
    """Each source, and the fields that are read from it."""
    from fourfold.io.request import names_in
    from fourfold.live.feeding.feed import Fields

    truth: str | list[str] | None
    pred: str | list[str] | None
    truth, pred, weights = (
        next(iter(names_in(given)), None)
        for given in (request.truth, request.pred, request.weights)
    )
    scores, by = tuple(names_in(request.scores)), tuple(dict.fromkeys(names_in(request.by)))
    needs_truth = (
        flags.id is not None or flags.truth_file is not None or request.kind != "confusion"
    )
    if (truth is None and needs_truth) or (pred is None and not scores):
        raise FourfoldError(
            "Name the fields with --truth, and with --pred or --scores. In a stream they cannot be "
            "guessed, since its first events may lack them."
        )
    shared = Fields(
        None,
        pred,
        scores,
        weights,
        by,
        flags.id,
        flags.time,
        tuple(request.filters),
        request.timezone,
    )
    if len(shared.groups) < len(by):
        raise FourfoldError("--by names one column twice. Name it once.")
    if flags.id is not None and flags.truth_file is None and truth in shared.names("where"):
        raise FourfoldError(
            f"--where chooses among predictions, which come without {shown(truth)}. To leave out a "
            "true class, use --ignore."
        )
    if request.kind == "multilabel":
        if flags.id is not None or flags.truth_file is not None:
            raise FourfoldError(
                "Late labels are for one label a row. With --multilabel, each event needs its "
                "truth and its prediction. Leave out --id and --truth-file."
            )
        truth, pred = (x if x is None or "," not in x else comma_list(x) for x in (truth, pred))
    if flags.truth_file is None:
        if flags.truth_time is not None:
            raise FourfoldError("--truth-time is a column of --truth-file. Use --time alone.")
        return [(source, replace(shared, truth=truth, pred=pred))]
    if flags.id is None:
        raise FourfoldError("--truth-file needs --id, the column by which labels are joined.")
    if flags.truth_file == source == "-":
        raise FourfoldError(
            f"Both sources are {shown(source)}. For one stream, leave out --truth-file."
        )
    if flags.truth_time is not None and flags.time is None:
        raise FourfoldError("--truth-time needs --time, to which it is compared.")
    ours, _, theirs = flags.id.partition("=")
    return [
        (source, replace(shared, id=ours)),
        (flags.truth_file, Fields(truth, id=theirs or ours, time=flags.truth_time)),
    ]


@contextmanager
def _stopping_on_signals(watching: "WatchLoop") -> Iterator[None]:
    """The first signal asks for a save and an orderly end. A second acts as it always does."""

    def stop(number: int, frame: object) -> None:
        watching.stopping = True
        signal.signal(number, before[number])

    before = {int(number): signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in before:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
