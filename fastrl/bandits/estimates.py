"""Action-value estimates (Sutton and Barto, sections 2.4 and 2.5).

    N(a) ← N(a) + 1
    Q(a) ← Q(a) + step size × (R - Q(a))

A step size of 1 / N(a) gives the sample average.
"""

from __future__ import annotations

from typing import NamedTuple

from fastrl.bandits.protocol import BY_TIME_OR_VISITS, PER_RUN, Allocator, Arms, Pulls
from fastrl.compilation.intrinsics import unfused
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats
from fastrl.experiments.random import Runs
from fastrl.experiments.schedules import SAMPLE_AVERAGE, Rate, Schedule, as_step_size

NO_COUNT = 1.0  # for `Rate.at`, in place of a count that a bandit's schedule cannot go by


@compiled
class Estimates(NamedTuple):
    values: Floats  # Q, by arm and run
    counts: Floats  # N
    step_size: Rate
    # Of the arm that each run last learned about.
    latest_values: Floats
    latest_counts: Floats

    def learn(self, pulls: Pulls, runs: Runs) -> None:
        """The arithmetic is set apart from the look-ups, so that it vectorises."""
        values = self.latest_values
        counts = self.latest_counts
        for run in range(runs.first, runs.last):
            cell = pulls.cells[run]
            count = self.counts.flat[cell] + 1
            self.counts.flat[cell] = count
            counts[run] = count
            values[run] = self.values.flat[cell]

        if self.step_size.kind == SAMPLE_AVERAGE:
            for run in range(runs.first, runs.last):
                values[run] = _moved(values[run], pulls.rewards[run], 1 / counts[run])
        else:
            for run in range(runs.first, runs.last):
                step_size = self.step_size.at(pulls.step, counts[run], NO_COUNT)
                values[run] = _moved(values[run], pulls.rewards[run], step_size)

        for run in range(runs.first, runs.last):
            self.values.flat[pulls.cells[run]] = values[run]


@inline
def _moved(value: float, reward: float, step_size: float) -> float:
    """At step size 1, the rounding of a huge first estimate must not swallow the reward."""
    return reward if step_size == 1 else value + unfused(step_size * (reward - value))


def new_estimates(
    arms: Arms, allocate: Allocator, step_size: Schedule | None = None, initial: float = 0.0
) -> Estimates:
    return Estimates(
        values=allocate(arms.n_arms, float(initial)),
        counts=allocate(arms.n_arms, 0.0),
        step_size=as_step_size(step_size, BY_TIME_OR_VISITS),
        latest_values=allocate(PER_RUN, 0.0),
        latest_counts=allocate(PER_RUN, 0.0),
    )
