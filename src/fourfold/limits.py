"""The bounds on memory."""

from dataclasses import dataclass, fields

from fourfold.errors import FourfoldError, worded

# A cell's key packs its group, truth and prediction into one int64.
CODE_BITS = 21
MOST_CODES = (1 << CODE_BITS) - 1
ID_HINT = "Was a column of ids or scores given by mistake?"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Limits on memory. Going over one is an error, but a full score sketch joins its bins instead.

    >>> Limits(groups=500_000).groups
    500000
    """

    labels: int = 1_048_576
    """Distinct labels."""
    groups: int = 131_072
    """Distinct values of `by`."""
    cells: int = 50_000_000
    """Combinations of group, truth and prediction that occur."""
    matrix_cells: int = 250_000_000
    """Cells of a dense matrix that `.matrix` will allocate."""
    sketch_bins: int = 65_536
    """Bins of one score sketch. Score metrics are exact while the distinct scores fit."""
    sketch_total_bins: int = 2_097_152
    """Bins that the sketches of all classes share."""
    group_sketch_bins: int = 4_096
    """Bins that the sketches of one group share."""
    pending_ids: int = 5_000_000
    """Predictions and labels that a monitor holds while they wait for each other."""
    panes: int = 100_000
    """Steps in a monitor's window."""
    line_bytes: int = 16_777_216
    """The length of one line, or one record, of a text file or stream."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, int) or isinstance(value, bool) or value < 1:
                raise FourfoldError(
                    f"Limits.{field.name} is {value!r}. It must be a whole number, 1 or more."
                )
            if field.name in ("labels", "groups") and value > MOST_CODES:
                raise FourfoldError(
                    f"Limits.{field.name} is {value:,}. It can be {MOST_CODES:,} at most."
                )


def check_limit(limits: Limits, name: str, needed: int, what: str, advice: str = "") -> None:
    """Refuse when `needed` of `what` is more than the limit called `name`."""
    limit = getattr(limits, name)
    if needed > limit:
        larger = worded(f"limits=Limits({name}=...)", f"--limit {name}=N")
        raise FourfoldError(
            f"{needed:,} {what} are more than Limits.{name}, which is {limit:,}. "
            f"{advice}{' ' if advice else ''}To allow more, pass {larger}."
        )
