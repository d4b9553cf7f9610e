"""Models in which every state has every action, and every pair the same number of outcomes."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.memory import require_memory
from fastrl.models.sparse.model import SparseMDP

# Roughly, while a model is being built.
_BYTES_PER_OUTCOME = 56
_BYTES_PER_PAIR = 48


def require_memory_to_build(n_states: int, n_actions: int, n_outcomes: int) -> None:
    """Refuse a model that is too large, before any of its arrays is made."""
    per_pair = _BYTES_PER_PAIR + _BYTES_PER_OUTCOME * n_outcomes
    require_memory(n_states * n_actions * per_pair, f"building a model of {n_states:,} states")


def regular_model(
    successors: Ints,
    probabilities: Floats,
    rewards: Floats,
    discount: float,
    **options: Any,
) -> SparseMDP:
    """A model from arrays by state, action and outcome.

    Args:
        successors: Of shape (S, A, outcomes).
        probabilities: Broadcast to that shape.
        rewards: Broadcast to that shape, or to (S, A) if they have two axes.
        options: As for `SparseMDP`.
    """
    from scipy.sparse import csr_array

    n_states, n_actions, n_outcomes = successors.shape
    n_pairs = n_states * n_actions
    states, actions = np.divmod(np.arange(n_pairs), n_actions)
    probabilities = np.broadcast_to(probabilities, successors.shape)
    if rewards.ndim == 2:
        rewards = rewards[..., None]
    if (rewards[..., 1:] != rewards[..., :1]).any():  # so simulations need each outcome's own
        return SparseMDP.from_outcomes(
            np.repeat(states, n_outcomes),
            np.repeat(actions, n_outcomes),
            successors.ravel(),
            probabilities.ravel(),
            np.broadcast_to(rewards, successors.shape).ravel(),
            discount,
            **options,
        )

    # `flatten` copies, as it must: SciPy merges the entries in place.
    entries = probabilities.flatten(), successors.flatten(), n_outcomes * np.arange(n_pairs + 1)
    P = csr_array(entries, shape=(n_pairs, n_states))
    P.sum_duplicates()
    P.eliminate_zeros()
    R = np.broadcast_to(rewards[..., 0], (n_states, n_actions)).ravel()
    return SparseMDP(P, R, states, actions, discount, **options)


def deterministic_model(
    successors: Ints,
    rewards: Floats,
    discount: float,
    **options: Any,
) -> SparseMDP:
    """A model from the successor and the reward of each state and action."""
    return regular_model(successors[..., None], np.ones(1), rewards, discount, **options)
