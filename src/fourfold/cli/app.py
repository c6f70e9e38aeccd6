"""The `fourfold` command and its subcommands."""

from typing import Annotated

import typer

from fourfold import __version__
from fourfold.cli.command import command
from fourfold.cli.compare import compare
from fourfold.cli.errors import errors
from fourfold.cli.evaluate import evaluate
from fourfold.cli.report import report
from fourfold.cli.watch import watch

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


app.command("eval", no_args_is_help=True)(command(evaluate))
app.command("report", no_args_is_help=True)(command(report))
app.command("compare", no_args_is_help=True)(command(compare))
app.command("errors", no_args_is_help=True)(command(errors))
app.command("watch", no_args_is_help=True)(command(watch))
