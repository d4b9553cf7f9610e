"""Which methods of a user's class fastrl calls, and the refusal of those that only look as if it would."""

from __future__ import annotations

import difflib
import functools
import inspect
from collections.abc import Collection
from types import FunctionType
from typing import Any, NamedTuple

from fastrl.compilation.user_code import bytecode, callables
from fastrl.core.errors import ModelError

# What fastrl's other kinds of class, and other libraries, call their hooks.
HOOK_NAMES = {"start", "reset", "advance", "update", "step", "setup", "init", "initialize", "initialise", "restart"}
_MISSPELT = 0.8  # the least likeness, by difflib, of a name to the hook that it was meant for


class Hook(NamedTuple):
    """A method that fastrl calls.

    Attributes:
        parameters: As typed, after `self`.
        extra: One more, which is passed only to a method that has a parameter of this name, in any place.
        passing: Source code for what is passed as that.
    """

    parameters: str
    is_required: bool = False
    extra: str = ""
    passing: str = "{}"


def functions_of(kind: type) -> dict[str, FunctionType]:
    """The code of a class's methods and properties."""
    found = {}
    for name in dir(kind):
        member = inspect.getattr_static(kind, name, None)
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, functools.cached_property):
            member = member.func
        if isinstance(member, FunctionType):
            found[name] = member
    return found


def is_called_within(kind: type, name: str) -> bool:
    """Whether the other methods of a class, or of its bases, use this one."""
    return any(
        name in bytecode.attributes_read(function.__code__)
        for base in kind.__mro__
        for other, function in functions_of(base).items()
        if other != name
    )


def caller_of(instance: Any, name: str, hook: Hook) -> FunctionType | None:
    """A function of the instance, the hook's parameters and its extra one. None if an optional hook is left out."""
    method = getattr(instance, name, None)
    if not callable(method) and not hook.is_required:
        return None
    arguments = hook.parameters.replace(",", " ").split()
    declared = ", ".join(["self", *arguments, *hook.extra.split()])
    try:
        signature = inspect.signature(method)  # type: ignore[arg-type]
        keywords = {}
        if hook.extra in signature.parameters:
            place = list(signature.parameters).index(hook.extra)
            if place < len(arguments):
                arguments.insert(place, hook.passing.format(hook.extra))
            else:
                keywords[hook.extra] = hook.passing.format(hook.extra)
        signature.bind(*arguments, **keywords)
        for theirs, ours in zip(signature.parameters, arguments, strict=False):
            if theirs != ours and theirs in (*arguments, "next_action"):
                raise TypeError  # the names show that they expect another order
    except TypeError:
        typed = ", ".join(filter(None, ["self", hook.parameters]))
        raise ModelError(f"{type(instance).__name__} needs a method {name}({typed})") from None
    passed = ", ".join([*arguments, *(f"{keyword}={value}" for keyword, value in keywords.items())])
    return callables.written(f"def call({declared}): return self.{name}({passed})")


def refuse_lookalikes(kind: type, called: Collection[str]) -> None:
    """Raise for a public method that is named like a hook, but that nothing would call."""
    functions = functions_of(kind)
    left_out = [name for name in called if name not in functions]
    for name in sorted(functions.keys() - set(called)):
        is_misspelt = bool(difflib.get_close_matches(name.lower(), left_out, cutoff=_MISSPELT))
        is_like_a_hook = name in HOOK_NAMES or is_misspelt
        is_public_method = not name.startswith("_") and inspect.isfunction(getattr(kind, name))
        if is_like_a_hook and is_public_method and not is_called_within(kind, name):
            raise ModelError(
                f"{kind.__name__}.{name} would never be called: fastrl calls only {', '.join(called)}. "
                "Move its work into one of those, or call it from one"
            )
