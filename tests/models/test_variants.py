import dataclasses
import pickle
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import FunctionMDP, ModelError, PostDecisionMDP, problems


def test_other_rewards_share_the_structure_and_leave_the_model_alone():
    model = problems.forest(discount=0.9)
    before = fastrl.solve(model).values
    table = np.array([[0.0, 1], [0, 2], [9, 3]])
    P, _, states, actions = model.to_arrays()
    expected = fastrl.solve(fastrl.SparseMDP(P, table.ravel(), states, actions, 0.9)).values
    for given in table, table.ravel(), pd.DataFrame(table[:, ::-1], columns=["cut", "wait"]):
        variant = model.with_rewards(given)
        assert variant.structure is model.structure
        np.testing.assert_allclose(fastrl.solve(variant).values, expected, rtol=2e-6)
    variant = model.with_rewards(table)
    table[:] = 0
    np.testing.assert_allclose(fastrl.solve(variant).values, expected, rtol=2e-6)
    assert np.array_equal(fastrl.solve(model).values, before)


def test_an_infinite_reward_takes_an_action_away():
    model = problems.forest(discount=0.9)
    assert fastrl.solve(model.with_rewards([[0, 0], [-np.inf, 1], [4, 2]])).policy[1] == 1
    for table, message in ([[0, 0], [-np.inf] * 2, [0, 0]], "state 1 has no action"), (np.nan, "the reward is NaN"):
        with pytest.raises(ModelError, match=message):
            model.with_rewards(table)


@dataclasses.dataclass(frozen=True)
class Costs:
    fixed: float
    by_state: np.ndarray


class Named(NamedTuple):
    fixed: float
    by_state: np.ndarray


FORMS = {
    "array": (lambda a, b: np.append(b, a), lambda s, theta: theta[-1] + theta[s]),
    "tuple": (lambda a, b: (a, b), lambda s, theta: theta[0] + theta[1][s]),
    "dict": (lambda a, b: {"a b": a, "c": {"d": b}}, lambda s, theta: theta["a b"] + theta["c"]["d"][s]),
    "dataclass": (Costs, lambda s, theta: theta.fixed + theta.by_state[s]),
    "named tuple": (Named, lambda s, theta: theta.fixed + theta.by_state[s]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["stored", "recomputed", "post-decision"])
def test_new_parameters_compile_nothing(kind, form):
    pack, reward = FORMS[form]
    by_state = np.array([1.0, 2.0])
    if kind == "post-decision":
        model = PostDecisionMDP(
            2, 1, lambda s, a, theta: (s, reward(s, theta)), [None], 0.5, parameters=pack(1.0, by_state)
        )
    else:
        options = {"parameters": pack(1.0, by_state), "store": kind == "stored"}
        model = FunctionMDP(2, 1, 1, lambda s, a, e, theta: (s, 1.0, reward(s, theta)), 0.5, **options)
    by_state[:] = 99
    assert fastrl.solve(model).values == pytest.approx([4, 6])
    with numba.core.event.install_recorder("numba:compile") as compiled:
        variant = model.with_parameters(pack(3, np.array([5, 7])))
        assert fastrl.solve(variant).values == pytest.approx([16, 20])
    assert not compiled.buffer
    assert fastrl.solve(model).values == pytest.approx([4, 6])
    assert fastrl.solve(pickle.loads(pickle.dumps(variant)).with_parameters(pack(0, by_state))).values == pytest.approx(
        [198] * 2
    )


def test_new_parameters_are_checked_and_may_change_what_is_available():
    def decide(held, move, most):
        return held + move, np.where(held + move <= most, 1.0 * move, -np.inf)

    model = PostDecisionMDP(3, 3, decide, [None], 0.5, parameters=2)
    assert fastrl.solve(model.with_parameters(2)).policy.tolist() == [2, 1, 0]
    for most, message in (3, "off the grid"), (1, "state 2 has no action"), ("a", "parameters is a str"):
        with pytest.raises(ModelError, match=message):
            model.with_parameters(most)
    coin = FunctionMDP(1, 1, 2, lambda s, a, e, chances: (0, chances[e], 0.0), 0.5, parameters=[0.5, 0.5])
    for chances, message in ([0.5, 0.7], "sum to 1.2"), ([1.0], "out of"):
        with pytest.raises(ModelError, match=message):
            coin.with_parameters(chances)
    with pytest.raises(ModelError, match="no parameters"):
        problems.car_rental().with_parameters(1)


def test_decide_keeps_the_data_that_it_saw():
    config = SimpleNamespace(price=1.0)
    model = PostDecisionMDP(1, 1, lambda s, a, units: (s, config.price * units), [None], 0.5, parameters=1.0)
    config.price = 5.0
    assert fastrl.solve(model.with_parameters(2)).values == pytest.approx([4])
    series = pd.Series([1.0])
    with pytest.raises(ModelError, match="series is a Series"):
        PostDecisionMDP(1, 1, lambda s, a, units: (s, series.to_numpy()[s]), [None], 0.5, parameters=1.0)
