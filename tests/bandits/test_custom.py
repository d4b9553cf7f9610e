"""Users' own agents and arms in experiments."""

import types
from pathlib import Path

import numba
import numpy as np
import pytest

import fastrl
from fastrl import ModelError, bandits

CELL = """
import numpy as np
ARM = {arm}
def favourite(): return ARM
class Stubborn:
    def choose(self, step, rng): return favourite()
    def update(self, arm, reward): pass
"""


class OwnUCB:
    def __init__(self, c):
        self.c, self.pulls = c, 0

    def start(self, arms):
        self.totals, self.counts = np.zeros(arms), np.zeros(arms)

    def choose(self, step, rng):
        if self.pulls < len(self.counts):
            return self.pulls
        return np.argmax(self.totals / self.counts + self.bonus(step))

    def bonus(self, step):
        return self.c * np.sqrt(np.log(step) / self.counts)

    def update(self, arm, reward):
        self.pulls += 1
        self.totals[arm] += reward
        self.counts[arm] += 1


class Fading:
    bounds = (0, 1)

    def __init__(self):
        self.means = np.zeros(2)

    def reset(self, rng):
        self.means[0], self.means[1] = 1.0, 0.25 + 0 * rng.random()

    def advance(self, step, rng):
        self.means[0] /= 2

    def pull(self, arm, rng):
        return self.means[arm]


def test_an_agent_matches_the_built_in_one():
    arms = bandits.Gaussian([0.1, 0.7, 0.4], sd=0)
    for c in 0.5, 2.0:
        own, built_in = (bandits.simulate(arms, agent, 5, 300) for agent in (OwnUCB(c), bandits.UCB(c)))
        assert (own.pulls == built_in.pulls).all()


def test_an_edit_never_runs_stale_code_and_nothing_foreign_is_cached():
    for arm, rewards in (0, [1, 0.5, 0.25, 0.125]), (1, [0.25] * 4):
        exec(CELL.format(arm=arm), cell := {"__name__": "notebook"})
        result = bandits.simulate(Fading(), cell["Stubborn"](), 3, 4)
        assert result.mean_reward.tolist() == rewards
    assert result.regret.tolist() == [0.75, 1, 1, 1]
    assert not any(b"Stubborn" in path.read_bytes() for path in Path(fastrl.__file__).parent.rglob("*.nb*"))


class Uncompilable(OwnUCB):
    def choose(self, step, rng):
        return open("arms.txt").read()


class Overreaching(OwnUCB):
    def update(self, arm, reward):
        self.totals[arm + 99] = reward


class Lost(OwnUCB):
    def choose(self, step, rng):
        return step


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Uncompilable(1), r"test_custom.py, line \d+ \(`return open"),
        (Overreaching(1), "IndexError"),
        (Lost(1), "not an arm"),
        (OwnUCB("two"), r"self.c \* np.sqrt.*OwnUCB raised"),
        (Fading(), r"needs a method choose\(self, step, rng\)"),
    ],
)
def test_faults_are_short_and_clear(agent, message):
    with pytest.raises(ModelError, match=message) as caught:
        bandits.simulate(bandits.Gaussian(3), agent, 4, 9)
    assert len(str(caught.value)) < 400


def test_a_pull_may_be_a_comparison():
    class Coins:
        means = np.array([0.0, 1.0])

        def pull(self, arm, rng):
            return rng.random() < self.means[arm]

    result = bandits.simulate(Coins(), OwnUCB(1.0), 2, 50)
    assert result.average_reward == pytest.approx(result.pulls[:, 1] / 50)


config = types.ModuleType("config")


def test_arms_with_computed_means_keep_the_data_of_their_moment():
    class Prices:
        def __init__(self):
            self.demand = np.array([1.0, 0.25])

        @property
        def means(self):
            return config.price * self.demand

        def advance(self, step, rng):
            self.demand[0] /= 2

        def pull(self, arm, rng):
            return self.means[arm]

    for config.price in 8.0, 16.0:
        result = bandits.simulate(Prices(), bandits.Greedy(initial=100, step_size=1e-9), 50, 2)
        assert set(result.final_regret / config.price) == {0.75, 0.25}  # arm 1 at the first step, or at the second


@numba.njit
def unchecked_add(table, place):
    table[place] += 1


@pytest.mark.filterwarnings("ignore::fastrl.InterpreterNotice")
@pytest.mark.parametrize("from_step", [1, 150])
def test_an_index_in_a_helper_of_numbas_is_checked(from_step):
    class Helped(OwnUCB):
        def choose(self, step, rng):
            unchecked_add(self.totals, 10**12 * (step >= self.c))
            return 0

    with pytest.raises(ModelError, match=r"table\[place\] \+= 1.*IndexError"):
        bandits.simulate(bandits.Gaussian(3), Helped(from_step), 2, 200)


def test_arms_with_a_context_of_their_own():
    class Weather:
        sd = 0.1

        def reset(self, rng):
            self.advance(0, rng)

        def __init__(self):
            self.context = np.zeros(2)

        def advance(self, step, rng):
            self.context = np.array([1.0, rng.choice([-1.0, 1.0])])

        @property
        def means(self):
            return np.array([self.context[1], 0.5])

        def pull(self, arm, rng):
            return rng.normal(self.means[arm], self.sd)

    result = bandits.simulate(Weather(), bandits.LinUCB(), 50, 100)
    assert result.compiled and result.optimal_fraction[-20:].mean() > 0.98


def test_thompson_does_not_guess_the_kind_of_rewards():
    class Coins:
        means = np.array([0.1, 0.05])

        def pull(self, arm, rng):
            return 1.0 * (rng.random() < self.means[arm])

    coins = Coins()
    with pytest.raises(ModelError, match=r"bounds = \(0, 1\).*sd="):
        bandits.simulate(coins, bandits.Thompson())
    coins.bounds = (0, 10)
    with pytest.raises(ModelError, match="sd="):
        bandits.simulate(coins, bandits.Thompson())
    coins.bounds = (0, 1)
    own, built_in = (bandits.simulate(arms, bandits.Thompson()) for arms in (coins, bandits.Bernoulli(coins.means)))
    assert own.regret[-1] == pytest.approx(built_in.regret[-1], abs=5 * built_in.regret_se[-1])
