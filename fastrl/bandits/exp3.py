"""EXP3, for rewards that an adversary may choose (Auer, Cesa-Bianchi, Freund and Schapire, 2002)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.estimates import NO_COUNT
from fastrl.bandits.protocol import BY_TIME, Agent, Allocator, Arms, require_unit_rewards
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats
from fastrl.experiments.choosing import pick, softmax
from fastrl.experiments.random import Stream, unit
from fastrl.experiments.schedules import Rate, Schedule, as_rate


@dataclass(frozen=True)
class EXP3(Agent):
    """Exponential weights with uniform exploration, for rewards in [0, 1]. With K arms,

        p = (1 - γ) softmax(γ G / K) + γ / K
        G(A) ← G(A) + R / p(A)

    G(a) is an unbiased estimate of the total that arm a would have paid. `trace_run=` records it.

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
        require_unit_rewards(self, arms)

    def build(self, arms: Arms, allocate: Allocator) -> _EXP3State:
        return _EXP3State(
            totals=allocate(arms.n_arms, 0.0), probabilities=allocate(arms.n_arms, 0.0), gamma=self._gamma()
        )


@compiled
class _EXP3State(NamedTuple):
    totals: Floats  # G. The paper keeps the weights exp(γ G / K), which would overflow
    probabilities: Floats  # with which the last arm was chosen
    gamma: Rate

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def plan(self, step: int, first: int, last: int) -> float:
        return self.gamma.at(step, NO_COUNT, NO_COUNT)

    def choose(self, run: int, gamma: float, bits: int, rng: Stream) -> int:
        probabilities = self.probabilities[:, run]
        n_arms = len(probabilities)
        softmax(self.totals[:, run], gamma / n_arms, probabilities)
        for arm in range(n_arms):
            probabilities[arm] += gamma * (1 / n_arms - probabilities[arm])
        return pick(probabilities, unit(bits))

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        self.totals[arm, run] += reward / self.probabilities[arm, run]

    def estimate(self, run: int, arm: int) -> float:
        return self.totals[arm, run]
