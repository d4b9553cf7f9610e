"""Greedy and ε-greedy agents (Sutton and Barto, sections 2.2 to 2.6)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl.bandits.estimates import NO_COUNT, Estimates, new_estimates
from fastrl.bandits.protocol import BY_TIME, BY_TIME_OR_VISITS, PER_RUN, Agent, Allocator, Arms, Feedback, Pulls
from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled
from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned
from fastrl.experiments.choosing import random_argmax
from fastrl.experiments.random import Runs, Stream
from fastrl.experiments.schedules import Rate, Schedule, as_rate, as_step_size


@dataclass(frozen=True)
class EpsilonGreedy(Agent):
    """Pull any arm with probability ε, and otherwise one with the highest estimate Q.

        Q(A) ← Q(A) + step size × (R - Q(A))

    Args:
        epsilon: A number, or a schedule by time.
        step_size: None for sample averages, a number, or a schedule by time or by visits.
        initial: The first estimates. High ones make an optimistic start.

    With two arms, it comes to pull the better one with probability 1 - ε/2:

    >>> from fastrl import bandits
    >>> result = bandits.simulate(bandits.Gaussian(means=[0, 5]), bandits.EpsilonGreedy(0.2))
    >>> print(result.optimal_fraction[-100:].mean().round(2))
    0.9
    """

    epsilon: Schedule = 0.1
    step_size: Schedule | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        as_rate(self.epsilon, "epsilon", clocks=BY_TIME)
        as_step_size(self.step_size, BY_TIME_OR_VISITS)
        real_number(self.initial, "initial")

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _EpsilonGreedyState:
        return _EpsilonGreedyState(
            estimates=new_estimates(arms, allocate, self.step_size, self.initial),
            epsilon=as_rate(self.epsilon, "epsilon"),
            leader=allocate(PER_RUN, np.uint64(0)),
            best=allocate(PER_RUN, 0.0),
            runner_up=allocate(PER_RUN, 0.0),
        )


@dataclass(frozen=True)
class Greedy(Agent):
    """Always pull an arm with the highest estimate: `EpsilonGreedy` with ε = 0.

    Args:
        step_size: None for sample averages, a number, or a schedule by time or by visits.
        initial: The first estimates. High ones make it try every arm.

    >>> from fastrl import bandits
    >>> arms = bandits.Gaussian(means=[1, 2, 3], sd=0)
    >>> bandits.simulate(arms, bandits.Greedy(initial=5), runs=1, steps=10).pulls
    array([[1, 1, 8]])
    """

    step_size: Schedule | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        self._as_epsilon_greedy()

    def _as_epsilon_greedy(self) -> EpsilonGreedy:
        return EpsilonGreedy(0.0, self.step_size, self.initial)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _EpsilonGreedyState:
        return self._as_epsilon_greedy().build(arms, allocate, feedback)


@compiled
class _EpsilonGreedyState(NamedTuple):
    """Only the pulled arm's estimate moves, so the arms are scanned only when the leader may have changed."""

    estimates: Estimates
    epsilon: Rate
    leader: Ints  # an arm with the highest estimate, unless `best` has fallen to `runner_up`
    best: Floats  # its estimate
    runner_up: Floats  # at least the estimate of every other arm

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        """The high 32 bits decide whether to explore, and the low 32 where. Whole numbers vectorise."""
        for run in range(runs.first, runs.last):
            if rarely(self.best[run] <= self.runner_up[run]):
                _find_leader(self, run, runs.rng(run))
        runs.draw_bits()
        threshold = signed(self.epsilon.at(step, NO_COUNT, NO_COUNT) * 2.0**32)
        n_arms = unsigned(np.uint32(len(self.estimates.values)))
        for run in range(runs.first, runs.last):
            bits = runs.bits[run]
            leader = self.leader[run]
            random_arm = (unsigned(np.uint32(bits)) * n_arms) >> unsigned(32)
            arms[run] = random_arm if signed(bits >> unsigned(32)) < threshold else leader

    def update(self, pulls: Pulls, runs: Runs) -> None:
        self.estimates.learn(pulls, runs)
        for run in range(runs.first, runs.last):
            value = self.estimates.latest_values[run]
            best = self.best[run]
            is_leader = pulls.arms[run] == self.leader[run]
            # Adding 0.0 keeps LLVM from turning these into masked stores, which are slow.
            runner_up = max(self.runner_up[run], -math.inf if is_leader else value) + 0.0
            self.best[run] = (value if is_leader else best) + 0.0
            self.runner_up[run] = runner_up

    def estimate(self, run: int, arm: int) -> float:
        return self.estimates.values[arm, run]


@cold
def _find_leader(agent: _EpsilonGreedyState, run: int, rng: Stream) -> None:
    values = agent.estimates.values
    best = -math.inf
    second = -math.inf
    leader = 0
    for arm in range(len(values)):
        value = values[arm, run]
        leader = arm if value > best else leader
        second = max(second, min(value, best))
        best = max(best, value)
    if second == best:
        leader = random_argmax(values[:, run], rng)
    agent.leader[run] = leader
    agent.best[run] = best
    agent.runner_up[run] = second
