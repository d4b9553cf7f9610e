"""Learners against exact answers, on the tasks that the textbook's shortcuts get wrong."""

import gymnasium as gym
import numpy as np
import pytest

import fastrl
from fastrl import ModelError, SparseMDP, learning, problems
from fastrl.learning import task

GRID = problems.gridworld()  # it never ends. On average the best policy is worth 17.33, and the uniform one 0.90.
LINE = SparseMDP(np.eye(4)[[1, 2, 3, 3]], [1, 2, 4, 0], range(4), [0] * 4, 0.5, start=0)
PLANNERS = ["dyna_q", "dyna_q_plus", "prioritized_sweeping"]


def rescaled(model, unit):
    P, R, states, actions = model.to_arrays()
    return SparseMDP(P, unit * R, states, actions, model.discount)


def corridor(length, discount):
    """Both actions move on, and only the last choice matters."""
    states = np.repeat(np.arange(length + 1), 2)
    rewards = np.zeros(len(states))
    rewards[-3] = 1
    P = np.eye(length + 1)[np.minimum(states + 1, length)]
    return SparseMDP(P, rewards, states, [0, 1] * (length + 1), discount, start=0)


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


@pytest.mark.parametrize("limit", [None, 3])
def test_monte_carlo_prediction_outgrows_its_first_estimates(limit):
    model = GRID.with_discount(0.95)
    best = fastrl.solve(model)
    policy = 0.125 + 0.5 * np.eye(4)[best.policy]
    exact = fastrl.evaluate_policy(model, policy).values
    for behavior in None, 0.5 * policy + 0.125:
        fit = learning.mc_prediction(model, policy, behavior=behavior, steps=400_000, runs=8, max_episode_steps=limit)
        assert fit.values.mean() == pytest.approx(exact.mean(), rel=0.02)


def test_monte_carlo_control_leaves_a_loop_without_waiting_for_the_end():
    fit = learning.mc_control(problems.cliff_walking(), steps=200_000, runs=5)
    assert np.median(fit.policy_values[:, 36]) >= -21


@pytest.mark.parametrize("name", ["actor_critic", "reinforce"])
def test_policy_gradients_learn_late_in_an_episode_and_in_any_unit(name):
    learner = getattr(learning, name)
    assert (learner(corridor(100, 0.8), episodes=3000, runs=3).probabilities[:, 99, 1] > 0.9).all()
    small, large = (learner(rescaled(GRID, unit), steps=5000) for unit in (2.0**-20, 2.0**20))
    np.testing.assert_allclose(small.probabilities, large.probabilities)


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


def test_traces_move_each_state_by_its_own_step_size():
    # 0 -> 1 -> 1, paying 1 each time. With γλ = 1/4 the errors are 1, 1 and 1/2, and the step sizes 1, 1 and 1/2.
    model = SparseMDP([[0, 1], [0, 1]], [1, 1], [0, 1], [0, 0], 0.5, start=0)
    expected = [1 + 1 / 4 + 1 / 32, 1 + 1 / 2 * 1 / 2 * 5 / 4]
    for options in {"step_size": None}, {"step_size": learning.Decay(by="visits"), "features": np.eye(2)}:
        assert learning.td_lambda(model, trace_decay=0.5, steps=3, **options).values[0] == pytest.approx(expected)
    lake = gym.make("FrozenLake-v1")
    assert learning.sarsa_lambda(lake, step_size=None, episodes=2000, runs=20).values.max() < 1.5


def test_each_feature_counts_its_own_visits():
    fit = learning.td(LINE, features=[[1, 0], [1, 1], [0, 0], [0, 0]], step_size=learning.Decay(by="visits"), steps=2)
    assert fit.weights[0].tolist() == [1.5, 1]  # the errors are 1 and 1
    averaged = learning.mc_prediction(LINE, features=[[30], [40], [40], [0]], episodes=1)
    assert averaged.weights[0] == pytest.approx([0.1])


@pytest.mark.parametrize("name", PLANNERS)
def test_planning_uses_every_outcome(name):
    learner = getattr(learning, name)
    assert learner(gym.make("FrozenLake-v1"), episodes=5000, runs=4).policy_values[:, 0].mean() > 0.45
    # One action ends at once or goes on, and its reward is random either way.
    outcomes = [0, 0, 0, 1], [0] * 4, [0, 0, 1, 1], [0.25, 0.25, 0.5, 1], [0, 8, 2, 0]
    model = SparseMDP.from_outcomes(*outcomes, 0.8)
    assert learner(model, episodes=5000, runs=20).values[:, 0].mean() == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize("name", PLANNERS)
def test_planning_with_small_rewards(name):
    fit = getattr(learning, name)(rescaled(GRID, 1e-6), steps=100_000, runs=3, max_episode_steps=100)
    assert fit.policy_values.mean() > 16.5e-6


def test_the_last_outcome_is_all_that_the_books_model_keeps():
    coin = SparseMDP.from_outcomes([0, 0, 1], [0] * 3, [1] * 3, [0.5, 0.5, 1], [0, 1, 0], 0.9)
    options = {"step_size": 1, "episodes": 9, "runs": 20}
    for learner in learning.dyna_q, learning.prioritized_sweeping:
        fit = learner(coin, last_outcome=True, **options)
        assert set(fit.returns.ravel()) == {0, 1}
        assert fit.values[:, 0] == pytest.approx(fit.returns[:, -1])
        assert learner(coin, **options).values[:, 0] == pytest.approx(fit.returns.mean(axis=1))


def test_a_learned_model_grows():
    model = problems.garnet(150, 2, 100).with_discount(0.5)
    # So many planning steps leave room for few transitions at first.
    fit = learning.prioritized_sweeping(model, planning_steps=50, epsilon=1.0, steps=20_000, runs=2)
    assert fit.errors[:, -1].max() < 0.02 * np.abs(fastrl.solve(model).values).max()


def test_off_policy_control_updates_before_it_tests_for_greed():
    # Each state's actions move on for a reward of 1, so any action is greedy once it has been updated.
    states = np.repeat(np.arange(4), 2)
    model = SparseMDP(np.eye(4)[np.minimum(states + 1, 3)], 1.0 * (states < 3), states, [0, 1] * 4, 1, start=0)
    options = {"behavior": np.full((4, 2), 0.5), "episodes": 1, "runs": 20}
    assert (learning.mc_control(model, **options).values == [3, 2, 1, 0]).all()
    # From 5, the last action falls below the other, and the steps before it are not learned from.
    fit = learning.mc_control(model, initial=5.0, **options)
    assert (fit.q.min(axis=2) == [5, 5, 1, 0]).all()


def test_off_policy_control_counts_every_visit():
    loop = SparseMDP([[0.5, 0.5], [0, 1]], [1, 0], [0, 1], [0, 0], 1, start=0)
    fit = learning.mc_control(loop, off_policy=True, episodes=1, runs=20)
    assert fit.values[:, 0] == pytest.approx((fit.lengths[:, 0] + 1) / 2)


def test_off_policy_control_where_every_step_costs():
    model = problems.small_gridworld()
    exact = fastrl.solve(model)
    fit = learning.mc_control(model, behavior=np.full((model.n_states, 4), 0.25), episodes=20_000, runs=3)
    np.testing.assert_allclose(np.median(fit.policy_values, axis=0), exact.values, atol=1e-4)


def test_large_importance_ratios_do_not_overshoot():
    model = SparseMDP([[0, 1]] * 51, [1] * 50 + [0], [0] * 50 + [1], [*range(50), 0], 0.9)
    behavior = [np.full(50, 0.02), np.eye(50)[0]]
    for step_size in 0.1, None:
        fit = learning.td(model, [0, 0], behavior=behavior, step_size=step_size, episodes=1000)
        assert fit.values[0, 0] == pytest.approx(1)


def test_least_squares_does_not_depend_on_the_units_of_features():
    fit = learning.lstd(LINE, features=np.diag([1e-6, 1, 1e6, 1]), episodes=100)
    assert fit.values[0] == pytest.approx([3, 4, 4, 0], rel=1e-3)


def test_expected_updates_value_an_ending_state_at_nothing():
    step = SparseMDP([[0, 1], [0, 1]], [1, 0], [0, 1], [0, 0], 1)
    assert learning.semi_gradient_dp(step, [0, 0], np.ones((2, 1)), [0], 1, 200)[-1] == pytest.approx([1])


def test_simulating_a_discounted_task_that_never_ends():
    best = fastrl.solve(GRID)
    rollouts = learning.simulate(GRID, best.policy, 5, start=(4, 4))
    assert rollouts.mean == pytest.approx(best[4, 4].value, rel=1e-5)
    assert "5 of 5 episodes cut short" in repr(rollouts)
    with pytest.raises(TypeError, match="runs"):
        learning.simulate(GRID, runs=5)


def test_ending_states_of_a_model_too_large_to_solve(monkeypatch):
    monkeypatch.setattr(task, "_MOST_PAIRS", 0)
    fit = learning.td(LINE, episodes=2)
    assert fit.errors is None
    assert fit.lengths.tolist() == [[3, 3]]


def test_a_state_ends_only_if_every_action_stays_for_nothing():
    # State 0 can stay at a cost, state 1 can leave at a cost, and state 3 offers only one action.
    rewards = np.array([[0, -1], [0, -1], [0, 0], [-np.inf, 0]])
    after = np.array([[0, 0], [1, 2], [2, 2], [3, 3]])
    model = fastrl.PostDecisionMDP(4, 2, lambda s, a: (after[s, a], rewards[s, a]), [None], 0.9)
    for form in model, model.to_sparse():
        assert task.Task(form).ending.tolist() == [False, False, True, True]
