"""Users' own agents and arms, written as plain classes. Each run works on its own copy of the attributes."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.bandits.protocol import Agent, Arms, Table
from fastrl.core.arrays import Floats, signed
from fastrl.core.errors import ModelError
from fastrl.core.foreign import Record, check_methods, compile_instance
from fastrl.core.jit import compiled, inline
from fastrl.core.random import Stream, new_generators

_RNG = Stream(new_generators(1), 0)


@inline
def _nothing(*arguments: Any) -> float:
    return math.nan


class CustomAgent(Agent):
    def __init__(self, instance: Any) -> None:
        self.instance = instance

    @property
    def name(self) -> str:
        return type(self.instance).__name__

    def _record(self, arms: Arms) -> Record:
        instance = copy.deepcopy(self.instance)
        if hasattr(instance, "start") and not isinstance(instance, type):
            instance.start(arms.n_arms)
        record = compile_instance(instance, {"choose": "self, step, rng", "update": "self, arm, reward"}, ("start",))
        check_methods(record, self.name, {"choose": (1, _RNG), "update": (0, 0.0), "estimate": (0,)})
        return record

    def build(self, arms: Arms, table: Table) -> Any:
        value, methods = self._record(arms)
        adapter = _agent_type(methods["choose"], methods["update"], methods.get("estimate", _nothing))
        return adapter(table(None, value[0]), arms.n_arms)


@functools.cache
def _agent_type(choose: Any, update: Any, estimate: Any) -> Any:
    class Adapter(NamedTuple):
        records: Any
        n_arms: int

        def reset(self, run: int, rng: Stream) -> None:
            pass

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


class CustomArms(Arms):
    def __init__(self, instance: Any) -> None:
        self.instance = instance
        means = self._record().value["means"][0] if hasattr(instance, "means") else np.empty(0)
        if means.ndim != 1 or len(means) == 0:
            raise ModelError(
                f"arms need an attribute `means` with each arm's expected reward, which {instance!r} lacks"
            )
        low, high = getattr(instance, "bounds", self.bounds)
        self.n_arms, self.bounds, self.sd = len(means), (float(low), float(high)), float(getattr(instance, "sd", 1.0))

    def _record(self) -> Record:
        record = compile_instance(self.instance, {"pull": "self, arm, rng"})
        check_methods(record, type(self.instance).__name__, {"pull": (0, _RNG), "reset": (_RNG,), "advance": (1, _RNG)})
        return record

    def build(self, table: Table) -> Any:
        value, methods = self._record()
        adapter = _arms_type(methods["pull"], methods.get("reset", _nothing), methods.get("advance", _nothing))
        return adapter(table(self.n_arms, 0.0), table(None, value[0]), *self.bounds)


@functools.cache
def _arms_type(pull: Any, reset: Any, advance: Any) -> Any:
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
            for arm in range(len(self.means)):
                self.means[arm, run] = self.records[run].means[arm]
                if not math.isfinite(self.means[arm, run]):
                    raise ModelError("the arms' means must be finite, but one is NaN or infinite")

        def pull(self, run: int, arm: int, bits: int, rng: Stream) -> float:
            reward = float(pull(self.records[run], signed(arm), rng))
            if not (self.low <= reward <= self.high and math.isfinite(reward)):
                raise ModelError("pull returned a reward that is NaN, infinite or outside the arms' bounds")
            return reward

    return compiled(Adapter, unique=True)
