"""Callables that are no plain function, written out as one, so that the walk and numba need know only those."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.extending import is_jitted

SOURCE = "<fastrl>"  # the file name of the lines written here, which no message should point to
_CACHED = type(functools.cache(abs))


class Receiver(NamedTuple):
    """The `self` of a method. It is wanted for its attributes, even if it can be called too."""

    owner: Any


def written(source: str, **names: Any) -> FunctionType:
    """The function `call` that this source defines, with `names` as its globals."""
    names["__name__"] = __name__
    exec(compile(source, SOURCE, "exec"), names)
    return names["call"]


def is_vectorized(value: Any) -> bool:
    return isinstance(value, np.vectorize | numba.np.ufunc.dufunc.DUFunc)


def unwrapped(value: Any) -> Any:
    """A callable that does the same with one wrapper less, or None if `value` is no known wrapper."""
    if isinstance(value, functools.partial):
        return _with_arguments(value.func, value.args, value.keywords)
    if isinstance(value, MethodType):
        return _with_arguments(value.__func__, (Receiver(value.__self__),), {})
    if isinstance(value, _CACHED):
        return value.__wrapped__
    if isinstance(value, np.vectorize):
        return None if value.signature or value.excluded else value.pyfunc
    if is_vectorized(value):
        declared = value._dispatcher.overloads.values() if value._frozen else ()
        return _with_casts(value._dispatcher.py_func, [result.signature for result in declared])
    if is_jitted(value):
        return _with_casts(value.py_func, [] if value._can_compile else value.nopython_signatures)
    if isinstance(value, CFunc):
        return _with_casts(vars(value)["_pyfunc"], [vars(value)["_sig"]])
    return None


def _with_arguments(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> FunctionType:
    """`functools.partial(function, *arguments, **keywords)`."""
    given = {f"_{position}": argument for position, argument in enumerate(arguments)}
    passed = list(given)
    taken: list[str] = []
    try:
        signature = inspect.signature(functools.partial(function, *arguments, **keywords))
        parameters = list(signature.parameters.values())
    except ValueError:  # built-in functions may not say
        parameters = []
    if not isinstance(function, FunctionType) and not is_jitted(function):
        parameters = [inspect.Parameter("rest", inspect.Parameter.VAR_POSITIONAL)]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()
        ]
    for parameter in parameters:
        name = parameter.name
        if parameter.kind == parameter.VAR_POSITIONAL:
            taken.append(f"*{name}")
            passed.append(f"*{name}")
        elif parameter.kind != parameter.VAR_KEYWORD:
            by_keyword = parameter.kind == parameter.KEYWORD_ONLY
            if by_keyword and not any(item.startswith("*") for item in taken):
                taken.append("*")
            if parameter.default is not parameter.empty:
                given[f"_default_{name}"] = parameter.default
            taken.append(name if parameter.default is parameter.empty else f"{name}=_default_{name}")
            passed.append(f"{name}={name}" if by_keyword else name)
    source = f"def call({', '.join(taken)}): return _function({', '.join(passed)})"
    return written(source, _function=function, **given)


def _with_casts(function: FunctionType, signatures: Sequence[Any]) -> FunctionType:
    """Convert numbers as the signatures declared to numba do. They make `x ** -2` a fraction for a whole x."""
    if not signatures:
        return function
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    columns = zip(*(signature.args for signature in signatures), strict=True)
    passed = [f"{_cast(declared)}({name})" for name, declared in zip(names, columns, strict=False)]
    result = _cast([signature.return_type for signature in signatures])
    source = f"def call({', '.join(names)}): return {result}(_function({', '.join(passed)}))"
    return written(source, _function=function, _float=np.float64)


def _cast(declared: Sequence[Any]) -> str:
    if all(isinstance(kind, numba.types.Float) for kind in declared):
        return "_float"
    if all(isinstance(kind, numba.types.Integer) and kind.signed for kind in declared):
        return "int"
    return ""
