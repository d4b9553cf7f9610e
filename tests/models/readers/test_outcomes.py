"""What `from_outcomes` makes of indexes and terminal states."""

import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, SparseMDP


def test_outcomes_are_matched_by_their_index():
    table = pd.DataFrame({"state": [0, 1], "action": 0, "next": [0, 1], "chance": 1.0, "reward": [1.0, 2.0]})
    model = SparseMDP.from_outcomes(table.state, table.action, table.next, table.chance, table.reward[::-1], 0.5)
    assert fastrl.solve(model).values == pytest.approx([2, 4])


def test_the_terminal_states_of_outcomes():
    for terminal in 2, [2], [False, False, True], pd.Series({2: True, 0: False}):
        model = SparseMDP.from_outcomes([0, 1], [0, 0], [1, 2], [1, 1], [1, 1], 0.5, terminal=terminal)
        assert fastrl.solve(model).values == pytest.approx([1.5, 1, 0])
    with pytest.raises(ModelError, match="terminal state 1 has a transition"):
        SparseMDP.from_outcomes([0, 1], [0, 0], [1, 0], [1, 1], [1, 1], 0.5, terminal=[1])
