"""Each row's predicted class, which stands in for its truth."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fourfold.counting.losses import class_score_terms
from fourfold.counting.validator import LabelValidator, Skip
from fourfold.errors import FourfoldError, RowError, option, option_name
from fourfold.inputs.arrays import Array, as_array, named_columns
from fourfold.inputs.columns import Column, GivenColumns
from fourfold.inputs.label_sets import distinct
from fourfold.inputs.labels import Label, NotALabel
from fourfold.inputs.scores import Scores, rows_of
from fourfold.kinds.confusion.staging.layout import score_layout
from fourfold.kinds.confusion.staging.predicting import decide
from fourfold.kinds.estimating.calibration import Calibration
from fourfold.tally.settings import ScoreLayout


class Predictions(NamedTuple):
    columns: GivenColumns
    """As they were given, but as arrays, since an iterator can be read only once."""
    layout: ScoreLayout
    scores: Array
    """A row for each, in the layout's order."""
    places: Array
    """Of each prediction among the layout's classes, or -1."""

    def as_counted(self, invalid_as_missing: bool = False) -> GivenColumns:
        """A row that has no prediction gets any truth, so that the fault is said of its own."""
        columns = self.columns._replace(truth=self._labels(np.maximum(self.places, 0)))
        if invalid_as_missing and columns.pred is not None:
            return columns._replace(pred=self._labels(self.places))
        return columns

    def _labels(self, places: Array) -> object:
        classes, is_missing = self.layout.classes, places < 0
        if classes == tuple(range(len(classes))) and type(classes[0]) is int:
            return np.ma.MaskedArray(places, is_missing) if is_missing.any() else places
        import pyarrow as pa

        return pa.DictionaryArray.from_arrays(pa.array(places, mask=is_missing), pa.array(classes))

    def chances_of_being_right(self, calibration: Calibration) -> Array:
        """NaN where a row lacks a prediction or a score."""
        places, chances = self.places, np.full(len(self.places), np.nan)
        sound = np.flatnonzero((places >= 0) & ~np.isnan(self.scores).any(axis=1))
        scores, places = self.scores[sound], places[sound].astype(np.int32)
        if not self.layout.single and len(sound):
            scores = class_score_terms(places, scores, calibration.score_type)[1]
        for place in np.unique(places).tolist():
            rows, label = places == place, self.layout.classes[place]
            assert label is not None
            own = scores[rows, 0 if self.layout.single else place]
            chances[sound[rows]] = calibration.chances(label, own)
        return chances


def read_predictions(
    given: GivenColumns, validator: LabelValidator, calibration: Calibration
) -> Predictions | None:
    """None where there are no rows."""
    if given.scores is None:
        raise FourfoldError(f"An estimate is made from scores. Pass {option('scores')}.")
    named = named_columns(given.scores)
    arrays = {key: as_array(x, "scores") for key, x in (named or {"": given.scores}).items()}
    rows = Column(next(iter(arrays.values())), "scores").shape[0]
    pred = None if given.pred is None else as_array(given.pred, "pred")
    given = given._replace(pred=pred, scores=arrays if named else arrays[""])
    if pred is not None and (length := Column(pred, "pred").shape[0]) != rows:
        raise FourfoldError(
            f"pred has {length:,} rows and scores {rows:,}. They must have as many."
        )
    if not rows:
        return None
    scores, wanted = Scores(given.scores, (rows,), -1), len(calibration.curves)
    if scores.classes != wanted:
        raise FourfoldError(
            f"{option_name('scores')} has {scores.classes:,} for each row, and the baseline had "
            f"{wanted:,}. Pass the same scores as the baseline's."
        )
    layout, cutoff = score_layout(scores, validator), validator.settings.cutoff
    assert layout is not None
    parts = []
    for start, stop in pairwise(sorted({0, *scores.edges, rows})):
        try:
            parts.append(rows_of(*scores.block(start, stop), stop - start))
        except RowError as error:
            raise RowError("scores", start + int(np.prod(error.row)), error.problem) from None
    matrix = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if pred is not None:
        return Predictions(given, layout, matrix, places_of(pred, "pred", validator, layout))
    if layout.single and cutoff is None:
        raise FourfoldError(
            f"The baseline has raw scores and no threshold. Pass {option('threshold')} or "
            f"{option('pred')}."
        )
    places = decide(matrix[:, :, None], 0, rows, cutoff)[0].astype(np.int32)
    return Predictions(given, layout, matrix, np.where(places < len(layout.classes), places, -1))


def places_of(labels: object, name: str, validator: LabelValidator, layout: ScoreLayout) -> Array:
    """Of each row's label among the classes, or -1 for one that is missing or none of them."""
    known: dict[Label | Skip | None, int] = {x: at for at, x in enumerate(layout.classes)}

    def place(value: object) -> int:
        try:
            return known.get(validator.pred(value, layout), -1)
        except NotALabel:
            return -1

    parts = map(distinct, Column(labels, name).chunks)
    return np.concatenate([np.array([*map(place, x)], np.int32)[codes] for codes, x in parts])
