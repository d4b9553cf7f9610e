"""Problems that are no finite model, written as any user's simulator would be."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.core.arrays import whole_number
from fastrl.core.memory import require_memory


class MaximizationBias:
    """Example 6.7. In state 0, action 1 ends, and action 0 leads to state 1, whose actions end with N(-0.1, 1)."""

    n_states = 2

    def __init__(self, actions: int = 10) -> None:
        self.n_actions = whole_number(actions, "actions", 2)
        require_memory(12 * self.n_actions, f"a task of {self.n_actions:,} actions")
        self.available = np.array([np.arange(self.n_actions) < 2, np.ones(self.n_actions, np.bool_)])

    def reset(self, rng: Any) -> int:
        return 0

    def step(self, state: int, action: int, rng: Any) -> tuple[int, float, bool]:
        if state == 0:
            return 1, 0.0, action == 1
        return 1, rng.normal() - 0.1, True


class MountainCar:
    """Example 10.1. A state is (position, velocity). The actions are reverse, coast and forward, at -1 a step."""

    n_actions = 3
    low, high = (-1.2, -0.07), (0.5, 0.07)

    def reset(self, rng: Any) -> tuple[float, float]:
        return -0.6 + 0.2 * rng.random(), 0.0

    def step(self, state: tuple[float, float], action: int, rng: Any) -> tuple[tuple[float, float], float, bool]:
        position, velocity = state
        velocity = min(max(velocity + 0.001 * (action - 1) - 0.0025 * math.cos(3 * position), -0.07), 0.07)
        position += velocity
        return (position, velocity) if position > -1.2 else (-1.2, 0.0), -1.0, position >= 0.5
