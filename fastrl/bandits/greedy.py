"""Greedy and ε-greedy agents."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import BY_TIME, BY_TIME_OR_VISITS, Agent, Arms, Table
from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled
from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned
from fastrl.experiments.random import Stream, random_argmax
from fastrl.experiments.schedules import Rate, Schedule, as_rate, as_step_size

_HIDDEN = np.array([0.0, -math.inf])  # looked up, because a branch on exploring cannot be predicted


@compiled
class _EpsilonGreedy(NamedTuple):
    """Only the pulled arm's estimate moves, so the leader is looked for again only when that could unseat it."""

    estimates: Estimates
    epsilon: Rate
    leader: Ints
    rival: Floats  # at least every other estimate

    def reset(self, run: int, rng: Stream) -> None:
        _find_leader(self, run, rng)

    def plan(self, step: int, first: int, last: int) -> float:
        return self.epsilon.at(step, 1.0, 1.0)

    def choose(self, run: int, epsilon: float, bits: int, rng: Stream) -> int:
        leader, count = self.leader[run], np.uint32(len(self.estimates.values))
        anywhere = signed((unsigned(np.uint32(bits)) * unsigned(count)) >> unsigned(32))  # integers vectorise
        return anywhere if signed(bits >> unsigned(32)) < signed(epsilon * 2.0**32) else leader

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        value, leader = self.estimates.learn(run, step, arm, reward), unsigned(self.leader[run])
        self.rival[run] = rival = max(self.rival[run], value + _HIDDEN[np.uint8(arm == leader)])
        if rarely(self.estimates.values[leader, run] <= rival):
            _find_leader(self, run, rng)

    def estimate(self, run: int, arm: int) -> float:
        return self.estimates.values[arm, run]


@cold
def _find_leader(agent: _EpsilonGreedy, run: int, rng: Stream) -> None:
    values, best, second, leader = agent.estimates.values, -math.inf, -math.inf, 0
    for arm in range(len(values)):
        value = values[arm, run]
        best, second, leader = max(best, value), max(second, min(value, best)), arm if value > best else leader
    agent.leader[run], agent.rival[run] = random_argmax(values[:, run], rng) if second == best else leader, second


@dataclass(frozen=True)
class EpsilonGreedy(Agent):
    """Pull any arm with probability `epsilon`, and otherwise one with the highest estimate.

    Args:
        epsilon: A number or a schedule.
        step_size: None for sample averages, a number, or a schedule by time or by visits.
        initial: The first estimates. High ones make an optimistic start.
    """

    epsilon: Schedule = 0.1
    step_size: Schedule | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        as_rate(self.epsilon, "epsilon", clocks=BY_TIME)
        as_step_size(self.step_size, BY_TIME_OR_VISITS)
        real_number(self.initial, "initial")

    def build(self, arms: Arms, table: Table) -> _EpsilonGreedy:
        estimates = new_estimates(arms, table, self.step_size, self.initial)
        return _EpsilonGreedy(estimates, as_rate(self.epsilon, "epsilon"), table(None, 0), table(None, 0.0))


@dataclass(frozen=True)
class Greedy(Agent):
    """`EpsilonGreedy` that never explores."""

    step_size: Schedule | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        EpsilonGreedy(0.0, self.step_size, self.initial)

    def build(self, arms: Arms, table: Table) -> _EpsilonGreedy:
        return EpsilonGreedy(0.0, self.step_size, self.initial).build(arms, table)
