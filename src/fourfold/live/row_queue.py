"""Single rows of `Monitor.add`, which are too small to be worth a batch each.

The first of its kind goes the long way and is checked there. Later ones cannot be refused, so they
wait here until anything else uses the monitor, or until a step ends. No reader can tell.
"""

from __future__ import annotations

import datetime
import math
import time as wall
from typing import Any, NamedTuple

import numpy as np

from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.labels import GroupKey
from fourfold.io.times import as_datetime
from fourfold.live.late_labels.events import Interner
from fourfold.live.pipeline import EventPipeline
from fourfold.live.windows.spec import SECOND

_MOST_WAITING, _MOST_KINDS = 1 << 14, 1 << 14
_PLAIN = (int, str, bool, np.int64, np.int32, np.bool_, np.str_, type(None))
_NEVER = (math.inf, -math.inf)


class _Form(NamedTuple):
    """The types of a row's arguments, and the names of its groups."""

    truth: type
    pred: type
    score: type
    time: type
    by: tuple[str, ...] | bool


class RowQueue:
    """`take` needs no lock, since it only appends. The other methods need the monitor's."""

    def __init__(self) -> None:
        self._codes: dict[tuple[object, ...], int] = {}
        self._kinds = Interner[GroupKey]([])
        self._form: _Form | None = None
        self.rows: list[tuple[int, Any, Any]] = []
        self.heard = 0.0
        self._room = 0
        self._scores: tuple[float, float] = _NEVER
        self._times: tuple[Any, Any] = _NEVER
        """The open step, in the unit of the rows' own times or else of the wall clock."""
        self._in_rows = False

    def take(self, truth: object, pred: object, score: Any, by: Any, time: Any) -> bool:
        """False for a row that must go the long way."""
        key = tuple(by.items()) if type(by) is dict else by
        try:
            code = self._codes[truth, pred, key, type(truth), type(pred), type(score), type(time)]
            if not self._in_rows:
                start, end = self._times
                if not start <= (wall.time_ns() if time is None else time) < end:
                    return False
        except (KeyError, TypeError):
            return False
        if score is not None and not self._scores[0] <= score <= self._scores[1]:
            return False
        if len(self.rows) >= self._room:
            return False
        self.rows.append((code, score, time))
        self.heard = wall.monotonic()
        return True

    def learn(self, row: GivenColumns, time: object, pipeline: EventPipeline) -> None:
        """After a row that has no weight was counted."""
        total, is_named = pipeline.counts.total, type(row.by) is dict
        parts = (row.truth, row.pred, *(row.by.values() if is_named else [row.by]))
        types = type(row.truth), type(row.pred), type(row.scores), type(time)
        form = _Form(*types, tuple(row.by) if is_named else row.by is not None)
        if (
            form == (self._form or form)
            and total.rows
            and all(type(part) in _PLAIN for part in parts)
            and form.score in (type(None), float, np.float64, np.float32)
            and len(self._kinds.values) < min(_MOST_KINDS, total.limits.groups)
        ):
            self._form, key = form, tuple(row.by.items()) if is_named else row.by
            plain = tuple(x.item() if isinstance(x, np.generic) else x for x in parts)
            self._codes[(row.truth, row.pred, key, *types)] = self._kinds.code(plain)

    def drained(self) -> tuple[GivenColumns, list[object] | None]:
        """The rows as a batch, and any times of their own."""
        rows, form = self.rows[:], self._form
        del self.rows[: len(rows)]
        assert form is not None
        codes = np.array([row[0] for row in rows], np.int32)
        by: object = self._kinds.column(codes, 2) if form.by is True else None
        if isinstance(form.by, tuple):
            by = {name: self._kinds.column(codes, 2 + at) for at, name in enumerate(form.by)}
        scores = None if form.score is type(None) else np.array([row[1] for row in rows])
        pred = (
            None if form.pred is type(None) and scores is not None else self._kinds.column(codes, 1)
        )
        columns = GivenColumns(self._kinds.column(codes, 0), pred, scores, None, by)
        return columns, None if form.time is type(None) else [row[2] for row in rows]

    def follow(self, pipeline: EventPipeline, time_format: str | None) -> None:
        """After any change: note which rows can wait from now on."""
        if self._form is None:
            return
        spec, clock = pipeline.spec, pipeline.clock
        is_probability = pipeline.counts.total.settings.score_type == "probability"
        self._scores = (0.0, 1.0) if is_probability else (-1e38, 1e38)
        self._in_rows, self._room, self._times = spec.in_rows, _MOST_WAITING, _NEVER
        if spec.in_rows and pipeline.evaluators:
            # The row that ends a step has the rules judged, and so cannot wait.
            self._room = min(spec.step - 1 - pipeline.rows_seen % spec.step, _MOST_WAITING)
        if spec.in_rows or clock.head is None or clock.held:
            return
        edges, kind = (clock.head * spec.step, (clock.head + 1) * spec.step), self._form.time
        if pipeline.by_arrival:
            self._times = (-math.inf, 1000 * edges[1]) if kind is type(None) else _NEVER
        elif kind is datetime.datetime:
            self._times = as_datetime(edges[0]), as_datetime(edges[1])
        elif kind in (int, float) and time_format in (None, "s") and 10**15 < edges[0] < 2 * 10**15:
            # Between 2001 and 2033, a number of seconds cannot be taken for anything else.
            self._times = edges[0] / SECOND, edges[1] / SECOND - 1e-5
