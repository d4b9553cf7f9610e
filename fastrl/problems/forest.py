"""Forest management."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import real_number, whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import regular_model, require_memory_to_build

_WAIT, _CUT = 0, 1  # the actions
_NO_FIRE = 1  # the second outcome; the first is fire


def forest(
    states: int = 3,
    fire: float = 0.1,
    *,
    wait_reward: float = 4.0,
    cut_reward: float = 2.0,
    discount: float = 0.96,
) -> SparseMDP:
    """Forest management, as in the MDPtoolbox (Chadès and others, 2014).

    A state is the forest's age. "wait" lets it grow a year older, unless it burns. Either fire or
    "cut" resets its age to 0. Cutting pays 1, or nothing at age 0. Only at the oldest age does
    waiting pay.

    Args:
        states: The number of ages.
        fire: The probability of a fire in a year.
        wait_reward, cut_reward: What the actions pay at the oldest age.
        discount: For each year.

    >>> from fastrl import solve
    >>> solve(forest(discount=0.9)).values.round(2).tolist()
    [26.24, 29.48, 33.48]
    """
    states = whole_number(states, "states", 2)
    fire = real_number(fire, "fire", 0, 1)
    require_memory_to_build(states, n_actions=2, n_outcomes=2)
    oldest = states - 1
    successors = np.zeros((states, 2, 2), np.int64)
    successors[:, _WAIT, _NO_FIRE] = np.minimum(np.arange(states) + 1, oldest)
    rewards = np.zeros((states, 2))
    rewards[1:, _CUT] = 1.0
    rewards[oldest, _WAIT] = wait_reward
    rewards[oldest, _CUT] = cut_reward
    probabilities = np.array([fire, 1 - fire])
    return regular_model(successors, probabilities, rewards, discount, action_labels=["wait", "cut"])
