"""Monte Carlo methods, above all where the textbook's shortcuts go wrong."""

import numpy as np
import pytest

import fastrl
from fastrl import SparseMDP, learning, problems
from tests.learning.tasks import GRID


def test_first_and_every_visit():
    loop = SparseMDP([[1.0]], [1], [0], [0], 1.0)
    for first_visit, mean_return in (True, 3), (False, 2):
        fit = learning.mc_prediction(loop, first_visit=first_visit, episodes=1, max_episode_steps=3)
        assert fit.values[0, 0] == mean_return


@pytest.mark.parametrize("limit", [None, 3])
def test_monte_carlo_prediction_outgrows_its_first_estimates(limit):
    model = GRID.with_discount(0.95)
    best = fastrl.solve(model)
    policy = 0.125 + 0.5 * np.eye(4)[best.policy]
    exact = fastrl.evaluate_policy(model, policy).values
    for behavior in None, 0.5 * policy + 0.125:
        fit = learning.mc_prediction(model, policy, behavior=behavior, steps=400_000, runs=8, max_episode_steps=limit)
        assert fit.values.mean() == pytest.approx(exact.mean(), rel=0.02)


def test_monte_carlo_control_leaves_a_loop_without_waiting_for_the_end():
    fit = learning.mc_control(problems.cliff_walking(), steps=200_000, runs=5)
    assert np.median(fit.policy_values[:, 36]) >= -21


def test_off_policy_control_updates_before_it_tests_for_greed():
    # Each state's actions move on for a reward of 1, so any action is greedy once it has been updated.
    states = np.repeat(np.arange(4), 2)
    model = SparseMDP(np.eye(4)[np.minimum(states + 1, 3)], 1.0 * (states < 3), states, [0, 1] * 4, 1, start=0)
    options = {"behavior": np.full((4, 2), 0.5), "episodes": 1, "runs": 20}
    assert (learning.mc_control(model, **options).values == [3, 2, 1, 0]).all()
    # From 5, the last action falls below the other, and the steps before it are not learned from.
    fit = learning.mc_control(model, initial=5.0, **options)
    assert (fit.q.min(axis=2) == [5, 5, 1, 0]).all()


def test_off_policy_control_counts_every_visit():
    loop = SparseMDP([[0.5, 0.5], [0, 1]], [1, 0], [0, 1], [0, 0], 1, start=0)
    fit = learning.mc_control(loop, off_policy=True, episodes=1, runs=20)
    assert fit.values[:, 0] == pytest.approx((fit.lengths[:, 0] + 1) / 2)


def test_off_policy_control_where_every_step_costs():
    model = problems.small_gridworld()
    exact = fastrl.solve(model)
    fit = learning.mc_control(model, behavior=np.full((model.n_states, 4), 0.25), episodes=20_000, runs=3)
    np.testing.assert_allclose(np.median(fit.policy_values, axis=0), exact.values, atol=1e-4)
