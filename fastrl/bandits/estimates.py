"""Action-value estimates: Q ← Q + step size × (reward - Q)."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastrl.bandits.protocol import BY_TIME_OR_VISITS, Arms, Table
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats
from fastrl.experiments.schedules import Rate, as_step_size


@compiled
class Estimates(NamedTuple):
    values: Floats
    counts: Floats
    step_size: Rate

    def learn(self, run: int, step: int, arm: int, reward: float) -> float:
        """Returns the new estimate."""
        count, value = self.counts[arm, run] + 1, self.values[arm, run]
        size = self.step_size.at(step, count, 1.0)
        value = reward if size == 1 else value + size * (reward - value)  # a huge start must not swallow the reward
        self.counts[arm, run], self.values[arm, run] = count, value
        return value


def new_estimates(arms: Arms, table: Table, step_size: Any = None, initial: float = 0.0) -> Estimates:
    return Estimates(
        table(arms.n_arms, float(initial)), table(arms.n_arms, 0.0), as_step_size(step_size, BY_TIME_OR_VISITS)
    )
