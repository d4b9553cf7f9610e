"""The policy is right, and not only the values."""

import numpy as np
import pytest

import fastrl
from fastrl import FunctionMDP, ModelError, PostDecisionMDP, SparseMDP, problems
from tests.cases import SOLVERS, dense_optimum

INCOME_CHAIN = [[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0, 0.2, 0.8]]


def household(unit, constant, ages=1):
    """CRRA utility with risk aversion 5. With several ages, the last is death and pays nothing."""
    assets, income = unit * 30 * np.linspace(0, 1, 60) ** 2, unit * np.array([0.4, 1.0, 1.9])

    def decide(state, saved):
        age, held, earning = state
        consumed = 1.02 * assets[held] + income[earning] - assets[saved]
        utility = np.where(consumed > 0, (consumed**-4.0 - constant) / -4, -np.inf)
        dead = (ages > 1) & (age == ages - 1)
        return (np.minimum(age + 1, ages - 1), saved, earning), np.where(dead, np.where(saved, -np.inf, 0), utility)

    return PostDecisionMDP((ages, 60, 3), 60, decide, [None, None, INCOME_CHAIN], 0.96)


def greedy_for_exact_values(model):
    P, R, states, actions = model.to_sparse().to_arrays()
    q = np.full((model.n_states, model.n_actions), -np.inf)
    q[states, actions] = R + model.discount * P @ dense_optimum(model)
    return q.argmax(axis=1)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("unit", [1, 50])
def test_the_constant_in_crra_utility_changes_no_choice(solver, listed, unit):
    model = household(unit, 1).to_sparse() if listed else household(unit, 1)
    assert (solver(model).policy == greedy_for_exact_values(household(1, 0))).all()


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("solver", [fastrl.solve_average, lambda model: fastrl.solve_finite(model, 40)])
def test_nor_does_it_on_the_other_criteria(solver, listed):
    model = household(50, 1).to_sparse() if listed else household(50, 1)
    assert (solver(model).policy == solver(household(1, 0).to_sparse()).policy).mean() >= 0.995


@pytest.mark.parametrize("discount", [0.96, 1])
def test_nor_in_a_life_that_ends(discount):
    plain, shifted = (household(*form, ages=30).with_discount(discount) for form in ((1, 0), (10, 1)))
    assert (fastrl.solve(shifted).policy == fastrl.solve(plain, tol=1e-9).policy).mean() >= 0.995


def test_callbacks_and_checkpoints_see_the_models_own_values(tmp_path):
    seen, path = [], tmp_path / "progress.npz"
    options = {"checkpoint": path, "checkpoint_every": 0}
    solution = fastrl.solve(household(50, 1), callback=lambda now: seen.append(now.values()), **options)
    assert seen[-1] == pytest.approx(solution.values) and len(seen) == solution.iterations == len(solution.trace)
    assert np.load(path)["values"] == pytest.approx(solution.values)
    with pytest.raises(fastrl.ConvergenceError, match="max_iterations") as caught:
        fastrl.solve(household(50, 1), max_iterations=3)
    assert caught.value.solution.iterations == 3


@pytest.mark.parametrize("model", [problems.garnet(300, 5, 4, discount=0.99), problems.car_rental(8, 3)])
def test_policy_iteration_ends_on_a_stable_policy_whatever_the_tolerance(model):
    changes = []
    solution = fastrl.policy_iteration(model, tol=0.5, callback=lambda now: changes.append(now.policy_changes))
    assert changes[-1] == 0 and (solution.policy == greedy_for_exact_values(model)).all()


@pytest.mark.parametrize("discount", [0.999, 1])
def test_policy_iteration_settles_among_ties(discount):
    changes = []
    maze = problems.maze(["G" + "." * 39] + ["." * 40] * 39, slip=0.2, discount=discount)
    fastrl.policy_iteration(maze, callback=lambda now: changes.append(now.policy_changes))
    assert changes[-1] == 0


def test_values_near_discount_one_are_proved_once_centred():
    model = problems.garnet(50, 3, 4, discount=1 - 1e-11)
    gain = fastrl.solve_average(model, tol=1e-9).gain
    assert fastrl.solve(model).values * (1 - model.discount) == pytest.approx(gain, rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("discount", [0.9, 1])
def test_a_warm_start_where_every_value_is_zero(solver, discount):
    model = SparseMDP([[0.5, 0.5], [0.25, 0.75], [1, 0]], [0, 0, 3], [0, 1, 1], [0, 0, 1], discount, minimize=True)
    assert solver(model, initial=[1.0, 2.0]).upper.tolist() == [0, 0]


@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize(
    ("chances", "rewards", "value"),
    [((0.25, 0.5, 0.25), (1e15, 0.3, -1e15), 0.3), ((0.1, 0.45, 0.45), (9, -1, -1), 0)],
)
def test_rewards_that_cancel_in_a_function(store, chances, rewards, value):
    events = list(zip(chances, rewards, strict=True))
    found = fastrl.solve(FunctionMDP(1, 1, events, lambda s, a, e: (s, e[0], e[1]), 0.5, store=store))
    assert value - 1e-14 <= found.lower[0] <= value <= found.upper[0] <= value + 1e-14
    assert found.q_values()[0, 0] == pytest.approx(value, abs=1e-14)


@pytest.mark.parametrize("listed", [False, True])
def test_one_huge_penalty_does_not_blur_the_gain(listed):
    model = PostDecisionMDP(2, 1, lambda s, a: (1 + 0 * s, np.where(s == 0, -1e15, 3.5)), [None], 1)
    assert fastrl.solve_average(model.to_sparse() if listed else model).gain == pytest.approx([3.5, 3.5])


def test_the_gain_of_a_mixed_policy_ignores_the_discount():
    model = PostDecisionMDP(2, 2, lambda s, a: (1 - s, 1.0 + 2 * s), [None], discount=0.9)
    assert fastrl.solve_average(model, policy=np.full((2, 2), 0.5)).gain == pytest.approx([2, 2])


@pytest.mark.parametrize("method", ["auto", "iterative", "direct"])
def test_an_evaluation_rules_out_no_action(method):
    with pytest.raises(ModelError, match="rule out no action"):
        fastrl.evaluate_policy(problems.forest(), [0, 0, 0], method=method).optimal_actions()


def test_direct_evaluation_survives_a_matrix_that_rounds_to_singular():
    model = SparseMDP([[0, 1, 1e-22], [1, 0, 0], [0, 0, 1]], [1, 1, 0], [0, 1, 2], [0, 0, 0], 1)
    with pytest.raises(fastrl.ConvergenceError) as caught:
        fastrl.evaluate_policy(model, [0, 0, 0], method="direct")
    assert caught.value.solution.lower[0] <= 2e22 <= caught.value.solution.upper[0]


def test_a_finite_horizon_accepts_options_left_at_their_defaults():
    assert fastrl.solve_finite(problems.forest(), 3, initial=None, initial_policy=None).values.shape == (4, 3)
