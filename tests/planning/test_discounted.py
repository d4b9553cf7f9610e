import dataclasses
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from scipy import sparse

import fastrl
from fastrl import problems
from fastrl.bench import instances
from fastrl.bench.checks import build
from fastrl.core.threads import Team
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


def ring(size, discount, seed):
    """Slow to mix, with states numbered at random."""
    rng = np.random.default_rng(seed)
    name, (states, actions) = rng.permutation(size), np.divmod(np.arange(2 * size), 2)
    targets = name[(states[:, None] + [-1, 1, 17]) % size]
    weights = np.array([[0.5, 0.49, 0.01], [0.3, 0.7, 0.0]])[actions]
    P = sparse.csr_array((weights.ravel(), targets.ravel(), 3 * np.arange(2 * size + 1)), shape=(2 * size, size))
    return fastrl.SparseMDP(P, np.sin(6 * states / size) - 0.01 * actions + 2, name[states], actions, discount)


@pytest.mark.parametrize("size", [50, 200, 1200])
def test_slow_mixing_takes_little_work(size):
    model = ring(size, 0.99999, size)
    solution = fastrl.solve(model)
    assert_proved(solution, dense_optimum(model), slack=1e-10)
    assert solution.backups < 3000 * size


def test_a_periodic_post_decision_model_near_discount_one():
    cycle = np.roll(np.eye(7), 1, axis=1)
    model = fastrl.PostDecisionMDP(7, 2, lambda s, a: (s, np.sin(s + a) + 2), [cycle], 1 - 1e-6)
    assert_proved(fastrl.solve(model), dense_optimum(model), slack=1e-9)


def test_a_hopeless_method_says_so():
    model = fastrl.SparseMDP([[0, 1], [1, 0]], [1, 0], [0, 1], [0, 0], 1 - 1e-8)
    with pytest.raises(fastrl.ConvergenceError, match="millions more iterations"):
        fastrl.value_iteration(model)


def test_overflow_is_refused():
    with pytest.raises(fastrl.ModelError, match="overflow"):
        fastrl.solve(fastrl.SparseMDP([[1.0]], [1e308], [0], [0], 0.9))


def test_direct_evaluation_refuses_fill_in_but_not_a_hub():
    with pytest.raises(fastrl.ModelError, match="fill in"):
        fastrl.evaluate_policy(problems.garnet(30_000, 1, 8), np.zeros(30_000), method="direct")
    forest, waiting = problems.forest(30_000), np.zeros(30_000)
    direct = fastrl.evaluate_policy(forest, waiting, method="direct")
    assert direct.values[-1] == pytest.approx(4 / (1 - 0.96 * 0.9))


@pytest.mark.parametrize("build", [partial(problems.garnet, 20_000, 4, 5), partial(problems.car_rental, 150, 9)])
def test_the_result_does_not_depend_on_threads(build):
    one, three = (fastrl.solve(build(), threads=threads) for threads in (1, 3))
    assert (one.values == three.values).all() and (one.policy == three.policy).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0}, "tol"),
        ({"tol": float("nan")}, "tol"),
        ({"initial": [1, 2, 3]}, "initial has shape"),
        ({"initial": [1, np.nan]}, "state 'low'"),
        ({"threads": 0}, "threads"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"method": "simplex"}, "policy_iteration"),
        ({"initial_policy": [2, 0]}, "state 'high', action 'recharge'"),
        ({"initial_policy": [0, 3]}, "state 'low'"),
        ({"initial_policy": [[0.5, 0.4, 0], [1, 0, 0]]}, "state 'high'.*sum to 0.9"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fastrl.ModelError, match=message):
        fastrl.solve(problems.recycling_robot(), **options)


def scipy_optimum(model):
    P, R, states, _ = model.to_sparse().to_arrays()
    first, values = np.searchsorted(states, np.arange(model.n_states)), np.zeros(model.n_states)
    for _ in range(int(36 / (1 - model.discount))):
        values = np.maximum.reduceat(R + model.discount * (P @ values), first)
    return values


@pytest.mark.parametrize("slip", [0.0, 0.2, 0.5])
def test_deep_models_take_few_backups_and_an_edit_takes_fewer(slip):
    listed = instances.shuffled(instances.grid(60, slip=slip, discount=0.99))
    model = build(listed)
    solution, truth = fastrl.solve(model), scipy_optimum(model)
    assert_proved(solution, truth, slack=1e-13)
    plain = fastrl.value_iteration(model).backups
    assert solution.backups < plain / 2 and fastrl.prioritized_sweeping(model).backups < plain / 4
    edited = build(dataclasses.replace(listed, R=listed.R - (listed.s_indices == truth.argmin())))
    again = fastrl.solve(edited, initial=solution)
    assert_proved(again, scipy_optimum(edited), slack=1e-13)
    assert again.backups < 8 * model.n_states


@pytest.mark.parametrize("seed", range(4))
def test_skipping_actions_changes_no_backup(seed):
    model, rng = problems.garnet(3000, 6, 8, seed=seed), np.random.default_rng(seed)
    pruned, full, values = model.operator(Team()), model.operator(Team()), np.zeros(3000)
    policies, outs = [pruned.first_policy(), full.first_policy()], np.empty((2, 3000))
    for scale in [0, 1, 1e-3, 1e-2, 1e-9, 50, 1e-4, 0.1]:
        values += scale * (rng.normal(size=3000) + 10 * rng.normal())
        assert pruned.greedy_backup(values, outs[0], policies[0]) == full.full_backup(values, outs[1], policies[1])
        assert (outs[0] == outs[1]).all() and (policies[0] == policies[1]).all()
