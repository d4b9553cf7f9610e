"""Small models with labels, for the tests of reading by label."""

import numpy as np

from fastrl import SparseMDP


def staying(labels, rewards=None):
    """Each state has one action, which stays there. The discount is 0.5."""
    size = len(labels)
    if rewards is None:
        rewards = np.zeros(size)
    return SparseMDP(np.eye(size), rewards, range(size), [0] * size, 0.5, state_labels=labels)


def machine(**options):
    """It may "run" when "good" or "worn", and "repair" only when worn."""
    labels = {"state_labels": ["good", "worn"], "action_labels": ["run", "repair"]}
    P = [[0.9, 0.1], [0, 1], [1, 0]]
    return SparseMDP(P, [10, 2, -15], [0, 1, 1], [0, 0, 1], 0.9, **labels | options)
