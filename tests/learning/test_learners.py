import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, SparseMDP, learning, problems
from fastrl.bench.suites.stating import as_function

# 0 -> 1 -> 2 -> end, paying 1, 2 and 4.
LINE = SparseMDP(np.eye(4)[[1, 2, 3, 3]], [1, 2, 4, 0], range(4), [0] * 4, 0.5, start=0)
ONCE = {"episodes": 1, "initial": 8.0, "step_size": 0.5}


@pytest.mark.parametrize(
    ("prediction", "control", "options", "expected"),
    [
        ("td", "sarsa", {}, [6.5, 7, 6]),
        ("n_step_td", "n_step_sarsa", {"n": 2}, [6, 6, 6]),  # targets 1 + 1 + 2, 2 + 2, 4
        ("mc_prediction", "mc_control", {}, [5.5, 6, 6]),
        (
            "td_lambda",
            "sarsa_lambda",
            {"trace_decay": 0.5},
            [6.125, 6.5, 6],
        ),  # errors -3, -2, -4, with traces falling by 1/4
        ("td", "q_learning", {"max_episode_steps": 2}, [6.5, 7, 8]),  # out of time, they bootstrap
        ("n_step_td", "n_step_sarsa", {"n": 5, "max_episode_steps": 2}, [6, 7, 8]),
        ("mc_prediction", "mc_control", {"max_episode_steps": 2}, [6, 7, 8]),
    ],
)
def test_an_episode_worked_by_hand(prediction, control, options, expected):
    for name in prediction, control:
        fit = getattr(learning, name)(LINE, **ONCE, **options)
        assert fit.values[0].tolist() == [*expected, 0]
        assert fit.truncated.tolist() == [["max_episode_steps" in options]]
    assert fit.errors[0, 0] == pytest.approx(np.sqrt(np.mean((np.array(expected) - [3, 4, 4]) ** 2)))


def test_first_and_every_visit():
    loop = SparseMDP([[1.0]], [1], [0], [0], 1.0)
    first, every = (
        learning.mc_prediction(loop, first_visit=flag, episodes=1, max_episode_steps=3) for flag in (True, False)
    )
    assert (first.values[0, 0], every.values[0, 0]) == (3, 2)


def test_actor_critic_by_hand():
    choice = SparseMDP([[0, 1]] * 3, [2, 2, 0], [0, 0, 1], [0, 1, 0], 0.9)
    fit = learning.actor_critic(choice, step_size=0.5, critic_step_size=0.25, episodes=1)
    assert sorted(fit.weights[0, 0]) == [-0.5, 0.5] and fit.values[0, 0] == 0.5


def machine(minimize=False):
    """Ragged actions, chance, and an end."""
    P = [[0.2, 0.6, 0, 0.2], [0, 0.3, 0.5, 0.2], [0.7, 0, 0, 0.3], [0, 0, 0.6, 0.4], [0.1, 0.1, 0.1, 0.7], [0, 0, 0, 1]]
    rewards = np.array([1.0, 0.2, -1, 0.5, 2, 0]) * (-1 if minimize else 1)
    return SparseMDP(P, rewards, [0, 0, 1, 1, 2, 3], [0, 2, 0, 1, 1, 0], 0.9, minimize=minimize)


UNIFORM = np.array([[0.5, 0, 0.5], [0.5, 0.5, 0], [0, 1, 0], [1, 0, 0]])
SLOWING = learning.Decay(1, 0.7, by="visits")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("q_learning", {"epsilon": 0.5, "step_size": SLOWING}),
        ("double_q_learning", {"epsilon": 0.5, "step_size": SLOWING}),
        ("mc_control", {"exploring_starts": True}),
        ("mc_control", {"off_policy": True, "epsilon": 0.5}),
        ("mc_control", {"behavior": UNIFORM, "sampling": "ordinary"}),
    ],
)
def test_control_converges_to_the_optimum(name, options):
    exact = fastrl.solve(machine(minimize=True))
    fit = getattr(learning, name)(exact.model, episodes=20_000, runs=20, every=1000, **options)
    np.testing.assert_allclose(fit.q.mean(axis=0), exact.q_values(), atol=0.03)
    np.testing.assert_allclose(np.median(fit.policy_values, axis=0), exact.values, atol=1e-5)


def test_expected_sarsa_converges_to_the_exploring_policys_values():
    fit = learning.expected_sarsa(machine(), epsilon=1.0, step_size=SLOWING, steps=50_000, runs=20)
    np.testing.assert_allclose(fit.q.mean(axis=0), fastrl.evaluate_policy(machine(), UNIFORM).q_values(), atol=0.02)
    assert (
        learning.actor_critic(machine(), steps=200_000, runs=9).policy == fastrl.solve(machine()).policy
    ).mean() > 0.9


def test_linear_methods_reach_their_fixed_points():
    walk, x = problems.random_walk(7), np.column_stack([np.ones(8), np.arange(8.0) ** 2 / 36])
    P, truth = fastrl.markov_chain(walk, np.zeros(8)).toarray()[:7, :7], fastrl.solve(walk).values[:7]
    weighted = x[:7].T * np.linalg.solve((np.eye(7) - P).T, np.eye(7)[3])
    projection, fixed_point = (
        np.linalg.solve(weighted @ M @ x[:7], weighted @ M @ truth) for M in (np.eye(7), np.eye(7) - P)
    )
    assert np.abs(projection - fixed_point).max() > 0.1
    options, slow = {"features": x, "episodes": 10_000, "runs": 20, "every": 10_000}, learning.Decay(0.05, scale=3000)
    np.testing.assert_allclose(
        learning.mc_prediction(walk, step_size=slow, **options).weights.mean(axis=0), projection, atol=0.03
    )
    np.testing.assert_allclose(
        learning.td(walk, step_size=slow, **options).weights.mean(axis=0), fixed_point, atol=0.03
    )
    np.testing.assert_allclose(learning.lstd(walk, **options).weights.mean(axis=0), fixed_point, atol=0.02)
    singles = learning.td(walk, features=learning.Aggregation(8), episodes=9, runs=3)
    assert (singles.values == learning.td(walk, episodes=9, runs=3).values).all()


def test_planning_with_a_learned_model():
    swept = learning.prioritized_sweeping(LINE, planning_steps=9, step_size=1, episodes=1)
    assert swept.values[0].tolist() == [3, 4, 4, 0]  # the last reward has travelled all the way back
    maze = learning.prioritized_sweeping(
        problems.dyna_maze(), threshold=0, step_size=1, epsilon=1.0, planning_steps=500, episodes=40, runs=3
    )
    assert maze.errors[:, -1].max() < 1e-6
    # One step, then planning: the untried action is imagined to stay put, and earns only the bonus.
    fork = SparseMDP([[0, 1]] * 3, [0, 0, 0], [0, 0, 1], [0, 1, 0], 0.5)
    plus = learning.dyna_q_plus(fork, bonus=0.25, planning_steps=200, step_size=1, episodes=1)
    assert sorted(plus.q[0, 0]) == pytest.approx([0, 0.5])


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
    solution = fastrl.solve(model := build().with_discount(0.8))
    rollouts = learning.simulate(
        model, solution.policy, 4000, start=model.state_labels[7], max_episode_steps=80, trajectories=2
    )
    assert rollouts.mean == pytest.approx(solution.values[7], abs=4 * rollouts.standard_error)
    for (states, actions, rewards), total in zip(rollouts.trajectories, rollouts.returns, strict=False):
        assert (
            states[0] == 7 and (actions == solution.policy[states[:-1]]).all() and rewards.sum() == pytest.approx(total)
        )


def test_a_run_depends_only_on_the_seed_and_its_number():
    with ThreadPoolExecutor(2) as pool:
        settings = [{"threads": 1, "runs": 70}, {"threads": 3, "runs": 70}, {"executor": pool, "runs": 41}]
        fits = [learning.q_learning(problems.cliff_walking(), steps=3000, seed=4, **more) for more in settings]
    assert all((fit.q[:41] == fits[0].q[:41]).all() and (fit.errors[:41] == fits[0].errors[:41]).all() for fit in fits)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: learning.sarsa(LINE), "episodes= or steps="),
        (lambda: learning.sarsa(LINE, episodes=1, epsilon=2), "epsilon"),
        (lambda: learning.td(LINE, episodes=1, step_size=0), "step_size"),
        (lambda: learning.td_lambda(LINE, episodes=1, trace_decay=1.5), "trace_decay"),
        (lambda: learning.td(machine(), UNIFORM, behavior=[0, 1, 1, 0], steps=1), "state 0, action 2.*does not cover"),
        (lambda: learning.q_learning(problems.car_rental(), episodes=1), "never end"),
        (lambda: learning.q_learning(problems.car_rental(), steps=9, runs=10**8), "needs .* of memory"),
        (lambda: learning.q_learning(problems.MountainCar(), episodes=1), "TileCoding"),
        (lambda: learning.dyna_q(LINE, episodes=1, features=np.eye(4)), "tabular"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(ModelError, match=message):
        attempt()


def test_the_command(command):
    line = "learn cliff-walking --method sarsa --method q-learning --step-size 0.5 --runs 5"
    summary = json.loads(command(f"{line} --json --out curves.csv --plot curves.png"))
    assert summary["optimal_value"] == summary["methods"]["q-learning"]["worth"] == pytest.approx(-13)
    assert "RMS error" in command("learn gym:FrozenLake-v1 --steps 2000 --runs 3")
    assert "does not apply" in command(f"{line} --n 3", status=2)


def test_a_learner_whose_setup_outweighs_its_steps_still_takes_them():
    assert learning.n_step_sarsa(problems.cliff_walking(), n=10**10, episodes=2).returns.shape == (1, 2)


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
