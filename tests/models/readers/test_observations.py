"""Models that are estimated from a log."""

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, SparseMDP


@pytest.mark.parametrize("seed", range(5))
def test_shares_and_means_agree_with_pandas(seed, tmp_path):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.integers(0, [4, 2, 4], (300, 3)), columns=["state", "action", "next_state"])
    log = log.assign(reward=rng.integers(5, size=300), episode=7)
    model = SparseMDP.from_observations(log, 0.9)
    P, R, *_ = model.to_arrays()
    np.testing.assert_allclose(P.toarray(), pd.crosstab([log.state, log.action], log.next_state, normalize="index"))
    np.testing.assert_allclose(R, log.groupby(["state", "action"]).reward.mean())
    np.testing.assert_array_equal(model.counts, pd.crosstab(log.state, log.action))

    tallied = SparseMDP.from_observations(log.value_counts().reset_index(), 0.9)
    np.testing.assert_allclose(tallied.to_arrays()[1], R)
    fastrl.save(tallied.with_discount(0.5), tmp_path / "estimate.npz")
    np.testing.assert_array_equal(fastrl.load(tmp_path / "estimate.npz").counts, model.counts)


def test_a_state_that_was_never_acted_in_is_named():
    log = pd.DataFrame({"state": "new", "action": "use", "next_state": ["new", "broken"], "cost": [1, 5]})
    with pytest.raises(ModelError, match="reaches 'broken', but never shows an action there"):
        SparseMDP.from_observations(log, 1)
    declared = SparseMDP.from_observations(log, 1, terminal=["broken"])
    flagged = SparseMDP.from_observations(log.assign(done=[False, True]), 1)
    for model in declared, flagged:
        assert fastrl.solve(model)["new"].value == pytest.approx(6)


def test_a_blank_in_a_log_repeats_nothing():
    log = pd.DataFrame({"state": ["on", None], "action": "run", "next_state": "on", "reward": 1})
    with pytest.raises(ModelError, match="row 1: the state is empty"):
        SparseMDP.from_observations(log, 0.9)


@pytest.mark.parametrize("name", ["size", "weight", "n", "Number of cases", 0])
def test_a_column_that_may_be_a_count_is_not_ignored(name):
    log = pd.DataFrame({"state": "on", "action": "run", "next_state": "on", "reward": [1, 2], name: [3, 4]})
    with pytest.raises(ModelError, match="how often each row was seen"):
        SparseMDP.from_observations(log, 0.9)
    assert SparseMDP.from_observations(log, 0.9, columns={"count": name}).counts == [[7]]


def test_labels_that_look_alike_must_be_listed():
    log = pd.DataFrame({"state": "on", "action": ["run", "Run"], "next_state": "on", "reward": 1})
    with pytest.raises(ModelError, match="look like a typo"):
        SparseMDP.from_observations(log, 0.9)
    assert SparseMDP.from_observations(log, 0.9, action_labels=["run", "Run"]).n_actions == 2
