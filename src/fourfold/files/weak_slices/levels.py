"""The levels of one column, which depend on the set of its values and not on their order."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fourfold.inputs.arrays import Array
from fourfold.inputs.coding import encode
from fourfold.inputs.labels import KeyPart, NotALabel, TooMany, as_key, key_order
from fourfold.inputs.numbers import as_floats
from fourfold.inputs.spelling import TextLabelRules, typed_labels
from fourfold.io.derived.bands import band_keys
from fourfold.io.numbers import as_numbers
from fourfold.io.table import CellFault
from fourfold.io.types import arrow_strings, is_text, texts_of
from fourfold.tally.vocabulary import ordered_groups, positions

MOST_LEVELS = 256
_MOST_RANGES, _MOST_PLAIN_NUMBERS, _BANDS = 128, 32, 8
# A number's key counts in its twelfth digit, so that ranges of keys end at round numbers.
_LEAST = 10**11
_DECADE, _LEAST_POWER = 9 * _LEAST, -290
_STEPS = (*(x * 10**y for y in range(11) for x in (1, 5)), _LEAST, 3 * _LEAST)
_STEPS += tuple(_DECADE << doublings for doublings in range(11))
_TOO_MANY = f"it has over {MOST_LEVELS} values, which are not all numbers"


@dataclass(frozen=True)
class Levels:
    keys: tuple[KeyPart, ...] = ()
    """Values or, with a step, the first key of each range. None is missing."""
    step: int = 0
    untyped: bool = False
    unsuitable: str = ""
    """Why the column is left out."""

    def joined(self, other: "Levels") -> tuple["Levels", Array, Array]:
        """With the place there of each of our levels, and of each of the other's."""
        keys, step = [*self.keys, *other.keys], max(self.step, other.step)
        if reason := max(self.unsuitable, other.unsuitable):
            return Levels(unsuitable=reason), np.zeros(0), np.zeros(0)
        if step or len(set(keys)) > MOST_LEVELS:
            sides = [side.number_keys() for side in (self, other)]
            if sides[0] is None or sides[1] is None:
                return Levels(unsuitable=_TOO_MANY), np.zeros(0), np.zeros(0)
            levels, places = _in_ranges(np.append(sides[0], sides[1]), step)
        else:
            levels = Levels(tuple(dict.fromkeys(keys)), 0, other.untyped)
            places = positions(keys, levels.keys)
        return levels, places[: len(self.keys)], places[len(self.keys) :]

    def numbers(self) -> Array | None:
        """Each level's value, or the start of its range. None unless all are numbers or missing."""
        if self.step:
            return np.array(
                [math.nan if key is None else _number_at(int(key)) for key in self.keys]
            )
        if self.untyped:
            texts = [None if key is None else str(key).encode() for key in self.keys]
            return _as_numbers(arrow_strings(texts))
        is_numeric = all(key is None or type(key) in (int, float) for key in self.keys)
        return np.array(self.keys, np.float64) if is_numeric else None

    def number_keys(self) -> Array | None:
        if self.step:
            return np.array(self.keys, np.float64)
        return None if (numbers := self.numbers()) is None else _keys_of(numbers)

    def finished(self, trials: Array) -> tuple[list[KeyPart], Array]:
        """What slices are of, in order, and the place there of each level."""
        numbers, keys = self.numbers(), list(self.keys)
        if self.untyped and any(re.match("0[0-9]", str(key)) for key in keys):
            numbers = None  # Codes such as 007 are no amounts.
        if numbers is not None and (self.step or len(np.unique(numbers)) > _MOST_PLAIN_NUMBERS):
            return _banded(numbers, trials)
        if self.untyped:
            texts = [str(key) for key in keys if key is not None]
            typed: dict[KeyPart, KeyPart] = dict(zip(texts, typed_labels(texts), strict=True))
            keys = [typed.get(key) for key in keys]
        if numbers is not None and (numbers % 1 > 0).any():
            keys = [as_key(number) for number in numbers.tolist()]
        names = sorted(set(keys), key=lambda key: key_order((key,)))
        return names, positions(keys, names)


def levels_of(
    column: pa.Array, text_rules: TextLabelRules | None, step: int
) -> tuple[Levels, Array]:
    """And each row's place among them. `step` is one that earlier rows have already needed."""
    untyped = text_rules is not None and is_text(texts_of(column).type)
    if pa.types.is_nested(column.type):
        return Levels(unsuitable="it holds lists"), np.zeros(0)
    if not step and (found := _exact_levels(column, text_rules if untyped else None)):
        return found
    kind = texts_of(column).type
    is_numeric = (
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )
    numbers = _as_numbers(column) if untyped or is_numeric or pa.types.is_null(kind) else None
    if numbers is None:
        return Levels(unsuitable=_TOO_MANY), np.zeros(0)
    return _in_ranges(_keys_of(numbers), step)


def _exact_levels(column: pa.Array, rules: TextLabelRules | None) -> tuple[Levels, Array] | None:
    coded = encode(column, 16 * MOST_LEVELS).certain()
    codes, places = coded.from_zero(), np.zeros(1 << coded.bits, np.uint16)
    places[codes] = 1
    used = places.nonzero()[0]
    if len(used) > 16 * MOST_LEVELS or TooMany in (values := coded.lookup(used)):
        return None
    try:
        keys = [as_key(value) if rules is None else rules.clean(as_key(value)) for value in values]
    except NotALabel:
        return Levels(unsuitable="its values are no numbers, dates or text"), np.zeros(0)
    if len(distinct := tuple(dict.fromkeys(keys))) > MOST_LEVELS:
        return None
    places[used] = positions(keys, distinct)
    return Levels(distinct, 0, rules is not None), places.take(codes)


def _as_numbers(column: pa.Array) -> Array | None:
    try:
        return as_floats(as_numbers(column, None), "among").astype(np.float64, copy=False)
    except CellFault:
        return None


@np.errstate(all="ignore")
def _keys_of(numbers: Array) -> Array:
    """Whole numbers in the same order, as floats so that a missing one stays NaN."""
    sizes = np.abs(numbers).clip(10.0**_LEAST_POWER, 10.0**-_LEAST_POWER)
    powers = np.floor(np.log10(sizes))
    digits = np.rint(sizes * 10 ** (11 - powers))
    keys: Array = np.sign(numbers) * ((powers - _LEAST_POWER) * _DECADE + digits - _LEAST)
    return keys


def _number_at(key: int) -> float:
    decades, digits = divmod(abs(key), _DECADE)
    return (
        math.copysign(float(f"{digits + _LEAST}e{decades + _LEAST_POWER - 11}"), key)
        if key
        else 0.0
    )


def _in_ranges(keys: Array, step: int) -> tuple[Levels, Array]:
    """By the least step, from this one on, that leaves few enough ranges."""

    def fitting(some: Array, least: int) -> int:
        steps = (x for x in _STEPS if x >= least)
        return next(x for x in steps if len(np.unique(some // x)) <= _MOST_RANGES)

    is_missing = np.isnan(keys)
    whole = np.where(is_missing, 0, keys).astype(np.int64)
    # A sample needs no larger step than all the rows, and spares sorting them at a fine one.
    step = fitting(whole[~is_missing][:4096], step)
    coded = encode(np.ma.MaskedArray(whole // step, is_missing), len(keys)).certain()
    codes, places = coded.from_zero(), np.zeros(1 << coded.bits, np.uint16)
    places[codes] = 1
    used = places.nonzero()[0]
    starts = [None if x is None else int(str(x)) * step for x in coded.lookup(used)]
    step = fitting(np.array([x for x in starts if x is not None], np.int64), step)
    starts = [x and x // step * step for x in starts]
    distinct = tuple(key for (key,) in ordered_groups((x,) for x in starts))
    places[used] = positions(starts, distinct)
    return Levels(distinct, step), places.take(codes)


def _banded(numbers: Array, trials: Array) -> tuple[list[KeyPart], Array]:
    """Bands of about equally many trials."""
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    before = np.cumsum(trials[order]) - trials[order]
    wanted = trials[order].sum() * np.arange(1, _BANDS) / _BANDS
    cuts = np.abs(before[:, None] - wanted).argmin(axis=0)
    edges = np.unique(numbers[order[cuts[cuts > 0]]])
    texts = [f"{edge:.12g}" for edge in edges.tolist()]
    names = band_keys(texts) if texts else ["any"]
    places = np.where(np.isnan(numbers), len(names), edges.searchsorted(numbers, "right"))
    return [*names, None], places
