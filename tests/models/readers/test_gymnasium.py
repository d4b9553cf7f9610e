"""A Gymnasium environment is read as it acts, or refused."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import fastrl
from fastrl import ModelError, SparseMDP


def paying(reward):
    return {0: {0: [(1.0, 1, reward, True)]}, 1: {0: [(1.0, 1, 0.0, True)]}}


class OneStep(gym.Env):
    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(1)

    def __init__(self):
        self.P = paying(1.0)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, 1.0, True, False, {}


class Toll(gym.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, reward - 5, *rest


class Elsewhere(gym.Wrapper):
    def reset(self, **options):
        return 1, {}


class TimeLimit(Toll):
    """Only the name is harmless."""


class Dearer(OneStep):
    def step(self, action):
        return 1, -4.0, True, False, {}


class Shifting(OneStep):
    def reset(self, seed=None, options=None):
        self.P = paying(self.np_random.random())
        return 0, {}


def having(env, /, **attributes):
    vars(env).update(attributes)
    return env


def value(env):
    return fastrl.solve(SparseMDP.from_gymnasium(env, 0.9)).values[0]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Toll(OneStep()), "Toll has its own step"),
        (having(Toll(OneStep()), P=paying(1.0)), "Toll"),
        (having(gym.Wrapper(Toll(OneStep())), P=paying(7.0)), "Toll"),
        (Toll(having(gym.Wrapper(OneStep()), P=paying(7.0))), "Toll"),
        (Elsewhere(OneStep()), "Elsewhere has its own reset"),
        (TimeLimit(OneStep()), "TimeLimit"),
        (having(gym.Wrapper(OneStep()), step=print), "own step"),
        (having(OneStep(), step=print), "step replaced"),
        (gym.wrappers.StickyAction(OneStep(), 0.5), "StickyAction"),
        (Dearer(), "Dearer overrides the step of OneStep"),
        (having(OneStep(), env=OneStep()), "OneStep has its own step"),
        (Shifting(), "reset of Shifting changes P"),
        (having(OneStep(), fickle_passenger=True), "fickle_passenger"),
        (SimpleNamespace(P=np.zeros(4)), r"P\[0\] is"),
        (SimpleNamespace(P=np.full((2, 1, 2), 0.5)), "from_arrays"),
        (SimpleNamespace(P={0: {0: [(1.0, 0, 2.0)]}}), r"P\[0\]\[0\] is"),
        (SimpleNamespace(P={0: {0: [(1.0, 1, 2.0, False)]}}), "leads to 1, which P does not list"),
    ],
)
def test_what_the_table_does_not_show_is_refused(env, message):
    with pytest.raises(ModelError, match=message):
        value(env)


def test_harmless_wrappers_and_time_limits():
    class Named(gym.Wrapper):
        def render(self):
            return "a picture"

    env = gym.wrappers.TimeLimit(Named(gym.wrappers.Autoreset(gym.wrappers.TimeLimit(OneStep(), 5))), 9)
    assert value(env) == pytest.approx(1)
    assert SparseMDP.from_gymnasium(env, 0.9).max_episode_steps == 5


def test_the_table_of_a_wrapper_or_a_subclass_is_the_one_solved():
    class Stated(Dearer):
        def __init__(self):
            self.P = paying(-4.0)

    assert value(gym.wrappers.TimeLimit(having(Toll(OneStep()), P=paying(-4.0)), 5)) == pytest.approx(-4)
    assert value(Stated()) == pytest.approx(-4)


@pytest.mark.parametrize(("first", "last"), [(1, 2), ((0, 0), (0, 1)), ("terminated", "b")])
def test_a_table_keyed_by_labels(first, last):
    P = {last: {"go": [(1.0, "out", 2.0, True)]}, first: {"go": [(1.0, last, 1.0, False)]}}
    model = SparseMDP.from_gymnasium(SimpleNamespace(P=P, isd={first: 1.0}), 0.5)
    solution = fastrl.solve(model)
    assert solution[first].action == "go"
    assert model.start @ solution.values == pytest.approx(2)


def test_the_start_is_what_reset_does():
    class Lower(FrozenLakeEnv):
        def reset(self, **options):
            self.s = 4
            return 4, {}

    class Coin(OneStep):
        def reset(self, seed=None, options=None):
            return int(self.np_random.random() < 0.25), {}

    def start(env, **options):
        return SparseMDP.from_gymnasium(env, 0.9, **options).start

    assert start(SimpleNamespace(P=paying(1.0), isd=[0, 1])).tolist() == [0, 1, 0]
    assert start(OneStep()).tolist() == [1, 0, 0]
    lake = Lower()
    assert start(lake)[4] == 1
    assert not hasattr(lake, "s")  # only a copy was reset
    assert start(having(Coin(), isd=np.array([0.75, 0.25]))).tolist() == [0.75, 0.25, 0]
    assert start(Coin()) is None
    assert start(having(Coin(), isd=np.array([1.0, 0.0]))) is None
    assert start(Coin(), start={0: 0.75, 1: 0.25}).tolist() == [0.75, 0.25, 0]
