"""Whatever is given by state or by action is read by its labels."""

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, SparseMDP
from fastrl.models.by_label import by_pair, by_state
from fastrl.models.labels import Grid
from fastrl.models.policy import Policy


def staying(labels, rewards=None, **options):
    size = len(labels)
    rewards = np.zeros(size) if rewards is None else rewards
    return SparseMDP(np.eye(size), rewards, range(size), [0] * size, 0.5, state_labels=labels, **options)


def machine(**options):
    names = {"state_labels": ["good", "worn"], "action_labels": ["run", "repair"]}
    return SparseMDP([[0.9, 0.1], [0, 1], [1, 0]], [10, 2, -15], [0, 1, 1], [0, 0, 1], 0.9, **names | options)


WORTH = {2: 20.0, 3: 30.0, 1: 10.0}


@pytest.mark.parametrize("labels", [[3, 1, 2], ["3", "1", "2"]], ids=["numbers", "text"])
@pytest.mark.parametrize(
    "terminal",
    [
        WORTH,
        pd.Series(WORTH),
        pd.Series(WORTH).to_frame("salvage"),
        pd.DataFrame({"state": list(WORTH), "salvage": list(WORTH.values())}),
        lambda state: 10 * int(state),
        [30, 10, 20],
    ],
)
def test_terminal_values(labels, terminal):
    assert fastrl.solve_finite(staying(labels), 1, terminal).values[0].tolist() == [15, 5, 10]


def test_a_grid_is_read_by_the_names_of_its_axes():
    model = staying(Grid({"stock": 2, "price": 3}))
    table = pd.DataFrame([[0, 1, 2], [10, 11, 12]]).rename_axis(index="stock", columns="price")
    series = table.stack(future_stack=True)
    for given in table, table.T, table.iloc[::-1], series[::-1], series.swaplevel(), series.reset_index(), dict(series):
        assert by_state(model, given, "terminal").tolist() == [0, 1, 2, 10, 11, 12]
    assert by_state(model, lambda state: 10 * state[0] + state[1], "terminal").tolist() == [0, 1, 2, 10, 11, 12]


@pytest.mark.parametrize(
    ("terminal", "message"),
    [
        ({"good": 1}, "terminal leaves out state 'worn'"),
        ({"good": 1, "Worn": 2}, "'Worn', which is not among the states"),
        (pd.Series([1, 2, 3], ["good", "worn", "good"]), "state 'good' more than once"),
        (pd.Series([1, 2]), "label it by state"),
        ({"good": 1}.get, "state 'worn': terminal is nan"),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}, ["good", "worn"]), "pick one"),
    ],
)
def test_faulty_labels_are_named(terminal, message):
    with pytest.raises(ModelError, match=message):
        fastrl.solve_finite(machine(), 1, terminal)


def test_an_earlier_solution_is_matched_by_label():
    earlier = fastrl.solve(staying(["b", "a"], [2, 1]), tol=1e-12)
    model = staying(["a", "b"], [1, 2])
    for terminal in earlier, earlier.to_frame():
        assert fastrl.solve_finite(model, 0, terminal).values[0] == pytest.approx([2, 4])
    assert fastrl.value_iteration(model, initial=earlier).iterations == 1
    with pytest.raises(ModelError, match="initial names 'b'"):
        fastrl.solve(staying(["a", "c"]), initial=earlier)


COSTS = {("worn", "repair"): 3, ("good", "run"): 1, ("worn", "run"): 2}


@pytest.mark.parametrize(
    "given",
    [
        COSTS,
        lambda state, action: COSTS[state, action],
        {"worn": {"repair": 3, "run": 2}, "good": {"run": 1}},
        pd.Series(COSTS),
        pd.Series(COSTS).rename_axis(["state", "action"]).swaplevel(),
        pd.Series(COSTS).rename_axis(["state", "action"]).reset_index(),
        pd.Series(COSTS).unstack(),
        pd.Series(COSTS).unstack().T,
        [[1, np.nan], [2, 3]],
        [1, 2, 3],
    ],
)
def test_numbers_by_pair(given):
    assert by_pair(machine(), given, "the cost").tolist() == [[1, 0], [2, 3]]


def test_an_available_pair_may_not_be_left_out():
    with pytest.raises(ModelError, match="no number for state 'worn', action 'run'"):
        by_pair(machine(), {("good", "run"): 1}, "the cost")
    assert by_pair(machine(), {("good", "run"): 1}, "the cost", missing=7).tolist() == [[1, 0], [7, 7]]


def test_labels_given_with_their_ids():
    for labels in {"worn": 1, "good": 0}, {1: "worn", 0: "good"}, pd.Series({1: "worn", 0: "good"}):
        assert list(machine(state_labels=labels).state_labels) == ["good", "worn"]
    with pytest.raises(ModelError, match="no order"):
        machine(state_labels={"good", "worn"})


def test_a_start_by_label():
    weights = {"worn": 0.75, "good": 0.25}
    for start in weights, pd.Series(weights), weights.get, [0.25, 0.75]:
        assert machine(start=start).start.tolist() == [0.25, 0.75]
    assert machine(start=pd.Series({"worn": 1})).start.tolist() == machine(start="worn").start.tolist() == [0, 1]
    for start, message in ("Worn", "'Worn'"), ({"worn": 0.5}, "sums to 0.5"), ({"good", "worn"}, "mapping"):
        with pytest.raises(ModelError, match=message):
            machine(start=start)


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
    for policy in still, lambda cars: 0, dict.fromkeys(rental.state_labels, 0), pd.DataFrame(np.zeros((4, 4), int)):
        assert Policy(rental, policy).actions.tolist() == still.tolist()
    best = fastrl.solve(rental)
    frame = best.to_frame().sample(frac=1, random_state=0)
    for policy in best, frame, frame["action"], frame.set_index(list(rental.state_labels.axes[::-1]))["action"]:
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
    solution = fastrl.solve(rental := fastrl.problems.car_rental(3, 1))
    assert fastrl.evaluate_policy(rental, solution.policy.reshape(4, 4)).values == pytest.approx(solution.values)
