"""The one place that says how fastrl's own code is compiled.

Kernels release the GIL, never allocate (so numba's reference counting is off), and keep IEEE
semantics for NaN and infinity. They compile on first use. numba mistypes `:=`, so they avoid it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn, TypeVar, cast

import numba

from fastrl.compilation import numba_internals
from fastrl.compilation.cache import DiskCache
from fastrl.compilation.numba_internals import Target, UnsupportedNumba
from fastrl.compilation.waiting import compiling

__all__ = [
    "F",
    "Target",
    "add_target",
    "can_keep_code",
    "cold",
    "compiled",
    "inline",
    "kernel",
    "summing",
    "summing_kernel",
    "uncached",
]

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_OPTIONS = {"nogil": True, "error_model": "numpy"} | numba_internals.lean_options(is_called_from_python=True)
# The GPU simulator is Python, and calls what otherwise only kernels do.
_CALLEE_OPTIONS = _OPTIONS | numba_internals.lean_options(bool(vars(numba.config).get("ENABLE_CUDASIM")))


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return _cached(numba.njit(function, fastmath=False, **_OPTIONS), "exact")


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be reordered and fused. Rounding allowances hold for any order."""
    return _cached(numba.njit(function, fastmath={"reassoc", "contract"}, **_OPTIONS), "summing")


@functools.cache
def uncached(function: F) -> F:
    """A kernel's twin for arguments that carry users' code, which must never reach the disk."""
    dispatcher = numba.njit(vars(function)["py_func"], fastmath=False, **_OPTIONS)
    numba_internals.wrap_compiling(dispatcher, compiling)
    return cast(F, dispatcher)


def inline(function: F) -> F:
    """Compile a function that only kernels call."""
    return _callee(function, fastmath=False, forceinline=True)


def summing(function: F) -> F:
    """As `inline`, with sums that may be reordered and fused, so that they vectorise."""
    return _callee(function, fastmath={"reassoc", "contract"}, forceinline=True)


def cold(function: F) -> F:
    """As `inline`, for a rare path that would only bloat its callers."""
    return _callee(function, fastmath=False)


def can_keep_code() -> bool:
    return numba_internals.has_cache_folder(cast(FunctionType, kernel))


def _callee(function: F, **options: Any) -> F:
    return cast(F, numba_internals.ignore_literals(numba.njit(function, **options, **_CALLEE_OPTIONS)))


def _cached(dispatcher: Any, variant: str) -> Any:
    numba_internals.wrap_compiling(dispatcher, compiling)
    function = dispatcher.py_func
    name_is_unique = "<" not in function.__qualname__  # that of a closure or a lambda is not
    if name_is_unique:
        numba_internals.attach_cache(dispatcher, DiskCache(function, variant))
    return dispatcher


_serial_numbers = itertools.count()
_methods: dict[str, dict[type, Any]] = {}  # dispatchers, by the method's name and then its class
_targets = [numba_internals.CPU]


def compiled(cls: C, unique: bool = False) -> C:
    """Let kernels call the public methods of a NamedTuple.

    Unlike a jitclass or a function passed as an argument, such an object lets a kernel be cached.
    numba tells NamedTuples apart by name and shape alone, so one that is defined repeatedly must
    be `unique`.
    """
    if unique:
        cls.__name__ = f"{cls.__name__}{next(_serial_numbers)}"
    try:
        for name, method in vars(cls).items():
            if isinstance(method, FunctionType) and not name.startswith("_"):
                _add_method(cls, name, method)
    except UnsupportedNumba as error:
        _refuse_instances(cls, str(error))
    return cls


def add_target(target: Target) -> None:
    """Make the methods of `compiled` classes, present and future, known to another compiler."""
    _targets.append(target)
    for name in _methods:
        _register(name, target)


def _add_method(cls: type, name: str, method: FunctionType) -> None:
    if name not in _methods:
        for target in _targets:
            _register(name, target)
        _methods[name] = {}
    _methods[name][cls] = inline(method)


def _register(name: str, target: Target) -> None:
    def find(owner: Any) -> Any:
        return _methods.get(name, {}).get(owner.instance_class)

    numba_internals.register_method(numba.types.BaseNamedTuple, name, find, target)


def _refuse_instances(cls: Any, reason: str) -> None:
    """Put the error off until the class is used, so that its module can still be imported."""

    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedNumba(reason)

    cls.__new__ = refuse
