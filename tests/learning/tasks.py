"""Small tasks that several tests of the learners share."""

import numpy as np
import pandas as pd

from fastrl import SparseMDP, learning, problems

# 0 -> 1 -> 2 -> end, paying 1, 2 and 4.
LINE = SparseMDP(np.eye(4)[[1, 2, 3, 3]], [1, 2, 4, 0], range(4), [0] * 4, 0.5, start=0)
# It never ends. On average the best policy is worth 17.33, and the uniform one 0.90.
GRID = problems.gridworld()
LABELLED = SparseMDP(
    np.eye(3)[[1, 0, 2, 2]],
    [1, 2, 4, 0],
    [0, 0, 1, 2],
    [0, 1, 0, 0],
    0.5,
    minimize=True,
    state_labels=["new", "worn", "scrap"],
    action_labels=["run", "fix"],
    start="new",
)

FORMS = [dict, pd.Series, lambda given: lambda state: given[state]]  # of what is given by state
UNIFORM = np.array([[0.5, 0, 0.5], [0.5, 0.5, 0], [0, 1, 0], [1, 0, 0]])  # a policy for `machine`
SLOWING = learning.Decay(1, 0.7, by="visits")


def machine(minimize=False):
    """Ragged actions, chance, and an end."""
    P = [[0.2, 0.6, 0, 0.2], [0, 0.3, 0.5, 0.2], [0.7, 0, 0, 0.3], [0, 0, 0.6, 0.4], [0.1, 0.1, 0.1, 0.7], [0, 0, 0, 1]]
    rewards = np.array([1.0, 0.2, -1, 0.5, 2, 0]) * (-1 if minimize else 1)
    return SparseMDP(P, rewards, [0, 0, 1, 1, 2, 3], [0, 2, 0, 1, 1, 0], 0.9, minimize=minimize)


def rescaled(model, unit):
    P, R, states, actions = model.to_arrays()
    return SparseMDP(P, unit * R, states, actions, model.discount)
