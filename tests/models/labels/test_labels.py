"""Labels and grids: finding ids, and the lists of labels that users give."""

import numpy as np
import pandas as pd
import pytest

from fastrl import Grid, ModelError
from fastrl.models.labels.labels import Labels
from tests.models.labelled_models import machine


def test_labels_given_with_their_ids():
    for labels in {"worn": 1, "good": 0}, {1: "worn", 0: "good"}, pd.Series({1: "worn", 0: "good"}):
        assert list(machine(state_labels=labels).state_labels) == ["good", "worn"]
    with pytest.raises(ModelError, match="no order"):
        machine(state_labels={"good", "worn"})


def test_a_number_and_its_text_stand_in_for_each_other():
    labels = Labels(4, ["1", 2, "2", 0.5])
    assert labels.find_all([1, 1.0, 2, "2", "0.5", "01", [1]]).tolist() == [0, 0, 1, 2, 3, -1, -1]


def test_only_missing_labels_are_ids():
    assert Labels(2).are_ids
    assert not Labels(2, [0, 1]).are_ids
    assert not Grid(2).are_ids


def test_a_grid_with_holes():
    grid = Grid({"row": 2, "column": 2}, cells=np.array([0, 2]))
    assert list(grid) == [(0, 0), (1, 0)]
    assert grid.find_all([(1, 0), (0, 1), (1, 1), (2, 0), 0]).tolist() == [1, -1, -1, -1, -1]
