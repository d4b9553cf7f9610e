"""Random models."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import regular_model, require_outcomes


def garnet(
    states: int = 1000, actions: int = 10, branching: int = 10, *, discount: float = 0.99, seed: int = 0
) -> SparseMDP:
    """Each pair draws `branching` successors uniformly, weights from a flat Dirichlet, and a reward from [0, 1).

    Successors are drawn with replacement, so a pair may have fewer distinct ones.
    """
    shape = whole_number(states, "states"), whole_number(actions, "actions"), whole_number(branching, "branching")
    require_outcomes(*shape)
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    successors, weights = rng.integers(shape[0], size=shape), rng.dirichlet(np.ones(shape[2]), size=shape[:2])
    return regular_model(successors, weights, rng.random(shape[:2]), discount)
