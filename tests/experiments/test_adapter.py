"""Users' classes mean what they mean in Python, or are refused by name."""

import dataclasses
import functools
import math
import random
from typing import NamedTuple

import numba
import numpy as np
import pytest
from scipy import stats

from fastrl import ModelError, bandits
from fastrl.experiments.adapter import Adapter, Role

MEANS = [0.2, 0.5, 0.6, 0.7]
EXACT = bandits.Gaussian(means=MEANS, sd=0)
SHARED = np.zeros(4)
GENERATOR = np.random.default_rng(0)


class Counting:
    def start(self, arms):
        self.pulls = np.zeros(arms)
        self.wins = np.zeros(arms)

    def choose(self, step, rng):
        return (step - 1) % 4

    def update(self, arm, reward):
        self.pulls[arm] += 1
        self.wins[arm] += reward


@dataclasses.dataclass
class Settings:
    rounds: int


class Elaborate(Counting):
    """Tries each arm twice, in an order of its own, and then keeps to the best."""

    class_level = np.zeros(1)

    def __init__(self):
        self.settings = Settings(rounds=2)
        self.rule = "greedy"
        self.levels = np.array([0.5, 0.9])
        self.first = 0
        self.rng = np.random.default_rng(0)  # never drawn from

    def reset(self, rng):
        self.first = rng.integers(4)

    @property
    def q(self):
        return self.wins / np.maximum(self.pulls, 1)

    @property
    def median(self):
        return stats.norm.ppf(self.levels[0])

    @functools.cached_property
    def best(self):
        return np.argmax(self.q)

    @staticmethod
    def wrapped(number):
        return number % 4

    def choose(self, step, rng):
        self.class_level[0] += 1
        if self.class_level[0] <= 4 * self.settings.rounds + self.median:
            return self.wrapped(self.first + step)
        return self.best if self.rule == "greedy" else 0

    def update(self, arm, reward):
        Counting.update(self, arm, reward)
        self.wins = self.wins[::-1][::-1] * 1
        if self.class_level[0] > 8:
            self.wins[0] += 10  # too late to change `best`

    def plot(self):
        import matplotlib  # noqa: F401


def test_properties_settings_and_a_start_for_each_run():
    result = bandits.simulate(EXACT, Elaborate(), runs=400, steps=20)
    assert (result.pulls == [2, 2, 2, 14]).all()
    assert result.mean_reward[0] == pytest.approx(np.mean(MEANS), abs=0.04)
    assert Elaborate.class_level[0] == 0


def agent(**members):
    return type("Mine", (Counting,), members)()


def starting(draw, **attributes):
    def start(self, arms):
        Counting.start(self, arms)
        self.first = draw(self)

    made = agent(start=start, choose=lambda self, step, rng: self.first)
    vars(made).update(attributes)
    return made


@pytest.mark.parametrize(
    "mine",
    [
        starting(lambda self: np.random.randint(2)),
        starting(lambda self: random.randrange(2)),
        starting(lambda self: GENERATOR.integers(2)),
        starting(lambda self: np.random.default_rng().integers(2)),
        starting(lambda self: stats.bernoulli.rvs(0.5)),
        starting(lambda self: self.own.integers(2), own=np.random.default_rng(0)),
        starting(lambda self: self.prior.rvs(), prior=stats.bernoulli(0.5)),
    ],
)
def test_randomness_in_start_is_sent_to_reset(mine):
    with pytest.raises(ModelError, match=r"Mine.start draws .* reset\(self, rng\)"):
        bandits.simulate(EXACT, mine, 2, 2)


def test_a_start_that_seeds_itself_and_a_reset_with_no_rng():
    def reset(self):
        self.first += 1

    mine = starting(lambda self: np.random.default_rng(1).integers(1, 2))
    type(mine).reset = reset
    assert bandits.custom.CustomAgent(mine, EXACT).adapter.instance.fields["first"] == 2


class Viewing(Counting):
    def __init__(self):
        self.table = np.zeros((4, 2))
        self.column = self.table[:, 1]

    def choose(self, step, rng):
        return np.argmax(self.table[:, 1])

    def update(self, arm, reward):
        self.column[arm] += reward


class Borrowing(Counting):
    def start(self, arms):
        self.pulls = np.zeros(arms)
        self.wins = SHARED

    def choose(self, step, rng):
        return np.argmax(SHARED)


class Pooling(Counting):
    def update(self, arm, reward):
        SHARED[arm] += reward


class Renaming(Counting):
    def update(self, arm, reward):
        self.pulls = self.wins
        self.wins[arm] += 1


class Growing(Counting):
    def update(self, arm, reward):
        self.wins = np.append(self.wins, reward)


def add(table, arm, amount):
    table[arm] += amount


class Whole(Counting):
    def start(self, arms):
        self.wins = np.zeros(arms, int)

    def update(self, arm, reward):
        add(self.wins, arm, reward)


class Narrow(Counting):
    def start(self, arms):
        self.pulls = np.zeros(arms, np.int8)

    def update(self, arm, reward):
        self.pulls[arm] += 50


class Flagged(Counting):
    last = False

    def update(self, arm, reward):
        self.last = arm


class Unset(Counting):
    last = None

    def update(self, arm, reward):
        self.last = arm


class Uncompiled(Counting):
    @property
    def best(self):
        return stats.rankdata(self.wins).argmax()

    def choose(self, step, rng):
        return self.best


@pytest.mark.parametrize(
    ("mine", "message"),
    [
        (Viewing(), "self.column is written to, but shares its memory with self.table"),
        (Borrowing(), "shares its memory with SHARED"),
        (Pooling(), r"SHARED\[arm\] \+= reward.*shared by all calls and runs"),
        (Renaming(), r"after Renaming.update\(0, 0.2\), self.pulls gives \[1., .* in Python, but gives \[0., "),
        (Growing(), r"wins must stay an array of shape \(4,\)"),
        (Whole(), "start it as 0.0"),
        (Narrow(), "does not fit in int8"),
        (Flagged(), "does not fit in bool"),
        (Unset(), "Unset.last must be a number"),
        (Uncompiled(), "wins changes here, but Uncompiled.best depends on it"),
        (agent(choose=lambda self, step, rng: self.own.integers(4), own=GENERATOR), "Mine.own draws from numpy.random"),
        (
            agent(choose=lambda self, step, rng: int(math.log(step - 1) > 0)),
            r"choose\(1, rng\) raises ValueError|domain",
        ),
        (agent(choose=lambda self, step, rng: self.absent), "Mine has no attribute absent"),
        (agent(setup=lambda self: None), "Mine.setup would never be called"),
        (agent(estimates=lambda self, arm: 0.0), "Mine.estimates would never be called"),
    ],
)
def test_agents_that_cannot_be_compiled_faithfully(mine, message):
    with pytest.raises(ModelError, match=message):
        bandits.simulate(EXACT, mine, 2, 20)
    assert not SHARED.any()


def test_ties_that_rounding_decides_raise_no_false_alarm():
    class Sorting(Counting):
        def choose(self, step, rng):
            scores = np.exp(np.log(self.wins + 1)) - self.wins + 0 * rng.beta(1, 2) * rng.gamma(2) * rng.normal()
            return np.argsort(scores)[-1]

    assert bandits.custom.CustomAgent(Sorting(), bandits.Bernoulli(40)).name == "Sorting"


TALLY = Role(required={"add": "self, amount"}, optional={"report": "self"}, start="self, rows, columns")


class Tally:
    def __init__(self, weight):
        self.weight = weight

    def start(self, rows, columns):
        self.total = float(rows * columns)

    def add(self, amount):
        self.total += self.weight * amount
        return self.total


def define_tally_state(methods):
    add = methods["add"]
    report = methods["report"]

    class TallyState(NamedTuple):
        records: np.ndarray

        def add_and_report(self, amount):
            return add(self.records[0], amount), report(self.records[0])

    return TallyState


def test_a_new_role_needs_only_its_methods_and_a_state():
    original = Tally(2.0)
    adapter = Adapter(original, TALLY, start_arguments=(2, 3))
    assert not hasattr(original, "total")
    assert adapter.compile("add", 1.0) == numba.float64
    assert adapter.compile("report") is None
    with adapter.rehearse() as tally:
        assert tally.call("add", 1.0) == 8

    state_class = adapter.bind(define_tally_state)
    state = state_class(np.full(1, adapter.new_record()))
    total, report = numba.njit(lambda state: state.add_and_report(5.0))(state)
    assert total == 16
    assert math.isnan(report)
    assert Adapter(Tally(7.0), TALLY, start_arguments=(1, 1)).bind(define_tally_state) is state_class
    with pytest.raises(ModelError, match=r"start\(self, rows, columns\)"):
        Adapter(original, TALLY, start_arguments=(2,))
