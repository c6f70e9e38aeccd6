"""What stands out, in a few sentences, worst first.

All the tests together have one chance of a false claim, which is 1 - level. The baseline, time,
groups and calibration share it equally, and each shares its part among what it looks at.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, get_args

import numpy as np

from fourfold.core.gates import Gates, Outcome, outcomes_by_requirement
from fourfold.core.presenter import Presenter
from fourfold.core.reader import AnyReader
from fourfold.core.review import contrasts, views
from fourfold.core.review.baseline import changes_from
from fourfold.core.review.contrasts import Contrast, harm_of
from fourfold.core.wording import (
    Remark,
    RemarkKind,
    in_a_list,
    mid_sentence,
    tile_title,
    told_apart,
    where_key,
)
from fourfold.metrics.names import MetricName, named
from fourfold.present.blocks import counted, number, span

_MOST_OF_A_KIND = 3
# Probabilities that are off by less are as good as they come.
_FAIR_CALIBRATION = 0.02
_ECE = named("ece")

Examination = Callable[[Presenter[Any], float], Iterator[Remark]]
"""It takes the chance of a false claim that it may run."""


def findings_of(presenter: Presenter[Any], gates: Gates | None = None) -> list[Remark]:
    found = [] if gates is None else [*_of_gates(gates)]
    if presenter.reader.rows and presenter.JUDGES:
        examinations = _examinations(presenter)
        risk = (1 - (presenter.level or 0.95)) / max(len(examinations), 1)
        for examine in examinations.values():
            found += examine(presenter, risk)
        found += presenter.cautions()
    return sorted(found, key=lambda remark: get_args(RemarkKind).index(remark.kind))


def nothing_found(presenter: Presenter[Any], gates: Gates | None) -> str:
    """What to say in place of findings."""
    sentences = ["Nothing stands out."]
    if gates is not None:
        sentences.append("Every requirement passed.")
    if looked_for := [*_examinations(presenter)]:
        sentences.append(f"There is no clear sign of {in_a_list(looked_for, 'or')}.")
        if looked_for != ["poor calibration"]:
            sentences.append("That allows for how many things were looked at.")
    elif gates is None:
        sentences.append("There is no requirement, baseline, period or group to judge by.")
    return " ".join(sentences)


def _examinations(presenter: Presenter[Any]) -> dict[str, Examination]:
    """Those that apply, by what they look for."""
    reader, found = presenter.reader, dict[str, Examination]()
    header, has_rates = reader.header, bool(presenter.watched())
    if has_rates and presenter.COMPARES:
        found["either model being better"] = _between_models
    if has_rates and presenter.baseline is not None:
        found["a change from the baseline"] = _from_baseline
    if (
        has_rates
        and views.periods_of(header)
        and len({key[0] for key in header.groups} - {None}) > 1
    ):
        found["a change over time"] = _over_time
    if has_rates and views.columns_besides_time(header) and len(header.groups) > 1:
        found["a weak group"] = _among_groups
    if presenter.has_probabilities() and reader.has_interval(_ECE):
        found["poor calibration"] = _of_calibration
    return found


def _of_gates(gates: Gates) -> Iterator[Remark]:
    verbs: dict[RemarkKind, str] = {"failed": "failed", "inconclusive": "is inconclusive"}
    for verdict, verb in verbs.items():
        sentences = []
        for requirement, outcomes in outcomes_by_requirement(gates).items():
            if Gates(tuple(outcomes)).verdict != verdict:
                continue
            worst = [outcome for outcome in outcomes if outcome.verdict == verdict]
            text = f'The requirement "{requirement}" {verb}'
            if worst[0].group is not None:
                some = ", such as" * (len(worst) > 1)
                text += f" for {len(worst):,} of {counted(len(outcomes), 'group')}"
                text += f"{some} {where_key(worst[0].group)}"
            sentences.append(f"{text}: {_evidence(worst[0])}.")
        if more := len(sentences[_MOST_OF_A_KIND:]):
            sentences[_MOST_OF_A_KIND - 1] += f" The same goes for {more:,} more."
        yield from (Remark(verdict, text) for text in sentences[:_MOST_OF_A_KIND])


def _evidence(outcome: Outcome) -> str:
    if math.isnan(outcome.value):
        return "the value is undefined"
    text = f"the value is {number(outcome.value)}"
    if outcome.low < outcome.high and outcome.verdict == "inconclusive":
        text += f" and may be anywhere from {span((outcome.low, outcome.high))}"
    if outcome.baseline is not None:
        is_known = not math.isnan(outcome.baseline)
        text += f", and the baseline's is {number(outcome.baseline) if is_known else 'undefined'}"
    return f"{text} ({outcome.note})" if outcome.note else text


def _untested(what: str, reader: AnyReader, name: MetricName) -> Remark:
    reason = contrasts.why_untestable(reader, name)
    return Remark("untested", f"Nothing is claimed about {what}. {reason}")


def _also(names: Sequence[MetricName], sentence: str = "The same goes for {}.") -> str:
    titles = [*dict.fromkeys(map(mid_sentence, names))]
    return f" {sentence.format(in_a_list(titles, 'and'))}" if titles else ""


def _between_models(presenter: Presenter[Any], risk: float) -> Iterator[Remark]:
    names = presenter.watched()
    ends = presenter.reader.intervals(names, 1 - risk / len(names))
    if not ends:
        yield _untested("which model is better", presenter.reader, names[0])
    signs = {name: harm_of(name, (low > 0) - (high < 0)) for name, (low, high) in ends.items()}
    for sign, word in ((1, "worse"), (-1, "better")):
        if titles := [mid_sentence(name) for name in signs if signs[name] == sign]:
            text = f"B is {word} than A in {in_a_list(titles, 'and')}."
            yield Remark("comparison" if sign > 0 else "improvement", text)


def _from_baseline(presenter: Presenter[Any], risk: float) -> Iterator[Remark]:
    reader, baseline, names = presenter.reader, presenter.baseline, presenter.watched()
    assert baseline is not None
    found = changes_from(reader, baseline, names, 1 - risk / len(names))
    harms = {
        name: harm_of(name, each.change.strength)
        for name, each in found.items()
        if each.has_interval and not math.isnan(each.change.low)
    }
    if not harms:
        text = "Nothing is claimed about the baseline: no metric has an interval there and here."
        yield Remark("untested", text)
    for sign, word in ((1, "worse"), (-1, "better")):
        clear = sorted((x for x in harms if sign * harms[x] > 1), key=lambda x: -abs(harms[x]))
        if clear:
            now, before = told_apart(*found[clear[0]][:2])
            text = f"{tile_title(clear[0])} is {word} than the baseline's: {now} against {before}."
            text += _also(clear[1:])
            yield Remark("baseline" if sign > 0 else "improvement", text)


def _over_time(presenter: Presenter[Any], risk: float) -> Iterator[Remark]:
    periods = views.over_time(presenter.reader)
    assert periods is not None
    if not (names := contrasts.testable(periods, presenter.watched())):
        yield _untested("change over time", periods, presenter.watched()[0])
        return
    is_timed = np.array([key[0] is not None for key in periods.header.groups])
    level = 1 - risk / len(names) / (2 * is_timed.sum() - 1)
    turns = [x for name in names if (x := contrasts.turning_point(periods, name, level))]
    dips = [x for n in names for x in islice(contrasts.weak_groups(periods, n, level, is_timed), 1)]
    # The end of a bad spell looks like an improvement, and the time before one like a bad spell.
    worse = [turn for turn in turns if turn.harm > 0] + [
        dip for dip in dips if not any(x.code > dip.code and -x.harm > dip.harm for x in turns)
    ]
    if not (found := sorted(worse or turns, key=lambda each: -abs(each.harm))):
        return
    lead, hint = found[0], periods.header.hints.periods
    key, noun = periods.header.groups[lead.code][0], views.period_noun(hint)
    when = f"the {noun} of {key}" if noun != "day" else str(key)
    part, rest = told_apart(lead.part, lead.rest)
    subject, word = presenter.subject(lead.name), "worse" if worse else "better"
    if lead in turns:
        text = f"{subject} got {word} over time: {rest} before {when}, and {part} from then on."
    else:
        when += " (partial)" * views.timeline(periods)[key].is_partial
        text = f"{subject} was worse in {when}: {part}, against {rest} at other times."
    others = [each.name for each in found if each.name != lead.name]
    yield Remark(
        "trend" if worse else "improvement", text + _also(others, "There is a change in {} too.")
    )


def _among_groups(presenter: Presenter[Any], risk: float) -> Iterator[Remark]:
    reader = presenter.reader
    columns = views.columns_besides_time(reader.header)
    # Each column alone, then all together, and then by period too.
    ways = dict.fromkeys([*zip(columns), tuple(columns), tuple(reader.header.group_columns)])
    readers = [views.view(reader, way) for way in ways]
    tests = [(x, name) for x in readers for name in contrasts.testable(x, presenter.watched(True))]
    if not tests:
        yield _untested("weak groups", reader, presenter.watched()[0])
    found: dict[frozenset[tuple[str, object]], list[Contrast]] = {}
    places = {}
    for each, name in tests:
        level = 1 - risk / len(tests) / len(each.header.groups)
        for contrast in islice(contrasts.weak_groups(each, name, level), _MOST_OF_A_KIND):
            key = each.header.named_key(each.header.groups[contrast.code])
            if not any(known < key.items() for known in found):
                found.setdefault(frozenset(key.items()), []).append(contrast)
                places[frozenset(key.items())] = key
    ranked = sorted(found, key=lambda known: -max(each.harm for each in found[known]))
    for known in ranked[:_MOST_OF_A_KIND]:
        lead, *others = sorted(found[known], key=lambda each: -each.harm)
        part, rest = told_apart(lead.part, lead.rest)
        yield Remark(
            "slice",
            f"{presenter.subject(lead.name)} is worse {where_key(places[known])}: {part} on "
            f"{counted(lead.rows, 'row')}, against {rest} on the rest."
            + _also([each.name for each in others]),
        )


def _of_calibration(presenter: Presenter[Any], risk: float) -> Iterator[Remark]:
    value = presenter.reader.estimate(_ECE).value
    if (
        value > _FAIR_CALIBRATION
        and presenter.reader.interval(_ECE, 1 - risk)[0] > _FAIR_CALIBRATION
    ):
        yield Remark(
            "calibration",
            f"The probabilities are poorly calibrated: on average they are {100 * value:.1f} "
            "percentage points from what happens.",
        )
