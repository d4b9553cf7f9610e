import json
import math

import gymnasium
import numpy as np
import pytest

import fastrl
from fastrl import FunctionMDP, ModelError, SparseMDP, problems
from fastrl.bench.suites.stating import as_function
from tests.cases import assert_proved, real_case


@pytest.mark.parametrize(
    ("size", "value"), [((2, 1, "lifo"), -1603.5974), ((2, 1, "fifo"), -1510.4701), ((4, 2, "fifo"), -1501.9648)]
)
def test_perishable_inventory(size, value):
    assert fastrl.solve(problems.perishable_inventory(*size), tol=1e-9).values[0] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("store", [False, True])
def test_the_function_and_the_factored_form_agree(store):
    model, factored = as_function(2, 2, "lifo", store), problems.perishable_inventory(2, 2, "lifo")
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
    cell, models = {"__name__": "notebook"}, []
    for price in 1.0, 3.0:
        exec(CELL.format(price=price), cell)
        models.append(FunctionMDP((2, 2), [(0, 0), (1, 0)], 2, cell["step"], 0.5, minimize=True, store=price > 1))
    cell["PRICES"][1] = 9.0
    for model, price in zip(models, (1, 3), strict=True):
        assert_proved(solution := fastrl.solve(model), [0, 0, -price / 3, -price], slack=1e-15)
    fastrl.save(solution, tmp_path / "a.npz")
    assert fastrl.load(tmp_path / "a.npz")[1, 1].action == (1, 0)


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
        (lambda s, a, e: (s, 0.5, json.loads("1")), r"test_functions.py, line \d+ .*json.loads"),
    ],
)
def test_faults_are_named(step, message):
    with pytest.raises(ModelError, match=message):
        FunctionMDP((2, 3), 2, 2, step, 0.9)


def test_plain_python_over_any_states():
    def transitions(capital, stake):
        assert 0 < capital[1] < 8  # terminal states are never expanded
        yield ("coins", capital[1] + stake), 0.4, capital[1] + stake == 8
        yield ("coins", capital[1] - stake), 0.6, 0
        yield "never", 0, 0

    stakes, ended = (lambda state: range(1, min(state[1], 8 - state[1]) + 1)), (lambda state: state[1] in (0, 8))
    model = SparseMDP.from_function(stakes, transitions, ("coins", 3), 1, terminal=ended)
    assert model.n_states == 9 and model.start @ fastrl.solve(model).values == pytest.approx(0.4 * (0.4 + 0.6 * 0.4))
    with pytest.raises(ModelError, match="max_states=50"):
        SparseMDP.from_function(lambda s: "a", lambda s, a: [(s + 1, 1, 0)], 0, 0.9, max_states=50)
    with pytest.raises(ModelError, match=r"state 0, action 'a'.*hashable"):
        SparseMDP.from_function(lambda s: "a", lambda s, a: [([1], 1, 0)], 0, 0.9)


@pytest.mark.parametrize(
    ("name", "env"), [("frozenlake8x8", "FrozenLake8x8-v1"), ("taxi", "Taxi-v4"), ("cliffwalking", "CliffWalking-v1")]
)
@pytest.mark.parametrize(("suffix", "discount"), [("g099", 0.99), ("total", 1)])
def test_gymnasium(name, env, suffix, discount):
    case, model = real_case(f"gym_{name}_{suffix}")[1], SparseMDP.from_gymnasium(gymnasium.make(env), discount)
    assert_proved(fastrl.solve(model), case["v_star"], slack=1e-12)
    np.testing.assert_allclose(model.start, case["initial"])


def test_gymnasium_wrappers_and_the_command(command):
    taxi = SparseMDP.from_gymnasium(gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Taxi-v4")), 0.99)
    assert taxi.start @ fastrl.solve(taxi).values == pytest.approx(6.33, abs=0.005) and taxi.max_episode_steps == 200
    with pytest.raises(ModelError, match="TransformReward"):
        SparseMDP.from_gymnasium(gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs), 0.99)
    assert json.loads(command("solve gym:FrozenLake-v1 --discount 1 --json"))["first"]["value"] == pytest.approx(
        14 / 17
    )
    assert "does not list" in command("solve gym:CartPole-v1", status=2) and "Nope" in command(
        "solve gym:Nope-v1", status=2
    )


@pytest.mark.parametrize(("jackpot", "truth"), [(1.0, 2.0), (1e30, 4.0)])
def test_a_negligible_event_is_skipped_only_within_the_bounds(jackpot, truth):
    model = FunctionMDP(1, 1, 2, lambda s, a, e: (s, 1e-30 if e else 1.0, jackpot if e else 1.0), 0.5, store=False)
    assert_proved(fastrl.solve(model), [truth], slack=1e-15)
