"""Arms whose means are linear in a context that is drawn for each step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrl.bandits.arms import NormalRewards
from fastrl.bandits.protocol import Allocator, Arms, Pulls
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, as_floats, real_number, unsigned, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.experiments.random import Runs, Stream

_DEFAULT_ARMS = 10
_DEFAULT_DIMENSIONS = 4


class Contextual(Arms):
    """Each step has a context x ~ N(0, I), which the agent sees, and arm a pays R ~ N(weights[a] · x, sd²).

    Regret is against the best arm for each step's context.

    Args:
        arms, dimensions: How many arms there are (by default 10), and how long a context is (by default 4).
        weights: By arm and dimension, the same in every run. Without them, each run draws its own from N(0, I).
        sd: The deviation of a reward.

    >>> from fastrl import bandits
    >>> arms = bandits.Contextual(weights=[[1], [-1]], sd=0)
    >>> print(bandits.simulate(arms, bandits.LinUCB(0.1), runs=100, steps=100).optimal_fraction[-1])
    1.0
    """

    def __init__(
        self,
        arms: int | None = None,
        dimensions: int | None = None,
        *,
        weights: ArrayLike | None = None,
        sd: float = 1.0,
    ) -> None:
        self.sd = real_number(sd, "sd", 0)
        self._spread = 1.0 if weights is None else 0.0
        if weights is None:
            n_arms = whole_number(_DEFAULT_ARMS if arms is None else arms, "the number of arms")
            length = whole_number(_DEFAULT_DIMENSIONS if dimensions is None else dimensions, "dimensions")
            require_memory(16 * n_arms * length, f"a bandit of {n_arms:,} arms in {length:,} dimensions")
            weights = np.zeros((n_arms, length))
        self._centres = as_floats(weights, "weights").copy()
        if self._centres.ndim != 2 or self._centres.size == 0 or not np.isfinite(self._centres).all():
            raise ModelError("weights must be a table of finite numbers, with a row for each arm")
        self.n_arms, self.dimensions = self._centres.shape
        if arms not in (None, self.n_arms) or dimensions not in (None, self.dimensions):
            raise ModelError(f"the weights are for {self.n_arms} arms in {self.dimensions} dimensions")

    def build(self, allocate: Allocator) -> _ContextualState:
        return _ContextualState(
            means=allocate(self.n_arms, 0.0),
            contexts=allocate(self.dimensions, 0.0),
            weights=allocate(self._centres.size, 0.0),
            centres=self._centres.ravel(),
            spread=self._spread,
            law=NormalRewards(real_number(self.sd, "sd", 0)),
        )


@compiled
class _ContextualState(NamedTuple):
    means: Floats
    contexts: Floats
    weights: Floats  # in row arm × dimensions + axis
    centres: Floats
    spread: float  # 0 where the weights are given
    law: NormalRewards

    def draw(self, run: int, rng: Stream) -> None:
        for row in range(len(self.centres)):
            self.weights[row, run] = self.centres[row] + self.spread * rng.normal()
        for axis in range(len(self.contexts)):
            self.contexts[axis, run] = rng.normal()
        self.find_means(run, run + unsigned(1))

    def pull(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        self.law.pay(pulls, means, runs)

    def advance(self, step: int, runs: Runs) -> bool:
        for axis in range(len(self.contexts)):
            runs.normals(self.contexts[axis])
        self.find_means(runs.first, runs.last)
        return True

    def find_means(self, first: int, last: int) -> None:
        dimensions = len(self.contexts)
        for arm in range(len(self.means)):
            means = self.means[arm]
            for run in range(first, last):
                means[run] = self.weights[arm * dimensions, run] * self.contexts[0, run]
            for axis in range(1, dimensions):
                weights = self.weights[arm * dimensions + axis]
                for run in range(first, last):
                    means[run] += weights[run] * self.contexts[axis, run]
