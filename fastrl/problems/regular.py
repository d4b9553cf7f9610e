"""Models in which every state has every action, and every pair the same number of outcomes."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.memory import require_memory
from fastrl.models.sparse.model import SparseMDP


def require_outcomes(states: int, actions: int, outcomes: int) -> None:
    require_memory(states * actions * (56 * outcomes + 48), f"building a model of {states:,} states")


def regular_model(
    successors: Ints, probabilities: Floats, rewards: Floats, discount: float, **options: Any
) -> SparseMDP:
    """`successors` has shape (S, A, outcomes). `probabilities` broadcasts to that, and `rewards` to that or (S, A)."""
    from scipy.sparse import csr_array

    n_states, n_actions, width = successors.shape
    if rewards.ndim == 3 and (rewards != rewards[..., :1]).any():
        states, actions = np.arange(n_states)[:, None, None], np.arange(n_actions)[:, None]
        columns = [array.ravel() for array in np.broadcast_arrays(states, actions, successors, probabilities, rewards)]
        return SparseMDP.from_outcomes(columns[0], columns[1], columns[2], columns[3], columns[4], discount, **options)
    pairs = np.arange(n_states * n_actions + 1)
    entries = np.broadcast_to(probabilities, successors.shape).flatten(), successors.flatten(), width * pairs
    P = csr_array(entries, shape=(n_states * n_actions, n_states))
    P.sum_duplicates()
    P.eliminate_zeros()
    R = np.broadcast_to(rewards[..., 0] if rewards.ndim == 3 else rewards, (n_states, n_actions)).ravel()
    return SparseMDP(P, R, *np.divmod(pairs[:-1], n_actions), discount, **options)
