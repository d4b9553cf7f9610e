"""Each agent against its rule, written out plainly."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from fastrl import bandits


def test_ties_break_at_random():
    """Whichever arm pays first is kept, and from even chances that is the better one 9 times in 10."""
    result = bandits.simulate(bandits.Bernoulli(means=[0.1, 0.9]), bandits.Greedy(), runs=20_000, steps=50)
    assert result.optimal_fraction[-1] == pytest.approx(0.9, abs=0.008)


@pytest.mark.parametrize(
    "agent",
    [bandits.Greedy(), bandits.UCB(), bandits.KLUCB(), bandits.Thompson(), bandits.Thompson("gaussian")],
    ids=lambda a: a.name,
)
def test_equal_arms_are_treated_alike(agent):
    for steps in 1, 5:
        pulls = bandits.simulate(bandits.Bernoulli(means=[1, 1, 1]), agent, runs=3000, steps=steps).pulls
        assert np.abs(pulls.mean(axis=0) - steps / 3).max() < 4.5 * pulls.std() / np.sqrt(3000)


@pytest.mark.parametrize("agent", [bandits.EpsilonGreedy(0.2), bandits.UCB(), bandits.Thompson()], ids=lambda a: a.name)
def test_estimates_stay_right_over_ten_million_steps_at_large_means(agent):
    means = np.array([1e8, 1e8 + 1])
    result = bandits.simulate(bandits.Gaussian(means), agent, 1, 10**7, every=10**6, trace_run=0)
    assert result.pulls.sum() == 10**7 and result.pulls[0, 1] > 0.89e7
    assert (np.abs(result.estimates[-1] - means) < 4.5 / np.sqrt(result.pulls[0])).all()


def history(arms, agent, steps):
    """One run's arms and rewards, read off ever longer experiments."""
    pulls = np.array([bandits.simulate(arms, agent, 1, step).pulls[0] for step in range(1, steps + 1)])
    result = bandits.simulate(arms, agent, 1, steps, trace_run=0)
    return np.diff(pulls, axis=0, prepend=0).argmax(axis=1), result.mean_reward, result.estimates


def kl_index(mean, count, step):
    def excess(q):
        return count * (special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q)) - np.log(step)

    return 1.0 if excess(1 - 1e-15) < 0 else optimize.brentq(excess, mean, 1 - 1e-15)


def ucb_index(mean, count, step):
    return mean + 0.5 * np.sqrt(np.log(step) / count)


@pytest.mark.parametrize(
    ("agent", "weight_at_age", "index"),
    [
        (bandits.Greedy(initial=9), np.ones_like, lambda mean, count, step: mean),
        (bandits.UCB(0.5), np.ones_like, ucb_index),
        (bandits.DiscountedUCB(0.9, 0.5), lambda age: 0.9**age, ucb_index),
        (bandits.SlidingWindowUCB(9, 0.5), lambda age: 1.0 * (age < 9), ucb_index),
        (bandits.KLUCB(), np.ones_like, kl_index),
    ],
    ids=["Greedy", "UCB", "DiscountedUCB", "SlidingWindowUCB", "KLUCB"],
)
def test_each_pull_has_the_highest_index(agent, weight_at_age, index):
    pulled, rewards, _ = history(bandits.Beta(means=[0.4, 0.5, 0.45, 0.2]), agent, 120)
    for now in range(120):
        weights = weight_at_age(now - 1 - np.arange(now))
        counts = np.bincount(pulled[:now], weights, minlength=4)
        totals = np.bincount(pulled[:now], weights * rewards[:now], minlength=4)
        time = weight_at_age(np.arange(now + 1)).sum()
        scores = [index(total / n, n, time) if n else np.inf for total, n in zip(totals, counts, strict=True)]
        assert scores[pulled[now]] >= max(scores) - 1e-9


THREE_ARMS = bandits.Beta(means=[0.3, 0.6, 0.5])


def test_a_step_size_by_visits():
    agent = bandits.EpsilonGreedy(0.5, bandits.Decay(0.9, 0.7, by="visits"), initial=2)
    values = np.full(3, 2.0)
    counts = np.zeros(3)
    for arm, reward, estimates in zip(*history(THREE_ARMS, agent, 30), strict=True):
        counts[arm] += 1
        values[arm] += 0.9 / counts[arm] ** 0.7 * (reward - values[arm])
        np.testing.assert_allclose(estimates, values, atol=1e-12)


def test_the_gradient_update():
    preferences = np.zeros(3)
    rewards = []
    for arm, reward, estimates in zip(*history(THREE_ARMS, bandits.Gradient(0.4), 30), strict=True):
        rewards.append(reward)
        preferences += 0.4 * (reward - np.mean(rewards)) * (np.eye(3)[arm] - special.softmax(preferences))
        np.testing.assert_allclose(estimates, preferences, atol=1e-12)


def test_the_exp3_update():
    gamma = 0.3
    totals = np.zeros(3)
    for arm, reward, estimates in zip(*history(THREE_ARMS, bandits.EXP3(gamma), 30), strict=True):
        probabilities = (1 - gamma) * special.softmax(gamma * totals / 3) + gamma / 3
        totals[arm] += reward / probabilities[arm]
        np.testing.assert_allclose(estimates, totals, atol=1e-12)


EXACT = bandits.Gaussian([0, 1], sd=0)


def optimal_fraction(arms, agent, steps):
    return bandits.simulate(arms, agent, runs=9000, steps=steps).optimal_fraction


def test_softmax_explores_by_its_temperature():
    assert optimal_fraction(EXACT, bandits.Softmax(0.5), 60)[-1] == pytest.approx(special.expit(2), abs=0.015)


def test_epsilon_follows_its_schedule():
    found = optimal_fraction(EXACT, bandits.EpsilonGreedy(bandits.Decay(), initial=5), 10)
    np.testing.assert_allclose(found[-3:], 1 - 0.5 / np.arange(8, 11), atol=0.015)


def test_thompson_pulls_an_arm_with_the_chance_that_it_is_best():
    third = optimal_fraction(EXACT, bandits.Thompson(sd=1), 3)[-1]
    assert third == pytest.approx(stats.norm.cdf(1 / np.sqrt(2)), abs=0.02)
    second = optimal_fraction(bandits.Bernoulli([0, 1]), bandits.Thompson(prior=(0.5, 0.5)), 2)[-1]
    assert second == pytest.approx(stats.beta(1.5, 0.5).expect(stats.beta(0.5, 0.5).cdf), abs=0.02)
