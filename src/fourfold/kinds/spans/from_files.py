"""Sentences from files and frames: a list of tags a row, or a token a line as in CoNLL."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fourfold.core.roles import ColumnRoles
from fourfold.counting.accumulator import Accumulator
from fourfold.errors import FourfoldError, RowError, option, warn
from fourfold.io.rows import BatchStream, ColumnBatch
from fourfold.io.sequences import with_text_as_lists
from fourfold.io.table import Array, ColumnType, note
from fourfold.io.types import blank_lines, is_list, is_text, takeable, texts_of
from fourfold.kinds.spans.accumulator import SpanAccumulator
from fourfold.kinds.spans.tags import SEVERAL_TAGS
from fourfold.kinds.spans.tally import SpanTally

_LONGEST_SENTENCE = 1 << 22
_NO_ENDS = "Put an empty line after each sentence, or give each row one sentence's tags as a list."


class SpanRoles(ColumnRoles[SpanTally]):
    _by_line = False
    """Whether a row is a token."""

    def choose(self, source: object) -> None:
        plan, request = self.plan, self.plan.request
        predictions, truths = plan.open_usual(source)
        if predictions.is_nameless and predictions.textual and request.scores is None:
            # As conlleval has them.
            truth = request.truth or str(max(len(truths.columns) - (truths is predictions), 1))
            pred = request.pred or str(len(predictions.columns))
            if request.truth is None or request.pred is None:
                note(f"Taking the truth from column {truth}, and the predictions from {pred}.")
            plan.want("truth", truths, truth, ColumnType.LABEL)
            plan.want("pred", predictions, pred, ColumnType.LABEL)
            plan.want_extras()
        else:
            plan.want_usual(predictions, truths)
        self.require_one_column("truth", "pred", "scores", "weights")

    def settings(self) -> dict[str, object]:
        given, rules = self.plan.request.counter.settings(), self.plan.text_rules
        if rules is not None and rules.fold_case:
            raise FourfoldError(f"Tags keep their case. Leave out {option('fold_case')}.")
        return given

    def regrouped(self, rows: BatchStream) -> BatchStream:
        return rows.giving(self._whole_sentences(rows))

    def _whole_sentences(self, rows: BatchStream) -> Iterator[ColumnBatch]:
        batches = rows.in_order()
        if (first := next(batches, None)) is None:
            return
        self._by_line = not _holds_sentences(self._column(first, "truth"))
        if not self._by_line:
            yield from chain([first], batches)
            return
        if self.plan.text_rules is None or self.plan.request.on:
            raise FourfoldError(
                f"{rows.name} has one tag a row, and no ends of sentences. {_NO_ENDS}"
            )
        held: list[ColumnBatch] = []
        has_ends = False
        for batch in chain([first], batches):
            if held and batch.file != held[0].file:
                yield _end_to_end(held)
                held, has_ends = [], True
            if len(blanks := blank_lines(self._column(batch, "truth")).nonzero()[0]):
                cut = int(blanks[-1]) + 1
                yield _end_to_end([*held, batch.slice(0, cut)])
                held, has_ends, batch = [], True, batch.slice(cut, len(batch) - cut)
            held += [batch] * bool(len(batch))
            if sum(map(len, held)) > _LONGEST_SENTENCE:
                raise FourfoldError(
                    f"{batch.file} has over {_LONGEST_SENTENCE:,} tokens in a sentence. {_NO_ENDS}"
                )
        if held:
            yield _end_to_end(held)
        if not has_ends:
            warn(f"{rows.name} has no empty line, so it is counted as one sentence. {_NO_ENDS}")

    def _column(self, batch: ColumnBatch, role: str) -> Array:
        return next(iter(self.plan.columns(batch, role).values()))

    def count(self, accumulator: Accumulator[SpanTally, Any], batch: ColumnBatch) -> None:
        is_blank = blank_lines(self._column(batch, "truth"))
        if self.plan.names("pred"):
            for row in (is_blank != blank_lines(self._column(batch, "pred"))).nonzero()[0][:1]:
                problem = "does not end its sentence where the truth does."
                raise RowError("pred", int(row), problem)
        if is_blank.any():
            batch = _rows_at(batch, (~is_blank).nonzero()[0])
        with self.plan.placing_faults(batch):
            if self._by_line:
                assert isinstance(accumulator, SpanAccumulator)
                ends = np.append(np.cumsum(~is_blank)[is_blank], len(batch))
                accumulator.commit(accumulator.stage_tokens(self.columns(batch), ends))
            elif len(batch):
                accumulator.update(self.columns(self._with_lists(batch)))

    def _with_lists(self, batch: ColumnBatch) -> ColumnBatch:
        columns, roles = dict(batch.columns), self.plan.label_roles()
        for key in (key for key, role in roles.items() if role != "by"):
            if is_text(texts_of(columns[key]).type) and not _matches(columns[key], _OPENING):
                words = pc.utf8_trim_whitespace(columns[key].cast(pa.large_string()))
                is_empty = pc.equal(words, "")
                columns[key] = pc.utf8_split_whitespace(pc.if_else(is_empty, None, words))
        return with_text_as_lists(self.plan, replace(batch, columns=columns))


_OPENING = r"^\s*([\[({]|c\()"


def _matches(column: Array, pattern: str) -> bool:
    texts = texts_of(column).cast(pa.large_string())
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _holds_sentences(column: Array) -> bool:
    if is_text(texts_of(column).type):
        return _matches(column, rf"{_OPENING}|{SEVERAL_TAGS}|\d -?\d")
    return is_list(column.type) or pa.types.is_null(column.type)


def _rows_at(batch: ColumnBatch, rows: np.ndarray) -> ColumnBatch:
    columns = {key: takeable(array).take(rows) for key, array in batch.columns.items()}
    return ColumnBatch(columns, lambda key, row: batch.locate(key, int(rows[row])), batch.file)


def _end_to_end(batches: Sequence[ColumnBatch]) -> ColumnBatch:
    if len(batches) == 1:
        return batches[0]
    starts = [0, *accumulate(map(len, batches))]

    def locate(key: str, row: int) -> str:
        at = bisect_right(starts, row) - 1
        return batches[at].locate(key, row - starts[at])

    def plain(array: Array) -> Array:
        return array.cast(pa.large_string()) if is_text(texts_of(array).type) else array

    columns = {
        key: pa.concat_arrays([plain(batch.columns[key]) for batch in batches])
        for key in batches[0].columns
    }
    return ColumnBatch(columns, locate, batches[0].file, sum(x.stored_bytes for x in batches))


ROLES = SpanRoles
