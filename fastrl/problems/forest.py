"""Forest management."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import real_number, whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import regular_model, require_outcomes


def forest(
    states: int = 3, fire: float = 0.1, *, wait_reward: float = 4.0, cut_reward: float = 2.0, discount: float = 0.96
) -> SparseMDP:
    """Let a forest age, at the risk of fire, or cut it. Either fire or cutting resets its age to 0.

    Cutting pays 1, or nothing at age 0. At the oldest age, the actions pay `wait_reward` and `cut_reward`.
    """
    states, fire = whole_number(states, "states", 2), real_number(fire, "fire", 0, 1)
    require_outcomes(states, 2, 2)
    successors, rewards = np.zeros((states, 2, 2), np.int64), np.zeros((states, 2))
    successors[:, 0, 1] = np.minimum(np.arange(states) + 1, states - 1)
    rewards[1:, 1], rewards[-1] = 1.0, (wait_reward, cut_reward)
    return regular_model(successors, np.array([fire, 1 - fire]), rewards, discount, action_labels=["wait", "cut"])
