"""The car rental, against the book and against its own rules."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastrl
from fastrl import problems
from tests.cases import TEXTBOOK, assert_proved, dense_optimum


@pytest.mark.parametrize(("name", "options"), [("fig_4_2", {}), ("exercise_4_7", {"free_moves": 1, "parking_fee": 4})])
@pytest.mark.parametrize("expand", [False, True])
def test_car_rental(name, options, expand):
    case = TEXTBOOK[name]
    model = problems.car_rental(**options)
    if expand:
        model = model.to_sparse()
    solution = fastrl.solve(model)
    assert_proved(solution, case["v"], slack=1e-10)
    assert solution.to_frame()["action"].tolist() == np.ravel(case["policy"]).tolist()
    seen = []
    never_move = np.full(441, model.action_labels.index(0))
    fastrl.policy_iteration(model, initial_policy=never_move, callback=lambda p: seen.append(p.policy_changes))
    assert seen == [*case["states_changed"], 0]


def test_a_million_states():
    solution = fastrl.solve(problems.car_rental(1000, 250, (150, 200), (150, 100)))
    assert solution.values[[0, -1]] == pytest.approx([22353.078, 32874.521], rel=1e-6)


def test_three_sites_against_the_rules():
    requests = 1, 0.5, 2
    returns = 0, 2, 1
    counts = np.arange(40)
    day = np.zeros((3, 3, 3))  # by site, cars in the morning and cars in the evening
    rented = np.zeros((3, 3))
    pmf = {mean: stats.poisson.pmf(counts, mean) for mean in (*requests, *returns)}
    for site, cars, asked, back in itertools.product(range(3), range(3), counts, counts):
        chance = pmf[requests[site]][asked] * pmf[returns[site]][back]
        day[site, cars, min(max(cars - asked, 0) + back, 2)] += chance
        rented[site, cars] += chance * min(cars, asked)
    model = problems.car_rental(2, 2, requests, returns)
    P, R, states, actions = model.to_sparse().to_arrays()
    assert len(R) == 27 + sum(2 * sum(cars) for cars in np.ndindex(3, 3, 3))
    for row, reward, state, action in zip(P.toarray(), R, states, actions, strict=True):
        cars = np.array(model.state_labels[state])
        label = model.action_labels[action]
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
        ({"requests": pd.Series({"a": 3, "b": 4}), "returns": pd.Series({"b": 2, "a": 3})}, "same order"),
    ],
)
def test_car_rental_refusals(options, message):
    with pytest.raises(fastrl.ModelError, match=message):
        problems.car_rental(**options)
