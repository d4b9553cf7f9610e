"""The built-in problems give the answers that are known for them."""

import inspect
import itertools

import numpy as np
import pytest

import fastrl
from fastrl import problems
from tests.cases import TEXTBOOK, assert_proved, dense_optimum


def test_gridworld():
    model = problems.gridworld()
    assert_proved(fastrl.evaluate_policy(model, np.full((25, 4), 0.25)), TEXTBOOK["fig_3_2"]["v"], slack=1e-9)
    solution = fastrl.solve(model)
    assert_proved(solution, TEXTBOOK["fig_3_5"]["v"], slack=1e-9)
    found = ["".join(itertools.compress("UDLR", mask)) for mask in solution.optimal_actions()]
    assert found == TEXTBOOK["fig_3_5"]["optimal_actions_row_major"]


@pytest.mark.parametrize("case", TEXTBOOK["recycling_robot"]["cases"])
def test_recycling_robot(case):
    model = problems.recycling_robot(
        case["alpha"], case["beta"], case["r_search"], case["r_wait"], discount=case["gamma"]
    )
    truth = dense_optimum(model)
    np.testing.assert_allclose(truth, case["v_high_low"], rtol=0, atol=5e-9)  # which has eight decimals
    assert_proved(fastrl.solve(model), truth, slack=1e-14)


def test_forest():
    # Always waiting is optimal, and its three equations solve to these by hand.
    assert_proved(fastrl.solve(problems.forest(discount=0.9)), [26.244, 29.484, 33.484], slack=1e-14)


def test_maze():
    solution = fastrl.solve(problems.maze("\r\n  S#G \r\n  ...\r\n\r\n", discount=0.5))
    assert solution[0, 0].action == "down"
    assert solution[0, 0].value == pytest.approx(-1.875)
    assert solution[0, 2].value == 0
    with pytest.raises(KeyError):
        solution[0, 1]


def test_small_gridworld():
    case = TEXTBOOK["fig_4_1"]
    model = problems.small_gridworld()
    random = np.full((16, 4), 0.25)
    assert_proved(fastrl.solve(model), case["v_star"])
    sweeps = {}
    solution = fastrl.evaluate_policy(
        model, random, method="iterative", callback=lambda p: sweeps.update({p.iteration: p.values()})
    )
    assert_proved(solution, case["v"])
    for count, values in case["synchronous_sweeps"].items():
        np.testing.assert_allclose(sweeps[int(count)], np.ravel(values), atol=1e-7)


@pytest.mark.parametrize("zero_stake", [False, True])
def test_gambler(zero_stake):
    case = TEXTBOOK["fig_4_3_gambler"]
    solution = fastrl.solve(problems.gambler(zero_stake=zero_stake), tol=1e-10)
    assert_proved(solution, [0, *case["v"], 0], slack=1e-12)  # the quoted values are themselves off by 1.3e-13
    assert all(stake in stakes for stake, stakes in zip(solution.policy[1:], case["optimal_stakes"], strict=False))
    masks = solution.optimal_actions()[1:-1]
    assert [(np.flatnonzero(mask[1:]) + 1).tolist() for mask in masks] == case["optimal_stakes"]


def test_blackjack():
    case = TEXTBOOK["fig_5_2_blackjack"]
    model = problems.blackjack()
    solution = fastrl.solve(model, tol=1e-10)
    assert model.start @ solution.values == pytest.approx(case["game_value_optimal"], abs=1e-9)
    for usable, name in (True, "usable_ace"), (False, "no_usable_ace"):
        sticks = [
            [total for total in range(12, 22) if solution[total, card, usable].action == "stick"]
            for card in range(1, 11)
        ]
        assert sticks == [list(range(lowest, 22)) for lowest in case["lowest_stick_sum"][name]]
    hits = [isinstance(state, tuple) and state[0] < 20 for state in model.state_labels]
    cautious = fastrl.evaluate_policy(model, hits, tol=1e-10)
    assert model.start @ cautious.values == pytest.approx(case["game_value_stick_20"], abs=1e-9)
    assert cautious[13, 2, True].value == pytest.approx(TEXTBOOK["example_5_4_blackjack"]["value"], abs=1e-9)


@pytest.mark.parametrize(("name", "at_once"), [("all_busy_including_new", True), ("only_previously_busy", False)])
def test_access_control(name, at_once):
    case = TEXTBOOK["example_10_2_access_control"]["variants"][name]
    solution = fastrl.solve_average(problems.access_control(frees_at_once=at_once))
    assert_proved(solution, np.full(44, case["optimal_gain"]), slack=1e-12)
    assert solution.policy.reshape(11, 4).tolist() == case["accept_free_by_priority"]


def test_a_number_is_not_a_list_of_priorities():
    with pytest.raises(fastrl.ModelError, match="priorities"):
        problems.access_control(priorities=4)


@pytest.mark.parametrize("name", problems.__all__)
def test_help_describes_every_option_and_has_an_example(name):
    problem = getattr(problems, name)
    assert ">>>" in problem.__doc__
    described = problem.__doc__.partition("Args:")[2].partition(">>>")[0]
    for option in inspect.signature(problem).parameters:
        assert option in described
