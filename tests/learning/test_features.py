"""`features`, in each form that they may take."""

import numpy as np
import pandas as pd
import pytest

from fastrl import ModelError, learning, problems
from tests.learning.tasks import FORMS, LABELLED

ROWS = {"scrap": [0, 0], "worn": [1, 3], "new": [1, 0.5]}


@pytest.mark.parametrize("form", [*FORMS, lambda rows: pd.DataFrame(rows).T])
def test_features(form):
    matrix = [ROWS[state] for state in LABELLED.state_labels]
    fits = [learning.td(LABELLED, features=features, episodes=5) for features in (form(ROWS), matrix)]
    assert fits[0].weights.tolist() == fits[1].weights.tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("groups", [{"scrap": 1, "worn": 0, "new": 0}, {"scrap": "out", "worn": "in", "new": "in"}])
def test_groups(form, groups):
    fits = [learning.td(LABELLED, features=learning.Aggregation(g), episodes=5) for g in (form(groups), [0, 0, 1])]
    assert fits[0].values.tolist() == fits[1].values.tolist()


def test_weights_by_the_names_of_features():
    features = pd.DataFrame(ROWS, index=["constant", "wear"]).T
    weights = learning.semi_gradient_dp(LABELLED, [0, 0, 0], features, pd.Series({"wear": 2, "constant": 1}), 0.3, 1)
    # The values are 2 and 7, so the errors are 2.5 and -3.
    assert weights[0] == pytest.approx([1 + 0.1 * (2.5 - 3), 2 + 0.1 * (1.25 - 9)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial": {"new": 1}}, "'worn'"),
        ({"initial": {"new": 1, "Worn": 2}}, "'Worn'"),
        ({"features": {"new": [1]}}, "leaves out state 'worn'"),
        ({"features": np.eye(3), "initial": len}, "a weight for each feature"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(ModelError, match=message):
        learning.td(LABELLED, episodes=1, **options)


def test_a_fit_does_not_change_with_the_users_objects():
    low = np.array([-1.2, -0.07])
    fit = learning.sarsa(problems.MountainCar(), features=learning.TileCoding(low=low), step_size=0.01, episodes=1)
    before = fit.predict([-0.5, 0.0])
    low -= 1
    assert fit.predict([-0.5, 0.0]).tolist() == before.tolist()
