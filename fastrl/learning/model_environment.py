"""A model as a `protocols.CompiledEnvironment`."""

from __future__ import annotations

from typing import NamedTuple

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Bools, Floats, Ints, unsigned
from fastrl.experiments.random import Stream
from fastrl.models.model import Sampler


@compiled
class ModelEnvironment(NamedTuple):
    sampler: Sampler
    starts: Ints  # the states in which an episode can begin
    cumulative: Floats  # their probabilities, added up in order
    ending: Bools  # by state
    point: Floats  # only simulators have one

    def rewind(self, rng: Stream) -> None:
        """Before each run."""

    def is_truncated(self) -> bool:
        return False

    def reset(self, rng: Stream) -> int:
        """Bisect for the first start whose cumulative probability is above a uniform number."""
        uniform = rng.random()
        low = 0
        high = len(self.starts) - 1
        while low < high:
            middle = (low + high) // 2
            if self.cumulative[middle] <= uniform:
                low = middle + 1
            else:
                high = middle
        return unsigned(self.starts[low])

    def step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        next_state, reward = self.sampler.sample(state, action, rng)
        return next_state, reward, self.ending[next_state]
