"""A user's step function, wrapped so that kernels can call it by state, action and event number."""

from __future__ import annotations

import functools
import inspect
import math
from typing import Any, NamedTuple

import numba
import numpy as np

from fastrl.compilation.jit import compiled, inline
from fastrl.compilation.user_code import explained
from fastrl.compilation.user_code.compiling import compile_function, result_type
from fastrl.compilation.user_code.snapshot import Function, Refused, Snapshot
from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.core.errors import ModelError


class _Form(NamedTuple):
    """What a step function takes and returns."""

    shape: tuple[int, ...]
    target: tuple[int, ...]  # the grid of its next state, which has one axis if that is given by number
    as_tuple: bool  # whether its next state is a tuple
    widths: tuple[tuple[int, ...], ...]  # the shapes of one action and of one event


def wrap_step(step: Snapshot, shape: tuple[int, ...], actions: Floats, events: Floats, sign: float) -> tuple[Any, Any]:
    """Dynamics with every index checked, and the same without, for once all pairs have been tried."""
    if isinstance(step.root, Refused):
        raise ModelError(f"step cannot be compiled: {step.root.reason}")
    if not isinstance(step.root, Function) or step.root.elementwise:
        raise ModelError("step must be a plain function, written with def or lambda")
    careful = compile_function(step, True)
    arguments = step_arguments(shape, actions, events, 0, 0, 0)
    try:
        inspect.signature(careful.py_func).bind(*arguments)
    except TypeError:
        raise ModelError("step must take three arguments: state, action and event") from None
    with explained("step"):
        result = result_type(careful, arguments)

    whole = numba.types.Integer | numba.types.Boolean
    fault = ModelError(f"step must return (next state in whole numbers, probability, reward), but returns {result}")
    if not isinstance(result, numba.types.BaseTuple) or len(result) != 3:
        raise fault
    after, *amounts = result
    as_tuple = isinstance(after, numba.types.BaseTuple)
    place = list(after) if as_tuple else [after]
    if not all(isinstance(part, whole) for part in place):
        raise fault
    if not all(isinstance(part, whole | numba.types.Float) for part in amounts):
        raise fault
    if len(place) not in (1, len(shape)):
        raise ModelError(f"step returns a next state of {len(place)} coordinates, but the grid has {len(shape)} axes")
    target = (math.prod(shape),) if len(place) == 1 else shape
    form = _Form(shape, target, as_tuple, (actions.shape[1:], events.shape[1:]))
    return _dynamics(step, True, form, actions, events, sign), _dynamics(step, False, form, actions, events, sign)


def step_arguments(
    shape: tuple[int, ...], actions: Floats, events: Floats, state: int, action: int, event: int
) -> tuple[Any, ...]:
    """What `step` is given for these numbers of a state, an action and an event."""
    place = tuple(map(int, np.unravel_index(state, shape)))
    amounts = [tuple(item) if item.ndim else item for item in (actions[action], events[event])]
    return place if len(shape) > 1 else place[0], *amounts


def _dynamics(step: Snapshot, checked: bool, form: _Form, *fields: Any) -> Any:
    return _dynamics_type(step, checked, form)(*fields)


def _generated(parameters: str, body: str) -> Any:
    """numba has no tuples of a length that varies, so these few lines are written out for each grid."""
    return inline(eval(f"lambda {parameters}: {body}", {"signed": signed, "unsigned": unsigned, "__name__": __name__}))


@functools.cache
def _dynamics_type(snapshot: Snapshot, checked: bool, form: _Form) -> Any:
    step = compile_function(snapshot, checked)
    shape, target, as_tuple, widths = form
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

        def __reduce__(self) -> tuple[Any, ...]:
            """Another process compiles the same snapshot, when it first needs to."""
            return _dynamics, (snapshot, checked, form, *self)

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
