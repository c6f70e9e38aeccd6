"""The arguments of an update, from a list or a row for each sentence to a value for each token."""

from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, RowError, option, shown
from fourfold.inputs.arrays import Array, as_array, library_of, named_columns, on_a_device
from fourfold.inputs.columns import GivenColumns, key_name
from fourfold.inputs.ragged import ItemRows, Ragged, ragged
from fourfold.inputs.row_rules import require_predictions


class Best:
    """Each token's greatest class, or the number of classes where it has a NaN."""

    def __init__(self, codes: Array, classes: int) -> None:
        self.codes, self.classes = codes, classes


def as_tokens(given: GivenColumns) -> tuple[GivenColumns, Array]:
    """Flat columns, and the place at which each sentence ends."""
    require_predictions(given.pred, given.scores)
    if given.pred is not None and given.scores is not None:
        raise FourfoldError("Entities come from pred or from scores. Pass only one of them.")
    truth = _sentences(as_array(given.truth, "truth"), "truth")
    opener = ItemRows(truth.lengths)

    def tokens_of(value: object, name: str) -> object:
        if name == "by" and (columns := named_columns(value)) is not None:
            return {key: tokens_of(column, key_name(key)) for key, column in columns.items()}
        array = as_array(value, name)
        if not getattr(array, "ndim", 1) or len(array) != len(truth.lengths):
            size = len(array) if getattr(array, "ndim", 1) else 1
            raise FourfoldError(
                f"truth has {len(truth.lengths):,} sentences and {name} has {size:,}. They must "
                "have as many."
            )
        is_tags = name in ("pred", "scores")
        return opener.of(array, _sentences(array, name) if is_tags else ragged(array), name)

    scores, classes = given.scores, None
    if on_a_device(scores) and "torch" in library_of(scores) and scores.ndim == 3:
        top, best = scores.detach().max(-1)
        classes = scores.shape[-1]
        scores = best.masked_fill(top.isnan(), classes)
    others = given._replace(truth=None, scores=scores)._asdict()
    columns = {name: tokens_of(x, name) for name, x in others.items() if x is not None}
    if classes is not None:
        columns["scores"] = Best(np.asarray(columns["scores"]), classes)
    flat = GivenColumns(opener.of(None, truth, "truth"), **columns)
    return flat, np.cumsum(np.abs(truth.lengths))


def _sentences(array: Any, name: str) -> Ragged:
    if getattr(array, "ndim", 1) and not len(array):
        return Ragged(np.zeros(0, np.int64), np.zeros(0, np.int64))
    if (lists := ragged(array)) is None:
        if isinstance(array, np.ndarray) and array.ndim and all(x is None for x in array):
            return Ragged(array[:0], np.full(len(array), -1))
        if getattr(array, "null_count", 0) == max(getattr(array, "size", 0) or len(array), 1):
            return Ragged(array[:0], np.full(len(array), -1))
        raise FourfoldError(
            f"{name} is {shown(array)}, which does not say where sentences end. Pass a list for "
            f"each sentence, or an array with a row for each. For one sentence, pass [{name}]."
        )
    if name != "scores" and getattr(lists.items, "ndim", 1) > 1:
        raise FourfoldError(
            f"{name} has several values for each token, where one tag was expected. Pass logits "
            f"as {option('scores')}, or take their argmax."
        )
    return lists


def in_its_sentence(error: RowError, ends: Array) -> RowError:
    """From a fault of a token among all, one that names its sentence."""
    place = error.row if isinstance(error.row, int) else error.row[0]
    sentence = int(ends.searchsorted(place, "right"))
    start = int(ends[sentence - 1]) if sentence else 0
    return RowError(error.argument, (sentence, place - start), error.problem)
