"""Simulating a fixed policy."""

import pytest

import fastrl
from fastrl import learning, problems
from fastrl.bench.suites.stating import as_function
from tests.learning.tasks import GRID


@pytest.mark.parametrize(
    "build",
    [
        lambda: problems.car_rental(5, 2),
        problems.perishable_inventory,
        lambda: as_function(2, 1, "fifo"),
        problems.blackjack,
    ],
)
def test_every_kind_of_model_simulates_to_its_value(build):
    model = build().with_discount(0.8)
    solution = fastrl.solve(model)
    rollouts = learning.simulate(
        model, solution.policy, 4000, start=model.state_labels[7], max_episode_steps=80, trajectories=2
    )
    assert rollouts.mean == pytest.approx(solution.values[7], abs=4 * rollouts.standard_error)
    for (states, actions, rewards), total in zip(rollouts.trajectories, rollouts.returns, strict=False):
        assert states[0] == 7
        assert (actions == solution.policy[states[:-1]]).all()
        assert rewards.sum() == pytest.approx(total)


def test_simulating_a_discounted_task_that_never_ends():
    best = fastrl.solve(GRID)
    rollouts = learning.simulate(GRID, best.policy, 5, start=(4, 4))
    assert rollouts.mean == pytest.approx(best[4, 4].value, rel=1e-5)
    assert "5 of 5 episodes cut short" in repr(rollouts)
    with pytest.raises(TypeError, match="runs"):
        learning.simulate(GRID, runs=5)


@pytest.mark.parametrize(("n_states", "last"), [(3, 2), (2, 1)])
def test_a_trajectory_keeps_its_last_state_if_that_is_one(n_states, last):
    class Line:
        n_actions = 1

        def reset(self, rng):
            return 0

        def step(self, state, action, rng):
            return state + 1, 1.0, state == 1

    line = Line()
    line.n_states = n_states
    assert learning.simulate(line, episodes=1).trajectories[0].states.tolist() == [0, 1, last]
