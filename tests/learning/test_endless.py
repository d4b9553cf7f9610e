"""Tasks that never end."""

import numpy as np
import pytest

from fastrl import ModelError, learning, problems
from tests.learning.tasks import GRID


@pytest.mark.parametrize("limit", [None, 1000])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("actor_critic", {}),
        ("reinforce", {}),
        ("reinforce", {"baseline": False}),
        ("mc_control", {}),
        ("mc_control", {"exploring_starts": True}),
        ("mc_control", {"off_policy": True}),
        ("mc_control", {"behavior": np.full((25, 4), 0.25), "sampling": "ordinary"}),
    ],
)
def test_control_of_a_task_that_never_ends(name, options, limit):
    fit = getattr(learning, name)(GRID, steps=200_000, runs=4, max_episode_steps=limit, **options)
    assert fit.policy_values.mean() > 12


class Treadmill:
    n_states = 2
    n_actions = 2

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return 1 - state, 1.0 * (action == state), False


def test_a_simulator_that_never_ends():
    assert (learning.reinforce(Treadmill(), discount=0.9, steps=20_000, runs=3).policy == [0, 1]).all()
    with pytest.raises(ModelError, match="discount below 1"):
        learning.reinforce(Treadmill(), steps=20_000)


@pytest.mark.parametrize("name", ["q_learning", "mc_control", "actor_critic", "td", "lstd"])
def test_values_that_are_infinite_are_refused(name):
    with pytest.raises(ModelError, match=r"no finite values.*discount below 1"):
        getattr(learning, name)(problems.forest(), discount=1, steps=1000)


def test_a_policy_that_never_ends_has_no_undiscounted_value():
    with pytest.raises(ModelError, match="this policy may never end"):
        learning.td(problems.cliff_walking(), np.zeros(48, int), episodes=5)
