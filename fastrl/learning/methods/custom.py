"""A user's own learner, written as a plain class."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled
from fastrl.compilation.user_code.hooks import Hook
from fastrl.core.arrays import Bools, Floats, Ints, signed, unsigned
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
_RESET, _ACT, _LEARN, _READ_Q = range(4)  # the drivers
_ACTION, _REWARD, _ENDED, _LAST, _STATES = range(5)  # the message, which ends with the state and the next state
_ENTRIES = 256  # of `q`, that a message has room for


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
    q = peek(set_up, lambda own: getattr(own, "q", None))
    has_q = isinstance(q, np.ndarray) and q.shape == available.shape and not dimensions

    width = max(dimensions, 1)
    drivers = _drivers(state_reader(dimensions), width, **set_up.callers) + [(_read_q, 0)] * has_q
    adapter = Adapter(set_up, drivers, _STATES + max(2 * width, _ENTRIES * has_q))
    mask = np.empty((0, 0), np.bool_) if available.all() else np.ascontiguousarray(available)
    table = builder.layout.scratch(environment.n_states * has_q, environment.n_actions)
    own = _UsersLearner(_Copies(CALLS, builder.layout.counter(), table, mask), environment.n_actions, width)
    fit = train(set_up.name, builder, own, ATTRIBUTES, measures_errors=has_q, adapter=adapter)  # type: ignore[arg-type]

    learned = fit.attributes.get("q")
    if dimensions or not isinstance(learned, np.ndarray) or learned.shape[1:] != available.shape:
        return fit
    return dataclasses.replace(fit, kind=ACTION_VALUES, tables=[np.where(available, learned, -np.inf)])


def _drivers(read: Any, width: int, act: Any, update: Any, end_episode: Any, reset: Any, start: Any) -> list[Driver]:
    def drive_reset(learner: Any, rng: Any, message: Floats) -> None:
        reset(learner, rng)

    def drive_act(learner: Any, rng: Any, message: Floats) -> None:
        message[_ACTION] = 1.0 * act(learner, read(message[_STATES + width :]), rng)

    def drive_learn(learner: Any, rng: Any, message: Floats) -> None:
        state = read(message[_STATES:])
        next_state = read(message[_STATES + width :])
        ended = bool(message[_ENDED])
        is_last = bool(message[_LAST])
        update(learner, state, int(message[_ACTION]), float(message[_REWARD]), next_state, ended, is_last and not ended)
        if is_last:
            end_episode(learner)
        else:
            message[_ACTION] = 1.0 * act(learner, next_state, rng)

    return [(drive_reset, 0), (drive_act, 0), (drive_learn, 0)]


def _read_q(learner: Any, rng: Any, message: Floats) -> None:
    """Add as many entries as fit to the message, from the one that it names. Assigning a slice is slow to compile."""
    first = int(message[_ACTION])
    entries = learner.q.ravel()[first : first + _ENTRIES]
    room = message[_STATES : _STATES + len(entries)]
    room += entries


@compiled
class _Copies(NamedTuple):
    """The user's learners, one for each run of the block. At a checkpoint, the present one's `q` is the estimates."""

    calls: Calls
    begun: Ints  # how many runs have
    q: Floats
    available: Bools  # empty if every action is

    def call(self, driver: int) -> None:
        self.calls.call(driver, self.begun[0] - 1)

    def prepare(self) -> None:
        _fetch_q(self)

    def encode(self, state: int, point: Floats, slot: int) -> int:
        return state

    def spare_slot(self) -> int:
        return 0

    def scores(self, state: int) -> Scores:
        return Scores(self.q[state])


@cold
def _fetch_q(copies: _Copies) -> None:
    """It keeps the latest state, which the next step needs."""
    message = copies.calls.message
    latest = message[_STATES + 1]
    n_actions = copies.q.shape[1]
    place = len(message)
    for state in range(len(copies.q)):
        for action in range(n_actions):
            if place == len(message):
                message[_ACTION] = state * n_actions + action
                for entry in range(_STATES, len(message)):
                    message[entry] = 0.0
                copies.call(_READ_Q)
                place = _STATES
            is_available = len(copies.available) == 0 or copies.available[state, action]
            copies.q[state, action] = message[place] if is_available else -np.inf
            place += 1
    message[_STATES + 1] = latest


@compiled
class _UsersLearner(NamedTuple):
    estimates: _Copies
    n_actions: int
    width: int  # of a state in the message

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
        message = self.estimates.calls.message
        self.send_state(step.next_state, step.next_point)
        message[_ACTION] = signed(step.action)
        message[_REWARD] = step.reward
        message[_ENDED] = step.ended
        message[_LAST] = step.last
        self.estimates.call(_LEARN)
        return NO_ACTION if step.last else self.received_action(step.next_state)

    def send_state(self, state: int, point: Floats) -> None:
        """The one that was next becomes the present one."""
        message = self.estimates.calls.message
        if len(point) == 0:
            message[_STATES] = message[_STATES + 1]
            message[_STATES + 1] = signed(state)
        for axis in range(len(point)):
            message[_STATES + axis] = message[_STATES + self.width + axis]
            message[_STATES + self.width + axis] = point[axis]

    def received_action(self, state: int) -> int:
        number = self.estimates.calls.message[_ACTION]
        if rarely(not (0 <= number < self.n_actions and number == signed(number))):
            raise ModelError("act returned something that is not an action; actions count from 0")
        action = unsigned(signed(number))
        if rarely(len(self.estimates.available) > 0 and not self.estimates.available[state, action]):
            raise ModelError(
                "act returned an action that is unavailable; give start a parameter `available` to see which are"
            )
        return action
