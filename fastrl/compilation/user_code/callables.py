"""Partials, bound methods and other wrappers, written out as plain functions.

The walk and numba then need to know only plain functions.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from inspect import Parameter
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted

from fastrl.compilation import numba_internals

SOURCE = "<fastrl>"  # the file name of the lines written here, which no message should point to
_MEMOISED = type(functools.cache(abs))


class Receiver(NamedTuple):
    """The `self` of a method. It is wanted for its attributes, even if it can be called too."""

    owner: Any


def written(source: str, **names: Any) -> FunctionType:
    """The function `call` that this source defines, with `names` as its globals."""
    names["__name__"] = __name__
    exec(compile(source, SOURCE, "exec"), names)
    return names["call"]


def is_vectorized(value: Any) -> bool:
    return isinstance(value, np.vectorize) or numba_internals.is_numba_ufunc(value)


def unwrapped(value: Any) -> Any:
    """A callable that does the same with one wrapper less, or None if `value` is no known wrapper."""
    if isinstance(value, functools.partial):
        return _with_arguments(value.func, value.args, value.keywords)
    if isinstance(value, MethodType):
        return _with_arguments(value.__func__, (Receiver(value.__self__),), {})
    if isinstance(value, _MEMOISED):
        return value.__wrapped__
    if isinstance(value, np.vectorize):
        is_elementwise = not value.signature and not value.excluded
        return value.pyfunc if is_elementwise else None
    if inside := numba_internals.precompiled(value):
        return _with_casts(inside.function, inside.signatures)
    return None


def _with_arguments(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> FunctionType:
    """`functools.partial(function, *arguments, **keywords)`."""
    names = {f"_{position}": argument for position, argument in enumerate(arguments)}
    declared: list[str] = []  # the new function's parameters
    passed = list(names)  # what it passes on
    for parameter in _remaining_parameters(function, arguments, keywords):
        name = parameter.name
        if parameter.kind == Parameter.VAR_KEYWORD:
            continue
        if parameter.kind == Parameter.VAR_POSITIONAL:
            declared.append(f"*{name}")
            passed.append(f"*{name}")
            continue
        if parameter.kind == Parameter.KEYWORD_ONLY:
            if not any(item.startswith("*") for item in declared):
                declared.append("*")
            passed.append(f"{name}={name}")
        else:
            passed.append(name)
        if parameter.default is Parameter.empty:
            declared.append(name)
        else:
            names[f"_default_{name}"] = parameter.default
            declared.append(f"{name}=_default_{name}")
    source = f"def call({', '.join(declared)}): return _function({', '.join(passed)})"
    return written(source, _function=function, **names)


def _remaining_parameters(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Parameter]:
    if not isinstance(function, FunctionType) and not is_jitted(function):  # its signature may be unknown
        by_keyword = [Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()]
        return [Parameter("rest", Parameter.VAR_POSITIONAL), *by_keyword]
    try:
        signature = inspect.signature(functools.partial(function, *arguments, **keywords))
    except ValueError:  # the arguments do not fit, which compiling the call will report
        return []
    return list(signature.parameters.values())


def _with_casts(function: FunctionType, signatures: Sequence[Any]) -> FunctionType:
    """Convert numbers as the signatures declared to numba do. They make `x ** -2` a fraction for a whole x."""
    if not signatures:
        return function
    names = parameter_names(function)
    types_by_parameter = zip(*(signature.args for signature in signatures), strict=True)
    passed = [f"{_cast(types)}({name})" for name, types in zip(names, types_by_parameter, strict=False)]
    cast_result = _cast([signature.return_type for signature in signatures])
    source = f"def call({', '.join(names)}): return {cast_result}(_function({', '.join(passed)}))"
    return written(source, _function=function, _float=np.float64)


def _cast(declared: Sequence[Any]) -> str:
    """The name of the function that converts to these types, or "" if they are of different kinds."""
    if all(isinstance(kind, numba.types.Float) for kind in declared):
        return "_float"
    if all(isinstance(kind, numba.types.Integer) and kind.signed for kind in declared):
        return "int"
    return ""


def parameter_names(function: FunctionType) -> tuple[str, ...]:
    """Those that can be given by position."""
    return function.__code__.co_varnames[: function.__code__.co_argcount]
