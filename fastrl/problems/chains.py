"""Small examples of prediction, approximation and exploration."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import deterministic_model, regular_model, require_memory_to_build


def random_walk(states: int = 5, left_reward: float | None = None) -> SparseMDP:
    """The random walk (Sutton and Barto, Examples 6.2 and 7.1), undiscounted.

    It starts in the middle of a row of states, and has one action, which steps left or right with
    equal probability. Leaving on the right pays 1. One more state, the last, is where it ends.

    Args:
        states: The length of the row: 5 in Example 6.2, and 19 in Example 7.1.
        left_reward: For leaving on the left. By default 0 with 5 states, and otherwise -1, as in
            those examples.

    >>> from fastrl import solve
    >>> (6 * solve(random_walk()).values).round(3).tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0, 0.0]
    """
    size = whole_number(states, "states")
    require_memory_to_build(size, n_actions=1, n_outcomes=2)
    if left_reward is None:
        left_reward = 0.0 if size == 5 else -1.0
    end = size
    left, right = 0, 1  # the two outcomes
    successors = np.arange(size + 1)[:, None, None] + np.array([-1, 1])
    successors[0, :, left] = end
    successors[end] = end
    rewards = np.zeros(successors.shape)
    rewards[0, :, left] = left_reward
    rewards[size - 1, :, right] = 1.0
    return regular_model(successors, np.full(2, 0.5), rewards, discount=1.0, start=size // 2)


def river_swim(states: int = 6, discount: float = 0.99) -> SparseMDP:
    """RiverSwim (Strehl and Littman, 2008), with the numbers of Osband, Russo and Van Roy (2013). It never ends.

    It starts at the left of a row of states. "left" always moves that way, and pays 0.005 in the first state.
    "right" swims against the current, and pays 1 in the last. It moves right with probability 0.35, and left
    with 0.05. From the first state it moves on with 0.6, and from the last it falls back with 0.4.

    Args:
        states: The length of the row.
        discount: Not used by `solve_average`.

    >>> from fastrl import solve_average
    >>> round(float(solve_average(river_swim()).gain[0]), 3)
    0.429
    """
    size = whole_number(states, "states", 2)
    require_memory_to_build(size, n_actions=2, n_outcomes=3)
    left, right = 0, 1
    successors = (np.arange(size)[:, None, None] + np.array([[-1, 0, 1]] * 2)).clip(0, size - 1)
    probabilities = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (size, 1, 1))
    probabilities[0, right] = 0, 0.4, 0.6
    probabilities[-1, right] = 0.4, 0.6, 0
    rewards = np.zeros((size, 2))
    rewards[0, left] = 0.005
    rewards[-1, right] = 1.0
    return regular_model(successors, probabilities, rewards, discount, action_labels=["left", "right"], start=0)


def short_corridor() -> SparseMDP:
    """The short corridor with switched actions (Sutton and Barto, Example 13.1), undiscounted.

    Go "left" or "right" from state 0 to the goal, state 3, at -1 a step. In state 1 the actions are
    reversed. To make the states look alike to a learner, as in the book, give it
    `features=np.ones((4, 1))`: the best policy is then a random one.

    >>> from fastrl import evaluate_policy
    >>> mostly_right = np.tile([0.41, 0.59], (4, 1))
    >>> round(evaluate_policy(short_corridor(), mostly_right)[0].value, 2)
    -11.66
    """
    successors = np.array([[0, 1], [2, 0], [1, 3], [3, 3]])
    rewards = np.array([[-1.0], [-1.0], [-1.0], [0.0]])
    actions = ["left", "right"]
    return deterministic_model(successors, rewards, discount=1.0, action_labels=actions, start=0)


class Baird(NamedTuple):
    """Baird's counterexample, with all that an off-policy learner is given."""

    model: SparseMDP
    target: Floats  # probabilities by state and action
    behavior: Floats  # likewise
    features: Floats  # by state and weight
    initial: Floats  # the first weights


def baird() -> Baird:
    """Baird's counterexample (Sutton and Barto, Figure 11.1), on which off-policy TD diverges.

    From any of seven states, "dashed" leads to one of the first six at random, and "solid" to the
    seventh. All rewards are 0, and the discount is 0.99. The target policy is always "solid", and
    the behaviour policy visits all states alike.

    >>> example = baird()
    >>> (example.features @ example.initial).tolist()  # the first estimates; the truth is 0
    [3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 12.0]
    """
    dashed = [1 / 6] * 6 + [0]
    solid = [0] * 6 + [1]
    P = np.tile([dashed, solid], (7, 1, 1))
    own_weights = np.diag([2.0] * 6 + [1.0])
    shared_weight = [1.0] * 6 + [2.0]
    return Baird(
        model=SparseMDP.from_arrays(P, np.zeros(7), 0.99, action_labels=["dashed", "solid"]),
        target=np.tile([0.0, 1.0], (7, 1)),
        behavior=np.tile([6 / 7, 1 / 7], (7, 1)),
        features=np.column_stack([own_weights, shared_weight]),
        initial=np.array([1.0] * 6 + [10.0, 1.0]),
    )
