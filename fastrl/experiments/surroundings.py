"""What a user's code can change besides its own object: global data, and generators of its own.

Runs must be independent, and fixed by the seed. So each generator is seeded for each run, and is put back afterwards.
Arrays and variables outside the object must not change.
"""

from __future__ import annotations

import builtins
import contextlib
import copy
import functools
import sys
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numba.extending import is_jitted

from fastrl.compilation.numba_internals import standing_in
from fastrl.compilation.user_code import bytecode, callables, unseeded
from fastrl.compilation.user_code.attributes import attributes_of
from fastrl.compilation.user_code.explanations import SHARED, is_installed, is_ours
from fastrl.compilation.user_code.walk import references_of
from fastrl.core.errors import ModelError

_UNSEEDED = {"default_rng", "RandomState", "Random", "SystemRandom", "Generator", "urandom", "secrets", "rvs"}
_PLAIN = (int, float, str, bytes, type(None))


class Surroundings:
    """As they are when it is made."""

    def __init__(self, instance: Any, generators: list[Any]) -> None:
        """`generators` are those that the instance holds, however deep."""
        reached = list(_reach([instance, *generators, *unseeded.GLOBAL_GENERATORS]))
        functions = [value for _, value in reached if isinstance(value, FunctionType)]
        names = {name for function in functions for name in bytecode.names_read(function.__code__)}
        self._generators = [value for _, value in reached if unseeded.is_generator(value)]
        self.may_be_random = len(self._generators) > len(unseeded.GLOBAL_GENERATORS) or not names.isdisjoint(_UNSEEDED)
        self._helpers = [value for _, value in reached if is_jitted(value)]
        self._containers = [(value, copy.copy(value)) for _, value in reached if type(value) in (list, dict, set)]
        self._arrays = [(path, value, value.copy()) for path, value in reached if type(value) is np.ndarray]
        self._variables = [
            (function, name, references_of(function).get(name))
            for function in functions
            for name in bytecode.outer_variables_assigned(function.__code__)
        ]

    def generator_states(self) -> list[Any]:
        return list(map(unseeded.state_of, self._generators))

    def put_back_generators(self, states: list[Any]) -> None:
        for generator, state in zip(self._generators, states, strict=True):
            unseeded.put_back(generator, state)

    def seed(self, seed: int, others: Iterable[Any] = ()) -> None:
        """Each generator in another way, with those among `others`."""
        for number, generator in enumerate([*self._generators, *filter(unseeded.is_generator, others)]):
            unseeded.reseed(generator, (seed, number))

    @contextlib.contextmanager
    def checking_helpers(self) -> Iterator[None]:
        """The user's own `@njit` functions check no index, so they are run as Python."""
        with contextlib.ExitStack() as stack:
            for helper in self._helpers:
                stack.enter_context(standing_in(helper, callables.unwrapped(helper)))
            yield

    def put_back_containers(self) -> None:
        """After a trial, so that a log or a cache holds only what the real runs put there."""
        for container, content in self._containers:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(content)

    def require_unchanged(self) -> None:
        """Whatever has changed is put back."""
        changed = []
        for path, array, content in self._arrays:
            if array.tobytes() != content.tobytes():
                array[...] = content
                changed.append(path)
        for function, name, value in self._variables:
            if references_of(function).get(name) is not value:
                cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
                cells.get(name, CellType()).cell_contents = value
                function.__globals__.update({} if name in cells else {name: value})
                changed.append(name)
        if changed:
            raise ModelError(f"{changed[0]} {SHARED}, in an attribute of self")


def _reach(roots: list[Any]) -> Iterator[tuple[str, Any]]:
    """Each value once, with the last name on the way to it. Libraries are not looked into."""
    seen: dict[int, Any] = {}
    waiting = [(type(root).__name__, root) for root in roots]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, _PLAIN) or id(value) in seen or is_library(value):
            continue
        seen[id(value)] = value
        yield path, value
        waiting += _parts(value, path)


def is_library(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return _is_library_file(value.__code__.co_filename) and not hasattr(value, "__wrapped__")
    if is_jitted(value):
        return is_library(value.py_func)
    if isinstance(value, type):
        home = sys.modules.get(value.__module__)
        return is_library(home) and (hasattr(home, value.__name__) or home is builtins)
    if isinstance(value, ModuleType):
        return value.__spec__ is not None and _is_library_file(value.__spec__.origin or "built-in")
    return False


def _is_library_file(file: str) -> bool:
    return is_ours(file) or is_installed(file)


def _parts(value: Any, path: str) -> Iterable[tuple[str, Any]]:
    if isinstance(value, FunctionType):
        if _is_library_file(value.__code__.co_filename):
            return [(path, vars(value)["__wrapped__"])]
        return [*references_of(value).items(), (path, value.__defaults__)]
    if isinstance(value, MethodType | BuiltinMethodType):
        return [(path, value.__self__), (path, getattr(value, "__func__", None))]
    if isinstance(value, property):
        return [(path, value.fget), (path, value.fset)]
    if isinstance(value, staticmethod | classmethod):
        return [(path, value.__func__)]
    if isinstance(value, functools.partial):
        return [(path, value.func), (path, value.args), (path, value.keywords)]
    if isinstance(value, list | tuple | set | dict):
        items = value.values() if isinstance(value, dict) else value
        return [(path, item) for item in items if not isinstance(item, _PLAIN)]
    if isinstance(value, type | ModuleType):
        bases = [(path, base) for base in getattr(value, "__bases__", ())]
        return bases + [
            (name, item) for name, item in vars(value).items() if name in ("__init__", "__call__") or name[:2] != "__"
        ]
    if is_jitted(value):
        return [(path, value.py_func)]
    if is_library(type(value)) and not isinstance(value, SimpleNamespace):
        return []
    return [(path, type(value)), *attributes_of(value).items()]
