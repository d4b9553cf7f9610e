"""One-step learners and traces, against exact answers."""

import gymnasium as gym
import numpy as np
import pytest

import fastrl
from fastrl import SparseMDP, learning
from tests.learning.tasks import SLOWING, UNIFORM, machine


def test_expected_sarsa_converges_to_the_exploring_policys_values():
    fit = learning.expected_sarsa(machine(), epsilon=1.0, step_size=SLOWING, steps=50_000, runs=20)
    exact = fastrl.evaluate_policy(machine(), UNIFORM)
    np.testing.assert_allclose(fit.q.mean(axis=0), exact.q_values(), atol=0.02)


def test_large_importance_ratios_do_not_overshoot():
    model = SparseMDP([[0, 1]] * 51, [1] * 50 + [0], [0] * 50 + [1], [*range(50), 0], 0.9)
    behavior = [np.full(50, 0.02), np.eye(50)[0]]
    for step_size in 0.1, None:
        fit = learning.td(model, [0, 0], behavior=behavior, step_size=step_size, episodes=1000)
        assert fit.values[0, 0] == pytest.approx(1)


def test_traces_move_each_state_by_its_own_step_size():
    # 0 -> 1 -> 1, paying 1 each time. With γλ = 1/4 the errors are 1, 1 and 1/2, and the step sizes 1, 1 and 1/2.
    model = SparseMDP([[0, 1], [0, 1]], [1, 1], [0, 1], [0, 0], 0.5, start=0)
    expected = [1 + 1 / 4 + 1 / 32, 1 + 1 / 2 * 1 / 2 * 5 / 4]
    for options in {"step_size": None}, {"step_size": learning.Decay(by="visits"), "features": np.eye(2)}:
        assert learning.td_lambda(model, trace_decay=0.5, steps=3, **options).values[0] == pytest.approx(expected)
    lake = gym.make("FrozenLake-v1")
    assert learning.sarsa_lambda(lake, step_size=None, episodes=2000, runs=20).values.max() < 1.5
