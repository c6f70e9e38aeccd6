"""The `fourfold` command and its subcommands."""

from typing import Annotated

import typer

from fourfold import __version__
from fourfold.cli.command import Command
from fourfold.cli.compare import compare_command
from fourfold.cli.errors import errors_command
from fourfold.cli.evaluate import eval_command
from fourfold.cli.report import report_command
from fourfold.cli.slices import slices_command
from fourfold.cli.watch import watch_command

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fourfold {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Classification metrics for files and streams of any size.

    Exit status: 0 done, 1 a requirement failed, 2 bad usage or input, 3 a requirement was
    inconclusive.
    """


app.command("eval", cls=Command, no_args_is_help=True)(eval_command)
app.command("report", cls=Command, no_args_is_help=True)(report_command)
app.command("compare", cls=Command, no_args_is_help=True)(compare_command)
app.command("errors", cls=Command, no_args_is_help=True)(errors_command)
app.command("slices", cls=Command, no_args_is_help=True)(slices_command)
app.command("watch", cls=Command, no_args_is_help=True)(watch_command)
