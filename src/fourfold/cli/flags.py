"""From declared options to a command's flags and help, and from what was typed back again."""

import re
from collections.abc import Collection, Iterator
from inspect import Parameter, cleandoc
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from fourfold.kinds.options import counter_parameters, options_of
from fourfold.options.files import FileOptions
from fourfold.options.flag import Flag
from fourfold.options.signatures import parameters_of

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Files, globs, folders or URIs, or - for standard input.",
        show_default=False,
    ),
]
# What a newcomer needs comes first. Any other panel follows these.
_LEADING_PANELS = ("Arguments", "Columns", "Output", "Labels", "Scores")


def file_flags(kind: str | None = None, *, without: Collection[str] = ()) -> dict[str, Parameter]:
    """The options of `evaluate` that have a flag: those of one kind, or of all."""
    counter = counter_parameters() if kind is None else parameters_of(options_of(kind))
    declared = parameters_of(FileOptions) | counter
    return {name: x for name, x in declared.items() if declared_flag(x) and name not in without}


def declared_flag(option: Parameter) -> Flag | None:
    is_annotated = get_origin(option.annotation) is Annotated
    flag = option.annotation.__metadata__[0] if is_annotated else None
    return flag if isinstance(flag, Flag) else None


def for_typer(option: Parameter) -> Parameter:
    option = option.replace(kind=Parameter.KEYWORD_ONLY)
    if (flag := declared_flag(option)) is None:
        return option
    name, takes = (flag.name or option.name).replace("_", "-"), get_args(option.annotation)[0]
    names = f"--{name}"
    if takes == bool | None:
        names = f"--{name}/--no-{name}"
    elif option.default is True:
        names = f" /--no-{name}"
    shown = typer.Option(
        names, metavar=flag.metavar, help=flag.help, rich_help_panel=flag.panel, show_default=False
    )
    if flag.takes is None:
        return option.replace(annotation=Annotated[takes, shown])
    other: Any = flag.takes
    return option.replace(annotation=Annotated[other | None, shown], default=None)


def option_value(option: Parameter, typed: object) -> object:
    if (flag := declared_flag(option)) is None:
        return typed
    if typed is None or typed == []:
        return option.default
    if flag.metavar not in ("FILE", "SOURCE"):
        typed = _decoded(typed)
    return typed if flag.parse is None else flag.parse(typed)


def _decoded(value: object) -> object:
    """Under an ASCII locale, Python leaves the UTF-8 of an argument undecoded."""
    if isinstance(value, str):
        return value.encode(errors="surrogateescape").decode(errors="replace")
    return [_decoded(item) for item in value] if isinstance(value, list) else value


def description_of(command: TyperCommand) -> Iterator[tuple[str, str]]:
    """Each paragraph of a command's docstring, with the example that follows it, if any."""
    for paragraph in cleandoc(command.help or "").split("\n\n"):
        pieces = re.split(r"`(fourfold [^`]+)`[,.]?", " ".join(paragraph.split()))
        for words, example in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
            if words or example:
                yield words.strip(), example


def panels_of(command: TyperCommand) -> dict[str, list[tuple[str, str]]]:
    """What to type and what it does, under each heading of `--help` and of the reference."""
    panels: dict[str, list[tuple[str, str]]] = {name: [] for name in _LEADING_PANELS}
    flag: Any
    for flag in command.params:
        if flag.param_type_name == "argument":
            panels["Arguments"].append((flag.metavar, flag.help))
            continue
        names = ", ".join(name for name in (*flag.opts, *flag.secondary_opts) if name[0] == "-")
        typed = f"{names} {flag.metavar}" if flag.metavar else names
        # `eval` takes --pred as a list only so that it can refuse a second one.
        repeats = flag.multiple and flag.name != "pred" and "repeat" not in flag.help.lower()
        meaning = f"{flag.help} May be repeated." if repeats else flag.help
        panels.setdefault(flag.rich_help_panel, []).append((typed, meaning))
    return {name: rows for name, rows in panels.items() if rows}
