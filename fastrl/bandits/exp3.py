"""EXP3, for rewards that an adversary may choose (Auer, Cesa-Bianchi, Freund and Schapire, 2002)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.estimates import NO_COUNT
from fastrl.bandits.protocol import BY_TIME, Agent, Allocator, Arms, Feedback, Pulls, reward_range
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints
from fastrl.experiments.choosing import pick, softmax
from fastrl.experiments.random import Runs, Stream
from fastrl.experiments.schedules import Rate, Schedule, as_rate


@dataclass(frozen=True)
class EXP3(Agent):
    """Exponential weights with uniform exploration, for bounded rewards. With K arms,

        p = (1 - γ) softmax(γ G / K) + γ / K
        G(A) ← G(A) + R / p(A)

    G(a) is an unbiased estimate of the total that arm a would have paid. `trace_run=` records it.
    Rewards outside [0, 1] are scaled to it, by the arms' bounds.

    Args:
        gamma: The share γ of uniform exploration: a number, or a schedule by time.

    >>> from fastrl import bandits
    >>> result = bandits.simulate(bandits.Beta(means=[0.2, 0.8]), bandits.EXP3(0.2), runs=500)
    >>> print(result.optimal_fraction[-100:].mean().round(2))  # 1 - γ + γ / K
    0.9
    """

    gamma: Schedule = 0.1

    def __post_init__(self) -> None:
        self._gamma()

    def _gamma(self) -> Rate:
        return as_rate(self.gamma, "gamma", above=True, clocks=BY_TIME)

    def check(self, arms: Arms) -> None:
        reward_range(self, arms)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _EXP3State:
        return _EXP3State(
            *reward_range(self, arms),
            totals=allocate(arms.n_arms, 0.0),
            probabilities=allocate(arms.n_arms, 0.0),
            chances=allocate(len(feedback.arms), 0.0),
            gamma=self._gamma(),
            feedback=feedback,
        )


@compiled
class _EXP3State(NamedTuple):
    least_reward: float
    reward_width: float
    totals: Floats  # G. The paper keeps the weights exp(γ G / K), which would overflow
    probabilities: Floats
    chances: Floats  # with which each arm in the ring of `feedback` was chosen
    gamma: Rate
    feedback: Feedback

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        gamma = self.gamma.at(step, NO_COUNT, NO_COUNT)
        n_arms = len(self.totals)
        for run in range(runs.first, runs.last):
            probabilities = self.probabilities[:, run]
            softmax(self.totals[:, run], gamma / n_arms, probabilities)
            for arm in range(n_arms):
                probabilities[arm] += gamma * (1 / n_arms - probabilities[arm])
            arms[run] = pick(probabilities, runs.rng(run).random())
            self.chances[self.feedback.row(step), run] = probabilities[arms[run]]

    def update(self, pulls: Pulls, runs: Runs) -> None:
        chances = self.chances[self.feedback.row(pulls.step)]
        for run in range(runs.first, runs.last):
            scaled = (pulls.rewards[run] - self.least_reward) / self.reward_width
            self.totals[pulls.arms[run], run] += scaled / chances[run]

    def estimate(self, run: int, arm: int) -> float:
        return self.totals[arm, run]
