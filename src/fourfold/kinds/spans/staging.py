"""From a value for each token to a tally."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, count
from operator import call
from typing import Any

import numpy as np

from fourfold.counting.validator import LabelValidator, MissingScore
from fourfold.errors import FourfoldError, RowError, listed, option, shown, warn
from fourfold.inputs.arrays import Array
from fourfold.inputs.columns import Column, GivenColumns, cut_evenly, key_columns
from fourfold.inputs.label_sets import distinct
from fourfold.inputs.labels import GroupKey, NotALabel, as_key, as_label
from fourfold.inputs.row_rules import miss_advice, missing_problem, read_weights
from fourfold.inputs.scores import Scores
from fourfold.inputs.spelling import parse_label
from fourfold.kernels.runtime.pool import parallel_map, usable_cores
from fourfold.kinds.confusion.staging.predicting import decide
from fourfold.kinds.spans import kernels
from fourfold.kinds.spans.products import products_of_entities, products_of_tokens
from fourfold.kinds.spans.sentences import Best
from fourfold.kinds.spans.settings import SpanSettings
from fourfold.kinds.spans.tags import (
    CLOSING,
    CONTINUING,
    SCHEMES,
    Tag,
    check_tag,
    parse_tag,
)
from fourfold.kinds.spans.tally import SpanTally
from fourfold.tally.cells import Cells, pack
from fourfold.tally.header import Header, total_skipped
from fourfold.tally.naming import label_key
from fourfold.tally.sums import as_weights

_MOST_DENSE_CELLS = _MANY = 1 << 16
_WIDEST_IDS = 256
_UNMATCHED = {
    "cut": kernels.CUT,
    "missed": kernels.MISSED,
    "misplaced": kernels.MISPLACED,
    "spurious": kernels.SPURIOUS,
}


class _UnnamedId(NotALabel):
    """No id has a tag, so this one is not the model's fault."""


class TagBook:
    """Gives each distinct value a tag's code, or the reason why it has none."""

    def __init__(self, settings: SpanSettings, validator: LabelValidator) -> None:
        self._settings, self._rules = settings, validator.text_rules
        self.codes: dict[str | None, int] = dict(zip(map(str, settings.labels or ()), count()))

    def truth(self, value: object) -> int:
        text = self._text(value)
        if text is not None and text == self._settings.padding:
            return kernels.IGNORED
        return self._code(text)

    def pred(self, value: object) -> int:
        if value is MissingScore:
            return self._code(None)
        try:
            code = self._code(self._text(value))
        except _UnnamedId:
            raise
        except NotALabel as fault:
            if not self._settings.misses:
                raise NotALabel(f"{fault} {miss_advice()}") from None
            code = kernels.MISSING
        if code == kernels.MISSING and self._settings.misses:
            return self.codes.setdefault(None, len(self.codes))
        return code

    def _text(self, value: object) -> str | None:
        label = as_label(value) if self._rules is None else self._rules.clean(as_key(value))
        if label is None or isinstance(label := parse_label(label), str):
            return label
        key, known = label_key(label), self._settings.numbered_tags
        if tag := self._settings.tag_of(int(label)):
            return tag
        if key == self._settings.padding:
            return key
        if not known:
            raise _UnnamedId(f"is {key}. Give the tag of each id with {option('names')}.")
        raise NotALabel(f"is {key}, which is the id of none of the tags {listed(known)}.")

    def _code(self, text: str | None) -> int:
        settings = self._settings
        if text is None:
            if settings.missing == "skip":
                return kernels.MISSING
            raise NotALabel(missing_problem())
        if settings.labels is not None and text not in settings.labels:
            raise NotALabel(
                f"is {shown(text)}, which is not among the declared tags {listed(settings.labels)}."
            )
        check_tag(text, settings.scheme)
        return self.codes.setdefault(text, len(self.codes))


def tally_of_tokens(
    given: GivenColumns, ends: Array, blank: Header, validator: LabelValidator, threads: int | None
) -> SpanTally:
    """A RowError counts among all the tokens."""
    settings, size = blank.settings, int(ends[-1]) if len(ends) else 0
    assert isinstance(settings, SpanSettings)
    if not size:
        return SpanTally(blank)
    book, by = TagBook(settings, validator), key_columns(given.by, (size,))
    threads = threads if size > _MANY else 1
    sides = partial(_coded, given.truth), partial(_predictions, given, size, settings)
    (truth, truths), (pred, preds) = parallel_map(call, sides, threads)
    true_tags, predicted_tags = _verdicts(book.truth, truths), _verdicts(book.pred, preds)
    weights, weightless = None, 0
    if given.weights is not None:
        weights = read_weights(Column(given.weights, "weights"), 0, size).astype(np.float64)
        weightless = size - int(np.count_nonzero(weights))
        truth = np.where(weights > 0, truth, np.int32(len(truths)))
    kept = np.empty((2, size), np.uint8 if len(book.codes) <= 256 else np.int32)
    places, ends_left = np.empty(size, np.int32), np.empty(len(ends), np.int64)
    rows, missing, refused = kernels.keep_tokens(
        truth, pred, true_tags, predicted_tags, ends, kept, places, ends_left
    )
    if refused >= 0:
        if true_tags[truth[refused]] == kernels.REFUSED:
            raise _refusal("truth", refused, book.truth, truths[truth[refused]])
        name = "scores" if given.pred is None else "pred"
        raise _refusal(name, refused, book.pred, preds[pred[refused]])
    ignored = size - rows - missing - weightless
    skipped = total_skipped({"ignored": ignored, "missing": missing, "zero_weight": weightless})
    truth, pred, places = kept[0, :rows], kept[1, :rows], places[:rows]
    groups: Array | None = None
    keys: tuple[GroupKey, ...] = ()
    if by and rows:
        is_kept = np.zeros(size, bool)
        is_kept[places] = True
        groups, keys = validator.groups(by.values(), 0, size, is_kept)
    header = replace(blank, labels=tuple(book.codes), by=tuple(by), groups=keys, skipped=skipped)
    weights = None if weights is None else weights[places]

    def of_sentences(span: tuple[int, int]) -> dict[str, Cells]:
        begin, own_ends = int(ends_left[span[0] - 1]) if span[0] else 0, ends_left[slice(*span)]
        part = slice(begin, own_ends[-1])
        more = (None if x is None else x[part] for x in (groups, weights))
        return _tables(header, truth[part], pred[part], own_ends - begin, *more)

    shares = min(threads or usable_cores(), rows // _MANY + 1)
    spans = cut_evenly((0, len(ends)), -(-len(ends) // shares))
    parts = [part for part in parallel_map(of_sentences, spans, threads) if part]
    tables = {name: Cells.merged([part[name] for part in parts]) for name in chain(*parts[:1])}
    return SpanTally(header, tables).without_unused_labels()


def _coded(column: Any) -> tuple[Array, list[object]]:
    """As `distinct`, but many ids are their own codes, with some values that none has."""
    if type(column) is np.ndarray and column.dtype.kind in "iu" and len(column) > _MANY:
        low, high = int(column.min()), int(column.max())
        if high - low < _WIDEST_IDS and abs(low) < _MANY:
            codes = column.astype(np.uint8)
            codes -= np.uint8(low % 256)
            return codes, list(range(low, high + 1))
    return distinct(column)


def _predictions(
    given: GivenColumns, size: int, settings: SpanSettings
) -> tuple[Array, list[object]]:
    if given.scores is None:
        return _coded(given.pred)
    if not isinstance(best := given.scores, Best):
        scores = Scores(given.scores, (size,), -1)
        codes = (
            np.zeros(size) if scores.classes < 2 else decide(*scores.block(0, size), size, None)[0]
        )
        best = Best(codes, scores.classes)
    tags = [settings.tag_of(number) for number in range(best.classes + 1)]
    if None in tags[:-1] or tags[-1] is not None or best.classes < 2:
        raise FourfoldError(
            f"scores has {best.classes:,} for each token, and {option('names')} gives "
            f"{len(settings.numbered_tags):,} tags. Scores need the axes (sentence, token, tag), "
            "and names the tag of each column, from 0."
        )
    return best.codes.astype(np.int32), [*range(best.classes), MissingScore]


def _verdicts(verdict: Callable[[object], int], values: list[object]) -> Array:
    """With one more at the end, for tokens of no weight."""
    found = np.full(len(values) + 1, kernels.IGNORED, np.int32)
    for at, value in enumerate(values):
        try:
            found[at] = verdict(value)
        except NotALabel:
            found[at] = kernels.REFUSED
    return found


def _refusal(name: str, place: int, verdict: Callable[[object], int], value: object) -> RowError:
    try:
        verdict(value)
    except NotALabel as fault:
        return RowError(name, place, str(fault))
    raise AssertionError(f"{shown(value)} was refused only once.")


def _tables(
    header: Header,
    truth: Array,
    pred: Array,
    ends: Array,
    groups: Array | None,
    weights: Array | None,
) -> dict[str, Cells]:
    side, depth = len(header.labels), max(len(header.groups), 1)

    def cells(places: Array | slice, true_tags: Array, predicted_tags: Array) -> Cells:
        group = None if groups is None else groups[places]
        if weights is not None or depth * side * side > _MOST_DENSE_CELLS:
            keys = pack(group, true_tags, predicted_tags)
            amounts = None if weights is None else as_weights(weights[places])
            return Cells.collect(keys, np.ones_like(keys), amounts)
        rows = np.zeros(depth * side * side, np.int64)
        lines = true_tags if group is None else group * np.int64(side) + true_tags
        kernels.add_pairs_of_tags(lines, predicted_tags, side, rows)
        used = rows.nonzero()[0]
        return Cells(pack(used // (side * side), used // side % side, used % side), rows[used])

    if not len(truth):
        return {}
    places, fates, tags = _entities(header, truth, pred, ends)
    is_invalid = pred == header.labels.index(None) if None in header.labels else None
    firsts = places.compress(fates <= kernels.MISTYPED)
    tables = {
        "tokens": cells(slice(None), truth, pred),
        "aligned": cells(firsts, truth.take(firsts), pred.take(firsts)),
        "products": products_of_entities(places, fates, tags, ends, groups, weights),
        "token_products": products_of_tokens(truth != pred, is_invalid, ends, groups, weights),
    }
    for name, fate in _UNMATCHED.items():
        chosen = np.flatnonzero(fates == fate)
        tables[name] = cells(places[chosen], tags[chosen], tags[chosen])
    return tables


def _entities(header: Header, truth: Array, pred: Array, ends: Array) -> Array:
    """As `kernels.match_entities` lists them."""
    assert isinstance(header.settings, SpanSettings)
    scheme = SCHEMES[header.settings.scheme]
    tags = [parse_tag(label) or Tag("O", None) for label in header.labels]
    roles = [
        kernels.BEGINS * (prefix in scheme.begins)
        + kernels.CONTINUES * (prefix in CONTINUING)
        + kernels.CLOSES * (prefix in CLOSING)
        for prefix, _ in tags
    ]
    numbers: dict[str | None, int] = {}
    types = np.array([numbers.setdefault(tag.type, len(numbers)) for tag in tags], np.int32)
    is_start = np.zeros(len(truth) + 1, bool)
    is_start[ends] = True
    rules = is_start, np.array(roles, np.uint8), types, scheme.needs_end
    ours, theirs = np.empty((2, 2, len(truth) + 1), np.int32)
    count = kernels.find_entities(truth, *rules, ours)
    if strict := header.settings.scheme:
        in_entities = (ours[1, :count] - ours[0, :count]).sum() + count
        if in_entities < np.count_nonzero(np.array(roles, bool).take(truth)):
            warn(
                f"Some true tags break {strict}, so their entities are left out of the truth, "
                f"which can flatter the model. Choose the truth's own {option('scheme')}, or leave "
                "that out for the lenient rules, which also read IOB1 and IOE1."
            )
    others = kernels.find_entities(pred, *rules, theirs)
    listed = np.empty((3, count + others), np.int32)
    size = kernels.match_entities(ours, count, theirs, others, truth, pred, types, listed)
    return listed[:, :size]
