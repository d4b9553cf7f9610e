"""A policy may be given in labels, in any of the forms that numbers by state take."""

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, SparseMDP
from fastrl.models.policy import Policy
from tests.models.labelled_models import machine, staying

REPAIR = {"worn": "repair", "good": "run"}
MIXED = {"worn": {"repair": 0.25, "run": 0.75}, "good": {"run": 1.0}}


@pytest.mark.parametrize(
    ("policy", "repairs"),
    [
        (REPAIR, 1),
        (pd.Series(REPAIR), 1),
        (REPAIR.get, 1),
        (["run", "repair"], 1),
        ({"worn": "repair"}, 1),  # there is no choice in the other state
        ({"worn": 1, "good": 0}, 1),
        (pd.DataFrame({"state": list(REPAIR), "action": list(REPAIR.values())}), 1),
        (MIXED, 0.25),
        (MIXED.get, 0.25),
        ([pd.Series({"repair": 0, "run": 1}), pd.Series(MIXED["worn"])], 0.25),
        ({"good": "run", "worn": [0.75, 0.25]}, 0.25),
        (pd.DataFrame(MIXED).T, 0.25),
        (pd.DataFrame(MIXED).T.stack(future_stack=True), 0.25),
        ({("worn", "repair"): 0.25, ("worn", "run"): 0.75, ("good", "run"): 1}, 0.25),
    ],
)
def test_policies_in_labels(policy, repairs):
    assert fastrl.markov_chain(machine(), policy).toarray().tolist() == [[0.9, 0.1], [repairs, 1 - repairs]]


def test_actions_that_are_numbers_are_labels_except_in_an_array():
    rental = fastrl.problems.car_rental(3, 1)
    still = np.full(16, rental.action_labels.index(0))
    assert still[0] == 1
    picture = pd.DataFrame(np.zeros((4, 4), int))
    for policy in still, lambda cars: 0, dict.fromkeys(rental.state_labels, 0), picture:
        assert Policy(rental, policy).actions.tolist() == still.tolist()
    best = fastrl.solve(rental)
    frame = best.to_frame().sample(frac=1, random_state=0)
    by_reversed_axes = frame.set_index(["site_2", "site_1"])["action"]
    for policy in best, frame, frame["action"], by_reversed_axes:
        assert Policy(rental, policy).actions.tolist() == best.policy.tolist()


def test_a_rule_need_not_cover_ending_states():
    def bet(capital, stake):
        return [(capital + stake, 0.4, capital + stake == 4), (capital - stake, 0.6, 0)]

    casino = SparseMDP.from_function(lambda c: range(1, min(c, 4 - c) + 1), bet, 1, 1, terminal=[0, 4])
    bold = {1: 1, 2: 2, 3: 1}
    for policy in bold, bold.__getitem__, lambda capital: min(capital, 4 - capital):
        assert Policy(casino, policy).actions.tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"good": "run"}, "leaves out state 'worn'"),
        ({"good": "run", "worn": "fix"}, "state 'worn' is 'fix', but must be one of"),
        ({"good": "repair", "worn": "run"}, "state 'good', action 'repair'.*not available"),
        ({"worn": {"run": 0.5}}, "state 'worn': the probabilities sum to 0.5, not 1$"),
        (pd.Series(["run", "repair"]), "label it by state"),
        (lambda state: 1 / 0, "state 'good': the policy raised ZeroDivisionError"),
    ],
)
def test_faulty_policies_are_named(policy, message):
    with pytest.raises(ModelError, match=message):
        Policy(machine(), policy)


def test_row_numbers_are_not_taken_for_states():
    model = staying([2, 0, 1])
    with pytest.raises(ModelError, match="row numbers or states"):
        Policy(model, fastrl.solve(model).to_frame()["action"])


def test_a_policy_in_the_shape_of_the_grid():
    rental = fastrl.problems.car_rental(3, 1)
    best = fastrl.solve(rental)
    followed = fastrl.evaluate_policy(rental, best.policy.reshape(4, 4))
    assert followed.values == pytest.approx(best.values)
