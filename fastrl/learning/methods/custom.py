"""A user's own learner, written as a plain class."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.intrinsics import floats_at, rarely
from fastrl.compilation.jit import compiled
from fastrl.compilation.user_code.attributes import attributes_of
from fastrl.compilation.user_code.hooks import Hook
from fastrl.core.arrays import Bools, Floats, Ints, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.calls import Calls, Driver
from fastrl.experiments.interpreter import peek
from fastrl.experiments.random import Stream
from fastrl.experiments.set_up import SetUp
from fastrl.learning.builder import Builder
from fastrl.learning.experiment import read_experiment
from fastrl.learning.memory import CALLS
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import NO_ACTION
from fastrl.learning.protocols import Clock, Scores, Step
from fastrl.learning.results import ACTION_VALUES, ATTRIBUTES, Fit
from fastrl.learning.simulators import state_reader
from fastrl.learning.training import train

_HOOKS = {
    "act": Hook("state, rng", is_required=True),
    "update": Hook("state, action, reward, next_state, ended", is_required=True, extra="truncated"),
    "end_episode": Hook(""),
    "reset": Hook("rng"),
    "start": Hook("n_states, n_actions", extra="available", passing="{}.copy()"),
}
_RESET, _ACT, _LEARN, _FIND_Q = range(4)  # the drivers
_REWARD, _ENDED, _LAST, _POINTS = range(4)  # the message, which ends with the two states if they are points
_ACTION, _STATE, _NEXT_STATE = range(3)  # its whole numbers


@takes_options(without=["initial", "features"])
def run(env: Any, learner: object, **options: Unpack[LearnerOptions]) -> Fit:
    """Run a learner of your own. Each run has its own copy, whose attributes are returned in `fit.attributes`.

    Args:
        env: A model, a Gymnasium environment or a simulator. Costs reach the learner as negative rewards.
        learner: An object with `act(state, rng)` and `update(state, action, reward, next_state, ended)`.
            It may add `start(n_states, n_actions)`, `reset(rng)` for each run, and `end_episode()`.
            If it has an array `q` by state and action, the fit has its errors and its policy too.

    >>> from fastrl import learning, problems
    >>> class Counting:
    ...     def start(self, n_states, n_actions):
    ...         self.visits = np.zeros(n_states)
    ...     def act(self, state, rng):
    ...         return 0
    ...     def update(self, state, action, reward, next_state, ended):
    ...         self.visits[state] += 1
    >>> learning.run(problems.forest(), Counting(), steps=100, runs=4).attributes["visits"].sum(axis=1)
    array([100., 100., 100., 100.])
    """
    for name in "initial", "features":
        if options.get(name) is not None:
            raise ModelError(f"run takes no {name}, since the learner keeps its own values")
    builder = Builder(read_experiment(env, options, learns_values=False))
    environment = builder.environment
    dimensions = environment.dimensions
    available = environment.available
    set_up = SetUp(learner, _HOOKS, (None if dimensions else environment.n_states, environment.n_actions, available))
    q = peek(set_up, lambda own: attributes_of(own).get("q"))
    has_q = isinstance(q, np.ndarray) and (q.shape, q.dtype) == (available.shape, np.float64) and q.flags.c_contiguous
    has_q &= not dimensions

    read = _point_reader(dimensions) if dimensions else _read_indices
    drivers = _drivers(read, **set_up.callers) + [(_find_q, 0)] * has_q
    adapter = Adapter(set_up, drivers, _POINTS + 2 * dimensions)
    mask = np.empty((0, 0), np.bool_) if available.all() else np.ascontiguousarray(available)
    layout = builder.layout
    copies = _Copies(
        CALLS, layout.counter(), layout.counter(), layout.scratch(environment.n_actions), mask, available.size
    )
    fit = train(set_up.name, builder, _UsersLearner(copies), ATTRIBUTES, measures_errors=has_q, adapter=adapter)  # type: ignore[arg-type]

    learned = fit.attributes.get("q")
    if dimensions or not isinstance(learned, np.ndarray) or learned.shape[1:] != available.shape:
        return fit
    return dataclasses.replace(fit, kind=ACTION_VALUES, tables=[np.where(available, learned, -np.inf)])


def _read_indices(message: Floats, wholes: Ints) -> tuple[int, int]:
    """The state and the next state."""
    return int(wholes[_STATE]), int(wholes[_NEXT_STATE])


def _point_reader(dimensions: int) -> Any:
    read = state_reader(dimensions)
    return lambda message, wholes: (read(message[_POINTS:]), read(message[_POINTS + dimensions :]))


def _as_action(chosen: Any) -> int:
    return int(chosen) if chosen == int(chosen) else -1


def _drivers(read: Any, act: Any, update: Any, end_episode: Any, reset: Any, start: Any) -> list[Driver]:
    def drive_reset(learner: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        reset(learner, rng)

    def drive_act(learner: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        _, state = read(message, wholes)
        wholes[_ACTION] = _as_action(act(learner, state, rng))

    def drive_learn(learner: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        state, next_state = read(message, wholes)
        ended = bool(message[_ENDED])
        is_last = bool(message[_LAST])
        update(learner, state, int(wholes[_ACTION]), float(message[_REWARD]), next_state, ended, is_last and not ended)
        if is_last:
            end_episode(learner)
        else:
            wholes[_ACTION] = _as_action(act(learner, next_state, rng))

    return [(drive_reset, 0), (drive_act, 0), (drive_learn, 0)]


def _find_q(learner: Any, rng: Any, message: Floats, wholes: Ints) -> None:
    """Reply with its address, and with its size if it is still one block of float64."""
    q = learner.q
    wholes[_ACTION] = q.ctypes.data
    wholes[_STATE] = q.size if q.flags.c_contiguous and q.dtype == np.dtype(np.float64) else 0


@compiled
class _Copies(NamedTuple):
    """The user's learners, one for each run of the block. At a checkpoint, the present one's `q` is the estimates."""

    calls: Calls
    begun: Ints  # how many runs have
    q_address: Ints
    row: Floats  # scratch space, by action
    available: Bools  # empty if every action is
    n_pairs: int

    def call(self, driver: int) -> None:
        self.calls.call(driver, self.begun[0] - 1)

    def prepare(self) -> None:
        self.call(_FIND_Q)
        if self.calls.wholes[_STATE] != self.n_pairs:
            raise ModelError("the learner's q must stay a C-ordered array of floats by state and action, or be renamed")
        self.q_address[0] = self.calls.wholes[_ACTION]

    def encode(self, state: int, point: Floats, slot: int) -> int:
        return state

    def spare_slot(self) -> int:
        return 0

    def scores(self, state: int) -> Scores:
        q = floats_at(self.q_address[0])
        for action in range(len(self.row)):
            is_available = len(self.available) == 0 or self.available[state, action]
            self.row[action] = q[state * len(self.row) + action] if is_available else -np.inf
        return Scores(self.row)


@compiled
class _UsersLearner(NamedTuple):
    estimates: _Copies

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        copies = self.estimates
        if clock.time == 1:
            copies.calls.begin(copies.begun[0], rng)
            copies.begun[0] += 1
            copies.call(_RESET)
        self.send_state(state, point)
        copies.call(_ACT)
        return self.received_action(state)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        calls = self.estimates.calls
        calls.wholes[_ACTION] = step.action
        calls.wholes[_STATE] = step.state
        self.send_state(step.next_state, step.next_point)
        calls.message[_REWARD] = step.reward
        calls.message[_ENDED] = 1.0 if rarely(step.ended) else 0.0
        calls.message[_LAST] = 1.0 if rarely(step.last) else 0.0
        self.estimates.call(_LEARN)
        return NO_ACTION if step.last else self.received_action(step.next_state)

    def send_state(self, state: int, point: Floats) -> None:
        """As the next state. The point that was next becomes the present one."""
        calls = self.estimates.calls
        calls.wholes[_NEXT_STATE] = state
        for axis in range(len(point)):
            calls.message[_POINTS + axis] = calls.message[_POINTS + len(point) + axis]
            calls.message[_POINTS + len(point) + axis] = point[axis]

    def received_action(self, state: int) -> int:
        copies = self.estimates
        action = unsigned(copies.calls.wholes[_ACTION])
        if rarely(action >= unsigned(len(copies.row))):
            raise ModelError("act returned something that is not an action; actions count from 0")
        if rarely(len(copies.available) > 0 and not copies.available[state, action]):
            raise ModelError("act returned an unavailable action; a parameter of start named `available` gets the mask")
        return action
