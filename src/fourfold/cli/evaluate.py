"""`fourfold eval`."""

from typing import Annotated, Any

import typer

from fourfold.cli.command import command
from fourfold.cli.flags import file_flags
from fourfold.cli.output import ReviewFlags, check_output, show
from fourfold.cli.progress import progress_bar
from fourfold.errors import FourfoldError
from fourfold.options.flag import Flag

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...",
        help="Files, globs, folders, tables or URIs, or - for standard input. None with --sql.",
        show_default=False,
    ),
]


@command(file_flags())
def eval_command(
    *,
    files: Sources = None,
    options: dict[str, Any],
    output: ReviewFlags,
    # A list, since of a flag that comes twice Typer would keep the last without a word.
    pred: Annotated[
        list[str] | None, Flag("Columns", "COL", "The column of predicted labels.")
    ] = None,
) -> int:
    """Report on the predictions in files of any size.

    Reads Parquet, Arrow, CSV, JSON, NumPy and Excel, compressed or not. For example:
    `fourfold eval predictions.csv --truth label --pred prediction --explain`
    """
    from fourfold.files.driver import evaluate_request, request_of

    if len(pred or ()) > 1:
        raise FourfoldError("--pred is given twice. To compare two models, use fourfold compare.")
    request = request_of(**options, pred=pred[0] if pred else None)
    check_output(output, [*(files or ()), *(request.truth_file or ())])
    with progress_bar() as progress:
        snapshot = evaluate_request(files, request, progress)
    return show(snapshot, output)
