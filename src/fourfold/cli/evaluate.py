"""`fourfold eval`."""

from dataclasses import dataclass
from typing import Annotated

from fourfold.cli.flags import (
    By,
    Files,
    JoinFlags,
    LabelFlags,
    MultilabelFlags,
    OutputFlags,
    ReadingFlags,
    ScoreFlags,
    Scores,
    ShapeFlags,
    Truth,
    Weights,
    flag,
    request_from,
)
from fourfold.cli.output import check_output, show
from fourfold.cli.progress import progress_bar
from fourfold.errors import FourfoldError


@dataclass(frozen=True)
class OneModelFlags:
    truth: Truth = None
    # A list, since of a flag that comes twice Typer would keep the last without a word.
    pred: Annotated[list[str] | None, flag("Columns", "--pred", "COL", "The predicted labels.")] = (
        None
    )
    scores: Scores = None
    weights: Weights = None
    by: By = None


def evaluate(
    files: Files,
    columns: OneModelFlags,
    labels: LabelFlags,
    scores: ScoreFlags,
    shapes: ShapeFlags,
    several: MultilabelFlags,
    join: JoinFlags,
    output: OutputFlags,
    reading: ReadingFlags,
) -> int:
    """Report on the predictions in files of any size.

    Reads Parquet, Arrow, CSV, JSON, NumPy and Excel, compressed or not. For example:
    `fourfold eval predictions.csv --truth label --pred prediction --explain`
    """
    from fourfold.files.evaluate import evaluate_request

    if len(columns.pred or ()) > 1:
        raise FourfoldError("--pred is given twice. To compare two models, use fourfold compare.")
    pred = columns.pred[0] if columns.pred else None
    request = request_from(columns, labels, scores, shapes, several, join, reading, pred=pred)
    check_output(output, [*files, *(join.truth_file or ())])
    with progress_bar() as progress:
        snapshot = evaluate_request(files, request, progress)
    return show(snapshot, output)
