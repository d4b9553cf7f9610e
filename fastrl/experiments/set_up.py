"""A user's object as each run finds it: a private copy, after `start` and any `reset` that takes no rng."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from fastrl.compilation.user_code import unseeded
from fastrl.compilation.user_code.attributes import attributes_of
from fastrl.compilation.user_code.hooks import Hook, caller_of, is_called_within, refuse_lookalikes
from fastrl.core.errors import ModelError
from fastrl.experiments.surroundings import is_library


class SetUp:
    """It leaves the user's own object as it was, and no later change to that reaches it.

    Attributes:
        callers: For each of the hooks but `start`, as `caller_of` gives them. One that is left out does nothing.
    """

    def __init__(self, source: Any, hooks: Mapping[str, Hook], start_arguments: tuple[Any, ...] = ()) -> None:
        if inspect.isclass(source):
            raise ModelError(f"pass an instance, {source.__name__}(), and not the class")
        self.name = type(source).__name__
        self.prototype, parts = _private_copy(source)
        self.generators = list(filter(unseeded.is_generator, parts))
        self._start_arguments = start_arguments
        wanted = dict(hooks)
        self._reset = None
        if "start" in hooks and _has_plain_reset(source):
            del wanted["reset"]
            if not is_called_within(type(source), "reset"):  # or else it is the user's own helper
                self._reset = caller_of(source, "reset", Hook(""))
        found = {name: caller_of(source, name, hook) for name, hook in wanted.items()}
        refuse_lookalikes(type(source), hooks)
        code = next((getattr(getattr(source, name), "__code__", None) for name in found if found[name]), None)
        self.place: tuple[str, int] | None = code and (code.co_filename, code.co_firstlineno)  # of its first hook
        self._start = found.pop("start", None)
        self.callers: dict[str, Any] = {name: found.get(name) or _absent for name in hooks}

    def started(self) -> Any:
        own, _ = _private_copy(self.prototype)
        if self._start:
            self._start(own, *self._start_arguments)
        if self._reset:
            self._reset(own)
        return own


def _absent(self: Any, first: Any = 0, second: Any = 0) -> float:
    return np.nan


def _has_plain_reset(source: Any) -> bool:
    reset = getattr(source, "reset", None)
    if not callable(reset):
        return False
    parameters = inspect.signature(reset).parameters
    return "rng" not in parameters and (not parameters or is_called_within(type(source), "reset"))


def _arrays_within(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, int | float | str | type | ModuleType) or id(value) in seen:
        return
    seen.add(id(value))
    if type(value) is np.ndarray:
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_within(item, seen)
    elif not is_library(type(value)):
        for item in attributes_of(value).values():
            yield from _arrays_within(item, seen)


def _private_copy(source: Any) -> tuple[Any, Iterable[Any]]:
    """With its parts. Unlike a plain deep copy, it has its own copies of the class's data, and views stay views."""
    held: dict[str, Any] = {}
    for kind in reversed(type(source).__mro__):
        held.update(vars(kind))
    held.update(attributes_of(source))
    data = {name: value for name, value in held.items() if type(value) in (np.ndarray, list, dict) and name[:2] != "__"}
    shared = [*unseeded.GLOBAL_GENERATORS, *(value for value in held.values() if isinstance(value, ModuleType))]
    copies: dict[int, Any] = {id(value): value for value in shared}
    try:
        for view in _arrays_within([source, data], set()):
            base = view.base
            if isinstance(base, np.ndarray) and base.flags.forc and not base.dtype.hasobject:
                offset = view.ctypes.data - base.ctypes.data
                copies[id(view)] = np.ndarray(view.shape, view.dtype, copy.deepcopy(base, copies), offset, view.strides)
        own = copy.deepcopy(source, copies)
        if hasattr(own, "__dict__"):
            vars(own).update(copy.deepcopy(data, copies))
    except TypeError as error:
        raise ModelError(f"each run needs its own copy of this {type(source).__name__}, but: {error}") from error
    return own, [part for key, part in copies.items() if key != id(part)]
