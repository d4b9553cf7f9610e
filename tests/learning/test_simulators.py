"""Users' own simulators, and Gymnasium environments that list no table."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from fastrl import ModelError, learning, problems


def test_two_names_for_one_array_stay_one_array():
    class Shelf:
        n_states = 4
        n_actions = 1

        def __init__(self):
            self.full = np.array([9])
            self.stock = np.array([9])

        def reset(self, rng):
            self.stock = self.full
            return 0

        def step(self, state, action, rng):
            self.stock[0] -= 1
            return state + 1, self.full[0], state == 2

    fit = learning.td(Shelf(), episodes=2, runs=2)
    assert fit.compiled and fit.returns.tolist() == [[8 + 7 + 6, 5 + 4 + 3]] * 2


def test_a_state_may_be_an_array():
    class Car(problems.MountainCar):
        def reset(self, rng):
            return np.array(super().reset(rng))

        def step(self, state, action, rng):
            point, reward, ended = super().step((state[0], state[1]), action, rng)
            return np.array(point), reward, ended

    options = {"features": learning.TileCoding(), "episodes": 3, "step_size": 0.06}
    arrays, tuples = (learning.sarsa(car, **options) for car in (Car(), problems.MountainCar()))
    assert arrays.compiled and np.array_equal(arrays.lengths, tuples.lengths)


def test_blackjack_is_learned_on_a_grid_and_then_played():
    env = gym.make("Blackjack-v1")
    fit = learning.q_learning(env, episodes=10_000, step_size=0.05, discount=1)
    q = fit.q[0].reshape(32, 11, 2, 2)
    assert not fit.compiled and q[20, 2:, 0, 0].mean() > 0.3 > 0 > q[20, 2:, 0, 1].mean()
    assert learning.simulate(env, fit, episodes=1500).mean > -0.2 > learning.simulate(env, episodes=500).mean


def test_mountain_car_is_learned_by_tiles_and_then_driven():
    env = gym.make("MountainCar-v0")
    fit = learning.sarsa(env, features=learning.TileCoding(), step_size=0.06, epsilon=0, episodes=200, discount=1)
    assert fit.truncated[0, 0] and fit.lengths.max() == 200
    rollouts = learning.simulate(env, fit, episodes=10, discount=1)
    assert rollouts.mean > -195 and rollouts.trajectories[0].states.shape == (rollouts.lengths[0] + 1, 2)


def test_cart_pole_needs_a_box_and_a_seed_fixes_each_run():
    env = gym.make("CartPole-v1")
    with pytest.raises(ModelError, match=r"low=.*-inf"):
        learning.sarsa(env, features=learning.TileCoding(), episodes=1)
    tiles = learning.TileCoding(4, 4, low=[-2.4, -3, -0.21, -3], high=[2.4, 3, 0.21, 3])
    three, two = (learning.actor_critic(env, features=tiles, episodes=10, runs=runs) for runs in (3, 2))
    assert np.array_equal(three.returns[:2], two.returns) and (two.returns[0] != two.returns[1]).any()
    assert learning.simulate(env, two, episodes=3, run=1).lengths.min() > 5


def test_a_wrapper_that_changes_the_rewards_is_obeyed():
    env = gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), lambda reward: 2 * reward)
    fit = learning.q_learning(env, episodes=300, step_size=1, discount=1, max_episode_steps=200)
    assert fit.values[0, 36] == -26


class Dials(gym.Env):
    """It pays for turning both dials to what it shows, and cuts itself short after three steps."""

    observation_space = spaces.Dict(a=spaces.Discrete(2, start=5), b=spaces.Box(-1, 1, (1,), int))
    action_space = spaces.MultiDiscrete([2, 3], start=[5, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.show(), {}

    def show(self):
        self.shown = self.np_random.integers([5, -1], [7, 2])
        return {"a": self.shown[0], "b": self.shown[1:]}

    def step(self, action):
        reward = (action == self.shown).all()
        self.age += 1
        return self.show(), reward, False, self.age == 3, {}


def test_other_spaces_and_an_environments_own_truncation():
    fit = learning.q_learning(Dials(), episodes=300, epsilon=1, discount=0)
    assert fit.policy[0].tolist() == list(range(6)) and fit.truncated.all() and (fit.lengths == 3).all()


def test_continuous_actions_are_refused():
    with pytest.raises(ModelError, match="need discrete actions"):
        learning.sarsa(gym.make("Pendulum-v1"), episodes=1)
