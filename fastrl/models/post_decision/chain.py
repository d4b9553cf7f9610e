"""The Markov chain of a policy of a post-decision model, with no transition listed."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.core.threads import Team
from fastrl.linalg.chain_steps import ChainSteps
from fastrl.models.post_decision.expectation import AxisByAxis
from fastrl.models.post_decision.factors import NEGLIGIBLE
from fastrl.models.post_decision.tables import PostDecisionDynamics

_PATIENCE = 10_000  # steps; listing and eliminating cost far more than they do for a sparse model


def policy_steps(dynamics: PostDecisionDynamics, states: Ints, actions: Ints, weights: Floats) -> ChainSteps:
    """The policy takes these pairs, which are sorted by state, with these probabilities."""
    size = dynamics.decisions.n_states
    is_deterministic = len(states) == size
    post_states = dynamics.decisions.post_states(states, actions).astype(np.intp)
    n_post_states = int(np.prod(dynamics.post_shape))
    transposed = [factor.transposed() for factor in dynamics.factors]
    spread = AxisByAxis(transposed, Team())
    expectation = AxisByAxis(dynamics.factors, Team())

    def forwards(shares: Floats) -> Floats:
        by_pair = shares if is_deterministic else weights * shares[states]
        return spread(_sums(post_states, by_pair, n_post_states)).copy()

    def backwards(values: Floats) -> Floats:
        by_pair = expectation(values).take(post_states)
        return by_pair if is_deterministic else _sums(states, weights * by_pair, size)

    rounding = dynamics.rounding.relative + 4 * UNIT * np.bincount(states).max()
    terms = np.bincount(post_states).max() + sum(factor.terms + 2 for factor in transposed)
    skipped = NEGLIGIBLE * sum(factor.n_columns for factor in dynamics.factors)
    return ChainSteps(size, forwards, backwards, rounding, lambda _: rounding + UNIT * terms + skipped, _PATIENCE)


def _sums(places: Ints, terms: Floats, size: int) -> Floats:
    return np.bincount(places, terms, size)  # type: ignore[return-value]
