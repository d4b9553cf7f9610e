"""Recognising randomness that does not come from the `rng` that fastrl passes in."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

ADVICE = "draw only from the rng passed in, or in a FunctionMDP list each outcome as an event"
_MODULES = ("numpy.random.", "random.", "_random.", "secrets.")


def _is_generator(value: Any) -> bool:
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
    return pickle.dumps(list(filter(_is_generator, values)))
