"""Users' own agents and arms, written as plain classes. Each run works on its own copy of the attributes."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.bandits.protocol import Agent, Arms, Table
from fastrl.bandits.starting import started_agent
from fastrl.compilation.jit import compiled, inline, kernel
from fastrl.compilation.user_code import explained
from fastrl.compilation.user_code.hooks import find_hooks
from fastrl.compilation.user_code.instances import Instance, freeze_instance
from fastrl.core.arrays import Floats, signed
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream
from fastrl.experiments.rehearsal import CALLS, new_stream, rehearsing


@inline
def _nothing(*arguments: Any) -> float:
    return math.nan


def _compile(instance: Instance, calls: dict[str, tuple[Any, ...]]) -> None:
    for method, arguments in calls.items():
        if instance.has(method):
            instance.result_type(method, *arguments)


def _methods(instance: Instance, *names: str) -> list[Any]:
    return [instance.compiled().methods[name] if instance.has(name) else _nothing for name in names]


class CustomAgent(Agent):
    """A user's agent as it is now, started for these arms."""

    def __init__(self, agent: Any, arms: Arms) -> None:
        self.instance = started_agent(agent, arms.n_arms)
        rng = new_stream()
        _compile(self.instance, {"reset": (rng,), "choose": (1, rng), "update": (0, 0.0), "estimate": (0,)})
        self._rehearse(arms)

    @property
    def name(self) -> str:
        return self.instance.name

    def _rehearse(self, arms: Arms) -> None:
        reward_of = arms.sampler() if isinstance(arms, CustomArms) else _sampler(arms)
        with rehearsing(self.instance) as agent:
            if self.instance.has("reset"):
                agent.call("reset", agent.rng)
            for step in range(1, CALLS + 1):
                arm = agent.call("choose", step, agent.rng)
                if arm not in range(arms.n_arms) or not math.isfinite(reward := reward_of(int(arm))):
                    return  # the experiment reports it
                agent.call("update", int(arm), np.float64(reward))
                if self.instance.has("estimate"):
                    agent.call("estimate", int(arm))

    def build(self, arms: Arms, table: Table) -> Any:
        adapter = _agent_type(*_methods(self.instance, "reset", "choose", "update", "estimate"))
        return adapter(table(None, self.instance.new_record()[0]), arms.n_arms)


def _sampler(arms: Arms) -> Callable[[int], float]:
    """Rewards by arm, from one run of built-in arms."""
    built = arms.build(lambda rows, fill: np.full((rows, 1) if rows else 1, fill))
    steady = getattr(built, "base", built)
    rng = new_stream()
    _draw_means(steady, rng)
    return lambda arm: _pull(steady, arm, rng)


@kernel
def _draw_means(arms: Any, rng: Stream) -> None:
    arms.draw(0, rng)


@kernel
def _pull(arms: Any, arm: int, rng: Stream) -> float:
    return arms.pull(0, arm, rng.bits(), rng)


@functools.cache
def _agent_type(reset: Any, choose: Any, update: Any, estimate: Any) -> Any:
    class Adapter(NamedTuple):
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

    return compiled(Adapter, unique=True)


def _write_means(self: Any, out: Floats) -> None:
    """Compiled as a method of users' arms, whose `means` may be a property."""
    means = self.means
    for arm in range(len(out)):
        out[arm] = means[arm]


class CustomArms(Arms):
    """A user's arms as they are now."""

    def __init__(self, arms: Any) -> None:
        hooks = find_hooks(arms, {"pull": "self, arm, rng"}, {"reset": "self, rng", "advance": "self, step, rng"})
        means = getattr(copy.copy(arms), "means", ())  # reading a cached property would fix it
        if np.ndim(means) != 1 or len(means) == 0:
            raise ModelError(f"arms need an attribute `means` with each arm's expected reward, which {arms!r} lacks")
        self.n_arms = len(means)
        low, high = getattr(arms, "bounds", self.bounds)
        self.bounds = float(low), float(high)
        sd = getattr(arms, "sd", None)
        self.sd = float(sd) if isinstance(sd, int | float | np.number) else None
        self.instance = freeze_instance(arms, {**hooks, "_write_means": _write_means})
        rng = new_stream()
        _compile(self.instance, {"pull": (0, rng), "reset": (rng,), "advance": (1, rng)})
        self.instance.result_type("_write_means", np.zeros((2, 2))[:, 0])
        self._rehearse()

    def _rehearse(self) -> None:
        with rehearsing(self.instance) as arms:
            if self.instance.has("reset"):
                arms.call("reset", arms.rng)
            for step in range(1, CALLS + 1):
                arms.call("pull", -step % self.n_arms, arms.rng)
                if self.instance.has("advance"):
                    arms.call("advance", step, arms.rng)

    def sampler(self) -> Callable[[int], float]:
        """Rewards by arm, from one run."""
        methods = self.instance.compiled().methods
        record = self.instance.new_record()
        rng = new_stream()
        if self.instance.has("reset"):
            with explained(self.instance.name):
                methods["reset"](record[0], rng)

        def reward_of(arm: int) -> float:
            with explained(self.instance.name):
                return float(methods["pull"](record[0], arm, rng))

        return reward_of

    def build(self, table: Table) -> Any:
        adapter = _arms_type(*_methods(self.instance, "pull", "reset", "advance", "_write_means"))
        return adapter(table(self.n_arms, 0.0), table(None, self.instance.new_record()[0]), *self.bounds)


@functools.cache
def _arms_type(pull: Any, reset: Any, advance: Any, write_means: Any) -> Any:
    class Adapter(NamedTuple):
        means: Floats
        records: Any
        low: float
        high: float

        def draw(self, run: int, rng: Stream) -> None:
            reset(self.records[run], rng)
            self.publish(run)

        def advance(self, run: int, step: int, rng: Stream) -> bool:
            advance(self.records[run], step, rng)
            self.publish(run)
            return True

        def publish(self, run: int) -> None:
            write_means(self.records[run], self.means[:, run])
            for arm in range(len(self.means)):
                if not math.isfinite(self.means[arm, run]):
                    raise ModelError("the arms' means must be finite, but one is NaN or infinite")

        def pull(self, run: int, arm: int, bits: int, rng: Stream) -> float:
            reward = pull(self.records[run], signed(arm), rng) * 1.0  # which may be a boolean
            if not (self.low <= reward <= self.high and math.isfinite(reward)):
                raise ModelError("pull returned a reward that is NaN, infinite or outside the arms' bounds")
            return reward

    return compiled(Adapter, unique=True)
