"""What learners are given by state or by action, in each form."""

import numpy as np
import pandas as pd
import pytest

from fastrl import ModelError, SparseMDP, learning, problems

STATES = ["new", "worn", "scrap"]
MACHINE = SparseMDP(
    np.eye(3)[[1, 0, 2, 2]],
    [1, 2, 4, 0],
    [0, 0, 1, 2],
    [0, 1, 0, 0],
    0.5,
    minimize=True,
    state_labels=STATES,
    action_labels=["run", "fix"],
    start="new",
)
FORMS = [dict, pd.Series, lambda given: lambda state: given[state]]
ROWS = {"scrap": [0, 0], "worn": [1, 3], "new": [1, 0.5]}


@pytest.mark.parametrize("form", FORMS)
def test_initial_costs_by_state(form):
    initial = form({"worn": 7.0, "scrap": 0.0, "new": 5.0})
    fit = learning.td(MACHINE, [0, 0, 0], initial=initial, step_size=0.5, steps=1)
    assert fit.values[0].tolist() == [(5 + 1 + 3.5) / 2, 7, 0]
    assert learning.sarsa(MACHINE, initial=initial, steps=1).q[0, 1].tolist() == [7, np.inf]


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
    fit = learning.sarsa(MACHINE, initial=initial, epsilon=0, step_size=0.5, steps=1)
    assert fit.q[0].tolist() == [[4.75, 6], [7, np.inf], [0, np.inf]]


@pytest.mark.parametrize("form", [*FORMS, lambda rows: pd.DataFrame(rows).T])
def test_features(form):
    matrix = [ROWS[state] for state in STATES]
    fits = [learning.td(MACHINE, features=features, episodes=5) for features in (form(ROWS), matrix)]
    assert fits[0].weights.tolist() == fits[1].weights.tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("groups", [{"scrap": 1, "worn": 0, "new": 0}, {"scrap": "out", "worn": "in", "new": "in"}])
def test_groups(form, groups):
    fits = [learning.td(MACHINE, features=learning.Aggregation(g), episodes=5) for g in (form(groups), [0, 0, 1])]
    assert fits[0].values.tolist() == fits[1].values.tolist()


def test_weights_by_the_names_of_features():
    features = pd.DataFrame(ROWS, index=["constant", "wear"]).T
    weights = learning.semi_gradient_dp(MACHINE, [0, 0, 0], features, pd.Series({"wear": 2, "constant": 1}), 0.3, 1)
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
        learning.td(MACHINE, episodes=1, **options)


def test_a_fit_does_not_change_with_the_users_objects():
    low = np.array([-1.2, -0.07])
    fit = learning.sarsa(problems.MountainCar(), features=learning.TileCoding(low=low), step_size=0.01, episodes=1)
    before = fit.predict([-0.5, 0.0])
    low -= 1
    assert fit.predict([-0.5, 0.0]).tolist() == before.tolist()


def test_a_simulators_policy_is_checked_as_a_models_is():
    with pytest.raises(ModelError, match=r"state 0, action 5.*not available"):
        learning.td(problems.MaximizationBias(), [5, 0], episodes=1)
