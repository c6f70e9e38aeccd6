"""The one merge, which joins threads, files, ranks, partitions and panes, for every kind.

It also types the text of a file, since that takes the whole set of labels and may join several.
"""

from collections.abc import Sequence
from dataclasses import replace

from fourfold.errors import FourfoldError, listed, option
from fourfold.inputs.labels import KeyPart, Label
from fourfold.inputs.spelling import is_fraction, parse_label, typed_labels
from fourfold.limits import check_limit
from fourfold.tally.header import Header, joint_header
from fourfold.tally.protocol import Aligned, T, amended
from fourfold.tally.scores import SketchMerge
from fourfold.tally.sketch import merge_sketches
from fourfold.tally.vocabulary import positions


def merge(parts: Sequence[T], bins: SketchMerge = merge_sketches) -> T:
    """The tally of all the parts' rows, with labels and groups in their final order.

    There must be at least one part. `bins` merges score sketches.
    """
    tally = _added(_typed_alike(parts), bins)
    check_limit(tally.header.limits, "cells", tally.cell_count, "non-zero cells")
    return tally


def _added(parts: Sequence[T], bins: SketchMerge) -> T:
    counted = [part for part in parts if part.rows] or [parts[0]]
    header = joint_header([part.header for part in parts], [part.header for part in counted])
    return type(parts[0]).merged([_aligned(part, header) for part in counted], header, bins)


def _aligned(tally: T, whole: Header) -> Aligned[T]:
    own = tally.header
    same_labels = own.labels is whole.labels or own.labels == whole.labels
    return Aligned(
        tally,
        None if same_labels else positions(own.labels, whole.labels),
        None if own.groups == whole.groups else positions(own.groups, whole.groups),
    )


def typed(tally: T, beside: Sequence[Header] = ()) -> T:
    """As if a file's labels and keys had come typed. They stay text where those `beside` are."""
    if not tally.header.untyped:
        return tally
    header = _typed_header(tally.header, tally.ONE_LABEL_A_ROW, beside)
    return _added([replace(tally, header=header)], merge_sketches)


def on_its_scale(tally: T) -> T:
    """With the labels of an ordered categorical in their own order, where they all are on it."""
    header = tally.header
    scale, ignore = header.hints.scale, header.settings.ignore
    if not scale or not set(header.labels) <= {*scale, ignore, None}:
        return tally
    last = [label for label in header.labels[-2:] if label in (ignore, None)]
    whole = replace(header, labels=(*(label for label in scale if label != ignore), *last))
    return type(tally).merged([_aligned(tally, whole)], whole, merge_sketches)


def _typed_alike(parts: Sequence[T]) -> Sequence[T]:
    """A file's text stays untyped among its own kind, and otherwise takes the others' kind."""
    others = [part for part in parts if not part.header.untyped]
    if len(others) in (0, len(parts)):
        return parts
    from_files = merge([part for part in parts if part.header.untyped])
    if not any(part.rows for part in others):
        return [from_files, *(amended(x, untyped=True) for x in others)]
    return [typed(from_files, [part.header for part in others]), *others]


def _typed_header(header: Header, may_join: bool, beside: Sequence[Header]) -> Header:
    """Each label and key typed in its place, so that one may now stand in several places."""
    keys = [key for other in beside if other.by == header.by for key in other.groups]
    columns = [
        column if any(isinstance(key[at], str) for key in keys) else _typed_parts(column)
        for at, column in enumerate(zip(*header.groups, strict=True))
    ]
    header = replace(header, groups=tuple(zip(*columns, strict=True)), untyped=False)
    if header.settings.labels is not None:
        return header
    settings, layout = header.settings, header.layout
    texts = [label for label in header.labels if label is not None]
    if may_join:
        _refuse_scores_as_labels(texts)
    classes = layout.classes if layout else ()
    fixed = [parse_label(x) for x in (*classes, settings.positive) if x is not None]
    # Options that call the labels t and f must go on finding them.
    meanings = typed_labels(
        texts, letters={"t", "f"}.isdisjoint([*settings.names, *settings.exclude])
    )
    as_text = (
        any(isinstance(label, str) for other in beside for label in other.labels[:2])
        or any(isinstance(label, str) for label in (*meanings[:1], *fixed))
        or (not may_join and len(set(meanings)) < len(texts))
    )

    def named(label: Label | None) -> Label | None:
        """A label of the settings or of the scores, as the file's labels spell it."""
        if label is None:
            return None
        if not as_text:
            return parse_label(label)
        if str(label) in known:
            return str(label)
        return next((x for x in texts if parse_label(x) == parse_label(label)), str(label))

    known = dict(zip(texts, map(str, texts) if as_text else meanings, strict=True))
    return replace(
        header,
        settings=replace(
            settings, positive=named(settings.positive), ignore=named(settings.ignore)
        ),
        layout=layout and replace(layout, classes=tuple(map(named, classes))),
        labels=tuple(None if label is None else known[label] for label in header.labels),
    )


def _typed_parts(column: Sequence[KeyPart]) -> list[KeyPart]:
    texts = [str(part) for part in set(column) if part is not None]
    known: dict[KeyPart, KeyPart] = dict(zip(texts, typed_labels(texts, letters=True), strict=True))
    return [known.get(part, part) for part in column]


def _refuse_scores_as_labels(texts: list[Label]) -> None:
    numeric = all(is_fraction(text) or not isinstance(parse_label(text), str) for text in texts)
    if numeric and (fractions := [text for text in texts if is_fraction(text)]):
        raise FourfoldError(
            f"The labels include {listed(fractions, 3)}, and a number that is not whole is no "
            f"label. Pass probabilities or logits as {option('scores')}, or list such labels in "
            f"{option('labels')}."
        )
