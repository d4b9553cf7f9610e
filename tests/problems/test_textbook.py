import itertools

import numpy as np
import pytest
from scipy import stats

import fastrl
from fastrl import problems
from tests.cases import TEXTBOOK, assert_proved, dense_optimum


@pytest.mark.parametrize(("name", "options"), [("fig_4_2", {}), ("exercise_4_7", {"free_moves": 1, "parking_fee": 4})])
@pytest.mark.parametrize("expand", [False, True])
def test_car_rental(name, options, expand):
    case, model = TEXTBOOK[name], problems.car_rental(**options)
    model = model.to_sparse() if expand else model
    solution = fastrl.solve(model)
    assert_proved(solution, case["v"], slack=1e-10)
    assert solution.to_frame()["action"].tolist() == np.ravel(case["policy"]).tolist()
    seen, never_move = [], np.full(441, model.action_labels.index(0))
    fastrl.policy_iteration(model, initial_policy=never_move, callback=lambda p: seen.append(p.policy_changes))
    assert seen == [*case["states_changed"], 0]


def test_a_million_states():
    solution = fastrl.solve(problems.car_rental(1000, 250, (150, 200), (150, 100)))
    assert solution.values[[0, -1]] == pytest.approx([22353.078, 32874.521], rel=1e-6)


def test_three_sites_against_the_rules():
    requests, returns, counts = (1, 0.5, 2), (0, 2, 1), np.arange(40)
    day, rented = np.zeros((3, 3, 3)), np.zeros((3, 3))
    pmf = {mean: stats.poisson.pmf(counts, mean) for mean in (*requests, *returns)}
    for site, cars, asked, back in itertools.product(range(3), range(3), counts, counts):
        chance = pmf[requests[site]][asked] * pmf[returns[site]][back]
        day[site, cars, min(max(cars - asked, 0) + back, 2)] += chance
        rented[site, cars] += chance * min(cars, asked)
    model = problems.car_rental(2, 2, requests, returns)
    P, R, states, actions = model.to_sparse().to_arrays()
    assert len(R) == 27 + sum(2 * sum(cars) for cars in np.ndindex(3, 3, 3))
    for row, reward, state, action in zip(P.toarray(), R, states, actions, strict=True):
        cars, label = np.array(model.state_labels[state]), model.action_labels[action]
        source, target, moved = (1, 1, 0) if label == "none" else map(int, label[::2])
        cars[source - 1] -= moved
        cars[target - 1] = min(cars[target - 1] + moved, 2)
        assert reward == pytest.approx(10 * rented[range(3), cars].sum() - 2 * moved)
        np.testing.assert_allclose(row, np.einsum("i,j,k", *day[range(3), cars]).ravel(), atol=1e-14)


def test_one_site_has_nothing_to_decide():
    model = problems.car_rental(5, 3, [2], [2])
    assert model.n_actions == 1
    assert_proved(fastrl.solve(model), dense_optimum(model), slack=1e-13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 10**6}, "needs 32 TB"),
        ({"requests": [1] * 300, "returns": [1] * 300}, "needs"),
        ({"max_move": 10**10}, "needs"),
        ({"capacity": -1}, "capacity"),
        ({"requests": (3,)}, "each site"),
        ({"returns": (3, -2)}, "returns"),
    ],
)
def test_car_rental_refusals(options, message):
    with pytest.raises(fastrl.ModelError, match=message):
        problems.car_rental(**options)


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
    assert_proved(fastrl.solve(model), case["v_high_low"], slack=1e-9)


def test_forest():
    # Always waiting is optimal, and its three equations solve to these by hand.
    assert_proved(fastrl.solve(problems.forest(discount=0.9)), [26.244, 29.484, 33.484], slack=1e-14)


def test_maze():
    solution = fastrl.solve(problems.maze("\r\n  S#G \r\n  ...\r\n\r\n", discount=0.5))
    assert solution[0, 0].action == "down" and solution[0, 0].value == pytest.approx(-1.875)
    assert solution[0, 2].value == 0
    with pytest.raises(KeyError):
        solution[0, 1]


@pytest.mark.parametrize(("text", "message"), [("..G\n.", "line 2"), ("G.\n.x", "line 2.*'x'"), ("...", "no goal")])
def test_bad_maps(text, message):
    with pytest.raises(fastrl.ModelError, match=message):
        problems.maze(text)


def test_small_gridworld():
    case, model, random = TEXTBOOK["fig_4_1"], problems.small_gridworld(), np.full((16, 4), 0.25)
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
    case, solution = TEXTBOOK["fig_4_3_gambler"], fastrl.solve(problems.gambler(zero_stake=zero_stake), tol=1e-10)
    assert_proved(solution, [0, *case["v"], 0], slack=1e-12)  # the quoted values are themselves off by 1.3e-13
    assert all(stake in stakes for stake, stakes in zip(solution.policy[1:], case["optimal_stakes"], strict=False))
    assert [(np.flatnonzero(mask[1:]) + 1).tolist() for mask in solution.optimal_actions()[1:-1]] == case[
        "optimal_stakes"
    ]


def test_blackjack():
    case, model = TEXTBOOK["fig_5_2_blackjack"], problems.blackjack()
    solution = fastrl.solve(model, tol=1e-10)
    assert model.start @ solution.values == pytest.approx(case["game_value_optimal"], abs=1e-9)
    for usable, name in (True, "usable_ace"), (False, "no_usable_ace"):
        sticks = [
            [total for total in range(12, 22) if solution[total, card, usable].action == "stick"]
            for card in range(1, 11)
        ]
        assert sticks == [list(range(lowest, 22)) for lowest in case["lowest_stick_sum"][name]]
    cautious = fastrl.evaluate_policy(
        model, [isinstance(s, tuple) and s[0] < 20 for s in model.state_labels], tol=1e-10
    )
    assert model.start @ cautious.values == pytest.approx(case["game_value_stick_20"], abs=1e-9)
    assert cautious[13, 2, True].value == pytest.approx(TEXTBOOK["example_5_4_blackjack"]["value"], abs=1e-9)


@pytest.mark.parametrize(("name", "at_once"), [("all_busy_including_new", True), ("only_previously_busy", False)])
def test_access_control(name, at_once):
    case = TEXTBOOK["example_10_2_access_control"]["variants"][name]
    solution = fastrl.solve_average(problems.access_control(frees_at_once=at_once))
    assert_proved(solution, np.full(44, case["optimal_gain"]), slack=1e-12)
    assert solution.policy.reshape(11, 4).tolist() == case["accept_free_by_priority"]
