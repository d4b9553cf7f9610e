"""Which calls of a step function are compared with the interpreter's."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from fastrl.experiments.rehearsal import CALLS


def calls_to_rehearse(shape: tuple[int, ...], n_actions: int, n_events: int) -> list[tuple[int, int, int]]:
    """States, actions and events: all if they are few, and otherwise the extremes and a spread of others."""
    sizes = math.prod(shape), n_actions, n_events
    if math.prod(sizes) <= 2 * CALLS:
        return list(itertools.product(*map(range, sizes)))  # type: ignore[arg-type]
    last = sizes[0] - 1
    axis_ends = [(size - 1) * math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)]
    corners = [0, last, *axis_ends, *(last - end for end in axis_ends)]
    extremes = itertools.product(corners, (0, n_actions - 1), (0, n_events - 1))
    spread = map(tuple, np.random.default_rng(0).integers(sizes, size=(CALLS, 3)).tolist())
    return list(dict.fromkeys([*extremes, *spread]))


def as_python(argument: Any) -> Any:
    """Whole numbers become Python's, which do not overflow. Floats stay NumPy's, whose 0 ** -1 is inf."""
    if isinstance(argument, tuple):
        return tuple(map(as_python, argument))
    return argument.item() if isinstance(argument, np.integer | np.bool_) else argument
