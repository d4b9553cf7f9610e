"""Drawing the transitions of a function model, by calling its step function."""

from __future__ import annotations

from typing import NamedTuple

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import signed, unsigned
from fastrl.experiments.random import Stream
from fastrl.models.function.dynamics import Dynamics


@compiled
class EventSampler(NamedTuple):
    dynamics: Dynamics

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        """One pass adds up the probabilities, which need not sum to 1, and a second draws."""
        dynamics = self.dynamics
        coordinates = dynamics.coordinates(state)
        mass = 0.0
        for event in range(len(dynamics.events)):
            _, probability, _, _ = dynamics.outcome(coordinates, action, event)
            mass += probability

        remaining = mass * rng.random()
        drawn_state = signed(state)
        drawn_reward = 0.0
        for event in range(len(dynamics.events)):
            next_state, probability, reward, on_grid = dynamics.outcome(coordinates, action, event)
            if probability > 0 and on_grid:
                drawn_state = next_state
                drawn_reward = reward
                remaining -= probability
                if remaining < 0:
                    break
        return unsigned(drawn_state), drawn_reward
