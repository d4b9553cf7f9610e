"""Users' own agents and arms, written as plain classes. Each run works on its own record of the attributes."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.bandits.protocol import PER_RUN, Agent, AgentState, Allocator, Arms, ArmsState, allocator
from fastrl.compilation.jit import kernel
from fastrl.compilation.user_code.rehearsal import CALLS
from fastrl.core.arrays import Floats, signed
from fastrl.core.errors import ModelError
from fastrl.experiments.adapter import Adapter, Methods, Role
from fastrl.experiments.python_stream import new_stream
from fastrl.experiments.random import Stream


def _write_means(self: Any, out: Floats) -> None:
    """Compiled as a method of users' arms, whose `means` may be a property."""
    means = self.means
    for arm in range(len(out)):
        out[arm] = means[arm]


_AGENT = Role(
    required={"choose": "self, step, rng", "update": "self, arm, reward"},
    optional={"reset": "self, rng", "estimate": "self, arm"},
    start="self, arms",
)
_ARMS = Role(
    required={"pull": "self, arm, rng"},
    optional={"reset": "self, rng", "advance": "self, step, rng"},
    added={"_write_means": _write_means},
)


class CustomAgent(Agent):
    """A user's agent as it is now, started for these arms."""

    def __init__(self, agent: object, arms: Arms) -> None:
        self.adapter = Adapter(agent, _AGENT, start_arguments=(arms.n_arms,))
        rng = new_stream()
        self.adapter.compile("reset", rng)
        self.adapter.compile("choose", 1, rng)
        self.adapter.compile("update", 0, 0.0)
        self.adapter.compile("estimate", 0)
        self._rehearse(arms)

    @property
    def name(self) -> str:
        return self.adapter.name

    def build(self, arms: Arms, allocate: Allocator) -> AgentState:
        state_class = self.adapter.bind(_define_agent_state)
        return state_class(allocate(PER_RUN, self.adapter.new_record()), arms.n_arms)

    def _rehearse(self, arms: Arms) -> None:
        """A bad arm or reward ends the rehearsal, and is left for the experiment to report."""
        pull = arms.sampler() if isinstance(arms, CustomArms) else _built_in_sampler(arms)
        with self.adapter.rehearse() as agent:
            if self.adapter.has("reset"):
                agent.call("reset", agent.rng)
            for step in range(1, CALLS + 1):
                choice = agent.call("choose", step, agent.rng)
                if choice not in range(arms.n_arms):
                    return
                arm = int(choice)
                reward = np.float64(pull(arm))
                if not math.isfinite(reward):
                    return
                agent.call("update", arm, reward)
                if self.adapter.has("estimate"):
                    agent.call("estimate", arm)


def _define_agent_state(methods: Methods) -> type:
    reset = methods["reset"]
    choose = methods["choose"]
    update = methods["update"]
    estimate = methods["estimate"]

    class AgentAdapter(NamedTuple):
        records: Any
        n_arms: int

        def reset(self, run: int, rng: Stream) -> None:
            reset(self.records[run], rng)

        def plan(self, step: int, first: int, last: int) -> int:
            return step

        def choose(self, run: int, step: int, bits: int, rng: Stream) -> int:
            arm = choose(self.records[run], step, rng)
            if not 0 <= arm < self.n_arms or arm != signed(arm):
                raise ModelError("choose returned something that is not an arm; arms count from 0")
            return signed(arm)

        def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
            update(self.records[run], signed(arm), reward)

        def estimate(self, run: int, arm: int) -> float:
            return estimate(self.records[run], arm)

    return AgentAdapter


def _built_in_sampler(arms: Arms) -> Callable[[int], float]:
    """Rewards by arm, from one run whose means stay put."""
    state = arms.build(allocator(runs=1))
    steady = getattr(state, "base", state)
    rng = new_stream()
    _draw_means(steady, rng)
    return lambda arm: _pull(steady, arm, rng)


@kernel
def _draw_means(arms: ArmsState, rng: Stream) -> None:
    arms.draw(0, rng)


@kernel
def _pull(arms: ArmsState, arm: int, rng: Stream) -> float:
    return arms.pull(0, arm, rng.bits(), rng)


class CustomArms(Arms):
    """A user's arms as they are now."""

    def __init__(self, arms: object) -> None:
        self.adapter = Adapter(arms, _ARMS)
        means = getattr(copy.copy(arms), "means", ())  # on a copy, since reading a cached property would fix it
        if np.ndim(means) != 1 or len(means) == 0:
            raise ModelError(f"arms need an attribute `means` with each arm's expected reward, which {arms!r} lacks")
        self.n_arms = len(means)
        low, high = getattr(arms, "bounds", self.bounds)
        self.bounds = (float(low), float(high))
        sd = getattr(arms, "sd", None)
        self.sd = float(sd) if isinstance(sd, int | float | np.number) else None

        rng = new_stream()
        self.adapter.compile("pull", 0, rng)
        self.adapter.compile("reset", rng)
        self.adapter.compile("advance", 1, rng)
        column = np.zeros((2, 2))[:, 0]  # strided, as one run's means are
        self.adapter.compile("_write_means", column)
        self._rehearse()

    def build(self, allocate: Allocator) -> ArmsState:
        state_class = self.adapter.bind(_define_arms_state)
        return state_class(allocate(self.n_arms, 0.0), allocate(PER_RUN, self.adapter.new_record()), *self.bounds)

    def sampler(self) -> Callable[[int], float]:
        """Rewards by arm, from one run."""
        record = self.adapter.new_record()
        rng = new_stream()
        if self.adapter.has("reset"):
            self.adapter.call("reset", record, rng)
        return lambda arm: float(self.adapter.call("pull", record, arm, rng))

    def _rehearse(self) -> None:
        with self.adapter.rehearse() as arms:
            if self.adapter.has("reset"):
                arms.call("reset", arms.rng)
            for step in range(1, CALLS + 1):
                arms.call("pull", -step % self.n_arms, arms.rng)  # each arm in turn, from the last
                if self.adapter.has("advance"):
                    arms.call("advance", step, arms.rng)


def _define_arms_state(methods: Methods) -> type:
    pull = methods["pull"]
    reset = methods["reset"]
    advance = methods["advance"]
    write_means = methods["_write_means"]

    class ArmsAdapter(NamedTuple):
        means: Floats
        records: Any
        low: float
        high: float

        def draw(self, run: int, rng: Stream) -> None:
            reset(self.records[run], rng)
            self.copy_means(run)

        def pull(self, run: int, arm: int, bits: int, rng: Stream) -> float:
            reward = pull(self.records[run], signed(arm), rng) * 1.0  # it may be a boolean
            if not (self.low <= reward <= self.high and math.isfinite(reward)):
                raise ModelError("pull returned a reward that is NaN, infinite or outside the arms' bounds")
            return reward

        def advance(self, run: int, step: int, rng: Stream) -> bool:
            advance(self.records[run], step, rng)
            self.copy_means(run)
            return True  # even with no `advance`, since `pull` may have changed them

        def copy_means(self, run: int) -> None:
            write_means(self.records[run], self.means[:, run])
            for arm in range(len(self.means)):
                if not math.isfinite(self.means[arm, run]):
                    raise ModelError("the arms' means must be finite, but one is NaN or infinite")

    return ArmsAdapter
