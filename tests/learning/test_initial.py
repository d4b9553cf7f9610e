"""`initial`, in each form that it may take."""

import numpy as np
import pandas as pd
import pytest

from fastrl import learning
from tests.learning.tasks import FORMS, LABELLED


@pytest.mark.parametrize("form", FORMS)
def test_initial_costs_by_state(form):
    initial = form({"worn": 7.0, "scrap": 0.0, "new": 5.0})
    fit = learning.td(LABELLED, [0, 0, 0], initial=initial, step_size=0.5, steps=1)
    assert fit.values[0].tolist() == [(5 + 1 + 3.5) / 2, 7, 0]
    assert learning.sarsa(LABELLED, initial=initial, steps=1).q[0, 1].tolist() == [7, np.inf]


@pytest.mark.parametrize(
    "initial",
    [
        {("worn", "run"): 7, ("new", "fix"): 6, ("new", "run"): 5},
        {"worn": {"run": 7}, "new": {"fix": 6, "run": 5}},
        pd.DataFrame({"fix": [np.nan, 6], "run": [7, 5]}, index=["worn", "new"]),
        lambda state, action: 5 + 2 * (state == "worn") + (action == "fix"),
        [[5, 6], [7, np.inf], [0, np.inf]],
    ],
)
def test_initial_costs_by_pair(initial):
    fit = learning.sarsa(LABELLED, initial=initial, epsilon=0, step_size=0.5, steps=1)
    assert fit.q[0].tolist() == [[4.75, 6], [7, np.inf], [0, np.inf]]
