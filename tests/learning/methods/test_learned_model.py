"""Dyna and prioritized sweeping."""

import gymnasium as gym
import numpy as np
import pytest

import fastrl
from fastrl import SparseMDP, learning, problems
from tests.learning.tasks import GRID, LINE, rescaled

PLANNERS = ["dyna_q", "dyna_q_plus", "prioritized_sweeping"]


def test_planning_with_a_learned_model():
    swept = learning.prioritized_sweeping(LINE, planning_steps=9, step_size=1, episodes=1)
    assert swept.values[0].tolist() == [3, 4, 4, 0]  # the last reward has travelled all the way back
    maze = learning.prioritized_sweeping(
        problems.dyna_maze(), threshold=0, step_size=1, epsilon=1.0, planning_steps=500, episodes=40, runs=3
    )
    assert maze.errors[:, -1].max() < 1e-6
    # One step, then planning: the untried action is imagined to stay put, and earns only the bonus.
    fork = SparseMDP([[0, 1]] * 3, [0, 0, 0], [0, 0, 1], [0, 1, 0], 0.5)
    plus = learning.dyna_q_plus(fork, bonus=0.25, planning_steps=200, step_size=1, episodes=1)
    assert sorted(plus.q[0, 0]) == pytest.approx([0, 0.5])


@pytest.mark.parametrize("name", PLANNERS)
def test_planning_uses_every_outcome(name):
    learner = getattr(learning, name)
    assert learner(gym.make("FrozenLake-v1"), episodes=5000, runs=4).policy_values[:, 0].mean() > 0.45
    # One action ends at once or goes on, and its reward is random either way.
    outcomes = [0, 0, 0, 1], [0] * 4, [0, 0, 1, 1], [0.25, 0.25, 0.5, 1], [0, 8, 2, 0]
    model = SparseMDP.from_outcomes(*outcomes, 0.8)
    assert learner(model, episodes=5000, runs=20).values[:, 0].mean() == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize("name", PLANNERS)
def test_planning_with_small_rewards(name):
    fit = getattr(learning, name)(rescaled(GRID, 1e-6), steps=100_000, runs=3, max_episode_steps=100)
    assert fit.policy_values.mean() > 16.5e-6


def test_the_last_outcome_is_all_that_the_books_model_keeps():
    coin = SparseMDP.from_outcomes([0, 0, 1], [0] * 3, [1] * 3, [0.5, 0.5, 1], [0, 1, 0], 0.9)
    options = {"step_size": 1, "episodes": 9, "runs": 20}
    for learner in learning.dyna_q, learning.prioritized_sweeping:
        fit = learner(coin, last_outcome=True, **options)
        assert set(fit.returns.ravel()) == {0, 1}
        assert fit.values[:, 0] == pytest.approx(fit.returns[:, -1])
        assert learner(coin, **options).values[:, 0] == pytest.approx(fit.returns.mean(axis=1))


def test_a_learned_model_grows():
    model = problems.garnet(150, 2, 100).with_discount(0.5)
    # So many planning steps leave room for few transitions at first.
    fit = learning.prioritized_sweeping(model, planning_steps=50, epsilon=1.0, steps=20_000, runs=2)
    assert fit.errors[:, -1].max() < 0.02 * np.abs(fastrl.solve(model).values).max()
