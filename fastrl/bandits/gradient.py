"""The gradient bandit (Sutton and Barto, section 2.8)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.estimates import NO_COUNT
from fastrl.bandits.protocol import BY_TIME, PER_RUN, Agent, Allocator, Arms, Feedback, Pulls
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints
from fastrl.experiments.choosing import pick, softmax
from fastrl.experiments.random import Runs, Stream
from fastrl.experiments.schedules import Rate, Schedule, as_rate


@dataclass(frozen=True)
class Gradient(Agent):
    """Pull from π = softmax(H), and move the preferences H up the gradient of the expected reward.

        H(a) ← H(a) + step size × (R - baseline) × ([a = A] - π(a))    for every arm a

    Its estimates, for `trace_run=`, are the preferences.

    Args:
        step_size: A number, or a schedule by time. It has the units of 1 / reward, and may exceed 1.
        baseline: If true, the mean reward so far, the latest included, as in the book's Figure 2.5.
            Otherwise 0.

    >>> from fastrl import bandits
    >>> arms = bandits.Gaussian(10, centre=4)
    >>> study = bandits.sweep(arms, bandits.Gradient, {"baseline": [True, False]}, runs=500)
    >>> study.summary()["optimal_fraction"].round(1).tolist()
    [0.9, 0.5]
    """

    step_size: Schedule = 0.1
    baseline: bool = True

    def __post_init__(self) -> None:
        self._step_size()

    def _step_size(self) -> Rate:
        return as_rate(self.step_size, "step_size", math.inf, above=True, clocks=BY_TIME)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _GradientState:
        return _GradientState(
            preferences=allocate(arms.n_arms, 0.0),
            probabilities=allocate(len(feedback.arms) * arms.n_arms, 0.0),
            feedback=feedback,
            step_size=self._step_size(),
            has_baseline=bool(self.baseline),
            baseline=allocate(PER_RUN, 0.0),
        )


@compiled
class _GradientState(NamedTuple):
    preferences: Floats
    probabilities: Floats  # by arm, for each step in the ring of `feedback`
    feedback: Feedback
    step_size: Rate
    has_baseline: bool
    baseline: Floats

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def first_row(self, step: int) -> int:
        return self.feedback.row(step) * len(self.preferences)

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        first_row = self.first_row(step)
        for run in range(runs.first, runs.last):
            probabilities = self.probabilities[first_row : first_row + len(self.preferences), run]
            softmax(self.preferences[:, run], 1.0, probabilities)
            arms[run] = pick(probabilities, runs.rng(run).random())

    def update(self, pulls: Pulls, runs: Runs) -> None:
        first_row = self.first_row(pulls.step)
        step_size = self.step_size.at(pulls.step, NO_COUNT, NO_COUNT)
        for run in range(runs.first, runs.last):
            if self.has_baseline:
                self.baseline[run] += (pulls.rewards[run] - self.baseline[run]) / pulls.step
            change = step_size * (pulls.rewards[run] - self.baseline[run])
            for arm in range(len(self.preferences)):
                self.preferences[arm, run] -= change * self.probabilities[first_row + arm, run]
            self.preferences[pulls.arms[run], run] += change

    def estimate(self, run: int, arm: int) -> float:
        return self.preferences[arm, run]
