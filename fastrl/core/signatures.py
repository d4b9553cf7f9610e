"""Making `help()` show the options that a family of functions shares through `**options`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def shows_options(settings: Callable[..., Any], without: Collection[str] = ()) -> Callable[[F], F]:
    """Spell out a function's `**options` in its signature and docstring. The function itself is unchanged.

    Args:
        settings: A dataclass or a function that takes the options. Its docstring ends with an "Options:" section.
        without: The options that this function refuses or does not use.
    """
    parameters = inspect.signature(settings).parameters.values()
    options = [option.replace(kind=option.KEYWORD_ONLY) for option in parameters if option.name not in without]
    section = _options_section(inspect.getdoc(settings) or "", without)

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        shared = [option for option in options if option.name not in signature.parameters]
        vars(function)["__signature__"] = signature.replace(parameters=own + shared)
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{section}"
        return function

    return decorate


def _options_section(docstring: str, without: Collection[str]) -> str:
    """Each entry starts with `name:` at the first level of indentation, and may go on at the second."""
    lines = ["Options:"]
    is_kept = True
    for line in docstring.partition("Options:\n")[2].splitlines():
        if not line.startswith(" " * 8):
            is_kept = line.partition(":")[0].strip() not in without
        if is_kept:
            lines.append(line)
    return "\n".join(lines)
