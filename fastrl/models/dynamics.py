"""A user's step function, wrapped so that kernels can call it by state, action and event number."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numba
import numpy as np

from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.core.errors import ModelError
from fastrl.core.foreign import compile_function, explained
from fastrl.core.jit import compiled, inline


def wrap_step(step: Any, shape: tuple[int, ...], actions: Floats, events: Floats, sign: float) -> tuple[Any, Any]:
    """Dynamics with every index checked, and the same without, for once all pairs have been tried."""
    careful, widths = compile_function(step), (actions.shape[1:], events.shape[1:])
    if careful.py_func.__code__.co_argcount != 3:
        raise ModelError("step must take three arguments: state, action and event")
    first = [tuple(table[0]) if table.ndim == 2 else table[0] for table in (actions, events)]
    with explained("step"):
        careful.compile(kinds := tuple(map(numba.typeof, ((0,) * len(shape) if len(shape) > 1 else 0, *first))))
    result = careful.overloads[kinds].signature.return_type
    parts = list(result) if isinstance(result, numba.types.BaseTuple) else []
    place = [] if not parts else list(parts[0]) if isinstance(parts[0], numba.types.BaseTuple) else parts[:1]
    numbers, whole = (
        (numba.types.Integer, numba.types.Float, numba.types.Boolean),
        (numba.types.Integer, numba.types.Boolean),
    )
    if (
        len(parts) != 3
        or not all(isinstance(p, numbers) for p in parts[1:])
        or not all(isinstance(p, whole) for p in place)
    ):
        raise ModelError(f"step must return (next state in whole numbers, probability, reward), but returns {result}")
    if len(place) not in (1, len(shape)):
        raise ModelError(f"step returns a next state of {len(place)} coordinates, but the grid has {len(shape)} axes")
    target = (math.prod(shape),) if len(place) == 1 else shape
    form = shape, target, isinstance(parts[0], numba.types.BaseTuple), widths
    slow, fast = (
        _dynamics_type(function, *form)(actions, events, sign) for function in (careful, compile_function(step, False))
    )
    return slow, fast


def _generated(parameters: str, body: str) -> Any:
    """numba has no tuples of a length that varies, so these few lines are written out for each grid."""
    return inline(eval(f"lambda {parameters}: {body}", {"signed": signed, "unsigned": unsigned, "__name__": __name__}))


@functools.cache
def _dynamics_type(
    step: Any, shape: tuple[int, ...], target: tuple[int, ...], as_tuple: bool, widths: tuple[tuple[int, ...], ...]
) -> Any:
    axes = [f"signed(n // unsigned({math.prod(shape[k + 1 :])}) % unsigned({size}))" for k, size in enumerate(shape)]
    locate = _generated("n", f"({', '.join(axes)})")
    parts = [f"signed(p[{k}])" if as_tuple else "signed(p)" for k in range(len(target))]
    number = _generated("p", " + ".join(f"{part} * {math.prod(target[k + 1 :])}" for k, part in enumerate(parts)))
    on_grid = _generated("p", " and ".join(f"0 <= {part} < {size}" for part, size in zip(parts, target, strict=True)))
    action_at, event_at = (
        _generated("t, k", f"({''.join(f't[k, {j}], ' for j in range(width[0]))})" if width else "t[k]")
        for width in widths
    )

    class Dynamics(NamedTuple):
        actions: Floats
        events: Floats
        sign: float
        shift: float = 0.0  # taken off every reward

        def locate(self, state: int) -> Any:
            return locate(unsigned(state))

        def outcome(self, place: Any, action: int, event: int) -> tuple[int, float, float, bool]:
            """The next state's number, the probability, the reward to maximise, and whether it is on the grid."""
            after, probability, reward = step(place, action_at(self.actions, action), event_at(self.events, event))
            return number(after), np.float64(probability), self.sign * reward - self.shift, on_grid(after)

    return compiled(Dynamics, unique=True)


@inline
def action_value(dynamics: Any, place: Any, action: int, discount: float, values: Floats) -> float:
    total = mass = 0.0
    last = unsigned(len(values) - 1)
    for event in range(len(dynamics.events)):
        after, probability, reward, _ = dynamics.outcome(place, action, event)
        if reward == -math.inf and probability != 0:
            return reward
        if probability > 0:
            total, mass = (
                total + probability * (reward + discount * values[min(unsigned(after), last)]),
                mass + probability,
            )
    return total / mass if mass > 0 else -math.inf


@inline
def best_action(dynamics: Any, state: int, kept: int, discount: float, values: Floats) -> tuple[float, float, int]:
    """The best value, that of the action `kept`, and the best action."""
    place, best, held, choice = dynamics.locate(state), -math.inf, -math.inf, 0
    for action in range(len(dynamics.actions)):
        value = action_value(dynamics, place, action, discount, values)
        best, held, choice = max(best, value), value if action == kept else held, action if value > best else choice
    return best, held, choice


@inline
def policy_value(dynamics: Any, state: int, action: int, discount: float, values: Floats) -> float:
    return action_value(dynamics, dynamics.locate(state), signed(action), discount, values)
