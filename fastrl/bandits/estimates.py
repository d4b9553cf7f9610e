"""Action-value estimates (Sutton and Barto, sections 2.4 and 2.5).

    N(a) ← N(a) + 1
    Q(a) ← Q(a) + step size × (R - Q(a))

A step size of 1 / N(a) gives the sample average.
"""

from __future__ import annotations

from typing import NamedTuple

from fastrl.bandits.protocol import BY_TIME_OR_VISITS, Allocator, Arms
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats
from fastrl.experiments.schedules import Rate, Schedule, as_step_size

NO_COUNT = 1.0  # for `Rate.at`, in place of a count that a bandit's schedule cannot go by


@compiled
class Estimates(NamedTuple):
    values: Floats  # Q, by arm and run
    counts: Floats  # N
    step_size: Rate

    def learn(self, run: int, step: int, arm: int, reward: float) -> float:
        """Returns the new estimate."""
        count = self.counts[arm, run] + 1
        value = self.values[arm, run]
        step_size = self.step_size.at(step, count, NO_COUNT)
        # At step size 1, the rounding of a huge first estimate must not swallow the reward.
        value = reward if step_size == 1 else value + step_size * (reward - value)
        self.counts[arm, run] = count
        self.values[arm, run] = value
        return value


def new_estimates(
    arms: Arms, allocate: Allocator, step_size: Schedule | None = None, initial: float = 0.0
) -> Estimates:
    return Estimates(
        values=allocate(arms.n_arms, float(initial)),
        counts=allocate(arms.n_arms, 0.0),
        step_size=as_step_size(step_size, BY_TIME_OR_VISITS),
    )
