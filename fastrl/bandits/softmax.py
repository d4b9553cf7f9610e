"""Softmax (Boltzmann) exploration on action-value estimates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.estimates import NO_COUNT, Estimates, new_estimates
from fastrl.bandits.protocol import BY_TIME, BY_TIME_OR_VISITS, Agent, Allocator, Arms, Feedback, Pulls
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, real_number
from fastrl.experiments.choosing import pick, softmax
from fastrl.experiments.random import Runs, Stream
from fastrl.experiments.schedules import Rate, Schedule, as_rate, as_step_size


@dataclass(frozen=True)
class Softmax(Agent):
    """Pull arm a with probability proportional to exp(Q(a) / temperature).

    Args:
        temperature: A number, or a schedule by time. The lower it is, the greedier the agent.
        step_size, initial: As for `EpsilonGreedy`.

    >>> from fastrl import bandits
    >>> result = bandits.simulate(bandits.Gaussian(means=[0, 1], sd=0), bandits.Softmax(1.0))
    >>> print(result.optimal_fraction[-100:].mean().round(2))  # e / (1 + e)
    0.73
    """

    temperature: Schedule = 0.1
    step_size: Schedule | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        self._temperature()
        as_step_size(self.step_size, BY_TIME_OR_VISITS)
        real_number(self.initial, "initial")

    def _temperature(self) -> Rate:
        return as_rate(self.temperature, "temperature", math.inf, above=True, clocks=BY_TIME)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _SoftmaxState:
        return _SoftmaxState(
            estimates=new_estimates(arms, allocate, self.step_size, self.initial),
            temperature=self._temperature(),
            probabilities=allocate(arms.n_arms, 0.0),
        )


@compiled
class _SoftmaxState(NamedTuple):
    estimates: Estimates
    temperature: Rate
    probabilities: Floats

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        inverse_temperature = 1 / self.temperature.at(step, NO_COUNT, NO_COUNT)
        for run in range(runs.first, runs.last):
            probabilities = self.probabilities[:, run]
            softmax(self.estimates.values[:, run], inverse_temperature, probabilities)
            arms[run] = pick(probabilities, runs.rng(run).random())

    def update(self, pulls: Pulls, runs: Runs) -> None:
        self.estimates.learn(pulls, runs)

    def estimate(self, run: int, arm: int) -> float:
        return self.estimates.values[arm, run]
