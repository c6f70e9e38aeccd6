"""How sure a difference between two models is, when both saw the same rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, Bins, ClassCounts, ConfusionTable, ratio
from fourfold.metrics.evaluate import apply, chosen_class, value_of_table
from fourfold.metrics.names import MetricName
from fourfold.tally.cells import Cells, Ints, pack
from fourfold.uncertainty.intervals import gamma_parameters

# Imagined rows in each direction of disagreement, so that agreement on a few rows proves little.
_PRIOR_ROWS = 0.5
_MOST_DRAWS, _LEAST_DRAWS, _DRAWN_CELLS = 10_000, 1_000, 4_000_000
_FEW_ROWS = 30
_CELLS_AT_ONCE = 1 << 19
# One class against the rest: whether truth, A and B name the class, in each of eight cells.
_TRUTH, _A, _B = (np.arange(8) >> shift & 1 == 1 for shift in (2, 1, 0))


@dataclass(frozen=True, eq=False)
class PairedTable:
    """Cells as positions among the labels, sorted by group. A cell may occur more than once."""

    classes: Classes
    truth: Ints
    a: Ints
    b: Ints
    amounts: Array
    group: Ints
    groups: int = 1
    squares: Array | None = None
    """Of the weights of each cell's rows."""

    def sum(self, per_cell: Array) -> Array:
        """A total for each group."""
        return Bins(self.group, self.groups).sum(per_cell)

    @cached_property
    def outcomes(self) -> Array:
        """Both right, fixed by B, broken by B and both wrong, in shape (4, groups)."""
        kinds = (self.a != self.truth) + 2 * (self.b != self.truth)
        return self.sum(self.amounts * (kinds == np.arange(4)[:, None]))

    def of_group(self, code: int) -> "PairedTable":
        part = slice(*np.searchsorted(self.group, [code, code + 1]))
        columns = (self.truth, self.a, self.b, self.amounts, self.group)
        truth, a, b, amounts, group = (column[part] for column in columns)
        squares = None if self.squares is None else self.squares[part]
        return PairedTable(self.classes, truth, a, b, amounts, np.zeros_like(group), 1, squares)

    @cached_property
    def squared(self) -> "PairedTable":
        """Had each row's weight been squared."""
        return self if self.squares is None else replace(self, amounts=self.squares, squares=None)


class Margin:
    """Turns amounts of joint cells into one model's confusion table."""

    def __init__(self, joint: PairedTable, pred: Ints) -> None:
        keys, places = np.unique(pack(None, joint.truth, pred), return_inverse=True)
        cells = Cells(keys, np.zeros_like(keys))
        self._empty = ConfusionTable(joint.classes, cells.truth, cells.pred, cells.rows)
        self._bins = Bins(places, len(keys))

    def table(self, amounts: Array) -> ConfusionTable:
        return replace(self._empty, amounts=self._bins.sum(amounts))


def mcnemar(fixed: int, broke: int, exact: bool) -> tuple[float, float]:
    """The statistic and the two-sided p-value."""
    if not exact:
        statistic = (fixed - broke) ** 2 / (fixed + broke or 1)
        return statistic, math.erfc(math.sqrt(statistic / 2))
    from scipy.special import betainc

    fewer, more = sorted((fixed, broke))
    tail = float(betainc(float(more), fewer + 1.0, 0.5)) if more > fewer else 1.0
    return float(fewer), min(2 * tail, 1.0)


def uncertainty(
    names: Sequence[MetricName], joint: PairedTable, level: float, seed: int
) -> list[Array]:
    """For each name the low end, the high end and the p-value of B minus A, as (3, groups)."""
    found = {name: _from_few_counts(name, joint, level, seed) for name in names}
    rest = [name for name, ends in found.items() if ends is None]
    codes = range(joint.groups if rest else 0)
    drawn = np.array([_from_all_cells(rest, joint.of_group(code), level, seed) for code in codes])
    return [drawn[:, rest.index(x)].T if (ends := found[x]) is None else ends for x in names]


def _from_few_counts(name: MetricName, joint: PairedTable, level: float, seed: int) -> Array | None:
    """None for a metric that takes the whole table."""
    if name.metric.truth_only:
        return np.tile([[0.0], [0.0], [1.0]], joint.groups)
    one_class = name.metric.per_class and name.average is None
    eight, squared_eight = (
        _eight_cells(name, x) if one_class else None for x in (joint, joint.squared)
    )
    if (share := _paired_share(name, joint, eight)) is not None:
        scale = share[2] if name.metric.is_count else 1
        if joint.squares is not None:
            # As so many rows of one weight, which is that of the rows where the models differ.
            squares = _paired_share(name, joint.squared, squared_eight)
            assert squares is not None
            unit = ratio(squares[:2].sum(axis=0), share[:2].sum(axis=0))
            share = np.nan_to_num(share / np.where(unit > 0, unit, ratio(squares[2], share[2])))
        ends = score_interval(share[0], share[1], share[2], level) * scale
        chances = [mcnemar(up, down, exact=False)[1] for up, down in share[:2].T.tolist()]
        return np.vstack([ends, chances])
    if eight is None or squared_eight is None:
        return None
    draws = (
        _class_draws(name, *cells, np.random.default_rng(seed))
        for cells in zip(eight.T, squared_eight.T, strict=True)
    )
    return np.array([_summary(each, level) for each in draws]).T


def _from_all_cells(names: list[MetricName], joint: PairedTable, level: float, seed: int) -> Array:
    """In shape (names, 3). The names share their draws, which cost more than any formula."""
    generator = np.random.default_rng(seed)
    found = np.array([_summary(each, level) for each in _table_draws(names, joint, generator).T])
    support = np.bincount(joint.truth, joint.amounts)
    squares = np.bincount(joint.truth, joint.squared.amounts)
    if np.nanmin(ratio(support**2, squares)) >= _FEW_ROWS:
        return found
    swapped = np.array([_summary(each, level) for each in _swap_draws(names, joint, generator).T])
    least, greatest = np.fmin(found, swapped), np.fmax(found, swapped)
    return np.column_stack([least[:, 0], greatest[:, 1:]])


def score_interval(gained: Array, lost: Array, trials: Array, level: float) -> Array:
    """Tango's score interval for (gained - lost) / trials, in shape (2, ...)."""
    z = NormalDist().inv_cdf(0.5 + level / 2)
    gain, loss = ratio(gained, trials), ratio(lost, trials)
    inside = np.stack([gain - loss] * 2)
    outside = np.stack([np.full_like(gain, -1.0), np.full_like(gain, 1.0)])
    for _ in range(80):
        middle = (inside + outside) / 2
        slope = (2 - gain + loss) * middle - gain - loss
        root = np.sqrt(np.maximum(slope**2 + 8 * loss * middle * (1 - middle), 0))
        variance = (root - slope) / 2 + middle * (1 - middle)
        plausible = trials * (gain - loss - middle) ** 2 <= z * z * variance
        inside, outside = np.where(plausible, middle, inside), np.where(plausible, outside, middle)
    return inside


def _eight_cells(name: MetricName, joint: PairedTable) -> Array:
    position = chosen_class(name, joint.classes)
    kinds = 4 * (joint.truth == position) + 2 * (joint.a == position) + (joint.b == position)
    return joint.sum(joint.amounts * (kinds == np.arange(8)[:, None]))


def _class_counts(amounts: Array, pred: Array) -> ClassCounts:
    cells = (_TRUTH & pred, ~_TRUTH & pred, _TRUTH & ~pred, ~_TRUTH & ~pred)
    return ClassCounts(*(amounts[..., cell].sum(axis=-1, keepdims=True) for cell in cells))


def _paired_share(name: MetricName, joint: PairedTable, eight: Array | None) -> Array | None:
    """Hits gained, hits lost and trials, for a share whose trials are the same for both models."""
    metric = name.metric
    if (
        metric.proportion is None
        or name.average
        or (metric.from_proportion and not metric.is_count)
    ):
        return None
    # The metric's own record says what one row of each kind adds to its hits and trials.
    kinds: list[ClassCounts] | list[ConfusionTable]
    if eight is not None:
        amounts, kinds = eight, [_class_counts(np.eye(8), pred) for pred in (_A, _B)]
    else:
        amounts, truth = joint.outcomes, np.zeros(4, np.int64)
        preds = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
        kinds = [ConfusionTable(Classes((0, 1)), truth, pred, np.eye(4)) for pred in preds]
    (hits_a, trials_a), (hits_b, trials_b) = (map(np.ravel, metric.proportion(x)) for x in kinds)
    if not np.array_equal(trials_a, trials_b):
        return None
    chosen = (hits_b > hits_a, hits_b < hits_a, trials_a > 0)
    return np.stack([amounts[cells].sum(axis=0) for cells in chosen])


def _class_draws(
    name: MetricName, eight: Array, squares: Array, generator: np.random.Generator
) -> Array:
    def difference(amounts: Array) -> Array:
        a, b = (apply(name, _class_counts(amounts, pred))[..., 0] for pred in (_A, _B))
        return np.asarray(b - a)

    prior = np.where(_A != _B, _PRIOR_ROWS / 2, 0)
    return _bootstrap(eight, squares, prior, difference, generator)


def _table_draws(
    names: list[MetricName], joint: PairedTable, generator: np.random.Generator
) -> Array:
    # For each true class, one cell that B fixes and one that it breaks. They use only classes
    # that occur, where two do, since a new one would enter the averages.
    true = np.unique(joint.truth)
    used = np.unique(np.concatenate([true, joint.a, joint.b]))
    classes = joint.classes
    if len(used) < 2:
        if len(classes.labels) < 2 and not any(x.arguments.get("costs") for x in names):
            classes = replace(classes, labels=(*classes.labels, None))
        used = np.arange(len(classes.labels))
    other = used[(np.searchsorted(used, true) + 1) % len(used)]
    truth = np.concatenate([joint.truth, true, true])
    a, b = np.concatenate([joint.a, other, true]), np.concatenate([joint.b, true, other])
    amounts, squares = (
        np.append(x.amounts, np.zeros(2 * len(true))) for x in (joint, joint.squared)
    )
    prior = np.where(amounts > 0, 0, _PRIOR_ROWS / len(true))
    difference = _difference(names, PairedTable(classes, truth, a, b, amounts, np.zeros_like(a)))
    return _bootstrap(amounts, squares, prior, difference, generator)


def _swap_draws(
    names: list[MetricName], joint: PairedTable, generator: np.random.Generator
) -> Array:
    """The difference plus what chance adds, as shown by swapping A and B on random rows.

    A bootstrap sees too little variation in a class of few rows, and none in a class of one.
    """
    truth, group, rows = np.tile(joint.truth, 2), np.tile(joint.group, 2), joint.amounts
    a, b = np.concatenate([joint.a, joint.b]), np.concatenate([joint.b, joint.a])
    amounts = np.concatenate([rows, np.zeros_like(rows)])
    difference = _difference(names, PairedTable(joint.classes, truth, a, b, amounts, group))

    repeats = np.rint(gamma_parameters(rows, joint.squares)[0]).astype(np.int64).clip(1)

    def draw(count: int) -> Array:
        swapped = generator.binomial(repeats * (joint.a != joint.b), 0.5, (count, len(rows)))
        swapped = swapped * (rows / repeats)
        return difference(np.hstack([rows - swapped, swapped]))

    # Rounded, so that a swap which only ties with the sample is not taken for a smaller one.
    return np.round(difference(amounts) + _in_batches(draw, len(amounts)), 14)


def _difference(names: list[MetricName], joint: PairedTable) -> Callable[[Array], Array]:
    """From amounts of the table's cells to B minus A, with the names on the last axis."""
    a, b = Margin(joint, joint.a), Margin(joint, joint.b)

    def difference(amounts: Array) -> Array:
        of_a, of_b = a.table(amounts), b.table(amounts)
        return np.stack(
            [value_of_table(name, of_b) - value_of_table(name, of_a) for name in names], axis=-1
        )

    return difference


def _bootstrap(
    amounts: Array,
    squares: Array,
    prior: Array,
    difference: Callable[[Array], Array],
    generator: np.random.Generator,
) -> Array:
    """The difference on tables whose cells are drawn from the Dirichlet distribution."""
    rows = amounts.sum()
    unit = squares.sum() / rows if rows else 1.0
    shapes, scale = gamma_parameters(amounts + prior * unit, squares + prior * unit**2)

    def draw(count: int) -> Array:
        drawn = generator.standard_gamma(shapes, (count, len(shapes))) * scale
        return difference(drawn * (rows / drawn.sum(axis=-1, keepdims=True)))

    return _in_batches(draw, len(shapes))


def _in_batches(draw: Callable[[int], Array], cells: int) -> Array:
    count = min(max(_DRAWN_CELLS // cells, _LEAST_DRAWS), _MOST_DRAWS)
    step = max(_CELLS_AT_ONCE // cells, 1)
    with np.errstate(all="ignore"):
        return np.concatenate([draw(min(step, count - done)) for done in range(0, count, step)])


def _summary(draws: Array, level: float) -> tuple[float, float, float]:
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return math.nan, math.nan, math.nan
    low, high = np.quantile(draws, [0.5 - level / 2, 0.5 + level / 2], method="nearest")
    far_side = min(int((draws <= 0).sum()), int((draws >= 0).sum()))
    return low, high, min(2 * (far_side + 1) / (len(draws) + 1), 1.0)
