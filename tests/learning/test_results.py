"""Regret, errors and resuming, against exact answers."""

import itertools

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, learning, problems


class Left:
    def act(self, state, rng):
        return 0

    def update(self, state, action, reward, next_state, ended):
        pass


def test_regret_against_the_best_plan_or_the_best_gain():
    river = problems.river_swim(2, discount=1)
    # In two steps, swimming right earns 1 with probability 0.6, and otherwise 0.005 at the left.
    by_episode = learning.run(river, Left(), episodes=3, max_episode_steps=2)
    np.testing.assert_allclose(by_episode.regret[0], (0.602 - 0.01) * np.array([1, 2, 3]))
    by_step = learning.run(river, Left(), steps=250, every=100)
    np.testing.assert_allclose(by_step.regret[0], (0.6 - 0.005) * np.array([100, 200, 250]), rtol=1e-5)
    assert (by_episode.unit_of("regret"), by_step.curve("regret")[0].tolist()) == ("episode", [100, 200, 250])


def test_regret_of_costs_is_positive():
    model = fastrl.SparseMDP([[0, 1]] * 3, [5, 2, 0], [0, 0, 1], [0, 1, 0], 0.9, minimize=True, start=0)
    np.testing.assert_allclose(learning.run(model, Left(), episodes=2).regret, [[3, 6]], rtol=1e-5)
    with pytest.raises(ModelError, match="no exact answer"):
        _ = learning.sarsa(problems.MaximizationBias(), episodes=1).regret


def test_sarsa_is_measured_against_the_best_policy_that_explores_as_it_does():
    model = problems.garnet(4, 2, 3, discount=0.8)
    P, R, _, _ = model.to_arrays()
    P = P.toarray()
    best = np.full(8, -np.inf)
    for greedy in itertools.product(np.eye(2), repeat=4):
        mixing = np.kron(np.eye(4), np.ones(2)) * (0.25 + 0.5 * np.ravel(greedy))
        best = np.maximum(best, np.linalg.solve(np.eye(8) - 0.8 * P @ mixing, R))
    fit = learning.expected_sarsa(model, epsilon=0.5, steps=200_000, step_size=learning.Decay(power=0.7, by="visits"))
    error = np.sqrt(np.mean((fit.values[0] - best.reshape(4, 2).max(axis=1)) ** 2))
    assert fit.errors[0, -1] == pytest.approx(error, abs=1e-5) and error < 0.02


@pytest.mark.parametrize("name", ["q_learning", "double_q_learning", "dyna_q", "sarsa_lambda"])
def test_each_run_resumes_from_its_own_values(name):
    robot = problems.recycling_robot()
    first = learning.q_learning(robot, steps=200, runs=40)
    for initial in first.q, first:
        again = getattr(learning, name)(robot, steps=1, step_size=1e-12, initial=initial)
        np.testing.assert_allclose(again.q, first.q, atol=1e-9)
    with pytest.raises(ModelError, match="40 runs"):
        learning.q_learning(robot, steps=1, runs=3, initial=first.q)


def test_resuming_state_values_and_weights():
    walk = problems.random_walk()
    first = learning.td(walk, episodes=20, runs=3)
    np.testing.assert_allclose(
        learning.td(walk, episodes=1, step_size=1e-12, initial=first.values).values, first.values, atol=1e-9
    )
    options = {"features": learning.TileCoding(), "steps": 50}
    first = learning.sarsa(problems.MountainCar(), **options)
    again = learning.sarsa(problems.MountainCar(), step_size=1e-12, initial=first.weights, runs=2, **options)
    np.testing.assert_allclose(again.weights[1], first.weights[0], atol=1e-9)


def test_differential_sarsa_on_access_control():
    """From 40 runs of an independent simulation: 2.6393 with a deviation of 0.0028, and 2.575 with one of 0.226."""
    model = problems.access_control()
    fit = learning.differential_sarsa(model, steps=2_000_000, runs=8, start=(10, 0))
    assert fit.rewards[:, 50:].mean() == pytest.approx(2.6393, abs=0.0043)
    assert fit.attributes["average_reward"].mean() == pytest.approx(2.575, abs=0.35)
    assert 2.7 < fit.policy_values.mean() <= 2.748 and fit.regret[:, -1].mean() / 2e6 == pytest.approx(0.11, abs=0.02)
    again = learning.differential_sarsa(model, steps=1, initial=fit)
    np.testing.assert_allclose(again.attributes["average_reward"], fit.attributes["average_reward"], atol=0.2)
    with pytest.raises(ModelError, match="never end"):
        learning.differential_sarsa(problems.random_walk(), steps=1000)
