"""What an EstimatingCounter was told, and what it takes from its baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fourfold.core.snapshot import reader_of
from fourfold.errors import FourfoldError, listed, option_name
from fourfold.kinds.estimating.calibration import Calibration, checked_baseline
from fourfold.limits import Limits
from fourfold.storage.container import State
from fourfold.tally.naming import label_key
from fourfold.tally.settings import Settings, checked_settings, declared_labels


@dataclass(frozen=True, kw_only=True)
class EstimatingSettings(Settings):
    calibration: Calibration

    @property
    def cutoff(self) -> float | None:
        return self.calibration.cutoff if self.threshold is None else self.threshold

    def in_force(self) -> dict[str, object]:
        return super().in_force() | {"the baseline's digest": self.calibration.digest}

    def resumed_from(self, saved: EstimatingSettings) -> EstimatingSettings:
        self.require_same(saved)
        return self.with_names_of(saved)

    def to_state(self) -> dict[str, object]:
        return super().to_state() | {"calibration": self.calibration.to_state()}


def checked_estimating_settings(
    limits: Limits, *, baseline: object, names: object, exclude: object, **given: Any
) -> EstimatingSettings:
    """From a user's arguments. Names and exclusions are the baseline's, unless they are given."""
    snapshot = checked_baseline(baseline)
    theirs, calibration = reader_of(snapshot).header.settings, Calibration.of(snapshot)
    if not names:
        names = {key: x for key, x in theirs.names.items() if key in calibration.places}
    if exclude is None or (isinstance(exclude, list) and not exclude):
        ignored = [] if theirs.ignore is None else [label_key(theirs.ignore)]
        exclude = [key for key in (*theirs.exclude, *ignored) if key in calibration.places]
    if theirs.positive in calibration.classes:
        given["positive"] = theirs.positive
    return settings_for(limits, calibration, names=names, exclude=exclude, **given)


def settings_for(
    limits: Limits, calibration: Calibration, labels: object = None, **given: Any
) -> EstimatingSettings:
    """`labels` may put the baseline's classes in the order of other score columns."""
    classes = declared_labels(labels, limits) or calibration.classes
    if sorted(map(label_key, classes)) != sorted(calibration.places):
        raise FourfoldError(
            f"{option_name('labels')} are {listed(classes)}, and the baseline's scores are for "
            f"{listed(calibration.classes)}. An estimate needs the same classes."
        )
    classes = tuple(calibration.classes[calibration.places[label_key(x)]] for x in classes)
    positive = calibration.classes[1] if calibration.single else given.get("positive")
    given |= {"positive": positive, "score_type": calibration.score_type}
    checked = checked_settings(limits, labels=classes, **given)
    return EstimatingSettings(**vars(checked), calibration=calibration)


def saved_estimating_settings(
    limits: Limits, *, calibration: State, **state: Any
) -> EstimatingSettings:
    return settings_for(limits, Calibration.from_state(calibration), **state)
