"""Agents that draw an arm from a softmax."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import BY_TIME, BY_TIME_OR_VISITS, Agent, Arms, Table, require_unit_rewards
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number
from fastrl.experiments.random import Stream, pick, softmax, unit
from fastrl.experiments.schedules import Rate, Schedule, as_rate, as_step_size


@compiled
class _Softmax(NamedTuple):
    estimates: Estimates
    temperature: Rate
    chances: Floats

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def plan(self, step: int, first: int, last: int) -> float:
        return 1 / self.temperature.at(step, 1.0, 1.0)

    def choose(self, run: int, coldness: float, bits: int, rng: Stream) -> int:
        softmax(self.estimates.values[:, run], coldness, self.chances[:, run])
        return pick(self.chances[:, run], unit(bits))

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        self.estimates.learn(run, step, arm, reward)

    def estimate(self, run: int, arm: int) -> float:
        return self.estimates.values[arm, run]


@dataclass(frozen=True)
class Softmax(Agent):
    """Pull an arm with probability proportional to exp(Q / temperature). The rest is as for `EpsilonGreedy`."""

    temperature: Schedule = 0.1
    step_size: Schedule | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        as_rate(self.temperature, "temperature", math.inf, above=True, clocks=BY_TIME)
        as_step_size(self.step_size, BY_TIME_OR_VISITS)
        real_number(self.initial, "initial")

    def build(self, arms: Arms, table: Table) -> _Softmax:
        estimates = new_estimates(arms, table, self.step_size, self.initial)
        return _Softmax(estimates, as_rate(self.temperature, "temperature", math.inf), table(arms.n_arms, 0.0))


@compiled
class _Gradient(NamedTuple):
    preferences: Floats
    chances: Floats
    step_size: Rate
    has_baseline: bool
    baseline: Floats

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def plan(self, step: int, first: int, last: int) -> float:
        return 1.0

    def choose(self, run: int, coldness: float, bits: int, rng: Stream) -> int:
        softmax(self.preferences[:, run], coldness, self.chances[:, run])
        return pick(self.chances[:, run], unit(bits))

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        if self.has_baseline:
            self.baseline[run] += (reward - self.baseline[run]) / step
        push = self.step_size.at(step, 1.0, 1.0) * (reward - self.baseline[run])
        for other in range(len(self.chances)):
            self.preferences[other, run] -= push * self.chances[other, run]
        self.preferences[arm, run] += push

    def estimate(self, run: int, arm: int) -> float:
        return self.preferences[arm, run]


@dataclass(frozen=True)
class Gradient(Agent):
    """The gradient bandit. The baseline is the mean reward so far, the latest included, as in the book's figure.

    Its estimates are preferences, so its step size has the units of 1 / reward, and may exceed 1.
    """

    step_size: Schedule = 0.1
    baseline: bool = True

    def __post_init__(self) -> None:
        self._rate()

    def _rate(self) -> Rate:
        return as_rate(self.step_size, "step_size", math.inf, above=True, clocks=BY_TIME)

    def build(self, arms: Arms, table: Table) -> _Gradient:
        return _Gradient(
            table(arms.n_arms, 0.0), table(arms.n_arms, 0.0), self._rate(), bool(self.baseline), table(None, 0.0)
        )


@compiled
class _EXP3(NamedTuple):
    totals: Floats  # rewards, each divided by the chance of seeing it
    chances: Floats
    exploration: Rate

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def plan(self, step: int, first: int, last: int) -> float:
        return self.exploration.at(step, 1.0, 1.0)

    def choose(self, run: int, exploration: float, bits: int, rng: Stream) -> int:
        chances = self.chances[:, run]
        softmax(self.totals[:, run], exploration / len(chances), chances)
        for arm in range(len(chances)):
            chances[arm] += exploration * (1 / len(chances) - chances[arm])
        return pick(chances, unit(bits))

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        self.totals[arm, run] += reward / self.chances[arm, run]

    def estimate(self, run: int, arm: int) -> float:
        return self.totals[arm, run]


@dataclass(frozen=True)
class EXP3(Agent):
    """Exponential weights with uniform exploration `gamma`, for rewards in [0, 1]. It estimates each arm's total."""

    gamma: Schedule = 0.1

    def __post_init__(self) -> None:
        as_rate(self.gamma, "gamma", above=True, clocks=BY_TIME)

    def check(self, arms: Arms) -> None:
        require_unit_rewards(self, arms)

    def build(self, arms: Arms, table: Table) -> _EXP3:
        return _EXP3(table(arms.n_arms, 0.0), table(arms.n_arms, 0.0), as_rate(self.gamma, "gamma"))
