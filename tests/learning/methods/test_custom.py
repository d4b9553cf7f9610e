"""Learners of a user's own."""

import collections

import numpy as np
import pytest

import fastrl
from fastrl import InterpreterNotice, ModelError, learning, problems


class QLearning:
    def __init__(self, step_size=0.5, epsilon=0.1):
        self.step_size = step_size
        self.epsilon = epsilon

    def start(self, n_states, n_actions):
        self.q = np.zeros((n_states, n_actions))

    def act(self, state, rng):
        row = self.q[state]
        return rng.integers(len(row)) if rng.random() < self.epsilon else rng.choice(np.flatnonzero(row == row.max()))

    def update(self, state, action, reward, next_state, ended):
        target = reward + (0.0 if ended else self.q[next_state].max())
        self.q[state, action] += self.step_size * (target - self.q[state, action])


class Diary:
    def start(self, n_states, n_actions):
        self.steps = []
        self.episodes = 0
        self.rule = "second"

    def act(self, state, rng):
        return 1

    def update(self, state, action, reward, next_state, ended, truncated):
        self.steps.append((state, action, reward, next_state, ended, truncated))

    def end_episode(self):
        self.longest = len(self.steps)
        self.episodes += 1
        if self.episodes == 1:
            self.steps = []


def test_it_has_the_curves_of_the_built_in_one():
    cliff = problems.cliff_walking()
    mine, theirs = learning.compare(cliff, [QLearning(), learning.q_learning], episodes=200, runs=200).values()
    theirs = learning.q_learning(cliff, episodes=200, runs=200, step_size=0.5)
    assert mine.compiled and mine.attributes["q"].shape == (200, 48, 4) and mine.attributes["epsilon"][3] == 0.1
    for curve in "returns", "errors", "regret":
        (_, ours, error), (_, built_in, _) = mine.curve(curve), theirs.curve(curve)
        assert np.mean(abs(ours - built_in) < 5 * error + 1e-9) > 0.97
    assert np.median(mine.policy_values[:, 36]) == pytest.approx(-13)


def test_errors_are_of_its_q_however_large_and_disturb_nothing():
    maze = problems.dyna_maze().with_discount(1)
    often, once = (
        learning.run(problems.windy_gridworld(), QLearning(), steps=600, every=every, runs=3) for every in (7, 600)
    )
    exact = fastrl.solve(problems.windy_gridworld()).values
    counts = ~np.isnan(often.environment.exact_values(None))
    np.testing.assert_array_equal(often.q, once.q)
    np.testing.assert_allclose(often.errors[:, -1], np.sqrt(((often.values - exact)[:, counts] ** 2).mean(axis=1)))
    assert learning.run(maze, Diary(), steps=5).errors is None


def test_what_it_is_told():
    fit = learning.run(problems.short_corridor(), Diary(), episodes=2, max_episode_steps=2, runs=2)
    assert fit.compiled and fit.attributes["episodes"].tolist() == [2, 2] and fit.attributes["rule"] == ["second"] * 2
    assert fit.attributes["steps"][1].tolist() == [[0, 1, -1, 1, 0, 0], [1, 1, -1, 0, 0, 1]]


def test_threads_change_nothing():
    one, two = (learning.run(problems.cliff_walking(), QLearning(), episodes=20, runs=9, threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one.q, two.q)


def test_a_dict_on_continuous_states(tmp_path):
    class Binning:
        def start(self, n_states, n_actions):
            self.visits = collections.Counter()

        def act(self, state, rng):
            return 2 * (state[1] >= 0)

        def update(self, state, action, reward, next_state, ended):
            assert next_state[0] == pytest.approx(max(state[0] + next_state[1], -1.2)) or next_state[1] == 0
            self.visits[round(state[0]), action] += 1

    with pytest.warns(InterpreterNotice):
        fit = learning.run(problems.MountainCar(), Binning(), episodes=2, runs=2)
    assert (
        not fit.compiled
        and [sum(visits.values()) for visits in fit.attributes["visits"]] == fit.lengths.sum(1).tolist()
    )
    fastrl.save(fit, tmp_path / "fit.npz")
    assert fastrl.load(tmp_path / "fit.npz").attributes == fit.attributes


def test_unavailable_actions_are_shown_and_refused():
    class Careful(Diary):
        def start(self, n_states, n_actions, available):
            super().start(n_states, n_actions)
            self.allowed = available

        def act(self, state, rng):
            return np.flatnonzero(self.allowed[state])[-1]

    class Careless(Diary):
        def act(self, state, rng):
            return 2

    assert learning.run(problems.MaximizationBias(), Careful(), episodes=3).returns.tolist() == [[0, 0, 0]]
    with pytest.raises(ModelError, match="unavailable"):
        learning.run(problems.MaximizationBias(), Careless(), episodes=3)


def test_a_sweep_of_a_class():
    grid = {"step_size": [0.1, 0.9], "epsilon": [0.0, 0.3]}
    table = learning.sweep(problems.cliff_walking(), QLearning, grid, episodes=30, runs=20).summary()
    assert table.loc[table["average_return"].idxmax(), "learner"] == "QLearning(step_size=0.9, epsilon=0)"
