"""What is rounded on the way into a model is part of the proof."""

from fractions import Fraction

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, PostDecisionMDP, SparseMDP
from fastrl.models.reward_sums import add_terms, expected_rewards


@pytest.mark.parametrize("seed", range(5))
def test_sums_that_cancel_are_accurate_and_within_their_errors(seed):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(5), 100)
    rewards = rng.normal(size=(100, 5)) * 10.0 ** rng.integers(0, 12, (100, 5))
    rewards[:, 0] = rng.normal(size=100) - (chances * rewards)[:, 1:].sum(axis=1) / chances[:, 0]
    means, errors, _ = expected_rewards(np.arange(0, 501, 5, dtype=np.uint32), chances.ravel(), rewards.ravel())
    totals, total_errors = add_terms(list((chances * rewards).T), (100,))
    for row in range(100):
        weights = list(map(Fraction, chances[row]))
        mean = np.dot(weights, list(map(Fraction, rewards[row]))) / sum(weights)
        assert abs(Fraction(means[row]) - mean) <= min(errors[row], 1e-15 * abs(mean))
        total = sum(map(Fraction, chances[row] * rewards[row]))
        assert abs(Fraction(totals[row]) - total) <= min(total_errors[row], 1e-15 * abs(total))


def betting(bet, discount):
    outcomes = {"bet": [("table", chance, paid) for chance, paid in bet], "quit": [("home", 1, 0)]}
    return SparseMDP.from_function(lambda s: outcomes, lambda s, a: outcomes[a], "table", discount, terminal=["home"])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("discount", [1, 0.9])
def test_a_fair_die_is_worth_exactly_nothing(sign, discount):
    found = fastrl.solve(betting([(1 / 6, sign * paid) for paid in (5, -1, -1, -1, -1, -1)], discount))["table"]
    assert found.lower == found.value == found.upper == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bet_that_is_fair_only_as_typed_has_no_sign(sign, tmp_path):
    fastrl.save(betting([(0.1, sign * 9), (0.9, -sign)], 1), tmp_path / "bet.npz")
    with pytest.raises(ModelError, match=r"'table'.*0 only to within rounding"):
        fastrl.solve(fastrl.load(tmp_path / "bet.npz"))


def test_terms_that_cancel_only_as_typed_have_no_sign(tmp_path):
    model = PostDecisionMDP(1, 1, lambda s, a: (s, [0.1, 0.2, -0.3]), [None], 1)
    fastrl.save(model, tmp_path / "terms.npz")
    with pytest.raises(ModelError, match="0 only to within rounding"):
        fastrl.solve(fastrl.load(tmp_path / "terms.npz"))
    exact = PostDecisionMDP(1, 1, lambda s, a: (s, [3.0, -1.0]), [None], 1, post_reward=[-2.0])
    assert fastrl.solve(exact).upper[0] == 0


def test_a_fair_mixture_of_actions_is_worth_nothing():
    model = SparseMDP(np.ones((6, 1)), [5, -1, -1, -1, -1, -1], [0] * 6, range(6), 1)
    assert fastrl.evaluate_policy(model, np.full((1, 6), 1 / 6)).upper[0] == 0
