"""Random models."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import regular_model, require_memory_to_build


def garnet(
    states: int = 1000,
    actions: int = 10,
    branching: int = 10,
    *,
    discount: float = 0.99,
    seed: int = 0,
) -> SparseMDP:
    """A random "Garnet" model, after Archibald, McKinnon and Thomas (1995).

    Each pair draws its successors uniformly, their probabilities from a flat Dirichlet
    distribution, and its reward uniformly from [0, 1).

    Args:
        states, actions: How many there are. Every state offers every action.
        branching: Successors of each pair. They are drawn with replacement, so some may coincide.
        discount: For each step.
        seed: Fixes the model.

    >>> garnet(50, 4, branching=3)
    <SparseMDP: 50 states, 4 actions, discount=0.99>
    """
    states = whole_number(states, "states")
    actions = whole_number(actions, "actions")
    branching = whole_number(branching, "branching")
    require_memory_to_build(states, actions, branching)
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    successors = rng.integers(states, size=(states, actions, branching))
    probabilities = rng.dirichlet(np.ones(branching), size=(states, actions))
    rewards = rng.random((states, actions))
    return regular_model(successors, probabilities, rewards, discount)
