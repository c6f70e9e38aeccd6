"""`fourfold compare`."""

from dataclasses import replace
from typing import Annotated, Any

from fourfold.cli.command import command
from fourfold.cli.evaluate import Sources
from fourfold.cli.flags import file_flags
from fourfold.cli.output import OutputFlags, check_output, show
from fourfold.cli.progress import progress_bar
from fourfold.errors import FourfoldError
from fourfold.options.flag import Flag, comma_list


@command(file_flags("paired"))
def compare_command(
    *,
    files: Sources = None,
    options: dict[str, Any],
    output: OutputFlags,
    pred: Annotated[
        list[str] | None,
        Flag("Columns", "COL", "The predicted labels: first model A's, then model B's."),
    ] = None,
    scores: Annotated[
        list[str] | None,
        Flag("Columns", "COL,COL...", "The scores: first model A's, then model B's."),
    ] = None,
    b_file: Annotated[
        list[str] | None,
        Flag("Columns", "FILE", "Where model B is. Rows pair by order, or by --on."),
    ] = None,
) -> int:
    """Say whether model B is better than model A on the same rows.

    Differences, and so requirements, are B minus A. Both models may be in one file:
    `fourfold compare both.csv --truth label --pred old --pred new --require 'f1.macro > 0'`,
    or each in its own: `fourfold compare old.csv new.csv --truth label --pred prediction`
    """
    from fourfold.files.driver import evaluate_request, request_of

    # With one name or none, two files cannot be shards that each hold both models.
    if files and not b_file and len(files) == 2 and len(pred or scores or ()) < 2:
        files, b_file = files[:1], files[1:]
    of_models = [comma_list(names) for names in scores or ()]
    if b_file and len(of_models) == 1:
        of_models *= 2
    if len(of_models) > 2 or len(set(map(len, of_models))) > 1:
        raise FourfoldError("Give --scores twice, for A and then for B, with equally many columns.")
    columns = [name for names in of_models for name in names] or None
    request = request_of(**options, pred=pred, scores=columns, paired=True)
    check_output(output, [*(files or ()), *(b_file or ()), *(request.truth_file or ())])
    with progress_bar() as progress:
        snapshot = evaluate_request(files, replace(request, b_file=b_file), progress)
    return show(snapshot, output)
