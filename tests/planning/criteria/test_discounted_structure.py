"""Structured models on which a plain proof or a plain evaluation falls short."""

import numpy as np

import fastrl
from fastrl import problems


def test_a_mixed_policy_of_a_post_decision_model_is_worth_what_it_is_when_listed():
    model = problems.household(40)
    is_available = np.isfinite(model.action_values(np.zeros(model.n_states)))
    mixed = is_available / is_available.sum(axis=1, keepdims=True)
    found = fastrl.evaluate_policy(model, mixed)
    P = fastrl.markov_chain(model.to_sparse(), mixed)
    R = (mixed * np.where(is_available, model.action_values(np.zeros(model.n_states)), 0)).sum(axis=1)
    truth = np.linalg.solve(np.eye(model.n_states) - model.discount * P.toarray(), R)
    assert (found.lower <= truth + 1e-9).all() and (truth - 1e-9 <= found.upper).all()


def test_values_of_very_different_sizes_with_a_budget():
    capital = np.linspace(0.01, 60, 300)

    def decide(held, saved):
        return saved, fastrl.utility(capital[held] ** 0.33 + 0.97 * capital[held], capital[saved], 10)

    model = fastrl.PostDecisionMDP(300, 300, decide, [None], 0.999)
    found = fastrl.solve(model)
    listed = fastrl.solve(model.to_sparse())
    assert (found.lower <= listed.upper).all() and (listed.lower <= found.upper).all()
    assert (found.upper - found.lower <= 1e-6 * np.maximum(abs(found.values), np.median(abs(found.values)))).all()
