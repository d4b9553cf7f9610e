"""What is rounded on the way into a model is part of the proof."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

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


def test_repeated_entries_are_not_added_up_in_a_narrow_type():
    counts = sparse.coo_array((np.ones(401, np.int8), ([0] * 400 + [1], [0] * 300 + [1] * 101)))
    P = SparseMDP(counts, [1, 0], [0, 1], [0, 0], 0.9, normalize=True).to_arrays()[0]
    np.testing.assert_allclose(P.toarray(), [[0.75, 0.25], [0, 1]])


def test_a_nested_list_of_post_rewards_is_never_guessed():
    def build(shape, post_reward):
        return PostDecisionMDP(shape, 1, lambda s, a: (s, 0.0), [None, None], 0.5, post_reward=post_reward)

    with pytest.raises(ModelError, match="post_reward could be an array"):
        build((2, 2), [[0, 0], [0, 10.0]])
    assert fastrl.solve(build((2, 2), [np.zeros(2), np.array([0, 10.0])])).values == pytest.approx([0, 20, 0, 20])
    assert fastrl.solve(build((2, 3), [[0, 0, 0], [0, 0, 10.0]])).values == pytest.approx([0] * 5 + [20], abs=1e-4)


@pytest.mark.parametrize("name", ["minimize", "discount", "start", "gamma"])
def test_a_model_cannot_be_assigned_to(name, tmp_path):
    rental = fastrl.problems.car_rental(3, 1)
    fastrl.save(rental, tmp_path / "rental.npz")
    for model in rental, rental.to_sparse(), rental.with_discount(0.5), fastrl.load(tmp_path / "rental.npz"):
        with pytest.raises(AttributeError, match="never changes"):
            setattr(model, name, 1)
    with pytest.raises(ValueError, match="read-only"):
        betting([(1, 1)], 0.5).start[0] = 0.5
