"""Everything that fourfold prints or draws, for a few fixed inputs, through the public API alone.

tests/golden/expected has a file for each case. When output changes on purpose, run
`python tests/golden/cases.py [CASE...]`, and read the diff before committing it.
"""

import contextlib
import json
import re
import shlex
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from support import fixed_rows
from support.commands import run
from support.fixed_rows import ANIMALS, TAGS
from support.fixed_rows import COLUMNS as C
from support.plain import as_json, plain

import fourfold as ff

FOLDER = Path(__file__).parent / "expected"
CASES = {}

_LONG_FLOAT = re.compile(r"(?<![\w.])\d+\.\d{11,}(e[+-]?\d+)?")
_MASKS = [
    (r"(?s)<(style|script)>.*?</\1>", r"<\1>...</\1>"),
    (r"'sha256-[^']+'", "'sha256-...'"),
    (rf"fourfold {re.escape(ff.__version__)}", "fourfold VERSION"),
    (r'("idle_seconds": |^\w+_idle_seconds )[\d.e+-]+', r"\1..."),
    (r" at 0x[0-9a-f]+>", " at ...>"),
]


def _steady(text):
    """Without what depends on the clock, the processor or the version."""
    for pattern, mask in _MASKS:
        text = re.sub(pattern, mask, text, flags=re.MULTILINE)
    return _LONG_FLOAT.sub(lambda match: repr(plain(float(match[0]), 10)), text)


def _section(title, make):
    """A result with its warnings, or its refusal."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = make()
        except ff.FourfoldError as error:
            value = f"refused: {error}"
    text = value if isinstance(value, str) else as_json(plain(value, 10))
    said = [f"warning: {x.message}\n" for x in caught if x.category is ff.FourfoldWarning]
    return f"==== {title}\n{''.join(said)}{_steady(text)}\n"


def output(name):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return "\n".join(_section(title, make) for title, make in CASES[name]())


def resampling_is_as_recorded():
    """Bootstrap intervals rest on NumPy's generator, whose stream a new version may change."""
    return _stream() == (FOLDER / "numpy-stream.txt").read_text(encoding="utf-8")


def _stream():
    generator = np.random.default_rng(0)
    draws = [generator.standard_gamma([0.5, 1, 30]), generator.binomial([3, 500], 0.5)]
    return f"{plain(draws, 8)}\n"


# Snapshots


def counted(counter, *columns, by=None, **named):
    named = {argument: C[name] for argument, name in named.items()}
    counter.update(*(C[name] for name in columns), by=by and {x: C[x] for x in by}, **named)
    return counter.snapshot()


def confusion(*columns, by=None, settings=None, **named):
    return lambda: counted(ff.ConfusionCounter(**settings or {}), *columns, by=by, **named)


def skipping():
    counter = ff.ConfusionCounter(ignore="fox", missing="skip")
    truth = ["a|b", "<i>", "고양이", "fox", None, "a|b", "$x$"]
    counter.update(truth, ["a|b", "a|b", "고양이", "<i>", "<i>", "never_true", "$x$"])
    return counter.snapshot()


def estimated():
    limits = ff.Limits(sketch_bins=16)
    counter = ff.ConfusionCounter(score_type="probability", limits=limits)
    return counted(counter, "truth", scores="score")


_PROBABILITY = {"score_type": "probability"}
SNAPSHOTS = {
    "binary": confusion("truth", "pred"),
    "classes": confusion("animal", "guess"),
    "many-classes": confusion("digit", "read"),
    "weights": confusion("animal", "guess", weights="weight"),
    "groups": confusion("truth", "pred", by=["region", "tier"]),
    "scores": confusion("truth", scores="score", by=["tier"], settings=_PROBABILITY),
    "raw-scores": confusion("truth", scores="margin", settings={"score_type": "raw"}),
    "class-scores": confusion(
        "animal", scores="shares", settings={"labels": ANIMALS, "top_k": 2} | _PROBABILITY
    ),
    "coarse-scores": estimated,
    "odd-labels": skipping,
    "empty": lambda: ff.ConfusionCounter().snapshot(),
    "multilabel": lambda: counted(ff.MultilabelCounter(), "tags", "tagged"),
    "multilabel-scores": lambda: counted(
        ff.MultilabelCounter(TAGS, **_PROBABILITY), "tags", scores="tag_scores"
    ),
    "multilabel-groups": lambda: counted(
        ff.MultilabelCounter(TAGS), "tags", "tagged", by=["region"]
    ),
    "multilabel-weights": lambda: counted(
        ff.MultilabelCounter(TAGS), "tags", "tagged", weights="weight"
    ),
    "paired": lambda: counted(ff.PairedCounter(), "truth", "pred", "new"),
    "paired-groups": lambda: counted(
        ff.PairedCounter(), "animal", "guess", "new_guess", by=["region"]
    ),
    "paired-weights": lambda: counted(ff.PairedCounter(), "truth", "pred", "new", weights="weight"),
}
WITH_INTERVALS = ["binary", "classes", "weights", "groups", "scores", "class-scores"]
WITH_INTERVALS += [
    "multilabel",
    "multilabel-scores",
    "multilabel-groups",
    "paired",
    "paired-groups",
]
CHOSEN = ["accuracy", "f1.macro"]


def _requirements(s):
    limits = (-0.5, 0.05, 0.5) if isinstance(s, ff.PairedSnapshot) else (0.3, 0.75, 0.99)
    each = [f"accuracy >= {limits[1]} for each group"] * bool(s.groups)
    return [f"accuracy >= {limits[0]}", *(f"f1.macro > {x}" for x in limits[1:]), *each]


def _reported(s, *flags):
    s.save("saved.fourfold")
    return _ran("report", "saved.fourfold", *flags)


def snapshot_case(name):
    s = SNAPSHOTS[name]()
    yield "repr", lambda: repr(s)
    yield "str", lambda: str(s)
    yield "repr of groups", lambda: repr(s.groups)
    yield "report()", s.report
    yield "report(chosen, digits=2, top=3)", lambda: s.report(CHOSEN, digits=2, top=3)
    yield "explain()", s.explain
    yield "check()", lambda: repr(s.check(*_requirements(s)))
    yield "to_dict()", s.to_dict
    if not isinstance(s, ff.PairedSnapshot):
        yield "to_flat_dict()", s.to_flat_dict
        yield "to_flat_dict(chosen)", lambda: s.to_flat_dict(CHOSEN, prefix="v/", groups=True)
        yield "to_arrow()", lambda: s.to_arrow().to_pydict()
    for format in ("markdown", "csv"):
        yield format, partial(_reported, s, "--format", format)
    if name in ("odd-labels", "multilabel", "paired"):
        yield "in a notebook", lambda: s._repr_html_().replace("<tr>", "\n<tr>")


def interval_case(name):
    s = SNAPSHOTS[name]()
    yield "report(level=0.95)", lambda: s.report(level=0.95)
    yield "check(level=0.95)", lambda: repr(s.check(*_requirements(s), level=0.95))
    yield "to_dict(level=0.95)", lambda: s.to_dict(level=0.95)


def page_case(name):
    yield "to_html()", SNAPSHOTS[name]().to_html


def interval_page_case(name):
    s = SNAPSHOTS[name]()
    gates = s.check(*_requirements(s), level=0.95)
    yield "to_html(level=0.95)", lambda: s.to_html(level=0.95, gates=gates, title="A & B")


def results_case():
    groups, scores, paired = (SNAPSHOTS[name]() for name in ("groups", "scores", "paired"))
    yield "worst_slices()", lambda: repr(groups.worst_slices(top=2, level=0.95))
    yield "gaps()", lambda: repr(groups.gaps())
    yield "outcomes", lambda: repr(groups.check("recall > 0.5 for each group").outcomes[:2])
    yield "best_threshold()", lambda: repr(scores.best_threshold())
    yield "at_threshold()", lambda: scores.at_threshold(0.4).report()
    yield "an estimate", lambda: estimated().at_threshold(0.41).report()
    yield "mcnemar()", lambda: repr(paired.mcnemar())
    yield "difference()", lambda: repr(paired.difference("accuracy"))
    yield "per_label", lambda: repr(SNAPSHOTS["multilabel"]().per_label)
    for kind in (ff.ConfusionCounter, ff.MultilabelCounter, ff.PairedCounter, ff.Limits):
        yield kind.__name__, partial(repr, kind())


CASES["results"] = results_case
for _name in SNAPSHOTS:
    CASES[_name] = partial(snapshot_case, _name)
    CASES[f"{_name}-page"] = partial(page_case, _name)
for _name in WITH_INTERVALS:
    CASES[f"{_name}-intervals"] = partial(interval_case, _name)
for _name in ("scores", "multilabel-groups", "paired-groups"):
    CASES[f"{_name}-page-intervals"] = partial(interval_page_case, _name)

# The monitor

RULES = ["accuracy < 0.7", "recall < 0.5 for each group", "accuracy drops below 0.95"]


def monitored(**options):
    alerts = []
    counter, baseline = ff.ConfusionCounter(**_PROBABILITY), SNAPSHOTS["binary"]()
    usual = {"alerts": RULES, "on_alert": alerts.append, "min_rows": 5, "baseline": baseline}
    monitor = ff.Monitor(counter, **usual | options)
    for event in fixed_rows.events():
        if "truth" in event:
            monitor.add_labels([event["id"]], [event["truth"]])
        else:
            named = {"scores": [event["score"]], "by": {"region": [event["region"]]}}
            monitor.add_predictions([event["id"]], time=event["time"], **named)
    monitor.finish()
    return monitor, alerts


WINDOWS = {
    "time": {"window": "3m", "step": "1m", "label_wait": "1m"},
    "count": {"window": 40, "step": 10, "label_wait": 10},
}


def monitor_case(window):
    monitor, alerts = monitored(**WINDOWS[window])
    yield "repr", lambda: repr(monitor)
    yield "status()", lambda: monitor.status().to_dict()
    yield "alerts", lambda: "\n".join(map(str, alerts))
    yield "alerts as dicts", lambda: [alert.to_dict() for alert in alerts]
    yield "history()", lambda: monitor.history().to_pydict()
    yield "history(per_step=True)", lambda: monitor.history(CHOSEN, per_step=True).to_pydict()
    yield "the window", monitor.snapshot().report
    yield "the total", monitor.total().report


def monitor_page_case(window):
    yield "to_html()", monitored(**WINDOWS[window])[0].to_html


def prometheus_case(window):
    from prometheus_client import CollectorRegistry, generate_latest

    registry = CollectorRegistry()
    registry.register(monitored(**WINDOWS[window])[0].collector())
    yield "/metrics", lambda: generate_latest(registry).decode()


for _name in WINDOWS:
    CASES[f"monitor-{_name}"] = partial(monitor_case, _name)
    CASES[f"monitor-{_name}-page"] = partial(monitor_page_case, _name)
    CASES[f"monitor-{_name}-prometheus"] = partial(prometheus_case, _name)

# The command line


def _ran(*words):
    result = run(*words)
    lines = result.stdout.splitlines()
    if words[0] == "watch":
        # How often it prints its progress depends on the wall clock.
        is_json = "json" in words
        lines = lines[-1:] if is_json else [x for x in lines if not re.search(r"  \d+ rows  ", x)]
    if "json" in words and lines:
        found = json.loads("\n".join(lines))
        if words[0] == "watch":
            found["changes"] = type(found["changes"]).__name__
        lines = [as_json(plain(found, 10))]
    messages = [f"stderr: {line}" for line in result.stderr.splitlines()]
    return "\n".join([f"exit status {result.exit_code}", *messages, *lines])


def command_case(*commands):
    fixed_rows.write_files()
    for command in commands:
        words = shlex.split(command)
        yield f"fourfold {command}", partial(_ran, *words)
        if "--html" in words:
            yield "page.html", partial(Path("page.html").read_text, encoding="utf-8")


def in_formats(command, formats=("text", "json", "csv", "markdown")):
    return [f"{command} --format {format}" for format in formats]


_EVAL = "eval rows.csv --truth truth --pred pred"
_COMPARE = "compare rows.csv --truth truth --pred pred --pred new"
_ERRORS = "errors rows.csv --truth animal --pred guess"
_WATCH = (
    "watch events.jsonl --truth truth --pred pred --id id --by region --min-rows 5 --until-end "
    "--alert 'accuracy < 0.7' --alert 'accuracy drops below 0.95'"
)
_BY_TIME = f"{_WATCH} --time time --window 3m --step 1m --label-wait 1m"
COMMANDS = {
    "eval": [
        *in_formats(f"{_EVAL} --by region --explain --require 'accuracy >= 0.9'"),
        "eval rows.csv",
        "eval rows.jsonl --truth animal --pred guess --weights weight --metric 'recall[cat]'",
        "eval rows.csv --truth truth --scores score --score-type probability --threshold 0.4",
        "eval rows.jsonl --truth animal --scores shares --labels bird,cat,dog,fox "
        "--score-type probability --top-k 2",
    ],
    "eval-intervals": in_formats(f"{_EVAL} --interval 0.95 --require 'accuracy >= 0.75'"),
    "eval-multilabel": in_formats("eval rows.csv --multilabel --truth tags --pred tagged"),
    "eval-page": [f"{_EVAL} --metric f1 --require 'f1 > 0.5' --html page.html"],
    "compare": in_formats(f"{_COMPARE} --by tier --explain --require 'accuracy > 0'"),
    "compare-intervals": in_formats(f"{_COMPARE} --interval 0.9 --require 'f1 > 0'"),
    "errors": [
        *in_formats(f"{_ERRORS} --top 2 --rows 3 --show id,region"),
        f"{_ERRORS} --cell cat,dog",
        "errors rows.csv --truth truth --scores score --score-type probability --rows 3",
    ],
    "report": [
        f"{_EVAL} --by tier --metric f1 --save a.fourfold",
        "eval rows.jsonl --truth truth --pred new --by tier --metric f1 --save b.fourfold",
        *in_formats("report a.fourfold b.fourfold --require 'recall > 0.5 for each group'"),
    ],
    "watch": [
        *in_formats(_BY_TIME, ("text", "json")),
        *in_formats(f"{_WATCH} --window 40 --step 10 --metric recall", ("text", "json")),
    ],
    "watch-page": [f"{_BY_TIME} --html page.html"],
    "refusals": [
        "eval absent.csv",
        "eval rows.csv --truth truht --pred pred",
        f"{_EVAL} --metric f1.marco",
        f"{_EVAL} --metric roc_auc",
        "compare rows.csv --truth truth --pred pred",
        "report rows.csv",
        "watch events.jsonl --until-end",
    ],
}


def _help(*words):
    return run(*words, "--help").stdout


def help_case():
    yield "fourfold --help", _help
    for command in ("eval", "report", "compare", "errors", "watch", "slices", "estimate"):
        yield f"fourfold {command} --help", partial(_help, command)


CASES["cli-help"] = help_case
for _name, _commands in COMMANDS.items():
    CASES[f"cli-{_name}"] = partial(command_case, *_commands)

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    texts = {name: output(name) for name in sys.argv[1:] or CASES}
    if not sys.argv[1:]:
        texts["numpy-stream"] = _stream()
    for _name, _text in texts.items():
        (FOLDER / f"{_name}.txt").write_bytes(_text.encode())
