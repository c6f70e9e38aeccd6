"""From a source of predictions to a snapshot."""

import inspect
from typing import TYPE_CHECKING, Literal, overload

from fourfold.core.snapshot import AnySnapshot
from fourfold.files.driver import evaluate_request, request_of
from fourfold.kinds.options import counter_parameters
from fourfold.options.files import ColumnNames, FileOptions
from fourfold.options.signatures import parameters_of, without_flag

if TYPE_CHECKING:
    from fourfold.kinds.confusion.snapshot import Snapshot
    from fourfold.kinds.multilabel.snapshot import MultilabelSnapshot
    from fourfold.kinds.paired.snapshot import PairedSnapshot


@overload
def evaluate(  # type: ignore[overload-overlap]
    source: object = ...,
    truth: ColumnNames = ...,
    pred: ColumnNames = ...,
    *,
    multilabel: Literal[True],
    **options: object,
) -> "MultilabelSnapshot": ...
@overload
def evaluate(  # type: ignore[overload-overlap]
    source: object = ...,
    truth: ColumnNames = ...,
    pred: ColumnNames = ...,
    *,
    paired: Literal[True],
    **options: object,
) -> "PairedSnapshot": ...
@overload
def evaluate(
    source: object = ..., truth: ColumnNames = ..., pred: ColumnNames = ..., **options: object
) -> "Snapshot": ...
def evaluate(
    source: object = None, truth: ColumnNames = None, pred: ColumnNames = None, **options: object
) -> AnySnapshot:
    """Count the predictions in files, tables or frames of any size.

    >>> rows = {"y": ["cat", "dog", "dog"], "p": ["cat", "cat", "dog"], "age": [2, 9, 1]}
    >>> evaluate(rows, truth="y", pred="p", where="age >= 2").accuracy()
    0.5

    Args:
        source: A path, glob, folder or URI, or a list of them; the folder of a Delta or Iceberg
            table; "-" for standard input; an open file; a pandas or polars frame; a dict of
            columns; an iterator of those; a database cursor; a DuckDB result; or an Arrow stream.
        truth: The column of true labels, by name or by position from 1. An item of a list is
            named as in "output[0].label". Left out, it is the column with a conventional name,
            such as y_true.
        pred: The column of predicted labels, likewise.
        scores: One column, one for each class, or a column of lists.
        weights: The column of row weights.
        by: Columns to group by. "age:25,45,65" groups a column of numbers in bands.
        cluster: The column that marks rows which belong together, such as a user's id.
        where: A comparison that rows must meet, such as "age >= 18", or a list of them.
        sql: A DuckDB query, whose result is counted in place of `source`.
        time: A column of times, to group by period.
        every: The period: "hour", "day", "week", "month", or a length such as "15m".
        timezone: The zone of periods, and of days in `where`. The default is UTC.
        time_format: How times are written, if not as ISO 8601 or epoch numbers.
        not_missing: Words such as "NA" that are labels in this text file.
        fold_case: Join labels that differ only in case.
        truth_file: Another source, which holds the truth. Its rows pair by order, or by `on`.
        on: The id columns to join by.
        unmatched: "skip" leaves out an id that only one side has, which is otherwise an error.
        duplicates: "first", "last" or "skip", for a repeated id, which is otherwise an error.
        multilabel: A row has any number of labels, as for `MultilabelCounter`. `truth` and `pred`
            may then be several columns.
        paired: `pred` names the columns of two models, A and then B, as for `PairedCounter`.
        spans: A row holds a sentence's tags, as for `SpanCounter`.
        segmentation: A row holds an image's mask, as for `SegmentationCounter`.

    `labels`, `positive` and the counter's other options mean the same here. `header`, `delimiter`,
    `decimal`, `quotes`, `encoding` and `sheet` overrule what is found from the file itself.
    """
    return evaluate_request(source, request_of(truth=truth, pred=pred, **options))


def _signature() -> inspect.Signature:
    """With each option in place of `**options`, for `help()` and for editors."""
    own = inspect.signature(evaluate)
    leading = {name: x for name, x in own.parameters.items() if x.kind is not x.VAR_KEYWORD}
    declared = parameters_of(FileOptions) | counter_parameters()
    options = (without_flag(x) for name, x in declared.items() if name not in leading)
    return own.replace(
        parameters=[*leading.values(), *(x.replace(kind=x.KEYWORD_ONLY) for x in options)]
    )


vars(evaluate)["__signature__"] = _signature()
