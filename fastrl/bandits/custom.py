"""Users' own agents and arms, written as plain classes. Kernels reach them through an `Adapter`."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastrl.bandits.protocol import Agent, AgentState, Allocator, Arms, ArmsState, Feedback, Part, Pulls
from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled
from fastrl.compilation.user_code.hooks import Hook
from fastrl.core.arrays import Floats, Ints, signed
from fastrl.core.errors import ModelError
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.calls import Calls, Driver
from fastrl.experiments.interpreter import peek
from fastrl.experiments.random import Runs, Stream
from fastrl.experiments.set_up import SetUp

_AGENT_HOOKS = {
    "choose": Hook("step, rng", is_required=True, extra="context", passing="{}.copy()"),
    "update": Hook("arm, reward", is_required=True, extra="context", passing="{}.copy()"),
    "reset": Hook("rng"),
    "estimate": Hook("arm"),
    "start": Hook("arms", extra="dimensions"),
}
_ARMS_HOOKS = {"pull": Hook("arm, rng", is_required=True), "reset": Hook("rng"), "advance": Hook("step, rng")}

# The drivers. A message holds a step or an arm, then a reward, and then a context, or the means and a context.
_RESET, _CHOOSE, _UPDATE, _ESTIMATE = range(4)
_PULL, _ADVANCE = 1, 2
_NUMBER, _REWARD, _REST = range(3)


class _Custom(Part):
    adapter: Adapter
    calls: Any = None  # while it is `opened`

    @contextlib.contextmanager
    def opened(self, runs: int) -> Iterator[Self]:
        with self.adapter.opened(runs) as block:
            bound = copy.copy(self)
            bound.calls = block.calls
            yield bound


class CustomAgent(_Custom, Agent):
    """A user's agent as it is now, for these arms."""

    def __init__(self, agent: object, arms: Arms) -> None:
        set_up = SetUp(agent, _AGENT_HOOKS, start_arguments=(arms.n_arms, arms.dimensions))
        self.adapter = Adapter(set_up, _agent_drivers(**set_up.callers), _REST + arms.dimensions)

    @property
    def name(self) -> str:
        return self.adapter.name

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> AgentState:
        return _AgentState(self.calls, arms.n_arms, feedback)


def _agent_drivers(choose: Any, update: Any, reset: Any, estimate: Any, start: Any) -> list[Driver]:
    def drive_reset(agent: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        reset(agent, rng)

    def drive_choose(agent: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        message[_NUMBER] = 1.0 * choose(agent, int(message[_NUMBER]), rng, message[_REST:])

    def drive_update(agent: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        update(agent, int(message[_NUMBER]), float(message[_REWARD]), message[_REST:])

    def drive_estimate(agent: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        message[_REWARD] = 1.0 * estimate(agent, int(message[_NUMBER]))

    return [(driver, 0) for driver in (drive_reset, drive_choose, drive_update, drive_estimate)]


@compiled
class _AgentState(NamedTuple):
    calls: Calls
    n_arms: int
    feedback: Feedback

    def reset(self, run: int, rng: Stream) -> None:
        self.calls.begin(run, rng)
        self.calls.call(_RESET, run)

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        message = self.calls.message
        for run in range(runs.first, runs.last):
            message[_NUMBER] = step
            self.send_context(run, step)
            self.calls.call(_CHOOSE, run)
            arm = message[_NUMBER]
            if rarely(not (0 <= arm < self.n_arms and arm == signed(arm))):
                raise ModelError("choose returned something that is not an arm; arms count from 0")
            arms[run] = signed(arm)

    def update(self, pulls: Pulls, runs: Runs) -> None:
        for run in range(runs.first, runs.last):
            self.calls.message[_NUMBER] = signed(pulls.arms[run])
            self.calls.message[_REWARD] = pulls.rewards[run]
            self.send_context(run, pulls.step)
            self.calls.call(_UPDATE, run)

    def estimate(self, run: int, arm: int) -> float:
        self.calls.message[_NUMBER] = arm
        self.calls.call(_ESTIMATE, run)
        return self.calls.message[_REWARD]

    def send_context(self, run: int, step: int) -> None:
        for axis in range(self.feedback.dimensions):
            self.calls.message[_REST + axis] = self.feedback.context(step, axis, run)


class CustomArms(_Custom, Arms):
    """A user's arms as they are now."""

    def __init__(self, arms: object) -> None:
        set_up = SetUp(arms, _ARMS_HOOKS)
        own, means = peek(set_up, lambda own: (own, getattr(own, "means", ())))
        if np.ndim(means) != 1 or len(means) == 0:
            raise ModelError(f"arms need an attribute `means` with each arm's expected reward, which {arms!r} lacks")
        self.n_arms = len(means)
        context = getattr(own, "context", ())
        self.dimensions = len(context) if np.ndim(context) == 1 else 0
        low, high = getattr(own, "bounds", self.bounds)
        self.bounds = (float(low), float(high))
        sd = getattr(own, "sd", None)
        self.sd = float(sd) if isinstance(sd, int | float | np.number) else None
        drivers = _arms_drivers(_report_with_context if self.dimensions else _report, **set_up.callers)
        self.adapter = Adapter(set_up, drivers, _REST + self.n_arms + self.dimensions)

    def build(self, allocate: Allocator) -> ArmsState:
        return _ArmsState(allocate(self.n_arms, 0.0), allocate(self.dimensions, 0.0), self.calls, *self.bounds)


def _report(arms: Any, message: Floats) -> None:
    """The count is sent too, so that the kernel can tell if it has changed."""
    means = arms.means
    message[_NUMBER] = len(means)
    for arm in range(min(len(means), len(message) - _REST)):
        message[_REST + arm] = means[arm]


def _report_with_context(arms: Any, message: Floats) -> None:
    _report(arms, message)
    first = _REST + int(message[_NUMBER])
    context = arms.context
    for axis in range(len(message) - first):
        message[first + axis] = context[axis]


def _arms_drivers(report: Any, pull: Any, reset: Any, advance: Any) -> list[Driver]:
    """Rewards have a generator of their own, so that all agents meet the same means."""

    def drive_reset(arms: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        reset(arms, rng)
        report(arms, message)

    def drive_pull(arms: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        message[_REWARD] = 1.0 * pull(arms, int(message[_NUMBER]), rng)

    def drive_advance(arms: Any, rng: Any, message: Floats, wholes: Ints) -> None:
        advance(arms, int(message[_NUMBER]), rng)
        report(arms, message)  # even with no `advance`, since `pull` may have changed the means

    return [(drive_reset, 0), (drive_pull, 1), (drive_advance, 0)]


@compiled
class _ArmsState(NamedTuple):
    means: Floats
    contexts: Floats
    calls: Calls
    low: float
    high: float

    def draw(self, run: int, rng: Stream) -> None:
        self.calls.begin(run, rng)
        self.calls.call(_RESET, run)
        self.receive(run)

    def pull(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        for run in range(runs.first, runs.last):
            self.calls.message[_NUMBER] = signed(pulls.arms[run])
            self.calls.call(_PULL, run)
            reward = self.calls.message[_REWARD]
            if rarely(not (self.low <= reward <= self.high and math.isfinite(reward))):
                raise ModelError("pull returned a reward that is NaN, infinite or outside the arms' bounds")
            pulls.rewards[run] = reward

    def advance(self, step: int, runs: Runs) -> bool:
        for run in range(runs.first, runs.last):
            self.calls.message[_NUMBER] = step
            self.calls.call(_ADVANCE, run)
            self.receive(run)
        return True

    def receive(self, run: int) -> None:
        message = self.calls.message
        n_arms = len(self.means)
        is_sound = message[_NUMBER] == n_arms
        for place in range(_REST, len(message)):
            is_sound &= math.isfinite(message[place])
        if rarely(not is_sound):
            raise ModelError("the arms' means and context must be finite, and their number must not change")
        for arm in range(n_arms):
            self.means[arm, run] = message[_REST + arm]
        for axis in range(len(self.contexts)):
            self.contexts[axis, run] = message[_REST + n_arms + axis]
