"""Built-in agents and arms run as kernels, which would ignore the methods that a user gives a subclass."""

from __future__ import annotations

import numpy as np

from fastrl.bandits.protocol import Agent, Arms
from fastrl.compilation.user_code.hooks import HOOK_NAMES, is_called_within
from fastrl.core.errors import ModelError

# The methods of users' own classes, and those of the kernels.
_IGNORED = HOOK_NAMES | {"choose", "estimate", "plan", "pull", "draw", "move", "reward"}
_NEVER_HELPERS = ("choose", "update", "pull", "advance")  # the others may only help the subclass's own code


def refuse_overrides(given: Agent | Arms) -> None:
    kind = type(given)
    built_in = next(base for base in kind.__mro__ if base.__module__.startswith("fastrl.")).__name__
    for name in sorted(_IGNORED):
        if not callable(getattr(given, name, None)):
            continue
        if name in _NEVER_HELPERS or not is_called_within(kind, name):
            raise ModelError(
                f"{kind.__name__}.{name} would never be called, as {built_in} is built in; "
                "write a plain class that inherits from nothing in fastrl"
            )
    steady = getattr(given, "base", given)  # the arms inside Drifting and Switching
    if hasattr(given, "means") and hasattr(steady, "centres") and not np.array_equal(given.means, steady.centres):
        raise ModelError(f"{kind.__name__}.means would be ignored; give {built_in} its means when you make it")
    if steady is not given and isinstance(steady, Arms):
        refuse_overrides(steady)
