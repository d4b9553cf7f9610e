import numpy as np
import pytest
from scipy import sparse

import fastrl
from fastrl import ModelError, PostDecisionMDP
from tests.cases import assert_proved, dense_optimum
from tests.stock import post_decision_pair, stochastic


@pytest.mark.parametrize("seed", range(60))
def test_against_the_model_written_out(seed):
    model, listed = post_decision_pair(seed)
    assert_proved(fastrl.solve(model), dense_optimum(listed), slack=1e-13)
    P, R, *pairs = model.to_sparse().to_arrays()
    expected_P, expected_R, *expected_pairs = listed.to_arrays()
    assert abs(P - expected_P).max() < 1e-15
    assert np.array_equal(pairs, expected_pairs)
    np.testing.assert_allclose(R, expected_R, atol=1e-14)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_grid_against_plain_numpy(form):
    """Several bands, tiles and threads, and a factor that spans two axes."""
    rng = np.random.default_rng(0)
    first = np.triu(np.tril(rng.random((170, 170)), 9), -9)
    first /= first.sum(axis=1, keepdims=True)
    second = stochastic(rng, 1300, 1200)

    def decide(state, move):
        x, y, z = state
        post_state = np.minimum(x + move, 169), np.minimum(30 * y + z + 50 * move, 1299)
        return post_state, np.where(y >= move, -move, -np.inf)

    model = PostDecisionMDP((170, 40, 30), 4, decide, [form(first), form(second)], 0.9)
    values = rng.normal(size=model.n_states)
    after = 0.9 * first @ values.reshape(170, 1200) @ second.T
    outcomes = [decide(np.indices(model.shape), move) for move in range(4)]
    expected = np.max([reward + after[post] for post, reward in outcomes], axis=0)
    with pytest.raises(fastrl.ConvergenceError):
        fastrl.value_iteration(
            model, initial=values, max_iterations=1, callback=lambda p: np.copyto(values, p.values())
        )
    np.testing.assert_allclose(values, expected.ravel(), atol=1e-13)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decide": lambda s, a: ((s[0] + a, s[1]), 0)}, r"state \(2, 0\), action 1: .*\(3, 0\), off the grid"),
        ({"decide": lambda s, a: (s, np.sqrt(s[1] - a))}, r"state \(0, 0\), action 1: the reward is NaN"),
        ({"decide": lambda s, a: (s, np.where(s[1] == 1, -np.inf, a))}, r"state \(0, 1\) has no action"),
        ({"decide": lambda s, a: (s, 1 if s[0] > a else 0)}, "np.where"),
        ({"decide": lambda s, a: (s[0], 0)}, "1 axes, but chance has 2"),
        ({"decide": lambda s, a: ((s[0] / 2, s[1]), 0)}, "whole numbers"),
        ({"decide": lambda s, a: (s, np.ones(7))}, "does not broadcast"),
        ({"chance": [None]}, "add None"),
        ({"chance": [None, np.eye(5)]}, "5 columns"),
        ({"chance": [None, 0.9 * np.eye(2)]}, r"chance\[1\], row 0: the probabilities sum to 0.9"),
        ({"chance": [None, sparse.csr_array([[1, 0], [2, -1]])]}, r"chance\[1\], row 1: negative"),
        ({"post_reward": [None, [0, np.nan]]}, r"post_reward is nan at \(0, 1\)"),
        ({"actions": ["a", "b"]}, "actions must be"),
        ({"shape": (10**6, 10**6)}, "needs 32 TB"),
    ],
)
def test_faults_are_named(change, message):
    given = {"shape": (3, 2), "actions": 2, "decide": lambda s, a: (s, a), "chance": [None, None], "discount": 0.9}
    with pytest.raises(ModelError, match=message):
        PostDecisionMDP(**given | change)


def test_a_nested_list_of_post_rewards_is_never_guessed():
    def build(shape, post_reward):
        return PostDecisionMDP(shape, 1, lambda s, a: (s, 0.0), [None, None], 0.5, post_reward=post_reward)

    with pytest.raises(ModelError, match="post_reward could be an array"):
        build((2, 2), [[0, 0], [0, 10.0]])
    assert fastrl.solve(build((2, 2), [np.zeros(2), np.array([0, 10.0])])).values == pytest.approx([0, 20, 0, 20])
    assert fastrl.solve(build((2, 3), [[0, 0, 0], [0, 0, 10.0]])).values == pytest.approx([0] * 5 + [20], abs=1e-4)
