"""Learners reach the exact answers that they aim at, with tables and with features."""

import numpy as np
import pytest

import fastrl
from fastrl import SparseMDP, learning, problems
from tests.learning.tasks import LINE, SLOWING, UNIFORM, machine


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("q_learning", {"epsilon": 0.5, "step_size": SLOWING}),
        ("double_q_learning", {"epsilon": 0.5, "step_size": SLOWING}),
        ("mc_control", {"exploring_starts": True}),
        ("mc_control", {"off_policy": True, "epsilon": 0.5}),
        ("mc_control", {"behavior": UNIFORM, "sampling": "ordinary"}),
    ],
)
def test_control_converges_to_the_optimum(name, options):
    exact = fastrl.solve(machine(minimize=True))
    fit = getattr(learning, name)(exact.model, episodes=20_000, runs=20, every=1000, **options)
    np.testing.assert_allclose(fit.q.mean(axis=0), exact.q_values(), atol=0.03)
    np.testing.assert_allclose(np.median(fit.policy_values, axis=0), exact.values, atol=1e-5)


def test_linear_methods_reach_their_fixed_points():
    walk = problems.random_walk(7)
    features = np.column_stack([np.ones(8), np.arange(8.0) ** 2 / 36])
    x = features[:7]  # the last state ends the walk
    P = fastrl.markov_chain(walk, np.zeros(8)).toarray()[:7, :7]
    exact = fastrl.solve(walk).values[:7]
    identity = np.eye(7)
    weighted = x.T * np.linalg.solve((identity - P).T, identity[3])  # by the expected visits from the start
    projection = np.linalg.solve(weighted @ x, weighted @ exact)
    fixed_point = np.linalg.solve(weighted @ (identity - P) @ x, weighted @ (identity - P) @ exact)
    assert np.abs(projection - fixed_point).max() > 0.1

    def mean_weights(learner, **options):
        fit = learner(walk, features=features, episodes=10_000, runs=20, every=10_000, **options)
        return fit.weights.mean(axis=0)

    slow = learning.Decay(0.05, scale=3000)
    np.testing.assert_allclose(mean_weights(learning.mc_prediction, step_size=slow), projection, atol=0.03)
    np.testing.assert_allclose(mean_weights(learning.td, step_size=slow), fixed_point, atol=0.03)
    np.testing.assert_allclose(mean_weights(learning.lstd), fixed_point, atol=0.02)


def test_groups_of_one_state_are_a_table():
    walk = problems.random_walk(7)
    singles = learning.td(walk, features=learning.Aggregation(8), episodes=9, runs=3)
    assert (singles.values == learning.td(walk, episodes=9, runs=3).values).all()


def test_each_feature_counts_its_own_visits():
    fit = learning.td(LINE, features=[[1, 0], [1, 1], [0, 0], [0, 0]], step_size=learning.Decay(by="visits"), steps=2)
    assert fit.weights[0].tolist() == [1.5, 1]  # the errors are 1 and 1
    averaged = learning.mc_prediction(LINE, features=[[30], [40], [40], [0]], episodes=1)
    assert averaged.weights[0] == pytest.approx([0.1])


def test_least_squares_does_not_depend_on_the_units_of_features():
    fit = learning.lstd(LINE, features=np.diag([1e-6, 1, 1e6, 1]), episodes=100)
    assert fit.values[0] == pytest.approx([3, 4, 4, 0], rel=1e-3)


def test_expected_updates_value_an_ending_state_at_nothing():
    step = SparseMDP([[0, 1], [0, 1]], [1, 0], [0, 1], [0, 0], 1)
    assert learning.semi_gradient_dp(step, [0, 0], np.ones((2, 1)), [0], 1, 200)[-1] == pytest.approx([1])
