"""Sparse models from plain Python and from Gymnasium, from end to end."""

import json

import gymnasium
import numpy as np
import pytest

import fastrl
from fastrl import ModelError, SparseMDP
from tests.cases import assert_proved, real_case


def test_plain_python_over_any_states():
    def transitions(capital, stake):
        assert 0 < capital[1] < 8  # terminal states are never expanded
        yield ("coins", capital[1] + stake), 0.4, capital[1] + stake == 8
        yield ("coins", capital[1] - stake), 0.6, 0
        yield "never", 0, 0

    def stakes(capital):
        return range(1, min(capital[1], 8 - capital[1]) + 1)

    model = SparseMDP.from_function(stakes, transitions, ("coins", 3), 1, terminal=lambda capital: capital[1] in (0, 8))
    assert model.n_states == 9
    assert model.start @ fastrl.solve(model).values == pytest.approx(0.4 * (0.4 + 0.6 * 0.4))
    with pytest.raises(ModelError, match="max_states=50"):
        SparseMDP.from_function(lambda s: "a", lambda s, a: [(s + 1, 1, 0)], 0, 0.9, max_states=50)
    with pytest.raises(ModelError, match=r"state 0, action 'a'.*hashable"):
        SparseMDP.from_function(lambda s: "a", lambda s, a: [([1], 1, 0)], 0, 0.9)


@pytest.mark.parametrize(
    ("name", "env"), [("frozenlake8x8", "FrozenLake8x8-v1"), ("taxi", "Taxi-v4"), ("cliffwalking", "CliffWalking-v1")]
)
@pytest.mark.parametrize(("suffix", "discount"), [("g099", 0.99), ("total", 1)])
def test_gymnasium(name, env, suffix, discount):
    _, case = real_case(f"gym_{name}_{suffix}")
    model = SparseMDP.from_gymnasium(gymnasium.make(env), discount)
    assert_proved(fastrl.solve(model), case["v_star"], slack=1e-12)
    np.testing.assert_allclose(model.start, case["initial"])


def test_gymnasium_wrappers_and_the_command(command):
    taxi = SparseMDP.from_gymnasium(gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Taxi-v4")), 0.99)
    assert taxi.start @ fastrl.solve(taxi).values == pytest.approx(6.33, abs=0.005)
    assert taxi.max_episode_steps == 200
    with pytest.raises(ModelError, match="TransformReward"):
        SparseMDP.from_gymnasium(gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs), 0.99)
    lake = json.loads(command("solve gym:FrozenLake-v1 --discount 1 --json"))
    assert lake["first"]["value"] == pytest.approx(14 / 17)
    assert "does not list" in command("solve gym:CartPole-v1", status=2)
    assert "Nope" in command("solve gym:Nope-v1", status=2)
