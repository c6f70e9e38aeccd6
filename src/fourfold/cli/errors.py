"""`fourfold errors`."""

from dataclasses import dataclass
from typing import Annotated, Any

from fourfold.cli.command import command, write
from fourfold.cli.evaluate import Sources
from fourfold.cli.flags import file_flags
from fourfold.cli.output import Format
from fourfold.cli.progress import progress_bar
from fourfold.options.flag import Flag, comma_list


@dataclass(frozen=True)
class ListingFlags:
    cell: Annotated[
        list[str] | None,
        Flag("Output", "TRUTH,PRED", "List the rows with this truth and this prediction."),
    ] = None
    top: Annotated[int, Flag("Output", "N", "How many kinds of mistake to list. Default: 5.")] = 5
    rows: Annotated[int, Flag("Output", "N", "How many rows to list for each. Default: 10.")] = 10
    show: Annotated[
        list[str] | None,
        Flag("Output", "COL,COL...", "Columns to print with each row, or '*' for all."),
    ] = None
    format: Format = "text"


_NOT_FOR_ROWS = ("weights", "cluster", "flatten", "class_axis", "time", "every")


@command(file_flags("confusion", without=_NOT_FOR_ROWS))
def errors_command(
    *, files: Sources = None, options: dict[str, Any], listing: ListingFlags
) -> None:
    """List the rows behind the commonest mistakes.

    With --scores, the most confident come first. Rows are numbered from 1, below any header.
    For example: `fourfold errors predictions.csv --truth label --pred prediction --show id,text`
    """
    from fourfold.files.driver import request_of
    from fourfold.files.mistakes import MistakeQuery, find_mistakes
    from fourfold.present.mistakes import render_mistakes

    request = request_of(**options)
    shown = [name for names in listing.show or () for name in comma_list(names)]
    wanted = MistakeQuery(
        [comma_list(x) for x in listing.cell or ()], listing.top, listing.rows, shown
    )
    with progress_bar() as progress:
        found = find_mistakes(files, request, wanted, progress)
    write(render_mistakes(found, listing.format))
