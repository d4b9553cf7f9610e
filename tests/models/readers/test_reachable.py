"""What `from_function` makes of states, starts and endings."""

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, SparseMDP


@pytest.mark.parametrize("number", [int, np.int64, float])
def test_whole_numbers_are_in_numerical_order(number):
    def move(state, step):
        return [(number((state + step) % 6), 1.0, 10 * state + step)]

    model = SparseMDP.from_function(lambda state: map(number, (1, -1, 0)), move, number(3), 0.9)
    assert list(model.state_labels) == list(range(6))
    assert list(model.action_labels) == [-1, 0, 1]
    P, R, states, actions = model.to_arrays()
    assert R.tolist() == (10 * states + actions - 1).tolist()
    assert P.toarray().argmax(axis=1).tolist() == ((states + actions - 1) % 6).tolist()
    assert model.start.argmax() == 3


def walk(terminal, start=(0, 0)):
    """Each step costs 1, and the walk stays at (0, 3) for ever."""

    def step(cell, _):
        return [((0, min(cell[1] + 1, 3)), 1.0, -1.0)]

    return SparseMDP.from_function(lambda cell: ["on"], step, start, 0.5, terminal=terminal)


@pytest.mark.parametrize("terminal", [(0, 2), [(0, 2)], {(0, 2), (9, 9)}, ((0, 2), (0, 3)), lambda cell: cell[1] == 2])
def test_a_terminal_state_that_is_a_tuple(terminal):
    assert fastrl.solve(walk(terminal))[0, 0].value == pytest.approx(-1.5)


@pytest.mark.parametrize(
    ("terminal", "message"),
    [
        ([0, 2], r"write \[\(0, 2\)\]"),
        ({(0, 2): 100.0}, "final reward"),
        ([False, False, True, False], "True or False"),
        ([("0", "2")], "never reached"),
        (np.array([[0, 2]]), "hashable"),
    ],
)
def test_terminal_states_that_would_be_missed(terminal, message):
    with pytest.raises(ModelError, match=message):
        walk(terminal)


def test_a_terminal_state_missed_by_rounding():
    with pytest.raises(ModelError, match=r"0.3, which is never reached, but 0.30000000000000004"):
        SparseMDP.from_function(lambda x: "a", lambda x, a: [(min(x + 0.1, 1), 1, 1)], 0.1, 0.9, terminal=0.3)


@pytest.mark.parametrize(
    "start", [[2, 1, 2, 2], np.array([2, 1, 2, 2]), {2: 0.75, 1: 0.25}, pd.Series({2: 0.75, 1: 0.25})]
)
def test_several_starts(start):
    model = SparseMDP.from_function(lambda x: "a", lambda x, a: [(x, 1, 0)], start, 0.9)
    assert model.start.tolist() == [0.25, 0.75]


def test_the_keys_of_a_dict_are_not_outcomes():
    with pytest.raises(ModelError, match="must list or yield"):
        SparseMDP.from_function(lambda x: "a", lambda x, a: {(0, 1, 5): 1.0}, (0, 1, 5), 0.9)
