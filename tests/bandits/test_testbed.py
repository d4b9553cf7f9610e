import dataclasses
import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import optimize, special, stats

from fastrl import ModelError
from fastrl import bandits as b


def assert_same(one, other):
    for field in dataclasses.fields(one)[1:]:
        np.testing.assert_array_equal(getattr(one, field.name), getattr(other, field.name))


def test_ties_break_at_random():
    """Whichever arm pays first is kept, and from even chances that is the better one 9 times in 10."""
    result = b.simulate(b.Bernoulli(means=[0.1, 0.9]), b.Greedy(), runs=20_000, steps=50)
    assert result.optimal_fraction[-1] == pytest.approx(0.9, abs=0.008)


@pytest.mark.parametrize(
    "agent", [b.Greedy(), b.UCB(), b.KLUCB(), b.Thompson(), b.Thompson("gaussian")], ids=lambda a: a.name
)
def test_equal_arms_are_treated_alike(agent):
    for steps in 1, 5:
        pulls = b.simulate(b.Bernoulli(means=[1, 1, 1]), agent, runs=3000, steps=steps).pulls
        assert np.abs(pulls.mean(axis=0) - steps / 3).max() < 4.5 * pulls.std() / np.sqrt(3000)


@pytest.mark.parametrize("runs", [1, 7, 257, 4099])
def test_a_run_depends_only_on_the_seed_and_its_number(runs):
    one, three = (b.simulate(b.Gaussian(), b.UCB(), runs, 40, seed=5, threads=threads) for threads in (1, 3))
    assert_same(one, three)
    assert (b.simulate(b.Gaussian(), b.UCB(), 4100, 40, seed=5).final_regret[:runs] == one.final_regret).all()
    assert (b.simulate(b.Gaussian(), b.UCB(), runs, 40, seed=6).final_regret != one.final_regret).all()


def test_an_executor_gives_the_same_bits():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert_same(*(b.simulate(b.Gaussian(), b.UCB(), 600, 40, executor=executor) for executor in (pool, None)))


def test_statistics_agree_with_the_runs():
    means = np.array([1e8, 1e8 + 1, 1e8 - 2])
    result = b.simulate(b.Gaussian(means), b.EpsilonGreedy(0.3), 1001, 103)
    np.testing.assert_allclose(result.final_regret, result.pulls @ (means.max() - means))
    assert result.regret[-1] == pytest.approx(result.final_regret.mean())
    assert result.regret_se[-1] == pytest.approx(stats.sem(result.final_regret))
    assert result.optimal_fraction.sum() == pytest.approx(result.pulls[:, 1].mean())
    assert result.mean_reward.mean() - 1e8 == pytest.approx(result.average_reward.mean() - 1e8, abs=1e-5)
    assert result.mean_reward_se[0] == pytest.approx(np.sqrt((1 + means.var()) / 1001), rel=0.1)
    thinned = b.simulate(b.Gaussian(means), b.EpsilonGreedy(0.3), 1001, 103, every=25)
    assert thinned.to_frame().equals(result.to_frame().iloc[[24, 49, 74, 99, 102]].reset_index(drop=True))


@pytest.mark.parametrize("agent", [b.EpsilonGreedy(0.2), b.UCB(), b.Thompson()], ids=lambda a: a.name)
def test_estimates_stay_right_over_ten_million_steps_at_large_means(agent):
    means = np.array([1e8, 1e8 + 1])
    result = b.simulate(b.Gaussian(means), agent, 1, 10**7, every=10**6, trace_run=0)
    assert result.pulls.sum() == 10**7 and result.pulls[0, 1] > 0.89e7
    assert (np.abs(result.estimates[-1] - means) < 4.5 / np.sqrt(result.pulls[0])).all()


def history(arms, agent, steps):
    """One run's arms and rewards, read off ever longer experiments."""
    pulls = np.array([b.simulate(arms, agent, 1, step).pulls[0] for step in range(1, steps + 1)])
    result = b.simulate(arms, agent, 1, steps, trace_run=0)
    return np.diff(pulls, axis=0, prepend=0).argmax(axis=1), result.mean_reward, result.estimates


def kl_index(mean, count, step):
    def excess(q):
        return count * (special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q)) - np.log(step)

    return 1.0 if excess(1 - 1e-15) < 0 else optimize.brentq(excess, mean, 1 - 1e-15)


@pytest.mark.parametrize(
    ("agent", "weight", "index"),
    [
        (b.Greedy(initial=9), lambda age: 1.0, lambda q, n, t: q),
        (b.UCB(0.5), lambda age: 1.0, lambda q, n, t: q + 0.5 * np.sqrt(np.log(t) / n)),
        (b.DiscountedUCB(0.9, 0.5), lambda age: 0.9**age, lambda q, n, t: q + 0.5 * np.sqrt(np.log(t) / n)),
        (b.SlidingWindowUCB(9, 0.5), lambda age: 1.0 * (age < 9), lambda q, n, t: q + 0.5 * np.sqrt(np.log(t) / n)),
        (b.KLUCB(), lambda age: 1.0, kl_index),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_each_pull_has_the_highest_index(agent, weight, index):
    pulled, rewards, _ = history(b.Beta(means=[0.4, 0.5, 0.45, 0.2]), agent, 120)
    for now in range(120):
        weights = weight(now - 1 - np.arange(now)) * np.ones(now)
        counts, totals = (np.bincount(pulled[:now], w, 4) for w in (weights, weights * rewards[:now]))
        horizon = np.sum(weight(np.arange(now + 1)) * np.ones(now + 1))
        scores = [index(total / n, n, horizon) if n else np.inf for total, n in zip(totals, counts, strict=True)]
        assert scores[pulled[now]] >= max(scores) - 1e-9


def test_update_rules():
    arms = b.Beta(means=[0.3, 0.6, 0.5])
    for agent in b.EpsilonGreedy(0.5, b.Decay(0.9, 0.7, by="visits"), 2), b.Gradient(0.4), b.EXP3(0.3):
        pulled, rewards, estimates = history(arms, agent, 30)
        state = np.full(3, getattr(agent, "initial", 0.0), float)
        for now, (arm, reward) in enumerate(zip(pulled, rewards, strict=True)):
            if isinstance(agent, b.Gradient):
                state += 0.4 * (reward - rewards[: now + 1].mean()) * (np.eye(3)[arm] - special.softmax(state))
            elif isinstance(agent, b.EXP3):
                state[arm] += reward / (0.7 * special.softmax(0.1 * state)[arm] + 0.1)
            else:
                state[arm] += 0.9 / np.sum(pulled[: now + 1] == arm) ** 0.7 * (reward - state[arm])
            np.testing.assert_allclose(estimates[now], state, atol=1e-12)


def test_exploration_rates():
    exact = b.Gaussian([0, 1], sd=0)
    assert b.simulate(exact, b.Softmax(0.5), 9000, 60).optimal_fraction[-1] == pytest.approx(
        special.expit(2), abs=0.015
    )
    decaying = b.simulate(exact, b.EpsilonGreedy(b.Decay(), initial=5), 9000, 10).optimal_fraction
    np.testing.assert_allclose(decaying[-3:], 1 - 0.5 / np.arange(8, 11), atol=0.015)
    third = b.simulate(exact, b.Thompson(sd=1), 9000, 3).optimal_fraction[2]
    assert third == pytest.approx(stats.norm.cdf(1 / np.sqrt(2)), abs=0.02)
    second = b.simulate(b.Bernoulli([0, 1]), b.Thompson(prior=(0.5, 0.5)), 9000, 2).optimal_fraction[1]
    assert second == pytest.approx(stats.beta(1.5, 0.5).expect(stats.beta(0.5, 0.5).cdf), abs=0.02)


def test_arms():
    uniform = b.EpsilonGreedy(1.0)
    observed = b.simulate(b.Empirical({"a": [1, 2, 6], "b": [10]}), uniform, 1, 4000)
    assert set(observed.mean_reward) == {1, 2, 6, 10} and observed.regret[-1] == 7 * observed.pulls[0, 0]
    assert (
        stats.kstest(b.simulate(b.Beta([0.25], concentration=8), uniform, 1, 4000).mean_reward, "beta", (2, 6)).pvalue
        > 1e-3
    )
    phases = b.Switching(b.Gaussian([1], sd=0), 2, then=[[5], [7]])
    assert b.simulate(phases, uniform, 1, 8).mean_reward.tolist() == [1, 1, 5, 5, 7, 7, 1, 1]
    redrawn = b.simulate(b.Switching(b.Gaussian(1, sd=0), probability=0.1), uniform, 1, 9000).mean_reward
    assert np.mean(np.diff(redrawn) != 0) == pytest.approx(0.1, abs=0.015)
    shuffled = b.simulate(b.Switching(b.Gaussian([0, 1], sd=0), 10), b.Greedy(initial=5), 4000, 11).optimal_fraction
    assert shuffled[9] == 1 and shuffled[10] == pytest.approx(0.5, abs=0.04)
    reflected = b.simulate(b.Drifting(b.Beta([0.9], concentration=1e9), 0.5), uniform, 1, 4000).mean_reward
    assert stats.kstest(reflected[::4], "uniform").pvalue > 1e-3


def test_agents_face_the_same_problems():
    results = b.compare(b.Drifting(b.Gaussian(4, sd=0)), [b.UCB(), b.Softmax(), b.UCB()], runs=30, steps=50)
    assert list(results) == ["UCB(c=2) #1", "Softmax(temperature=0.1)", "UCB(c=2) #3"]
    first, second, _ = (50 * result.average_reward + result.final_regret for result in results.values())
    np.testing.assert_allclose(first, second)  # the sum of the best means
    swept = b.sweep(b.Gaussian(), b.UCB, {"c": [1, 2]}, runs=30, steps=50)
    assert swept.summary()["c"].tolist() == [1, 2] and len(swept.to_frame()) == 100
    assert_same(swept["UCB(c=2)"], b.simulate(b.Gaussian(), b.UCB(2), 30, 50))


def test_memory_does_not_grow_with_runs_times_steps():
    b.simulate(b.Gaussian(), b.Greedy(), 1, 1)
    tracemalloc.start()
    b.simulate(b.Gaussian(), b.Greedy(), 10_000, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 10_000 / 2


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: b.EpsilonGreedy(1.5), r"epsilon must be in \[0, 1\]"),
        (lambda: b.EpsilonGreedy(b.Decay(2)), "epsilon"),
        (lambda: b.EpsilonGreedy(b.Decay(by="visits")), "by 'time'"),
        (lambda: b.Greedy(step_size=0), r"step_size must be in \(0, 1\]"),
        (lambda: b.UCB(step_size=1.1), "step_size"),
        (lambda: b.Gradient(-1), "step_size"),
        (lambda: b.Gaussian(0), "number of arms"),
        (lambda: b.Gaussian(means=[]), "at least one arm"),
        (lambda: b.Gaussian(means=[0, np.nan]), "arm 1 must be a finite number, not nan"),
        (lambda: b.Bernoulli(means=[0.5, 1.5]), "arm 1"),
        (lambda: b.Empirical({"a": []}), "arm 'a'"),
        (lambda: b.compare(b.Gaussian(), [b.UCB(), b.KLUCB()], 10**6, 10**6), r"KLUCB.*rewards in \[0, 1\]"),
        (lambda: b.simulate(b.Gaussian(), b.Thompson("beta")), r"rewards in \[0, 1\]"),
        (lambda: b.simulate(b.Gaussian(), b.UCB(), runs=0), "runs"),
        (lambda: b.simulate(b.Gaussian(), b.UCB(), steps=10**12), "every="),
        (lambda: b.simulate(b.Gaussian(), b.UCB), "instance"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(ModelError, match=message):
        attempt()
