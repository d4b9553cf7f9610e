import json
import math

import numpy as np
import pytest

import fastrl
from fastrl import FunctionMDP, ModelError, problems
from fastrl.bench.suites.stating import as_function
from tests.cases import assert_proved


@pytest.mark.parametrize(
    ("size", "value"), [((2, 1, "lifo"), -1603.5974), ((2, 1, "fifo"), -1510.4701), ((4, 2, "fifo"), -1501.9648)]
)
def test_perishable_inventory(size, value):
    assert fastrl.solve(problems.perishable_inventory(*size), tol=1e-9).values[0] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("store", [False, True])
def test_the_function_and_the_factored_form_agree(store):
    model = as_function(2, 2, "lifo", store)
    factored = problems.perishable_inventory(2, 2, "lifo")
    truth = fastrl.solve(factored, tol=1e-10)
    assert_proved(fastrl.solve(model), truth.values, slack=1e-10)
    assert_proved(fastrl.solve_average(model), fastrl.solve_average(factored, tol=1e-10).gain, slack=1e-10)
    np.testing.assert_allclose(fastrl.solve_finite(model, 4).values, fastrl.solve_finite(factored, 4).values)


CELL = """
import math, numpy as np
PRICES = np.array([0.0, {price}])
def pay(sold): return PRICES[sold]
def step(state, action, event):
    stock, open_ = state
    if action[0] > stock:
        return (-5, 9), 0.5, math.inf
    return (stock - action[0], event), 0.5, -pay(action[0]) * open_
"""


def test_an_edit_never_runs_stale_code(tmp_path):
    cell = {"__name__": "notebook"}
    models = []
    for price in 1.0, 3.0:
        exec(CELL.format(price=price), cell)
        models.append(FunctionMDP((2, 2), [(0, 0), (1, 0)], 2, cell["step"], 0.5, minimize=True, store=price > 1))
    cell["PRICES"][1] = 9.0
    for model, price in zip(models, (1, 3), strict=True):
        solution = fastrl.solve(model)
        assert_proved(solution, [0, 0, -price / 3, -price], slack=1e-15)
    fastrl.save(solution, tmp_path / "a.npz")
    saved = fastrl.load(tmp_path / "a.npz")
    assert saved[1, 1].action == (1, 0)
    for needs_the_code in saved.q_values, lambda: fastrl.solve(saved.model):
        with pytest.raises(ModelError, match="is code, which is not saved; build it again"):
            needs_the_code()

    # State (0, 0) cannot sell, and state (1, 1) can. The pairs may come in any order.
    offered = models[0].offers(np.array([3, 0, 0, 3]), np.array([1, 1, 0, 0]))
    assert offered.tolist() == [True, False, True, True]
    shifted_twice = models[0].less_constant(1.0).less_constant(2.0)
    zeros = np.zeros(4)
    np.testing.assert_allclose(shifted_twice.action_values(zeros), models[0].action_values(zeros) - 3)


CHANCES = np.array([0.5, 0.5])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            lambda s, a, e: ((s[0], s[1] + a * e), 0.5, 0),
            r"state \(0, 2\), action 1, event 1: the next state \(0, 3\) is off",
        ),
        (
            lambda s, a, e: (s, 0.5 - 0.1 * a * s[0], 0),
            r"state \(1, 0\), action 1: .* events 0 to 1 sum to 0.8.*missing outcome",
        ),
        (lambda s, a, e: (s, 1.5 - 2 * e, 0), "event 1: the probability is -0.5"),
        (lambda s, a, e: (s, CHANCES[e + a], 0), "action 1, event 1: step raised IndexError"),
        (lambda s, a, e: (s, 0.5, math.nan), "event 0: the reward is NaN"),
        (lambda s, a, e: (s, 0.5, -math.inf), r"state \(0, 0\) has no action"),
        (lambda s, a, e: ((s[0] / 2, 0), 0.5, 0), "whole numbers"),
        (lambda s, a, e: (s, 0.5, json.loads("1")), r"test_model.py, line \d+ .*json.loads"),
    ],
)
def test_faults_are_named(step, message):
    with pytest.raises(ModelError, match=message):
        FunctionMDP((2, 3), 2, 2, step, 0.9)


@pytest.mark.parametrize(("jackpot", "truth"), [(1.0, 2.0), (1e30, 4.0)])
def test_a_negligible_event_is_skipped_only_within_the_bounds(jackpot, truth):
    model = FunctionMDP(1, 1, 2, lambda s, a, e: (s, 1e-30 if e else 1.0, jackpot if e else 1.0), 0.5, store=False)
    assert_proved(fastrl.solve(model), [truth], slack=1e-15)


def test_twin_actions_are_both_optimal_where_a_tiny_value_comes_from_rewards_that_cancel():
    def step(state, action, event):
        if state == 0:  # a fair bet, with a tiny chance of a prize
            return (1, 2, 2)[event], (1e-30, 0.5, 0.5)[event], (0.0, 1.0, -1.0)[event]
        return 2, 1 / 3, 1000.0 * (state == 1)

    solution = fastrl.solve(fastrl.FunctionMDP(3, 2, 3, step, discount=1))
    assert solution.optimal_actions().all()
    assert solution.q_values()[0] == pytest.approx([1e-27, 1e-27], rel=1e-6, abs=0)
