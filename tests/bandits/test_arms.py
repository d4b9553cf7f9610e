"""The rewards of each kind of arms, and how their means move."""

import numpy as np
import pytest
from scipy import stats

from fastrl import bandits


def one_run(arms, steps):
    """With arms pulled at random."""
    return bandits.simulate(arms, bandits.EpsilonGreedy(1.0), runs=1, steps=steps)


def test_empirical_arms_resample():
    result = one_run(bandits.Empirical({"a": [1, 2, 6], "b": [10]}), 4000)
    assert set(result.mean_reward) == {1, 2, 6, 10}
    assert result.regret[-1] == 7 * result.pulls[0, 0]


def test_beta_rewards():
    rewards = one_run(bandits.Beta([0.25], concentration=8), 4000).mean_reward
    assert stats.kstest(rewards, "beta", (2, 6)).pvalue > 1e-3


def test_switching_goes_through_its_phases():
    arms = bandits.Switching(bandits.Gaussian([1], sd=0), every=2, then=[[5], [7]])
    assert one_run(arms, 8).mean_reward.tolist() == [1, 1, 5, 5, 7, 7, 1, 1]


def test_switching_draws_drawn_means_again():
    rewards = one_run(bandits.Switching(bandits.Gaussian(1, sd=0), probability=0.1), 9000).mean_reward
    assert np.mean(np.diff(rewards) != 0) == pytest.approx(0.1, abs=0.015)


def test_switching_shuffles_given_means():
    arms = bandits.Switching(bandits.Gaussian([0, 1], sd=0), every=10)
    optimal = bandits.simulate(arms, bandits.Greedy(initial=5), runs=4000, steps=11).optimal_fraction
    assert optimal[9] == 1
    assert optimal[10] == pytest.approx(0.5, abs=0.04)


def test_drifting_means_are_reflected_at_0_and_1():
    rewards = one_run(bandits.Drifting(bandits.Beta([0.9], concentration=1e9), sd=0.5), 4000).mean_reward
    assert stats.kstest(rewards[::4], "uniform").pvalue > 1e-3
