"""`fourfold eval`."""

from fourfold.cli.flags import (
    ColumnFlags,
    Files,
    JoinFlags,
    LabelFlags,
    MultilabelFlags,
    OutputFlags,
    ReadingFlags,
    ScoreFlags,
    ShapeFlags,
    request_from,
)
from fourfold.cli.output import check_output, show
from fourfold.cli.progress import progress_bar


def evaluate(
    files: Files,
    columns: ColumnFlags,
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

    request = request_from(columns, labels, scores, shapes, several, join, reading)
    check_output(output, [*files, *(join.truth_file or ())])
    with progress_bar() as progress:
        snapshot = evaluate_request(files, request, progress)
    return show(snapshot, output)
