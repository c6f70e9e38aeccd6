"""Headers and cells as they are saved. Every key here is part of the format, for good."""

from collections.abc import Callable

import numpy as np

from fourfold.inputs.columns import CLUSTER
from fourfold.limits import Limits
from fourfold.storage.container import State
from fourfold.tally.cells import Cells, Ints, check_total
from fourfold.tally.header import Header, Hints, Periods
from fourfold.tally.settings import ScoreLayout, Settings

_SAVED_LIMITS = (
    "labels", "groups", "cells", "matrix_cells", "sketch_bins", "sketch_total_bins",
    "group_sketch_bins", "pending_ids", "panes", "line_bytes",
)  # fmt: skip


def limits_to_state(limits: Limits) -> State:
    return {name: getattr(limits, name) for name in _SAVED_LIMITS}


def limits_from_state(state: State) -> Limits:
    return Limits(**{name: state[name] for name in _SAVED_LIMITS})


def layout_to_state(layout: ScoreLayout | None) -> State | None:
    return None if layout is None else {"classes": list(layout.classes), "single": layout.single}


def layout_from_state(state: State | None) -> ScoreLayout | None:
    return None if state is None else ScoreLayout(tuple(state["classes"]), bool(state["single"]))


def header_to_state(header: Header) -> State:
    """A kind that has a "layout", or that may be "closed", adds that key."""
    hints: State = {"pred_given": True} if header.hints.pred_given else {}
    if header.hints.scale is not None:
        hints["scale"] = list(header.hints.scale)
    if header.hints.sources:
        hints["sources"] = list(header.hints.sources)
    if header.hints.filters:
        hints["filters"] = list(header.hints.filters)
    if header.hints.models is not None:
        hints["models"] = list(header.hints.models)
    if header.hints.items:
        hints["items"] = header.hints.items
    if header.hints.periods:
        hints["periods"] = dict(vars(header.hints.periods))
    if header.settings.beyond_format_1() or header.hints.periods or CLUSTER in header.by:
        hints["format"] = 2
    return hints | {
        "settings": header.settings.to_state(),
        "limits": limits_to_state(header.limits),
        "labels": list(header.labels),
        "skipped": dict(header.skipped),
        "by": list(header.by),
        "groups": [list(key) for key in header.groups],
        "predicted": header.predicted,
        "spelled": header.untyped,
    }


def header_from_state(state: State, checked: Callable[..., Settings]) -> Header:
    """`checked` makes the kind's settings from its limits and their saved values."""
    limits, labels = limits_from_state(state["limits"]), tuple(state["labels"])
    groups = tuple(tuple(key) for key in state["groups"])
    if len(set(labels)) < len(labels) or len(set(groups)) < len(groups):
        raise ValueError("a label or a group is listed twice")
    return Header(
        settings=checked(limits, **state["settings"]),
        limits=limits,
        labels=labels,
        by=tuple(state["by"]),
        groups=groups,
        skipped={str(reason): int(rows) for reason, rows in state["skipped"].items()},
        layout=layout_from_state(state.get("layout")),
        closed=bool(state.get("closed")),
        predicted=bool(state["predicted"]),
        untyped=bool(state["spelled"]),
        hints=Hints(
            tuple(state["scale"]) if "scale" in state else None,
            "pred_given" in state,
            tuple(map(str, state.get("sources", ()))),
            Periods(**state["periods"]) if "periods" in state else None,
            tuple(map(str, state["models"])) if "models" in state else None,
            str(state.get("items", "")),
            tuple(map(str, state.get("filters", ()))),
        ),
    )


def cells_to_state(cells: Cells, **codes: Ints) -> State:
    """A table of each cell's group, the other `codes` that its key holds, and its amounts."""
    weights, squares = cells.weights, {}
    if weights is not None and np.isfinite(weights[:, 2]).all():
        squares["weight_squares"] = weights[:, 2].copy()
    return squares | {
        "group": cells.group,
        **codes,
        "rows": cells.rows,
        "weight": None if weights is None else weights[:, 0].copy(),
        "weight_residue": None if weights is None else weights[:, 1].copy(),
    }


def codes_from_state(table: State, **ends: int) -> list[Ints]:
    """The named columns of a table, each of which must lie below its end."""
    columns = [np.array(table[name], np.int64) for name in ends]
    for values, end in zip(columns, ends.values(), strict=True):
        if values.shape != (len(table["rows"]),):
            raise ValueError("the columns of its cells differ in length")
        if len(values) and not 0 <= int(values.min()) <= int(values.max()) < end:
            raise ValueError("a cell is out of range")
    return columns


def cells_from_state(table: State, keys: Ints) -> Cells:
    """A table's amounts in its own order, so not yet sorted."""
    (rows,) = codes_from_state(table, rows=2**63)
    if rows.sum(dtype=np.float64) > 2**62:
        check_total(sum(rows.tolist()))
    weights = None
    if table["weight"] is not None:
        weights = np.stack([table["weight"], table["weight_residue"]], axis=-1, dtype=np.float64)
        if len(weights) != len(rows) or not np.isfinite(weights).all():
            raise ValueError("its weights do not fit its cells")
        if "weight_squares" in table:
            weights = np.column_stack([weights, table["weight_squares"]])
    return Cells(keys, rows, weights)
