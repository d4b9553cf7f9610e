"""Recognising and seeding randomness that does not come from the `rng` that fastrl passes in."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

ADVICE = "draw only from the rng passed in, or in a FunctionMDP list each outcome as an event"
GLOBAL_GENERATORS = [vars(module)["random"].__self__ for module in (random, np.random)]
_MODULES = ("numpy.random.", "random.", "_random.", "secrets.")


def is_generator(value: Any) -> bool:
    kinds = np.random.Generator | np.random.RandomState | np.random.BitGenerator | random.Random
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


def random_source(value: Any) -> str:
    """The module whose random numbers `value` gives, or "" if it is not known to give any."""
    if isinstance(value, ModuleType):
        homes = [value.__name__]
    elif callable(value):
        owner = getattr(value, "__self__", None)  # such as the generator of `generator.random`
        homes = [getattr(value, "__module__", ""), type(owner).__module__]
    else:
        homes = [type(value).__module__]
    for module in _MODULES:
        if any(f"{home}.".startswith(module) for home in homes):
            return module.strip("._")
    return ""


def global_states() -> bytes:
    """The states of NumPy's and Python's global generators. They change with every draw."""
    return pickle.dumps([np.random.get_state(), random.getstate()])


def states_among(values: Iterable[Any]) -> bytes:
    """The states of those of `values` that are generators."""
    return pickle.dumps(list(filter(is_generator, values)))


def state_of(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    return getattr(generator, "bit_generator", generator).state


def put_back(generator: Any, state: Any) -> None:
    if hasattr(generator, "setstate"):
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        getattr(generator, "bit_generator", generator).state = state


def reseed(generator: Any, seed: tuple[int, int]) -> None:
    if hasattr(generator, "getstate"):
        generator.seed(str(seed))
    elif hasattr(generator, "get_state"):
        generator.seed([*divmod(seed[0] % 2**64, 2**32), seed[1]])
    else:
        bits = getattr(generator, "bit_generator", generator)
        bits.state = type(bits)(seed).state
