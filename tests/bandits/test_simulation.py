"""Experiments: their seeds, statistics, memory and input."""

import dataclasses
import inspect
import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import stats

from fastrl import ModelError, bandits


def assert_same(one, other):
    for field in dataclasses.fields(one)[1:]:
        np.testing.assert_array_equal(getattr(one, field.name), getattr(other, field.name))


@pytest.mark.parametrize("runs", [1, 7, 257, 4099])
def test_a_run_depends_only_on_the_seed_and_its_number(runs):
    one, three = (
        bandits.simulate(bandits.Gaussian(), bandits.UCB(), runs, 40, seed=5, threads=threads) for threads in (1, 3)
    )
    assert_same(one, three)
    assert (
        bandits.simulate(bandits.Gaussian(), bandits.UCB(), 4100, 40, seed=5).final_regret[:runs] == one.final_regret
    ).all()
    assert (
        bandits.simulate(bandits.Gaussian(), bandits.UCB(), runs, 40, seed=6).final_regret != one.final_regret
    ).all()


def test_an_executor_gives_the_same_bits():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert_same(
            *(
                bandits.simulate(bandits.Gaussian(), bandits.UCB(), 600, 40, executor=executor)
                for executor in (pool, None)
            )
        )


def test_statistics_agree_with_the_runs():
    means = np.array([1e8, 1e8 + 1, 1e8 - 2])
    result = bandits.simulate(bandits.Gaussian(means), bandits.EpsilonGreedy(0.3), 1001, 103)
    np.testing.assert_allclose(result.final_regret, result.pulls @ (means.max() - means))
    assert result.regret[-1] == pytest.approx(result.final_regret.mean())
    assert result.regret_se[-1] == pytest.approx(stats.sem(result.final_regret))
    assert result.optimal_fraction.sum() == pytest.approx(result.pulls[:, 1].mean())
    assert result.mean_reward.mean() - 1e8 == pytest.approx(result.average_reward.mean() - 1e8, abs=1e-5)
    assert result.mean_reward_se[0] == pytest.approx(np.sqrt((1 + means.var()) / 1001), rel=0.1)
    thinned = bandits.simulate(bandits.Gaussian(means), bandits.EpsilonGreedy(0.3), 1001, 103, every=25)
    assert thinned.to_frame().equals(result.to_frame().iloc[[24, 49, 74, 99, 102]].reset_index(drop=True))


def test_agents_face_the_same_problems():
    arms = bandits.Drifting(bandits.Gaussian(4, sd=0))
    results = bandits.compare(arms, [bandits.UCB(), bandits.EpsilonGreedy(), bandits.UCB()], runs=30, steps=50)
    assert list(results) == ["UCB(c=2) #1", "EpsilonGreedy(epsilon=0.1)", "UCB(c=2) #3"]
    sums_of_best_means = [50 * result.average_reward + result.final_regret for result in results.values()]
    np.testing.assert_allclose(sums_of_best_means[0], sums_of_best_means[1])


def test_a_sweep_plays_each_setting():
    swept = bandits.sweep(bandits.Gaussian(), bandits.UCB, {"c": [1, 2]}, runs=30, steps=50)
    assert swept.summary()["c"].tolist() == [1, 2]
    assert len(swept.to_frame()) == 100
    assert_same(swept["UCB(c=2)"], bandits.simulate(bandits.Gaussian(), bandits.UCB(2), 30, 50))


@pytest.mark.parametrize("function", [bandits.compare, bandits.sweep])
def test_help_shows_the_options_of_simulate(function):
    shown = inspect.signature(function).parameters
    for name, option in list(inspect.signature(bandits.simulate).parameters.items())[2:]:
        assert shown[name].default == option.default
        assert f"{name}: " in function.__doc__


def test_memory_does_not_grow_with_runs_times_steps():
    bandits.simulate(bandits.Gaussian(), bandits.Greedy(), 1, 1)
    tracemalloc.start()
    bandits.simulate(bandits.Gaussian(), bandits.Greedy(), 10_000, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 10_000 / 2


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bandits.EpsilonGreedy(1.5), r"epsilon must be in \[0, 1\]"),
        (lambda: bandits.EpsilonGreedy(bandits.Decay(2)), "epsilon"),
        (lambda: bandits.EpsilonGreedy(bandits.Decay(by="visits")), "by 'time'"),
        (lambda: bandits.Greedy(step_size=0), r"step_size must be in \(0, 1\]"),
        (lambda: bandits.UCB(step_size=1.1), "step_size"),
        (lambda: bandits.Gradient(-1), "step_size"),
        (lambda: bandits.Gaussian(0), "number of arms"),
        (lambda: bandits.Gaussian(means=[]), "at least one arm"),
        (lambda: bandits.Gaussian(means=[0, np.nan]), "arm 1 must be a finite number, not nan"),
        (lambda: bandits.Bernoulli(means=[0.5, 1.5]), "arm 1"),
        (lambda: bandits.Empirical({"a": []}), "arm 'a'"),
        (
            lambda: bandits.compare(bandits.Gaussian(), [bandits.UCB(), bandits.KLUCB()], 10**6, 10**6),
            r"KLUCB.*needs bounded rewards",
        ),
        (lambda: bandits.simulate(bandits.Gaussian(), bandits.Thompson("beta")), r"rewards in \[0, 1\]"),
        (lambda: bandits.simulate(bandits.Gaussian(), bandits.UCB(), runs=0), "runs"),
        (lambda: bandits.simulate(bandits.Gaussian(), bandits.UCB(), steps=10**12), "every="),
        (lambda: bandits.simulate(bandits.Gaussian(), bandits.UCB), "instance"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(ModelError, match=message):
        attempt()
