from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import fastrl
from fastrl import problems
from tests import exact
from tests.cases import (
    HARD,
    NAMED,
    SOLVERS,
    allowed_errors,
    assert_encloses,
    assert_proved,
    dense_optimum,
    from_pairs,
    hard_model,
    hard_names,
    real_case,
)

REAL = ["gym_cliffwalking_g099", "gym_frozenlake8x8_g099", "gym_taxi_g099", "madupite_pendulum441_g0999"]


@pytest.mark.parametrize("name", hard_names("discounted"))
def test_solve_on_hard_cases(name):
    assert_proved(fastrl.solve(hard_model(name)), HARD[name]["expect"]["values"])


@pytest.mark.parametrize("name", hard_names("discounted"))
@pytest.mark.parametrize("solver", NAMED)
def test_named_methods_are_right_or_raise(name, solver):
    truth = HARD[name]["expect"]["values"]
    try:
        assert_proved(solver(hard_model(name), max_iterations=3000), truth)
    except fastrl.ConvergenceError as error:
        assert HARD[name]["discount"] >= 0.9999 and solver is not fastrl.policy_iteration
        assert_encloses(error.solution, truth)


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize("solver", SOLVERS)
def test_real_models(name, solver):
    model, case = real_case(name)
    assert_proved(solver(model), case["v_star"], slack=1e-12)


@pytest.mark.parametrize("seed", range(150))
def test_against_exact_fractions(seed):
    pairs, size = exact.random_pairs(seed)
    discount, minimize = [0.0, 0.3, 0.9, 0.99, 1 - 1e-6][seed % 5], seed % 3 == 0
    model, worth = from_pairs(pairs, size, discount, minimize=minimize), partial(exact.discounted, discount=discount)
    truth = exact.optimum(pairs, size, worth, minimize)
    for solver in SOLVERS if discount < 0.999 else [fastrl.solve, fastrl.policy_iteration]:
        solution = solver(model)
        exact.assert_between(solution.lower, truth, solution.upper)
        exact.assert_between(solution.lower, worth(exact.taken(pairs, solution.policy)), solution.upper)
        assert (solution.upper - solution.lower <= allowed_errors(np.array(truth, float))).all()


@pytest.mark.parametrize("seed", range(40))
def test_bounds_hold_at_the_limit_of_float64(seed):
    pairs, size = exact.random_pairs(seed)
    truth = exact.optimum(pairs, size, partial(exact.discounted, discount=0.9), False)
    for solver in fastrl.solve, fastrl.value_iteration:
        try:
            solution = solver(from_pairs(pairs, size, 0.9), tol=1e-17)
        except fastrl.ConvergenceError as error:
            assert "rounding" in str(error)
            solution = error.solution
        exact.assert_between(solution.lower, truth, solution.upper)
        assert solution.error_bound <= 1e-12 * max(map(abs, truth))


@pytest.mark.parametrize("seed", range(30))
def test_stochastic_policies_against_exact_fractions(seed):
    pairs, size = exact.random_pairs(seed)
    model = from_pairs(pairs, size, 0.95)
    weights = np.zeros((size, model.n_actions))
    for pair in pairs:
        weights[pair["s"], pair["a"]] = 1.0
    P, rewards = np.zeros((size, size), object), np.zeros(size, object)
    for pair in pairs:
        share = Fraction(1, int(weights[pair["s"]].sum()))
        P[pair["s"]] += share * np.array(exact.row(pair, size))
        rewards[pair["s"]] += share * Fraction(pair["r"])
    truth = exact.chain_values(P, rewards, 0.95)
    solution = fastrl.evaluate_policy(model, weights / weights.sum(axis=1, keepdims=True))
    exact.assert_between(solution.lower, truth, solution.upper)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("expand", [False, True])
def test_huge_penalties_do_not_blur_the_other_states(solver, expand):
    def decide(wealth, saved):
        return saved + 0 * wealth, np.where(wealth > saved, np.log(np.maximum(wealth - saved, 1)) + 1, -1e10)

    income = np.eye(12, k=1) * 0.5 + np.eye(12, k=2) * 0.5
    income[:, -1] += 1 - income.sum(axis=1)
    model = fastrl.PostDecisionMDP(12, 12, decide, [income], 0.95)
    solution = solver(model.to_sparse() if expand else model)
    reachable = model.to_sparse().to_arrays()
    keep = (reachable[2] > 0) & (reachable[1] > -1)
    rest = fastrl.SparseMDP(
        reachable[0][keep][:, 1:], reachable[1][keep], reachable[2][keep] - 1, reachable[3][keep], 0.95
    )
    truth = dense_optimum(rest)
    assert (solution.lower[1:] <= truth + 1e-12).all() and (truth - 1e-12 <= solution.upper[1:]).all()
    assert ((solution.upper - solution.lower)[1:] <= allowed_errors(truth)).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_tiny_values_far_from_the_goal_are_resolved(solver):
    model = problems.gridworld("G" + "." * 300, bump_reward=0, rewards={"G": 1.0}, discount=0.8)
    assert_proved(solver(model), np.append(0, 0.8 ** np.arange(300)), slack=1e-16)
