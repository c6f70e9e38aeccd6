"""The monitors of several workers, made into the one that would have seen all their events."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from fourfold.errors import FourfoldError, option_name
from fourfold.limits import check_limit
from fourfold.live.late_labels.events import LABEL, PREDICTION, CodedEvents
from fourfold.live.late_labels.join import FORGOTTEN, by_pane
from fourfold.live.pipeline import EventPipeline
from fourfold.live.settings import MonitorSettings
from fourfold.live.windows.clock import EventRun
from fourfold.present.blocks import counted
from fourfold.storage.container import State
from fourfold.tally.cells import Ints

_AGAINST_REPEATS = "Check that no state is merged twice, and that ids are unique across workers."


def require_mergeable(ours: MonitorSettings, theirs: MonitorSettings) -> None:
    if ours.spec.in_rows or theirs.spec.in_rows:
        raise FourfoldError(
            "A window of rows cannot merge, since nothing says in which order the rows of two "
            f'monitors came. Use a {option_name("window")} of time, such as "1h", or add up their '
            "totals."
        )
    if change := ours.difference_from(theirs):
        name, own, other = change
        raise FourfoldError(
            f"These monitors cannot merge: {name} is {own} in one and {other} in the other. Give "
            "every worker the same settings."
        )
    digests = {x.estimating and x.estimating.calibration.digest for x in (ours, theirs)}
    if ours.estimating and len(digests) > 1:
        raise FourfoldError(
            "These monitors cannot merge: they estimate from different baselines, or only one has "
            f"a baseline with scores. Give every worker the same {option_name('baseline')}."
        )


def merged_pipeline(settings: MonitorSettings, states: Sequence[State]) -> EventPipeline:
    """A new one, from the saved streams of monitors that can merge. Its rules are judged anew."""
    parts, whole = [EventPipeline(settings, state) for state in states], EventPipeline(settings)
    if len({part.by_arrival for part in parts if part.has_begun}) > 1:
        raise FourfoldError(
            "These monitors cannot merge: one has its events' own times, and another their times "
            f"of arrival. Pass {option_name('time')} to all, or to none."
        )
    are_spread = any(part.late_labels.are_mostly_unmatched for part in parts)
    for part in parts:
        part.late_labels.withdraw_pending()
        _add_counts(whole, part)
    malformed, expired, orphans = itemgetter("malformed", "expired", "orphan")(whole.counts.skipped)
    if are_spread and (expired or orphans):
        whole.counts.notices["too late"] = (
            f"These monitors had given up on {counted(expired, 'prediction')} and "
            f"{counted(orphans, 'label')} before the merge, which one monitor might have joined. "
            f"So the total and older windows may lack rows. Lengthen {option_name('label_wait')}, "
            "or send a prediction and its label to the same monitor."
        )
    _join_anew(whole, parts)
    if whole.counts.skipped["malformed"] > malformed:
        raise FourfoldError(f"These monitors cannot merge. {whole.counts.notices['clash']}")
    _take_up_clocks(whole, parts)
    return whole


def _join_anew(whole: EventPipeline, parts: Sequence[EventPipeline]) -> None:
    """Joined ids go first, then predictions and then labels, each in order of time."""
    late, counts = whole.late_labels, whole.counts
    entries = [part.late_labels.join.alive_events() for part in parts]
    for part, (events, _) in zip(parts, entries, strict=True):
        late.codebook.adopt(events, part.late_labels.codebook)
        for _, held in part.clock.held:
            if isinstance(held, CodedEvents):
                late.codebook.adopt(held, part.late_labels.codebook)
        late.absorb_unlabelled(part.late_labels.codebook, part.counts)
    events = CodedEvents.joined([events for events, _ in entries])
    panes = np.concatenate([panes for _, panes in entries])
    order = np.lexsort((events.times, panes))
    before, were_late = Counter(counts.skipped), counts.late

    def of_kind(kind: int) -> tuple[CodedEvents, Ints]:
        rows = order[events.kinds[order] == kind]
        return events[rows], panes[rows]

    twice, left = _remember_joined(whole, *of_kind(PREDICTION | LABEL))
    duplicates = counts.skipped["duplicate"]
    late.add(*of_kind(PREDICTION), is_new=False)
    repeated = twice + counts.skipped["duplicate"] - duplicates
    late.add(*of_kind(LABEL), is_new=False)
    counts.late, added = were_late, counts.skipped - before
    if refused := added["pending_limit"]:
        limits, advice = counts.total.limits, f"Shorten {option_name('label_wait')}."
        check_limit(limits, "pending_ids", limits.pending_ids + refused, "waiting ids", advice)
    if twice:
        counts.notices["twice"] = (
            f"More than one of these monitors had counted the same {counted(twice, 'id')}. "
            + (f"Of those, {left:,} still count twice. " if left else "Each now counts once. ")
            + _AGAINST_REPEATS
        )
    if repeated and whole.predictions:
        counts.notices["repeated"] = (
            f"More than one of these monitors had the same {counted(repeated, 'prediction')}. Each "
            f"counts twice in any estimate, and in rules that need no labels. {_AGAINST_REPEATS}"
        )
    if replaced := added["corrected"]:
        counts.notices["corrected"] = (
            f"The merge corrected {counted(replaced, 'label')} by what another monitor held. It "
            "takes a label that was still waiting as the later one, which it may not be. To be "
            "sure, send all the labels of an id to the same monitor."
        )


def _remember_joined(whole: EventPipeline, events: CodedEvents, panes: Ints) -> tuple[int, int]:
    """They are counted already. Gives how many were counted twice, and how many still are."""
    late = whole.late_labels
    if not len(events):
        return 0, 0
    repeats = late.join.add(events, panes, 0).repeats
    repeats = repeats[events.truths[repeats] >= 0]
    known = repeats[events.codes[repeats, 1] != FORGOTTEN]
    for index, rows in by_pane(panes[known]):
        again = events[known[rows]]
        late.retract(index, again.truths, again.codes, again.numbers)
        whole.counts.pane(index).events -= len(again)
    whole.counts.skipped["duplicate"] += 2 * len(known)
    return len(repeats), len(repeats) - len(known)


def _add_counts(whole: EventPipeline, other: EventPipeline) -> None:
    """The counts of another stream with the same settings, but not its join or its clock."""
    for ours, theirs in zip(
        (whole.counts, *whole.predictions), (other.counts, *other.predictions), strict=True
    ):
        ours.absorb(theirs)
    whole.predictions.classes_from = max(
        whole.predictions.classes_from, other.predictions.classes_from
    )
    whole.known_from = max(whole.known_from, other.first_whole_step - whole.spec.panes + 1)
    whole.by_arrival |= other.by_arrival


def _take_up_clocks(whole: EventPipeline, parts: Sequence[EventPipeline]) -> None:
    """Go to the latest of their times, decide on what they held, and judge the rules anew."""
    clock, evaluators = whole.clock, whole.evaluators
    whole.evaluators, clock.strays = [], sum(part.clock.strays for part in parts)
    if begun := [part.clock for part in parts if part.clock.now is not None]:
        latest = max(begun, key=lambda each: each.now or 0)
        clock.now, clock.advances = latest.now, latest.advances
        whole.move_to(clock.head)
    for time, event in sorted((x for part in parts for x in part.clock.held), key=itemgetter(0)):
        for move in clock.follow(np.array([time]), lambda _: event):  # noqa: B023
            whole.move_to(move.head)
            if isinstance(move, EventRun) and move.stop > move.start:
                whole.count_held(time, event)
            whole.end_move(move)
    whole.evaluators, counts = evaluators, whole.counts
    if counts.head is not None:
        coarse = [x + whole.spec.panes for x in counts.between() if counts.pane(x).coarse]
        for evaluator in evaluators:
            evaluator.start_at(max([whole.first_whole_step, *coarse]))
        whole.judge(counts.head)
