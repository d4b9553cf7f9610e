"""REINFORCE and actor-critic."""

import numpy as np
import pytest

import fastrl
from fastrl import SparseMDP, learning
from tests.learning.tasks import GRID, machine, rescaled


def test_actor_critic_by_hand():
    choice = SparseMDP([[0, 1]] * 3, [2, 2, 0], [0, 0, 1], [0, 1, 0], 0.9)
    fit = learning.actor_critic(choice, step_size=0.5, critic_step_size=0.25, episodes=1)
    assert sorted(fit.weights[0, 0]) == [-0.5, 0.5]
    assert fit.values[0, 0] == 0.5


def test_actor_critic_finds_the_best_policy():
    fit = learning.actor_critic(machine(), steps=200_000, runs=9)
    assert (fit.policy == fastrl.solve(machine()).policy).mean() > 0.9


def corridor(length, discount):
    """Both actions move on, and only the last choice matters."""
    states = np.repeat(np.arange(length + 1), 2)
    rewards = np.zeros(len(states))
    rewards[-3] = 1
    P = np.eye(length + 1)[np.minimum(states + 1, length)]
    return SparseMDP(P, rewards, states, [0, 1] * (length + 1), discount, start=0)


@pytest.mark.parametrize("name", ["actor_critic", "reinforce"])
def test_policy_gradients_learn_late_in_an_episode_and_in_any_unit(name):
    learner = getattr(learning, name)
    assert (learner(corridor(100, 0.8), episodes=3000, runs=3).probabilities[:, 99, 1] > 0.9).all()
    small, large = (learner(rescaled(GRID, unit), steps=5000) for unit in (2.0**-20, 2.0**20))
    np.testing.assert_allclose(small.probabilities, large.probabilities)
