"""`fourfold slices`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from fourfold.cli.command import command, write
from fourfold.cli.evaluate import Sources
from fourfold.cli.flags import file_flags
from fourfold.cli.output import Format
from fourfold.cli.progress import progress_bar
from fourfold.options.flag import Flag, comma_list


@dataclass(frozen=True)
class SearchFlags:
    among: Annotated[
        list[str] | None,
        Flag("Columns", "COL,COL...", "The columns to search. Default: all that are suitable."),
    ] = None
    metric: Annotated[
        str, Flag("Output", "NAME", "What to search by, such as recall. Default: accuracy.")
    ] = "accuracy"
    level: Annotated[
        float, Flag("Output", "LEVEL", "At 0.95, the default, 5% of findings at most are chance.")
    ] = 0.95
    top: Annotated[int, Flag("Output", "N", "The most slices to list. Default: 20.")] = 20
    format: Format = "text"


@command(file_flags("confusion", without=["flatten", "class_axis"]))
def slices_command(*, files: Sources = None, options: dict[str, Any], search: SearchFlags) -> None:
    """Find where the model is weak, among single columns and pairs of them.

    It lists only what chance does not explain. For example:
    `fourfold slices predictions.csv --truth label --pred prediction --among country,os,age`
    """
    from fourfold.files.driver import request_of
    from fourfold.files.weak_slices.search import search_slices
    from fourfold.present.weak_slices import render_slices

    among = search.among and [name for names in search.among for name in _columns_in(names)]
    with progress_bar() as progress:
        request = request_of(**options)
        found = search_slices(files, request, among, search.metric, search.level, progress)
    write(render_slices(found, search.top, search.format))


def _columns_in(text: str) -> list[str]:
    """The edges of bands, as in age:25,45, stay with their column."""
    columns: list[str] = []
    for item in comma_list(text):
        if columns and ":" in columns[-1] and re.fullmatch(r"[-+.0-9e]+", item):
            columns[-1] += f",{item}"
        else:
            columns.append(item)
    return columns
