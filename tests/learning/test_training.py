"""Running learners: many times, in pieces, and from the command line."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastrl import learning, problems
from fastrl.learning import training
from tests.learning.tasks import GRID, LINE


def test_a_run_depends_only_on_the_seed_and_its_number():
    with ThreadPoolExecutor(2) as pool:
        settings = [{"threads": 1, "runs": 70}, {"threads": 3, "runs": 70}, {"executor": pool, "runs": 41}]
        fits = [learning.q_learning(problems.cliff_walking(), steps=3000, seed=4, **more) for more in settings]
    for fit in fits:
        assert (fit.q[:41] == fits[0].q[:41]).all()
        assert (fit.errors[:41] == fits[0].errors[:41]).all()


def test_a_learner_whose_setup_outweighs_its_steps_still_takes_them():
    assert learning.n_step_sarsa(problems.cliff_walking(), n=10**10, episodes=2).returns.shape == (1, 2)


def test_the_command(command):
    line = "learn cliff-walking --method sarsa --method q-learning --step-size 0.5 --runs 5"
    summary = json.loads(command(f"{line} --json --out curves.csv --plot curves.png"))
    assert summary["optimal_value"] == summary["methods"]["q-learning"]["worth"] == pytest.approx(-13)
    assert "RMS error" in command("learn gym:FrozenLake-v1 --steps 2000 --runs 3")
    assert "does not apply" in command(f"{line} --n 3", status=2)


@pytest.mark.parametrize("name", ["q_learning", "n_step_sarsa", "sarsa_lambda", "mc_control", "dyna_q", "reinforce"])
def test_results_do_not_depend_on_where_the_loop_pauses(name, monkeypatch):
    def fit():
        return getattr(learning, name)(GRID, steps=300, max_episode_steps=20, every=70, runs=9, threads=1)

    whole = fit()
    monkeypatch.setattr(training, "_CALL_STEPS", 7)
    in_pieces = fit()
    for member in "weights", "returns", "discounted_returns", "lengths", "rewards", "errors":
        np.testing.assert_array_equal(getattr(in_pieces, member), getattr(whole, member))


def test_a_fit_pickles_without_its_executor():
    with ThreadPoolExecutor(1) as pool:
        fit = learning.q_learning(LINE, episodes=3, initial=lambda state: 1.0, executor=pool)
    assert pickle.loads(pickle.dumps(fit)).q.tolist() == fit.q.tolist()
