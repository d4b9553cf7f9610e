"""An agent's own set-up, which runs once, in the interpreter, and gives every run the same start."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import numpy as np

from fastrl.compilation.user_code import unseeded
from fastrl.compilation.user_code.hooks import find_hooks, functions_of, is_called_within
from fastrl.compilation.user_code.instances import Instance, freeze_instance
from fastrl.compilation.user_code.walk import Walk
from fastrl.core.errors import ModelError

_REQUIRED = {"choose": "self, step, rng", "update": "self, arm, reward"}
_REPEATS = 30  # of a set-up that may be random: the chance that a hidden coin falls the same way in all is 2e-9


def started_agent(agent: Any, n_arms: int) -> Instance:
    """The agent as it is after `start`. The user's own object is left as it was."""
    optional = {"reset": "self, rng", "estimate": "self, arm"}
    set_up: dict[str, tuple[int, ...]] = {"start": (n_arms,)} if hasattr(agent, "start") else {}
    elsewhere: tuple[str, ...] = ("start",)
    reset = functions_of(type(agent)).get("reset")
    if reset and "rng" not in (parameters := inspect.signature(reset).parameters):
        is_helper = is_called_within(type(agent), "reset")
        if is_helper or len(parameters) == 1:
            del optional["reset"]
            elsewhere = "start", "reset"
            if not is_helper:  # with no rng it does the same for every run, so once is enough
                set_up["reset"] = ()
    hooks = find_hooks(agent, _REQUIRED, optional, elsewhere)
    if not set_up:
        return freeze_instance(agent, hooks)

    def started() -> Instance:
        own, copies = _private_copy(agent)
        before = unseeded.generator_states(copies.values(), shared=False)
        for name, arguments in set_up.items():
            _call(own, name, arguments)
        if unseeded.generator_states(copies.values(), shared=False) != before:
            raise fault
        kept = {
            name: array
            for name, array in _arrays_of(agent).items()
            if getattr(own, name, None) is copies.get(id(array))
        }
        return freeze_instance(own, hooks, kept)

    fault = ModelError(
        f"{type(agent).__name__}.{' or '.join(set_up)} draws random numbers, which no seed can fix and all runs "
        "would share; draw them from the rng in a method reset(self, rng), which is called for each run"
    )
    before = unseeded.generator_states()
    first = started()
    after = unseeded.generator_states()
    if after != before or _may_draw(agent, list(set_up)):
        for _ in range(_REPEATS):
            again = started()
            # A set-up that seeds the global generator itself leaves it in the same state each time.
            if unseeded.generator_states() != after or _content(again) != _content(first):
                raise fault
    return first


def _call(agent: Any, name: str, arguments: tuple[int, ...]) -> None:
    method = getattr(agent, name)
    try:
        inspect.signature(method).bind(*arguments)
    except TypeError:
        raise ModelError(f"{type(agent).__name__}.start must be a method start(self, arms)") from None
    method(*arguments)


def _content(instance: Instance) -> tuple[str, list[bytes]]:
    return instance.code.fingerprint, [np.asarray(value).tobytes() for value in instance.fields.values()]


def _may_draw(agent: Any, methods: list[str]) -> bool:
    walk = Walk()
    walk.finish([walk.read(agent, name, name) for name in methods])
    return walk.meets_randomness


def _arrays_of(agent: Any) -> dict[str, Any]:
    held = {name: inspect.getattr_static(agent, name, None) for name in dir(agent) if not name.startswith("__")}
    return {name: value for name, value in held.items() if type(value) in (np.ndarray, list)}


def _private_copy(agent: Any) -> tuple[Any, dict[int, Any]]:
    """A deep copy, with its class's arrays too, in which views are still views; and each part by its original's id."""
    arrays = _arrays_of(agent)
    copies: dict[int, Any] = {}
    for view in arrays.values():
        base = getattr(view, "base", None)
        if isinstance(base, np.ndarray) and base.flags.forc and not base.dtype.hasobject:
            offset = view.ctypes.data - base.ctypes.data
            copies[id(view)] = np.ndarray(view.shape, view.dtype, copy.deepcopy(base, copies), offset, view.strides)
    own = copy.deepcopy(agent, copies)
    if hasattr(own, "__dict__"):
        vars(own).update(copy.deepcopy(arrays, copies))
    return own, copies
