"""Every kind of model, through every solver."""

import numpy as np
import pytest

import fastrl
from fastrl import problems
from fastrl.bench.suites.stating import as_function
from tests.cases import SOLVERS, assert_encloses, assert_proved, dense_optimum, dense_worth
from tests.stock import post_decision_pair

MODELS = {
    "sparse": lambda: problems.garnet(90, 3, 4, discount=0.95),
    "long rows": lambda: problems.garnet(150, 2, 100, discount=0.95),
    "shared rows": lambda: problems.car_rental(6, 2).to_sparse(),
    "post-decision": lambda: problems.car_rental(4, 2, (1, 2, 3), (3, 2, 1)),
    "post-decision costs": lambda: post_decision_pair(5)[0],
    "function": lambda: as_function(1, 2, "fifo"),
    "maze": lambda: problems.maze(["." * 14 + "G"] + [".#." * 5] * 9, slip=0.2),
}


@pytest.fixture(params=MODELS, scope="module")
def known(request):
    model = MODELS[request.param]()
    return model, dense_optimum(model)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-9])
def test_bounds_hold_the_optimum_and_the_policy(known, solver, tol):
    model, truth = known
    solution = solver(model, tol=tol)
    assert_proved(solution, truth, tol, slack=1e-13)
    assert_encloses(solution, dense_worth(model, solution.policy), slack=1e-13)
    assert len(solution.trace) == solution.iterations and solution.trace[-1] == solution.error_bound


@pytest.mark.parametrize("solver", SOLVERS)
def test_warm_starts(known, solver):
    model, truth = known
    checks = 2 if solver is fastrl.policy_iteration else 1  # it must also see its policy stay the same
    assert solver(model, initial=truth).iterations <= checks
    assert solver(model, initial=fastrl.solve(model, tol=1e-10)).iterations <= checks
    noise = np.random.default_rng(0).normal(scale=1e4, size=len(truth))
    kept = noise.copy()
    assert_proved(solver(model, initial=noise), truth, slack=1e-13)
    assert (noise == kept).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("limit", [{"max_iterations": 1}, {"time_limit": 0}])
def test_a_limit_raises_with_valid_bounds(known, solver, limit):
    model, truth = known
    with pytest.raises(fastrl.ConvergenceError, match=next(iter(limit))) as caught:
        solver(model, **limit)
    assert_encloses(caught.value.solution, truth, slack=1e-13)


@pytest.mark.parametrize("method", ["auto", "iterative", "direct"])
def test_policy_evaluation(known, method):
    model, _ = known
    P, R, states, actions = model.to_sparse().to_arrays()
    weights = np.zeros((model.n_states, model.n_actions))
    weights[states, actions] = np.random.default_rng(1).random(len(R)) + 0.01
    weights /= weights.sum(axis=1, keepdims=True)
    policy = weights.argmax(axis=1)
    assert_proved(fastrl.evaluate_policy(model, policy, method=method), dense_worth(model, policy), slack=1e-13)
    mixing = np.zeros((model.n_states, len(R)))
    mixing[states, np.arange(len(R))] = weights[states, actions]
    truth = np.linalg.solve(np.eye(model.n_states) - model.discount * mixing @ P.toarray(), mixing @ R)
    assert_proved(fastrl.evaluate_policy(model, weights, method=method), truth, slack=1e-13)


def test_action_values(known):
    model, truth = known
    P, R, states, actions = model.to_sparse().to_arrays()
    expected = np.full((model.n_states, model.n_actions), np.inf if model.minimize else -np.inf)
    expected[states, actions] = R + model.discount * P @ truth
    solution = fastrl.solve(model, tol=1e-10)
    np.testing.assert_allclose(solution.q_values(), expected, rtol=1e-8, atol=1e-8)
    assert (solution.optimal_actions() == (np.abs(expected - truth[:, None]) < 1e-8)).all()
