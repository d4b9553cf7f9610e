"""Whatever is given by state or by action is read by its labels."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError
from fastrl.models.labels.by_label import by_pair, by_state
from fastrl.models.labels.labels import Grid, Labels
from tests.models.labelled_models import machine, staying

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
    forms = [table, table.T, table.iloc[::-1]]
    forms += [series[::-1], series.swaplevel(), series.reset_index(), dict(series)]
    forms += [lambda state: 10 * state[0] + state[1]]
    for given in forms:
        assert by_state(model, given, "terminal").tolist() == [0, 1, 2, 10, 11, 12]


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


def test_a_start_by_label():
    weights = {"worn": 0.75, "good": 0.25}
    for start in weights, pd.Series(weights), weights.get, [0.25, 0.75]:
        assert machine(start=start).start.tolist() == [0.25, 0.75]
    for start in pd.Series({"worn": 1}), "worn":
        assert machine(start=start).start.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("start", "message"),
    [("Worn", "'Worn'"), ({"worn": 0.5}, "sums to 0.5"), ({"good", "worn"}, "mapping")],
)
def test_a_faulty_start_is_named(start, message):
    with pytest.raises(ModelError, match=message):
        machine(start=start)


def test_labels_and_offers_are_all_that_is_needed_of_a_model():
    model = SimpleNamespace(
        state_labels=Labels(2, ["good", "worn"]),
        action_labels=Labels(2, ["run", "repair"]),
        offers=lambda states, actions: actions <= states,
    )
    assert by_state(model, {"worn": 2, "good": 1}, "the value").tolist() == [1, 2]
    assert by_pair(model, COSTS, "the cost").tolist() == [[1, 0], [2, 3]]
