"""What every subcommand shares: groups of flags, messages, and the exit status."""

import dataclasses
import inspect
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import typer

from fourfold.errors import FourfoldError, FourfoldWarning

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141

_OPTIONS = (
    "truth|pred|scores|weights|by|labels|positive|ignore|missing|score_type|threshold|top_k|"
    "class_axis|flatten|not_missing|fold_case|truth_file|on|unmatched|duplicates|header|"
    "delimiter|decimal|quotes|encoding|sheet|threads|multilabel|separator|lists|show"
)
# Quoted text is the user's own, and is matched first so that it stays as it is.
_PYTHON_WORDS = re.compile(
    rf"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |limits=Limits\((?P<limit>\w+)=\.\.\.\)
    |(?<=[ (])(?P<option>{_OPTIONS})=(?P<value>"[^"]*"|'[^']*'|-?\w+(?![\w/=]))?(?![\w/])
    |^(?P<opening>{_OPTIONS})=(?=\ )
    |(?<![\w/.-])(?P<word>score_type|top_k|class_axis|MultilabelCounter)(?![\w/=])""",
    re.VERBOSE,
)


def command(function: Callable[..., int | None]) -> Callable[..., None]:
    """A function as Typer takes it. It returns the exit status, or None for 0.

    A parameter whose type is a dataclass stands for one flag for each of its fields.
    """
    parameters = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation
        for each in parameters
        if dataclasses.is_dataclass(each.annotation)
    }
    flags = [
        flag.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for each in parameters
        for flag in (
            inspect.signature(each.annotation).parameters.values()
            if each.name in groups
            else [each]
        )
    ]

    @wraps(function)
    def run(**given: Any) -> None:
        with _messages():
            for name, group in groups.items():
                fields = dataclasses.fields(group)
                given[name] = group(**{field.name: given.pop(field.name) for field in fields})
            status = function(**given)
            sys.stdout.flush()
        raise typer.Exit(status or 0)

    run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def in_flags(message: str) -> str:
    """A message that names Python's arguments, with the flags in their place."""

    def flag(match: re.Match[str]) -> str:
        if match["limit"]:
            return f"--limit {match['limit']}=N"
        name = match["option"] or match["opening"] or match["word"]
        if name is None:
            return match[0]
        name = "multilabel" if name == "MultilabelCounter" else name.replace("_", "-")
        value = match["value"]
        if value in (None, "True", "False"):
            return f"--no-{name}" if value == "False" else f"--{name}"
        is_plain = re.fullmatch(r"""["'][\w.,]+["']""", value)
        return f"--{name} {value[1:-1] if is_plain else value}"

    return _PYTHON_WORDS.sub(flag, message)


def tell(kind: str, message: str) -> None:
    """One line on standard error, with nothing in it that a terminal would obey."""
    text = "".join(x if x.isprintable() else repr(x)[1:-1] for x in in_flags(message))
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
        with warnings.catch_warnings():
            warnings.simplefilter("default", FourfoldWarning)
            warnings.showwarning = lambda message, *_, **__: tell("warning", str(message))
            yield
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        # Python would otherwise complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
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
