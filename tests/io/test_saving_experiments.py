"""Fits and bandit results come back whole."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, bandits, learning, problems
from tests.cases import ROOT

FITS = {
    "table": lambda: learning.q_learning(problems.cliff_walking(), episodes=20, runs=3, start=(2, 0)),
    "post-decision": lambda: learning.differential_sarsa(problems.access_control(), steps=500, runs=2),
    "costs in code": lambda: learning.sarsa(
        fastrl.FunctionMDP(2, 2, 1, lambda s, a, e: (a, 1.0, 1.0 + a), 0.5, minimize=True), steps=50
    ),
    "groups": lambda: learning.td(problems.gridworld(), features=learning.Aggregation(lambda cell: cell[0]), steps=99),
    "tiles": lambda: learning.sarsa(problems.MountainCar(), features=learning.TileCoding(), steps=300),
    "mask": lambda: learning.actor_critic(problems.MaximizationBias(), episodes=9),
    "gymnasium": lambda: learning.sarsa(gym.make("Blackjack-v1"), episodes=9),
}


def again(item, folder):
    fastrl.save(item, folder / "saved.npz")
    return fastrl.load(folder / "saved.npz")


@pytest.mark.parametrize("name", FITS)
def test_a_fit(name, tmp_path):
    fit = FITS[name]()
    loaded = again(again(fit, tmp_path), tmp_path)
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame())
    assert (repr(loaded), loaded.compiled) == (repr(fit), fit.compiled)
    np.testing.assert_equal(loaded.attributes, fit.attributes)
    members = ["weights"] if name == "tiles" else ["weights", "values"]
    members += ["regret", "policy_values", "q"] * (name in ("table", "post-decision"))
    for member in members:
        np.testing.assert_allclose(getattr(loaded, member), getattr(fit, member), rtol=1e-10)
    if name == "tiles":
        np.testing.assert_array_equal(loaded.predict([-0.5, 0]), fit.predict([-0.5, 0]))


def test_sweeps(tmp_path):
    agents = bandits.sweep(bandits.Gaussian(3), bandits.UCB, {"c": [1, 2.5]}, 5, 9, trace_run=0, quantiles=0.5)
    learners = learning.sweep(problems.cliff_walking(), learning.sarsa, {"epsilon": [0.1, 0.2]}, episodes=3, runs=2)
    for study in agents, learners:
        loaded = again(study, tmp_path)
        assert type(loaded) is type(study)
        pd.testing.assert_frame_equal(loaded.summary(), study.summary())
        pd.testing.assert_frame_equal(loaded.to_frame(), study.to_frame())
    np.testing.assert_equal(vars(again(agents["UCB(c=1)"], tmp_path)), vars(agents["UCB(c=1)"]))


def test_an_attribute_that_would_be_lost_is_refused(tmp_path):
    fit = FITS["table"]()
    fit.attributes["helper"] = [object()] * 3
    with pytest.raises(ModelError, match=r"del fit.attributes\['helper'\]"):
        again(fit, tmp_path)


def test_files_of_format_2_open():
    fit = fastrl.load(ROOT / "tests" / "data" / "format_2_fit.npz")
    assert fit.q.shape == (2, 2, 3) and fit.regret.shape == (2, 2)
    assert fastrl.load(ROOT / "tests" / "data" / "format_2_bandits.npz")["Greedy()"].regret.tolist() == [2, 2]
