"""Which methods of a user's class fastrl calls, and the refusal of those that only look as if it would."""

from __future__ import annotations

import difflib
import functools
import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from fastrl.compilation.user_code import bytecode
from fastrl.core.errors import ModelError

# What fastrl's other kinds of class, and other libraries, call their hooks.
HOOK_NAMES = {"start", "reset", "advance", "update", "step", "setup", "init", "initialize", "initialise", "restart"}
_MISSPELT = 0.8  # the least likeness, by difflib, of a name to the hook that it was meant for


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


def find_hooks(
    instance: Any, required: Mapping[str, str], optional: Mapping[str, str], elsewhere: Sequence[str] = ()
) -> dict[str, FunctionType]:
    """The methods to compile, by name.

    Args:
        required, optional: The parameters of each hook, as typed.
        elsewhere: Methods that the caller sees to itself, even if they are among the optional ones.
    """
    if inspect.isclass(instance):
        raise ModelError(f"pass an instance, {instance.__name__}(), and not the class")
    kind = type(instance)
    functions = functions_of(kind)
    wanted = {name: parameters for name, parameters in {**required, **optional}.items() if name not in elsewhere}
    hooks = {}
    for name, parameters in wanted.items():
        if callable(getattr(instance, "__dict__", {}).get(name)):
            raise ModelError(f"{name} is set on this {kind.__name__} alone; define it as a method of the class")
        if name in functions and _takes(functions[name], len(parameters.split(","))):
            hooks[name] = functions[name]
        elif name in required or callable(getattr(kind, name, None)):
            raise ModelError(f"{kind.__name__} needs a method {name}({parameters})")
    _refuse_lookalikes(kind, called=[*wanted, *elsewhere])
    return hooks


def _refuse_lookalikes(kind: type, called: list[str]) -> None:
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


def _takes(function: FunctionType, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True
