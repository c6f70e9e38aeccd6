"""Checked multilabel rows into a tally."""

import numpy as np

from fourfold.counting.losses import NO_GROUPS, Terms, binary_score_terms
from fourfold.counting.scoring import Summariser
from fourfold.counting.sketching import NO_WEIGHTS, Columns
from fourfold.inputs.arrays import Array
from fourfold.inputs.label_sets import distinct
from fourfold.kernels import multilabel as kernels
from fourfold.kernels.score_sums import add_values
from fourfold.kinds.multilabel.staging.rows import LabelLists, LabelSetBatch
from fourfold.kinds.multilabel.tally import (
    EXTRA,
    HIT,
    INVALID_BIT,
    MISSED,
    RANKING_METRICS,
    MultilabelTally,
)
from fourfold.tally.cells import GROUP_SHIFT, Cells, pack, unpack
from fourfold.tally.header import Header
from fourfold.tally.joint_cells import JointCells
from fourfold.tally.scores import ScoreTally
from fourfold.tally.sums import add_pairs

_FEW_TRUE_LABELS = 64


def count_rows(
    rows: LabelSetBatch, onto: ScoreTally | None = None, threads: int | None = None
) -> MultilabelTally:
    """Their scores, if they have any, are added to those of `onto`."""
    if not rows.rows:
        return MultilabelTally(rows.header)
    plain = not isinstance(rows.truth, LabelLists) and rows.weights is None and rows.groups is None
    counts = _count_flags(rows) if plain and rows.invalid is None else _count_entries(rows)
    if rows.scores is None:
        return MultilabelTally(rows.header, *counts)
    return MultilabelTally(rows.header, *counts, *_summarised(rows, rows.scores, onto, threads))


def _count_flags(rows: LabelSetBatch) -> tuple[Cells, JointCells]:
    width = len(rows.header.labels)
    totals, cube = np.zeros((width, 3), np.int64), np.zeros((kernels.FEW,) * 3, np.int64)
    large = np.empty(rows.rows, np.int64)
    flags = rows.truth.reshape(-1), rows.pred.reshape(-1)
    spills = kernels.count_flags(*flags, totals, cube.reshape(-1), large)
    table = np.zeros((width, HIT + 1), np.int64)
    table[:, [HIT, EXTRA, MISSED]] = totals
    cells, small = table.nonzero(), cube.nonzero()
    large, large_rows = np.unique(large[:spills], return_counts=True)
    kinds = Cells.collect(np.append(pack(*small), large), np.append(cube[small], large_rows))
    outcomes = Cells(pack(None, *cells), table[cells])
    return outcomes, JointCells(kinds.keys, Cells(np.arange(len(kinds.keys)), kinds.rows))


def _count_entries(rows: LabelSetBatch) -> tuple[Cells, JointCells]:
    truth, pred, weights, groups = rows.truth, rows.pred, rows.weights, rows.groups
    width, depth = len(rows.header.labels), max(len(rows.header.groups), 1)
    row_sizes = np.empty(rows.rows, np.int64)
    if isinstance(truth, LabelLists):
        entries = np.empty(len(truth.codes) + len(pred.codes), np.int64)
        lists = truth.ends, truth.codes, pred.ends, pred.codes
        found = kernels.match_lists(*lists, np.zeros(width, np.uint8), entries, row_sizes)
    else:
        entries = np.empty(np.count_nonzero(truth | pred), np.int64)
        found = kernels.match_flags(truth.reshape(-1), pred.reshape(-1), width, entries, row_sizes)
    entries, entry_weights = entries[:found], None
    if weights is not None or groups is not None:
        lengths = np.sum(unpack(row_sizes), axis=0)
        entry_weights = None if weights is None else weights.repeat(lengths)
        if groups is not None:
            entries += (groups * np.int64(4 * width)).repeat(lengths)
    places, counts, sums = _add_up(entries, 4 * width * depth, entry_weights)
    group, label = np.divmod(places >> 2, max(width, 1))
    outcomes = Cells(pack(group, label, places & 3), counts, sums)

    if rows.invalid is not None:
        row_sizes += rows.invalid * np.int64(INVALID_BIT << GROUP_SHIFT)
    sizes, kinds = _kinds_of(row_sizes)
    if groups is not None:
        kinds += groups * np.int64(len(sizes))
    places, counts, sums = _add_up(kinds, len(sizes) * depth, weights)
    group, kind = np.divmod(places, len(sizes))
    return outcomes, JointCells(sizes, Cells((group << GROUP_SHIFT) | kind, counts, sums))


def _kinds_of(row_sizes: Array) -> tuple[Array, Array]:
    """The distinct sizes in order, and each row's place among them."""
    codes, found = distinct(row_sizes)
    sizes, places = np.unique(np.array(found, np.int64), return_inverse=True)
    return sizes, places.take(codes)


def _add_up(places: Array, span: int, weights: Array | None) -> tuple[Array, Array, Array | None]:
    """The places that occur, in order, with their rows and their weights as pairs."""
    used = None
    if span > 4 * len(places):
        used, places = np.unique(places, return_inverse=True)
        span = len(used)
    rows = np.bincount(places, minlength=span)
    found = rows.nonzero()[0]
    pairs = None
    if weights is not None:
        with np.errstate(over="ignore"):
            squares = np.bincount(places, weights * weights, span)
        sums = _sums_by_place(weights, NO_WEIGHTS, places, span)
        pairs = np.column_stack([sums, squares])[found]
    return found if used is None else used, rows[found], pairs


def _sums_by_place(values: Array, weights: Array, places: Array, span: int) -> Array:
    pairs = np.zeros((span, 2))
    add_values(values, weights, places, pairs)
    return add_pairs(pairs, np.zeros(2))


def _summarised(
    rows: LabelSetBatch, scores: Array, onto: ScoreTally | None, threads: int | None
) -> tuple[Cells, ScoreTally]:
    """The sums of the ranking metrics, and the scores of each label as a two-class problem."""
    header, width = rows.header, scores.shape[1]
    score_type, shape = header.settings.score_type or "raw", (width, rows.rows)
    weights = NO_WEIGHTS if rows.weights is None else rows.weights
    columns = Columns(np.empty(shape, scores.dtype), np.empty(shape, np.uint8), weights)
    ranking = np.empty((len(RANKING_METRICS), rows.rows))

    def terms_of(block: slice) -> Terms:
        truth, some = rows.truth[block], scores[block]
        columns.scores[:, block], columns.sides[:, block] = some.T, truth.T
        ranking[:, block] = _ranked(truth, some)
        return binary_score_terms(truth.reshape(-1), some.reshape(-1), score_type)

    summariser, depth = label_summariser(header), len(header.groups)
    tally = summariser.tally(columns, rows.groups, depth, terms_of, onto, threads)
    return _ranking_sums(rows, ranking, weights), tally


def label_summariser(header: Header) -> Summariser:
    settings, width = header.settings, len(header.labels)
    score_type = settings.score_type or "raw"
    return Summariser(
        score_type, header.score_limits, width, 2, 0, sets=width, curves=settings.curves
    )


def _ranked(truth: Array, scores: Array) -> Array:
    values = np.empty((len(RANKING_METRICS), len(scores)))
    if np.count_nonzero(truth) <= _FEW_TRUE_LABELS * len(scores):
        kernels.rank_labels(truth, scores, np.empty(scores.shape[1], scores.dtype), values)
    else:
        own = np.sort(np.where(truth, scores, np.nan))
        kernels.rank_sorted_labels(own, np.sort(scores), values)
    return values


def _ranking_sums(rows: LabelSetBatch, values: Array, weights: Array) -> Cells:
    groups, depth = NO_GROUPS if rows.groups is None else rows.groups, len(rows.header.groups) or 1
    sums = np.stack([_sums_by_place(each, weights, groups, depth) for each in values], axis=1)
    group, metric = np.divmod(np.arange(depth * len(values)), len(values))
    counts = np.bincount(groups, minlength=depth) if len(groups) else np.array([rows.rows])
    return Cells(pack(group, metric, 0), counts[group], sums.reshape(-1, 2))
