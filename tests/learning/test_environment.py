"""What learners find out about a model or a simulator."""

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, learning, problems
from fastrl.learning import known_model
from fastrl.learning.endings import ending_states
from tests.learning.tasks import LINE


def test_ending_states_of_a_model_too_large_to_solve(monkeypatch):
    monkeypatch.setattr(known_model, "_MOST_PAIRS", 0)
    fit = learning.td(LINE, episodes=2)
    assert fit.errors is None
    assert fit.lengths.tolist() == [[3, 3]]


def test_a_state_ends_only_if_every_action_stays_for_nothing():
    # State 0 can stay at a cost, state 1 can leave at a cost, and state 3 offers only one action.
    rewards = np.array([[0, -1], [0, -1], [0, 0], [-np.inf, 0]])
    after = np.array([[0, 0], [1, 2], [2, 2], [3, 3]])
    model = fastrl.PostDecisionMDP(4, 2, lambda s, a: (after[s, a], rewards[s, a]), [None], 0.9)
    for form in model, model.to_sparse():
        assert ending_states(form).tolist() == [False, False, True, True]


def test_a_simulators_policy_is_checked_as_a_models_is():
    with pytest.raises(ModelError, match=r"state 0, action 5.*not available"):
        learning.td(problems.MaximizationBias(), [5, 0], episodes=1)


def test_the_mean_over_first_states():
    fit = learning.td(LINE, start=[0.25, 0.75, 0, 0], episodes=1)
    assert fit.environment.mean_at_start(np.array([[4.0, 8, 1, 1], [0, 4, 1, 1]])).tolist() == [7, 3]
