"""Users' classes mean what they mean in Python, whether they are compiled or not."""

import math
import random
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import stats

from fastrl import InterpreterNotice, ModelError, bandits
from fastrl.compilation.user_code import instances
from tests.experiments import agents

MEANS = [0.2, 0.5, 0.6, 0.7]
COINS = bandits.Bernoulli(means=MEANS)
SHARED = np.zeros(4)
COUNTER = 0


class Spy:
    """It cannot be compiled. It plays the agent in plain Python, on whatever the testbed gives it."""

    def __init__(self, agent):
        self.inside = {"agent": agent}

    def start(self, arms):
        if hasattr(self.inside["agent"], "start"):
            self.inside["agent"].start(arms)

    def reset(self, rng):
        getattr(self.inside["agent"], "reset", lambda rng: None)(rng)

    def choose(self, step, rng):
        return self.inside["agent"].choose(step, rng)

    def update(self, arm, reward):
        self.inside["agent"].update(arm, reward)
        self.inside["last"] = arm


def in_python(agent, *arguments, **options):
    with pytest.warns(InterpreterNotice), np.errstate(all="ignore"):
        result = bandits.simulate(COINS, Spy(agent), *arguments, **options)
    assert not result.compiled
    return result


def agent(**members):
    return type("Mine", (agents.Counting,), {"choose": lambda self, step, rng: step % 4} | members)()


@pytest.mark.parametrize("kind", agents.COMPILED)
def test_common_idioms_compile_and_pull_the_same_arms(kind):
    compiled = bandits.simulate(COINS, kind(), 10, 200, seed=3)
    assert compiled.compiled
    np.testing.assert_array_equal(compiled.pulls, in_python(kind(), 10, 200, seed=3).pulls)


@pytest.mark.parametrize("kind", agents.INTERPRETED)
def test_the_rest_runs_with_one_notice_that_names_the_line(kind):
    with warnings.catch_warnings(record=True, action="always") as notices:
        result = bandits.simulate(COINS, kind(), 3, 200)
    (notice,) = (notice for notice in notices if notice.category is InterpreterNotice)
    assert "agents.py, line" in str(notice.message) and len(str(notice.message)) < 500
    assert notice.filename == __file__
    assert not result.compiled
    np.testing.assert_array_equal(result.pulls, in_python(kind(), 3, 200).pulls)


def test_other_sizes_and_parameters_compile_nothing():
    first = agents.Exp3()
    bandits.simulate(bandits.Bernoulli(3), first, 2, 20)
    compilations = instances._compile.cache_info().misses
    first.gamma = 0.3
    assert bandits.simulate(bandits.Bernoulli(30), first, 2, 20).pulls.shape == (2, 30)
    assert instances._compile.cache_info().misses == compilations


@pytest.mark.filterwarnings("ignore::fastrl.InterpreterNotice")
@pytest.mark.parametrize("when", ["start", "choose"])
@pytest.mark.parametrize("coin", agents.OTHER_COINS)
def test_other_generators_are_seeded_for_each_run_and_put_back(coin, when):
    def start(self, arms):
        agents.Counting.start(self, arms)
        self.first = self.coin()

    members = {"start": start, "choose": lambda self, step, rng: self.first}
    mine = agent(coin=agents.OTHER_COINS[coin], **members if when == "start" else {"choose": lambda s, t, r: s.coin()})
    mine.own = np.random.default_rng(0)
    mine.prior = stats.bernoulli(0.5)

    def states():
        return np.random.get_state()[1].tolist(), random.getstate(), str(agents.GENERATOR.bit_generator.state)

    before = states()
    many, few = (bandits.simulate(COINS, mine, runs, 1).pulls[:, 0] for runs in (60, 20))
    assert 15 < many.sum() < 45 and many[:20].tolist() == few.tolist()
    assert states() == before


def counts_globally(self, step, rng):
    global COUNTER
    COUNTER += 1
    return 0


def borrows(self, arms):
    self.pulls = np.zeros(arms)
    self.wins = SHARED


def pools(self, arm, reward):
    SHARED[arm] += 1


def tosses(self, arms):
    agents.Counting.start(self, arms)
    self.wins[0] = np.random.default_rng().integers(2)


@pytest.mark.parametrize(
    ("mine", "message"),
    [
        (agent(start=borrows), "SHARED is shared by all calls and runs"),
        (agent(update=pools), "SHARED is shared by all calls and runs"),
        (agent(choose=counts_globally), "COUNTER is shared by all calls and runs"),
        (agent(start=tosses), "Mine.start draws random numbers that no seed can fix"),
        (agent(choose=lambda self, step, rng: np.random.default_rng().integers(4)), "does not repeat itself"),
        (agent(choose=lambda self, step, rng: self.absent), r"test_adapter.py, line \d+ .* raised AttributeError"),
        (agent(choose=lambda self, step, rng: None), "Mine returned something that fastrl cannot use"),
        (agent(choose=lambda self, step, rng: "1"), "Mine returned something that fastrl cannot use"),
        (agent(choose=lambda self, step, rng: 0.5), "not an arm"),
        (agent(start=lambda self: None), r"needs a method start\(self, arms\)"),
        (agent(update=lambda self, reward, arm: None), r"needs a method update\(self, arm, reward\)"),
        (agent(setup=lambda self: None), "Mine.setup would never be called"),
        (agent(estimates=lambda self, arm: 0.0), "Mine.estimates would never be called"),
    ],
)
def test_what_neither_way_can_do_is_refused(mine, message):
    with pytest.raises(ModelError, match=message):
        bandits.simulate(COINS, mine, 2, 50)
    assert not SHARED.any() and COUNTER == 0


def test_a_late_fault_is_raised_by_python_with_its_line():
    mine = agent(choose=lambda self, step, rng: int(self.pulls[step // 40] > 0))
    with pytest.warns(InterpreterNotice), pytest.raises(ModelError, match=r"test_adapter.py, line \d+.*IndexError"):
        bandits.simulate(COINS, mine, 2, 200)


@pytest.mark.parametrize("grow", [lambda x: math.exp(x), lambda x: 3.0**x])
def test_a_late_overflow_is_raised_as_python_does(grow):
    mine = agent(choose=lambda self, step, rng: int(grow(5.0 * step) > 0))
    with pytest.warns(InterpreterNotice), pytest.raises(ModelError, match="OverflowError"):
        bandits.simulate(COINS, mine, 2, 200)


def test_ctrl_c_in_the_interpreter_is_passed_on():
    def choose(self, step, rng):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bandits.simulate(COINS, agent(choose=choose), 2, 2)


def test_a_log_holds_only_the_real_runs():
    log = []
    with pytest.warns(InterpreterNotice):
        bandits.simulate(COINS, agent(update=lambda self, arm, reward: log.append(arm)), 2, 3)
    assert log == [1, 2, 3, 1, 2, 3]


def test_class_data_and_a_plain_reset_start_afresh_in_each_run():
    def choose(self, step, rng):
        self.turns[0] += self.stride
        return int(self.turns[0])

    mine = agent(turns=np.zeros(1), stride=0, choose=choose, reset=lambda self: setattr(self, "stride", 1))
    assert bandits.simulate(COINS, mine, 5, 3).pulls.tolist() == [[0, 1, 1, 1]] * 5
    assert type(mine).turns[0] == 0 and not hasattr(mine, "pulls")


def test_compiled_code_that_departs_from_python_is_not_used():
    def start(self, arms):
        self.rows = [[0.0] * 2] * 2  # one row, twice

    def choose(self, step, rng):
        self.rows[0][0] += 1
        return int(self.rows[1][0] > 0)

    with pytest.warns(InterpreterNotice, match="self.rows comes to"):
        result = bandits.simulate(COINS, agent(start=start, choose=choose, update=lambda self, arm, reward: None), 2, 5)
    assert result.pulls[:, 1].tolist() == [5, 5]


@pytest.mark.filterwarnings("ignore::fastrl.InterpreterNotice")
def test_both_ways_in_another_process():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        for mine in agents.Exp3(), agent(choose=lambda self, step, rng: agents.GENERATOR.integers(4)):
            here, there = (bandits.simulate(COINS, mine, 4, 30, executor=given) for given in (None, executor))
            np.testing.assert_array_equal(here.pulls, there.pulls)


def test_arrays_that_runs_leave_behind_are_freed():
    from numba.core.runtime import _nrt_python, rtsys

    bandits.simulate(COINS, agents.Remembers(), 2, 20)
    _nrt_python.memsys_enable_stats()
    before = rtsys.get_allocation_stats()
    bandits.simulate(COINS, agents.Remembers(), 50, 20)
    after = rtsys.get_allocation_stats()
    assert after.alloc - before.alloc == after.free - before.free > 1000


def test_an_agent_with_contexts_does_as_the_built_in_one():
    arms = bandits.Contextual(3, dimensions=2)
    own, built_in = (
        bandits.simulate(arms, one, 200, 100, delay=3) for one in (agents.LinearTS(), bandits.LinearThompson())
    )
    assert own.compiled and own.regret[-1] == pytest.approx(built_in.regret[-1], abs=4 * built_in.regret_se[-1])
