"""What a baseline's scores turned out to mean: for each class, a rising curve of chances."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.core.snapshot import reader_of
from fourfold.errors import FourfoldError, option, option_name, shown
from fourfold.inputs.labels import Label
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.loading import load
from fourfold.metrics.counts import Array
from fourfold.metrics.scores.ranking import Ranking
from fourfold.storage.container import State
from fourfold.tally.naming import label_key

_LARGEST = 1e300


@dataclass(frozen=True, eq=False)
class Calibration:
    classes: tuple[Label, ...]
    """In the order of the baseline's score columns, or else (negative, positive)."""
    single: bool
    score_type: str
    cutoff: float | None
    pred_given: bool
    """Whether the baseline's predictions came with its scores, and not from them."""
    curves: tuple[tuple[Array, Array], ...]
    """For each score column, some scores and the chance of the class at each."""

    @classmethod
    def of(cls, baseline: Snapshot) -> Calibration:
        reader = reader_of(baseline)
        header, source = reader.header, reader.scores.source
        if source.whole is None or not header.settings.curves or not header.settings.score_type:
            raise FourfoldError(
                f"An estimate needs a baseline that has scores. Count the baseline with "
                f"{option('scores')} and {option('score_type')}, and without "
                f"{option('curves', False)}."
            )
        if np.count_nonzero(source.support) < 2:
            raise FourfoldError(
                "The baseline's rows all have one true class, so they cannot show what a score "
                "means. Use a baseline with rows of every class."
            )
        spelt = {label: label for label in header.labels}
        positions = [1] if source.single else range(len(source.labels))
        return cls(
            tuple(x for label in source.labels if (x := spelt.get(label, label)) is not None),
            source.single,
            header.settings.score_type,
            header.settings.cutoff if source.single else None,
            header.hints.pred_given,
            tuple(_fitted(source.ranking(position)) for position in positions),
        )

    @cached_property
    def places(self) -> dict[str, int]:
        """Of each class, by its `label_key`."""
        return {label_key(label): place for place, label in enumerate(self.classes)}

    def chances(self, label: Label, scores: Array) -> Array:
        """That rows have a class, given their scores in its column, or in the only one."""
        place = self.places[label_key(label)]
        chances = np.interp(_finite(scores), *self.curves[0 if self.single else place])
        return np.asarray(1 - chances if self.single and not place else chances)

    @cached_property
    def digest(self) -> str:
        """Equal for calibrations that give the same estimates."""
        total = hashlib.sha256(ascii((list(self.places), self.score_type)).encode())
        for curve in self.curves:
            total.update(np.stack(curve).astype("<f8").tobytes())
        return total.hexdigest()[:12]

    def to_state(self) -> State:
        curves = [{"scores": scores, "chances": chances} for scores, chances in self.curves]
        plain = {
            key: getattr(self, key) for key in ("single", "score_type", "cutoff", "pred_given")
        }
        return plain | {"classes": list(self.classes), "curves": curves}

    @classmethod
    def from_state(cls, state: State) -> Calibration:
        curves = tuple(
            (np.array(x["scores"], np.float64), np.array(x["chances"], np.float64))
            for x in state["curves"]
        )
        if len(curves) != (1 if state["single"] else len(state["classes"])) or not all(
            len(scores) == len(chances) > 0 for scores, chances in curves
        ):
            raise ValueError("its calibration does not fit its classes")
        plain = (state[key] for key in ("single", "score_type", "cutoff", "pred_given"))
        return cls(tuple(state["classes"]), *plain, curves)  # type: ignore[call-arg]


def checked_baseline(given: object) -> Snapshot:
    baseline = load(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(baseline, Snapshot) and baseline.rows:
        return baseline
    raise FourfoldError(
        f"{option_name('baseline')} is {shown(baseline)}. Pass a Snapshot with rows, or its file."
    )


def middles(ranking: Ranking) -> Array:
    """The score that stands for each bin."""
    return np.asarray((_finite(ranking.least) + _finite(ranking.greatest)) / 2)


def _finite(scores: Array) -> Array:
    return np.clip(np.asarray(scores, np.float64), -_LARGEST, _LARGEST)


def _fitted(ranking: Ranking) -> tuple[Array, Array]:
    """An isotonic regression, of which only the ends of each level run matter."""
    from scipy.optimize import isotonic_regression

    rows = (ranking.positives + ranking.negatives)[::-1]
    fit = isotonic_regression(ranking.positives[::-1] / rows, weights=rows)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return middles(ranking)[::-1][ends], fit.x[ends]
