"""Semi-gradient dynamic programming: TD(0) with no sampling (Sutton and Barto, section 11.2)."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, real_number, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.learning.experiment import read_environment
from fastrl.learning.features import feature_matrix
from fastrl.learning.initial import initial_weights
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.planning.distributions import markov_chain

_DIVERGED = 1e100  # a weight that no problem needs, and that is still far from overflow


def semi_gradient_dp(model: Model, policy: Any, features: Any, initial: Any, step_size: float, sweeps: int) -> Floats:
    """The weights after each sweep of the expected TD update, with all n states weighted alike.

        w += α / n × Σ_s (E[R + γ V(S') | s] - V(s)) x(s),    where V(s) = w · x(s)

    Args:
        policy, features, initial: As for `td`, but for `TileCoding`.
        step_size: α, a number.
        sweeps: How many to make. The result has a row for each.

    >>> from fastrl import learning, problems
    >>> model, target, _, features, initial = problems.baird()
    >>> weights = learning.semi_gradient_dp(model, target, features, initial, 0.01, 1000)
    >>> print(weights[-1].max() > 100)  # Baird's counterexample: every true value is 0
    True
    """
    P = markov_chain(model, policy)
    rewards = _expected_rewards(model, Policy(model, policy))
    environment = read_environment(model)
    x, labels = feature_matrix(features, environment)
    weights = initial_weights(initial, labels, model.action_labels)
    if weights.shape not in ((), (labels.size,)):
        raise ModelError(f"initial needs a weight for each of the {labels.size:,} features")
    weights = np.broadcast_to(weights, labels.size)
    step_size = real_number(step_size, "step_size", 0, 1, above=True)

    history = []
    for _ in range(whole_number(sweeps, "sweeps")):
        values = np.where(environment.ending, 0.0, x @ weights)
        errors = rewards + model.discount * (P @ values) - values
        weights = weights + step_size / model.n_states * (x.T @ errors)
        history.append(weights)
        if not np.abs(weights).max() < _DIVERGED:
            raise ConvergenceError(f"semi_gradient_dp diverged by sweep {len(history):,}", np.array(history))
    return np.array(history)


def _expected_rewards(model: Model, policy: Policy) -> Floats:
    """By state, in the user's sign."""
    by_pair = model.action_values(np.zeros(model.n_states))
    return model.sign * policy.average(by_pair[policy.states, policy.actions])
