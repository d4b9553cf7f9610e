"""Compiling a user's step function, and wrapping it as `Dynamics`."""

from __future__ import annotations

import functools
import inspect
import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastrl.compilation.jit import compiled, inline
from fastrl.compilation.user_code import explained
from fastrl.compilation.user_code.compiling import PlaceTable, compile_function, result_type
from fastrl.compilation.user_code.snapshot import Function, Refused, Snapshot
from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.core.errors import ModelError
from fastrl.models.function.compiled_parameters import compiled_form
from fastrl.models.function.dynamics import Dynamics

_THREE = "three arguments: state, action and event"


class _Form(NamedTuple):
    """What a step function takes and returns."""

    shape: tuple[int, ...]
    next_shape: tuple[int, ...]  # the grid of its next state, which has one axis if that is a number
    returns_tuple: bool  # whether its next state is a tuple
    action_shape: tuple[int, ...]  # of one action: () for a number
    event_shape: tuple[int, ...]


class StepFunction:
    """A snapshot of the user's `step`, whose signature is checked, with all that it is called on."""

    def __init__(
        self, snapshot: Snapshot, shape: tuple[int, ...], actions: Floats, events: Floats, parameters: Any
    ) -> None:
        if isinstance(snapshot.root, Refused):
            raise ModelError(f"step cannot be compiled: {snapshot.root.reason}")
        if not isinstance(snapshot.root, Function) or snapshot.root.elementwise:
            raise ModelError("step must be a plain function, written with def or lambda")
        self.snapshot = snapshot
        self.shape = shape
        self.actions = actions
        self.events = events
        self.parameters = () if parameters is None else (parameters,)  # what `step` is given last, in Python
        self._compiled_parameters = compiled_form(self.parameters)
        self._checked = compile_function(snapshot, True)
        self._form = self._read_form()

    def arguments(self, state: int, action: int, event: int) -> tuple[Any, ...]:
        """What the compiled `step` is given for these numbers of a state, an action and an event."""
        coordinates = tuple(map(int, np.unravel_index(state, self.shape)))
        given_state = coordinates if len(self.shape) > 1 else coordinates[0]
        return (
            given_state,
            _as_argument(self.actions[action]),
            _as_argument(self.events[event]),
            *self._compiled_parameters,
        )

    def __call__(self, state: int, action: int, event: int) -> Any:
        """What `step` returns, compiled with every index checked."""
        return self._checked(*self.arguments(state, action, event))

    def dynamics(self, sign: float, *, checked: bool) -> Dynamics:
        """Leave the indices unchecked only once every call has been tried with them checked."""
        return _new_dynamics(
            self.snapshot, checked, self._form, self.actions, self.events, self._compiled_parameters, sign
        )

    def _read_form(self) -> _Form:
        arguments = self.arguments(0, 0, 0)
        try:
            inspect.signature(self._checked.py_func).bind(*arguments)
        except TypeError:
            wanted = "four arguments: state, action, event and parameters" if self.parameters else _THREE
            raise ModelError(f"step must take {wanted}") from None
        with explained("step"):
            result = result_type(self._checked, arguments)
        if not _is_outcome(result):
            wanted = "(next state in whole numbers, probability, reward)"
            raise ModelError(f"step must return {wanted}, but returns {result}")
        next_state = result[0]
        n_coordinates = len(_coordinate_types(next_state))
        if n_coordinates not in (1, len(self.shape)):
            raise ModelError(
                f"step returns a next state of {n_coordinates} coordinates, but the grid has {len(self.shape)} axes"
            )
        return _Form(
            shape=self.shape,
            next_shape=(math.prod(self.shape),) if n_coordinates == 1 else self.shape,
            returns_tuple=isinstance(next_state, types.BaseTuple),
            action_shape=self.actions.shape[1:],
            event_shape=self.events.shape[1:],
        )


def _as_argument(amount: Any) -> Any:
    return tuple(amount) if amount.ndim else amount


def _is_outcome(result: Any) -> bool:
    """Whether a numba type is that of (next state, probability, reward)."""
    if not isinstance(result, types.BaseTuple) or len(result) != 3:
        return False
    next_state, *numbers = result
    whole = types.Integer | types.Boolean
    is_state = all(isinstance(part, whole) for part in _coordinate_types(next_state))
    return is_state and all(isinstance(number, whole | types.Float) for number in numbers)


def _coordinate_types(state: Any) -> list[Any]:
    return list(state) if isinstance(state, types.BaseTuple) else [state]


def _new_dynamics(snapshot: Snapshot, checked: bool, form: _Form, *fields: Any) -> Dynamics:
    return _dynamics_type(snapshot, checked, form)(*fields)


@functools.cache
def _dynamics_type(snapshot: Snapshot, checked: bool, form: _Form, place_table: PlaceTable | None = None) -> Any:
    step = compile_function(snapshot, checked, place_table)
    coordinates_of = _unravelling(form.shape)
    number_of, is_on_grid = _ravelling(form.next_shape, form.returns_tuple)
    action_at = _table_reading(form.action_shape)
    event_at = _table_reading(form.event_shape)

    class StepDynamics(NamedTuple):
        actions: Floats
        events: Floats
        parameters: tuple[Any, ...]
        sign: float
        shift: float = 0.0

        def __reduce__(self) -> tuple[Any, ...]:
            """Another process compiles the same snapshot, when it first needs to."""
            return _new_dynamics, (snapshot, checked, form, *self)

        def _with_tables(self, place_table: PlaceTable) -> Dynamics:
            return _dynamics_type(snapshot, checked, form, place_table)(*self)

        def coordinates(self, state: int) -> Any:
            return coordinates_of(unsigned(state))

        def outcome(self, coordinates: Any, action: int, event: int) -> tuple[int, float, float, bool]:
            given_action = action_at(self.actions, action)
            given_event = event_at(self.events, event)
            next_state, probability, reward = step(coordinates, given_action, given_event, *self.parameters)
            to_maximise = self.sign * reward - self.shift
            return number_of(next_state), np.float64(probability), to_maximise, is_on_grid(next_state)

    return compiled(StepDynamics, unique=True)


# numba has no tuples of a length that varies, so these few lines are written out for each grid.


def _generated(parameters: str, body: str) -> Any:
    names = {"signed": signed, "unsigned": unsigned, "__name__": __name__}
    return inline(eval(f"lambda {parameters}: {body}", names))


def _strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _unravelling(shape: tuple[int, ...]) -> Any:
    """From a state's number to its coordinates: a tuple, or one number on one axis."""
    coordinates = [
        f"signed(number // unsigned({stride}) % unsigned({size}))"
        for stride, size in zip(_strides(shape), shape, strict=True)
    ]
    return _generated("number", f"({', '.join(coordinates)})")


def _ravelling(shape: tuple[int, ...], is_tuple: bool) -> tuple[Any, Any]:
    """From a state's coordinates to its number, and to whether it is on the grid."""
    coordinates = ["signed(state)"]
    if is_tuple:
        coordinates = [f"signed(state[{axis}])" for axis in range(len(shape))]
    terms = [f"{part} * {stride}" for part, stride in zip(coordinates, _strides(shape), strict=True)]
    tests = [f"0 <= {part} < {size}" for part, size in zip(coordinates, shape, strict=True)]
    return _generated("state", " + ".join(terms)), _generated("state", " and ".join(tests))


def _table_reading(entry_shape: tuple[int, ...]) -> Any:
    """From a table of actions or events and an index to one number, or to a row as a tuple."""
    if not entry_shape:
        return _generated("table, index", "table[index]")
    entries = "".join(f"table[index, {column}], " for column in range(entry_shape[0]))
    return _generated("table, index", f"({entries})")
