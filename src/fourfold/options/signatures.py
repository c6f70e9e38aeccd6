"""From declared options to the signatures of the functions that take them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Concatenate, ParamSpec, TypeVar, get_args, get_origin

Declared = ParamSpec("Declared")
Options = TypeVar("Options")
Owner = TypeVar("Owner")


def parameters_of(*declarations: Callable[..., object]) -> dict[str, inspect.Parameter]:
    """The options of some dataclasses. Where two declare one, the first counts."""
    found: dict[str, inspect.Parameter] = {}
    for declaration in declarations:
        for name, parameter in inspect.signature(declaration).parameters.items():
            found.setdefault(name, parameter)
    return found


def without_flag(parameter: inspect.Parameter) -> inspect.Parameter:
    """As `help()` should show it."""
    if get_origin(parameter.annotation) is not Annotated:
        return parameter
    return parameter.replace(annotation=get_args(parameter.annotation)[0])


def taking(
    declaration: Callable[Declared, Options],
) -> Callable[[Callable[[Owner, Options], None]], Callable[Concatenate[Owner, Declared], None]]:
    """For an `__init__` that is called with each option, and receives them as one object."""

    def decorate(
        method: Callable[[Owner, Options], None],
    ) -> Callable[Concatenate[Owner, Declared], None]:
        def __init__(self: Owner, /, *given: Declared.args, **named: Declared.kwargs) -> None:
            try:
                options = declaration(*given, **named)
            except TypeError as error:  # It would name the declaration, which users never see.
                message = str(error).replace(declaration.__qualname__, type(self).__name__)
                raise TypeError(message) from None
            method(self, options)

        owner = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        options = list(map(without_flag, parameters_of(declaration).values()))
        __init__.__module__, __init__.__qualname__ = method.__module__, method.__qualname__
        __init__.__annotations__ = {option.name: option.annotation for option in options}
        vars(__init__)["__signature__"] = inspect.Signature([owner, *options])
        return __init__

    return decorate
