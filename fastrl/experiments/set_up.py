"""A user's own set-up, which runs once, in the interpreter, and gives every run the same start."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrl.compilation.user_code import unseeded
from fastrl.compilation.user_code.freezing import freeze_instance
from fastrl.compilation.user_code.hooks import functions_of, is_called_within
from fastrl.compilation.user_code.instances import Instance
from fastrl.compilation.user_code.walk import Walk
from fastrl.core.errors import ModelError

_REPEATS = 30  # of a set-up that may be random: the chance that a hidden coin falls the same way in all is 2e-9


class SetUp:
    """The calls that prepare an object: `start`, and a `reset` that takes no rng.

    They are made on a copy, so the user's own object is left as it was.
    """

    def __init__(self, source: Any, start_parameters: str, start_arguments: tuple[Any, ...]) -> None:
        self._source = source
        self._class_name = type(source).__name__
        self._start_parameters = start_parameters
        self._calls = {"start": start_arguments} if hasattr(source, "start") else {}
        self.reserved = ["start"]  # the methods that are not to be called for each run

        reset = functions_of(type(source)).get("reset")
        parameters = inspect.signature(reset).parameters if reset else {}
        if reset is None or "rng" in parameters:
            return
        if is_called_within(type(source), "reset"):  # it is the user's own helper
            self.reserved.append("reset")
        elif len(parameters) == 1:  # it does the same for every run, so once is enough
            self.reserved.append("reset")
            self._calls["reset"] = ()

    def freeze(self, methods: Mapping[str, Any]) -> Instance:
        """The object as it is after the set-up, with what `methods` can reach."""
        if not self._calls:
            return freeze_instance(self._source, methods)
        generators_before = unseeded.global_states()
        first = self._run(methods)
        generators_after = unseeded.global_states()
        if generators_after != generators_before or self._may_draw():
            for _ in range(_REPEATS):
                again = self._run(methods)
                # A set-up that seeds the global generator itself leaves it in the same state each time.
                if unseeded.global_states() != generators_after or _content(again) != _content(first):
                    raise self._random_error()
        return first

    def _run(self, methods: Mapping[str, Any]) -> Instance:
        own, copies = _private_copy(self._source)
        generators_before = unseeded.states_among(copies.values())
        for name, arguments in self._calls.items():
            self._call(getattr(own, name), arguments)
        if unseeded.states_among(copies.values()) != generators_before:
            raise self._random_error()
        originals = {}  # of the arrays that the set-up did not replace
        for name, array in _arrays_of(self._source).items():
            if getattr(own, name, None) is copies.get(id(array)):
                originals[name] = array
        return freeze_instance(own, methods, originals)

    def _call(self, method: Any, arguments: tuple[Any, ...]) -> None:
        try:
            inspect.signature(method).bind(*arguments)
        except TypeError:
            raise ModelError(f"{self._class_name}.start must be a method start({self._start_parameters})") from None
        method(*arguments)

    def _may_draw(self) -> bool:
        walk = Walk()
        walk.finish([walk.read(self._source, name, name) for name in self._calls])
        return walk.meets_randomness

    def _random_error(self) -> ModelError:
        return ModelError(
            f"{self._class_name}.{' or '.join(self._calls)} draws random numbers, which no seed can fix and all runs "
            "would share; draw them from the rng in a method reset(self, rng), which is called for each run"
        )


def _content(instance: Instance) -> tuple[str, list[bytes]]:
    return instance.code.fingerprint, [np.asarray(value).tobytes() for value in instance.fields.values()]


def _arrays_of(source: Any) -> dict[str, Any]:
    """The arrays and lists of an object and of its class, by name."""
    held = {name: inspect.getattr_static(source, name, None) for name in dir(source) if not name.startswith("__")}
    return {name: value for name, value in held.items() if type(value) in (np.ndarray, list)}


def _private_copy(source: Any) -> tuple[Any, dict[int, Any]]:
    """A deep copy, and each of its parts by the id of the original.

    Unlike a plain deep copy, it has its own copies of the class's arrays, and views are still views.
    """
    arrays = _arrays_of(source)
    copies: dict[int, Any] = {}
    for view in arrays.values():
        base = getattr(view, "base", None)
        if isinstance(base, np.ndarray) and base.flags.forc and not base.dtype.hasobject:
            offset = view.ctypes.data - base.ctypes.data
            copies[id(view)] = np.ndarray(view.shape, view.dtype, copy.deepcopy(base, copies), offset, view.strides)
    own = copy.deepcopy(source, copies)
    if hasattr(own, "__dict__"):
        vars(own).update(copy.deepcopy(arrays, copies))
    return own, copies
