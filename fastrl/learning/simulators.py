"""Users' own simulators, written as plain classes.

A state is an index below `n_states`, or a point: a tuple or an array of numbers. Kernels always see an index.
For points it is 0, and the coordinates are in the environment's `point`.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled
from fastrl.compilation.user_code import callables
from fastrl.compilation.user_code.hooks import Hook
from fastrl.core.arrays import Bools, Floats, Ints, signed, unsigned, whole_number
from fastrl.core.errors import ModelError
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.calls import Calls, Driver
from fastrl.experiments.interpreter import peek
from fastrl.experiments.random import Stream
from fastrl.experiments.set_up import SetUp
from fastrl.learning.environment import Environment
from fastrl.learning.protocols import CompiledEnvironment
from fastrl.models.labels.by_label import read_by_pair
from fastrl.models.labels.input_forms import is_labelled
from fastrl.models.labels.labels import Labels

_HOOKS = {"reset": Hook("rng", is_required=True), "step": Hook("state, action, rng", is_required=True)}

RESET, STEP = range(2)  # the drivers
ACTION, REWARD, ENDED, TRUNCATED, STATE = range(5)  # the message. A point takes a place for each coordinate.


class Simulated(Environment):
    """An environment that is known only by its steps."""

    adapter: Adapter

    def __init__(self, n_states: int, n_actions: int, discount: float, available: Any = None) -> None:
        self.n_states = n_states
        self.n_actions = n_actions
        self.discount = discount
        self.ending = np.zeros(n_states, np.bool_)
        self._mask = self._read_mask(available)

    @contextlib.contextmanager
    def opened(self) -> Iterator[CompiledEnvironment]:
        with self.adapter.opened(1) as block:
            yield _Steps(block.calls, np.zeros(self.dimensions), self.n_states)

    @property
    def available(self) -> Bools:
        self._require_room_for_pairs()
        return self._mask

    def _read_mask(self, given: Any) -> Bools:
        shape = self.n_states, self.n_actions
        if given is None:
            return np.broadcast_to(True, shape)
        self._require_room_for_pairs()
        if is_labelled(given):
            states, actions = np.indices(shape).reshape(2, -1)
            by_pair = read_by_pair(Labels(self.n_states), Labels(self.n_actions), states, actions, given, "`available`")
            given = by_pair.reshape(shape)
        mask = np.array(given, np.bool_)
        if mask.shape != shape or not mask.any(axis=1).all():
            raise ModelError(f"`available` must have shape {shape}, with an action in every state")
        return mask


class UserSimulator(Simulated):
    """All of it is read at once, because the user's object may change before a result is read."""

    def __init__(self, source: Any, discount: float) -> None:
        set_up = SetUp(source, _HOOKS)
        if getattr(source, "minimize", False):
            raise ModelError("a simulator's rewards are maximised; return each cost negated, and drop `minimize`")
        first = peek(set_up, lambda own: own.reset(np.random.default_rng(0)))
        is_point = isinstance(first, tuple | list | np.ndarray) and np.ndim(first) == 1
        self.dimensions = len(first) if is_point else 0
        has_indices = isinstance(first, int | np.integer) and hasattr(source, "n_states")
        if not hasattr(source, "n_actions") or not (self.dimensions or has_indices):
            wanted = "n_actions, and states that are tuples of numbers or else count up to n_states"
            raise ModelError(f"{set_up.name} needs {wanted}")
        n_states = whole_number(source.n_states, "n_states") if has_indices else 1
        n_actions = whole_number(source.n_actions, "n_actions")
        super().__init__(n_states, n_actions, discount, getattr(source, "available", None))
        self.low = getattr(source, "low", np.nan)
        self.high = getattr(source, "high", np.nan)
        self.max_episode_steps = getattr(source, "max_episode_steps", None)

        read = _read_array if isinstance(first, np.ndarray) else state_reader(self.dimensions)
        drivers = _drivers(read, _write_point if is_point else _write_index, **set_up.callers)
        self.adapter = Adapter(set_up, drivers, STATE + max(self.dimensions, 1))


@functools.cache
def state_reader(dimensions: int) -> Any:
    """A function from a part of a message to the state as users get it: an index, or a tuple of floats."""
    coordinates = "".join(f"float(numbers[{axis}]), " for axis in range(dimensions))
    return callables.written(f"def call(numbers): return ({coordinates or 'int(numbers[0])'})")


def _read_array(numbers: Floats) -> Floats:
    return numbers.copy()


def _write_index(state: int, numbers: Floats) -> None:
    numbers[0] = 1.0 * state


def _write_point(state: Any, numbers: Floats) -> None:
    if len(state) != len(numbers):
        raise ValueError("its states must all be as long as the first")
    for axis, coordinate in enumerate(np.asarray(state)):
        numbers[axis] = coordinate


def _drivers(read: Any, write: Any, reset: Any, step: Any) -> list[Driver]:
    def drive_reset(simulator: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        write(reset(simulator, rng), message[STATE:])

    def drive_step(simulator: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        state, reward, ended = step(simulator, read(message[STATE:]), int(message[ACTION]), rng)
        write(state, message[STATE:])
        message[REWARD] = 1.0 * reward
        message[ENDED] = 1.0 if ended else 0.0

    return [(drive_reset, 0), (drive_step, 0)]


@compiled
class _Steps(NamedTuple):
    """The present state stays in the message from one call to the next."""

    calls: Calls
    point: Floats
    n_states: int

    def rewind(self, rng: Stream) -> None:
        self.calls.begin(0, rng)

    def reset(self, rng: Stream) -> int:
        self.calls.call(RESET, 0)
        return self.received_state(0, False)

    def step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        message = self.calls.message
        message[ACTION] = signed(action)
        self.calls.call(STEP, 0)
        if rarely(not math.isfinite(message[REWARD])):
            raise ModelError("the simulator returned a reward that is NaN or infinite")
        ended = message[ENDED] != 0
        return self.received_state(signed(state), ended), message[REWARD], ended

    def is_truncated(self) -> bool:
        return self.calls.message[TRUNCATED] != 0

    def received_state(self, previous: int, ended: bool) -> int:
        """An episode may end on something that is no state."""
        message = self.calls.message
        for axis in range(len(self.point)):
            if math.isfinite(message[STATE + axis]):
                self.point[axis] = message[STATE + axis]
            elif not ended:
                raise ModelError("the simulator returned a state that is NaN or infinite")
        index = 0.0 if len(self.point) else message[STATE]
        if 0 <= index < self.n_states and index == signed(index):
            return unsigned(signed(index))
        if not ended:
            raise ModelError("the simulator returned a state outside 0 to n_states - 1")
        return unsigned(previous)
