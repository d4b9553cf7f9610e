"""Comparing a few calls of a compiled step function with the interpreter's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.compilation.user_code.rehearsal import CALLS, in_python, rehearse_function
from fastrl.models.function.wrapping import StepFunction


def rehearse(step: StepFunction, name_call: Callable[[int, int, int], str]) -> None:
    """Raise `ModelError` if compiling has changed what `step` means."""
    calls = []
    for numbers in _calls_to_rehearse(step.shape, len(step.actions), len(step.events)):
        arguments = step.arguments(*numbers)
        calls.append((f"{name_call(*numbers)}: step", arguments, (*_as_python(arguments[:3]), *step.parameters)))
    rehearse_function(step.snapshot, calls)


def what_python_does(step: StepFunction, state: int, action: int, event: int) -> str:
    """One call's result or error in the interpreter, in words."""
    return in_python(step.snapshot, *_as_python(step.arguments(state, action, event)[:3]), *step.parameters)


def _calls_to_rehearse(shape: tuple[int, ...], n_actions: int, n_events: int) -> list[tuple[int, ...]]:
    """States, actions and events: all if they are few, and otherwise the extremes and a spread of others."""
    n_states = math.prod(shape)
    if n_states * n_actions * n_events <= 2 * CALLS:
        return list(itertools.product(range(n_states), range(n_actions), range(n_events)))
    last = n_states - 1
    axis_ends = [(size - 1) * math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)]
    corners = [0, last, *axis_ends, *(last - end for end in axis_ends)]
    extremes = itertools.product(corners, (0, n_actions - 1), (0, n_events - 1))
    spread = np.random.default_rng(0).integers((n_states, n_actions, n_events), size=(CALLS, 3))
    return list(dict.fromkeys([*extremes, *map(tuple, spread.tolist())]))


def _as_python(argument: Any) -> Any:
    """Whole numbers become Python's, which do not overflow. Floats stay NumPy's, whose 0 ** -1 is inf."""
    if isinstance(argument, tuple):
        return tuple(map(_as_python, argument))
    return argument.item() if isinstance(argument, np.integer | np.bool_) else argument
