"""The `fourfold` command and its subcommands."""

from typing import Annotated

import typer

from fourfold import __version__
from fourfold.cli.command import Command
from fourfold.cli.compare import compare_command
from fourfold.cli.errors import errors_command
from fourfold.cli.estimate import estimate_command
from fourfold.cli.evaluate import eval_command
from fourfold.cli.report import report_command
from fourfold.cli.slices import slices_command
from fourfold.cli.watch import watch_command

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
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
    """Measure how good a classifier is, from files or streams of any size.

    Start with: fourfold eval FILE --truth COLUMN --pred COLUMN --explain

    The exit status is 0 if all is well, 1 if a requirement failed, 2 for bad usage or input, and
    3 if a requirement could not be decided.
    """


app.command("eval", cls=Command, no_args_is_help=True)(eval_command)
app.command("report", cls=Command, no_args_is_help=True)(report_command)
app.command("compare", cls=Command, no_args_is_help=True)(compare_command)
app.command("errors", cls=Command, no_args_is_help=True)(errors_command)
app.command("slices", cls=Command, no_args_is_help=True)(slices_command)
app.command("estimate", cls=Command, no_args_is_help=True)(estimate_command)
app.command("watch", cls=Command, no_args_is_help=True)(watch_command)
