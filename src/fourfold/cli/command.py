"""What every subcommand shares: groups of flags, messages, and the exit status."""

import inspect
import logging
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import cache, wraps
from types import MappingProxyType
from typing import Any

import typer
from typer.core import TyperCommand

from fourfold.cli.flags import description_of, for_typer, option_value, panels_of
from fourfold.cli.termination import tidy_termination
from fourfold.errors import FourfoldError, FourfoldWarning, naming_flags
from fourfold.options.signatures import parameters_of

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of a flag that takes one value and comes twice, Typer keeps the last without a word."""
        values, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(occurrences).items():
            if times > 1 and not flag.multiple and (last := values[flag.name or ""]) is not True:
                advice = " Give several as A,B." if "," in (flag.metavar or "") else ""
                tell("warning", f"{flag.opts[0]} is repeated, and only {last!r} is used.{advice}")
        return super().parse_args(ctx, args)

    def get_short_help_str(self, limit: int = 0) -> str:
        """The whole first sentence, where Typer would cut it short."""
        return next(description_of(self))[0]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(typed for typed, _ in panels_of(self).get("Arguments", ())), "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Typer's own layout shows Python's types, and differs from one version to the next."""
        self.format_usage(ctx, formatter)
        for words, example in description_of(self):
            if words:
                formatter.write_paragraph()
                formatter.write_text(words.replace("`", ""))
            if example:
                formatter.write(f"\n  {example}\n")
        for heading, rows in panels_of(self).items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def command(
    options: Mapping[str, inspect.Parameter] = MappingProxyType({}),
) -> Callable[[Callable[..., int | None]], Callable[..., None]]:
    """Makes a function into one that Typer takes. It returns the exit status, or None for 0.

    Its parameter `options` stands for these declared options, less any that it has as parameters
    of its own. A parameter whose type is a dataclass stands for a flag for each field.
    """

    def decorate(function: Callable[..., int | None]) -> Callable[..., None]:
        own = inspect.signature(function).parameters
        groups: dict[str, Callable[..., object]] = {
            name: own[name].annotation for name in own if is_dataclass(own[name].annotation)
        }
        flags: dict[str, inspect.Parameter] = {}
        for name, parameter in own.items():
            if name == "options":
                flags |= options
            else:
                flags |= parameters_of(groups[name]) if name in groups else {name: parameter}

        @wraps(function)
        def run(**typed: object) -> None:
            with _messages():
                given = {name: option_value(flags[name], value) for name, value in typed.items()}
                for name, group in groups.items():
                    given[name] = group(**{x: given.pop(x) for x in parameters_of(group)})
                if options:
                    declared = {x: given.pop(x) for x in given.keys() - own.keys()}
                    # A flag that was not typed takes the default of whichever kind is counted.
                    given["options"] = {x: declared[x] for x in declared if typed[x] is not None}
                status = function(**given)
                sys.stdout.flush()
            raise typer.Exit(status or 0)

        shown = [for_typer(flag) for flag in flags.values()]
        vars(run)["__signature__"] = inspect.Signature(shown)
        run.__annotations__ = {flag.name: flag.annotation for flag in shown}
        return run

    return decorate


def tell(kind: str, message: str) -> None:
    """One line on standard error, with nothing in it that a terminal would obey."""
    text = "".join(x if x.isprintable() else repr(x)[1:-1] for x in message)
    # Where nobody listens, the results and the exit status still count.
    with suppress(OSError):
        print(f"{kind}: {text}", file=sys.stderr, flush=True)


def write(text: str) -> None:
    """Results, on standard output. A file gets UTF-8. What a terminal lacks is escaped."""
    if hasattr(sys.stdout, "reconfigure"):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    sys.stdout.write(text)
    sys.stdout.flush()


class _Notes(logging.Handler):
    """A note that every shard of a folder would repeat is shown for the first few."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[str, int] = {}

    def emit(self, record: logging.LogRecord) -> None:
        gist = record.getMessage().rpartition(": ")[2]
        self._seen[gist] = times = self._seen.get(gist, 0) + 1
        if times <= 3:
            tell("note", record.getMessage() + " (Not shown again.)" * (times == 3))


@contextmanager
def _messages() -> Iterator[None]:
    """Notes, warnings and errors as plain lines, with no traceback."""
    logger, notes = logging.getLogger("fourfold"), _Notes()
    logger.addHandler(notes)
    try:
        with warnings.catch_warnings(), naming_flags(), tidy_termination():
            warnings.simplefilter("default", FourfoldWarning)
            once = cache(tell)
            warnings.showwarning = lambda message, *_, **__: once("warning", str(message))
            yield
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        raise typer.Exit(PIPE_CLOSED) from None
    except (FourfoldError, OSError, MemoryError) as error:
        tell("error", _sentence(error))
        raise typer.Exit(BAD_INPUT) from None
    finally:
        logger.removeHandler(notes)


def _sentence(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return "There is not enough memory." if isinstance(error, MemoryError) else str(error)
