"""Problems that are no finite model, written as any user's simulator would be.

`reset` returns the first state, and `step` returns (next state, reward, whether the episode ended).
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from fastrl.core.arrays import whole_number
from fastrl.core.memory import require_memory


class _Generator(Protocol):
    """What these use of `rng`. Learners pass their own, and NumPy's will do too."""

    def random(self) -> float: ...

    def normal(self) -> float: ...


class MaximizationBias:
    """The maximization bias example (Sutton and Barto, Example 6.7), as a simulator for learners.

    An episode starts in state 0, where both actions pay 0. Action 1 ("right") ends it. Action 0
    ("left") leads to state 1, where every action ends it with a reward from N(-0.1, 1). So "right"
    is better, but the largest of state 1's noisy estimates makes "left" look so.

    Args:
        actions: The number of actions in state 1.

    >>> MaximizationBias(actions=4).available.tolist()
    [[True, True, False, False], [True, True, True, True]]
    """

    n_states = 2

    def __init__(self, actions: int = 10) -> None:
        self.n_actions = whole_number(actions, "actions", 2)
        require_memory(12 * self.n_actions, f"a task of {self.n_actions:,} actions")
        self.available = np.ones((2, self.n_actions), np.bool_)
        self.available[0, 2:] = False

    def reset(self, rng: _Generator) -> int:
        return 0

    def step(self, state: int, action: int, rng: _Generator) -> tuple[int, float, bool]:
        if state == 0:
            return 1, 0.0, action == 1
        return 1, rng.normal() - 0.1, True


class MountainCar:
    """The mountain car (Sutton and Barto, Example 10.1), as a simulator for learners.

    A weak car must swing out of a valley to position 0.5, at -1 a step. A state is (position,
    velocity), between `low` and `high`. It starts at rest, between -0.6 and -0.4. The actions 0, 1
    and 2 are reverse, coast and forward:

        velocity += 0.001 * (action - 1) - 0.0025 * cos(3 * position)
        position += velocity

    >>> (position, velocity), reward, ended = MountainCar().step((0.49, 0.07), 2, rng=None)
    >>> round(position, 2), reward, ended
    (0.56, -1.0, True)
    """

    n_actions = 3
    low = (-1.2, -0.07)
    high = (0.5, 0.07)

    def reset(self, rng: _Generator) -> tuple[float, float]:
        return -0.6 + 0.2 * rng.random(), 0.0

    def step(
        self,
        state: tuple[float, float],
        action: int,
        rng: _Generator,
    ) -> tuple[tuple[float, float], float, bool]:
        position, velocity = state
        velocity = velocity + 0.001 * (action - 1) - 0.0025 * math.cos(3 * position)
        velocity = min(max(velocity, -0.07), 0.07)
        position += velocity
        if position > -1.2:
            return (position, velocity), -1.0, position >= 0.5
        return (-1.2, 0.0), -1.0, False  # it has hit the left wall
