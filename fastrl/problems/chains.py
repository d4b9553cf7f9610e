"""Small examples of prediction and approximation from Sutton and Barto."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import regular_model, require_outcomes


def random_walk(states: int = 5, left_reward: float | None = None) -> SparseMDP:
    """A fair walk from the middle. Leaving on the right pays 1. One more state, the last, is the end.

    Leaving on the left pays `left_reward`: by default 0 with 5 states (Example 6.2), else -1 (Example 7.1).
    """
    size = whole_number(states, "states")
    require_outcomes(size, 1, 2)
    after, rewards = np.arange(size + 1)[:, None, None] + np.array([-1, 1]), np.zeros((size + 1, 1, 2))
    after[0, 0, 0] = after[size] = size
    rewards[0, 0, 0], rewards[size - 1, 0, 1] = (
        (0.0 if size == 5 else -1.0) if left_reward is None else left_reward,
        1.0,
    )
    return regular_model(after, np.full(2, 0.5), rewards, 1.0, start=size // 2)


def short_corridor() -> SparseMDP:
    """Example 13.1: -1 a step, with the actions reversed in the second state. Use `features=np.ones((4, 1))`."""
    after, rewards = np.array([[0, 1], [2, 0], [1, 3], [3, 3]]), np.array([[-1.0], [-1], [-1], [0]])
    return regular_model(after[..., None], np.ones(1), rewards, 1.0, action_labels=["left", "right"], start=0)


class Baird(NamedTuple):
    model: SparseMDP
    target: Floats
    behavior: Floats
    features: Floats
    initial: Floats


def baird() -> Baird:
    """Baird's counterexample (Figure 11.1), with its policies, features and first weights."""
    P = np.tile([[1 / 6] * 6 + [0], [0] * 6 + [1]], (7, 1, 1))
    model = SparseMDP.from_arrays(P, np.zeros(7), 0.99, action_labels=["dashed", "solid"])
    features = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
    return Baird(
        model, np.tile([0.0, 1], (7, 1)), np.tile([6 / 7, 1 / 7], (7, 1)), features, np.array([1.0] * 6 + [10, 1])
    )
