import numpy as np
import pytest

import fastrl
from fastrl import PostDecisionMDP, problems
from fastrl.core.threads import Team
from fastrl.models.post_decision import sliding_maximum
from tests.stock import stochastic


@pytest.fixture(autouse=True)
def _always_slide(monkeypatch):
    monkeypatch.setattr(sliding_maximum, "_FEWEST_PAIRS", 0)
    monkeypatch.setattr(sliding_maximum, "_PASS_COST", 0)


def unless(is_allowed):
    return np.where(is_allowed, 0.0, -np.inf)


def inventory(rng):
    """A fixed cost, and a discount on large orders."""
    size, most, bulk = rng.integers(5, 90), rng.integers(40, 80), rng.integers(18, 40)
    price = rng.choice([1, 0.1, 0])

    def decide(stock, order):
        cost = 3 * (order > 0) + price * (order - 0.5 * np.maximum(order - bulk, 0))
        return stock + order, [-cost, unless(stock + order < size + 20)]

    chance = [stochastic(rng, size + 20, size)]
    return PostDecisionMDP(size, most, decide, chance, 0.9, post_reward=rng.integers(1, 9, size + 20))


def battery(rng):
    """A price by state, and the moving axis first or last."""
    size, prices, flip = rng.integers(20, 60), rng.integers(1, 5, 3) * rng.choice([1, 0.37]), rng.choice([1, -1])

    def decide(state, move):
        charge, level = state[::flip]
        bought = np.where(move > 0, move / 0.9, move * 0.9)
        return (charge + move, level)[::flip], [
            -prices[level] * bought,
            unless((charge + move >= 0) & (charge + move < size)),
        ]

    return PostDecisionMDP((size, 3)[::flip], list(range(-19, 23)), decide, [None, stochastic(rng, 3, 3)][::flip], 0.9)


def rental(rng):
    options = {"move_cost": rng.choice([2, 0, 0.3]), "free_moves": int(rng.choice([0, 1, 17])), "parking_fee": 4}
    return problems.car_rental(int(rng.integers(17, 50)), int(rng.integers(17, 40)), (8, 9), (7, 5), **options)


def spoilt(rng):
    """Linear but for a few entries, which a slide must not pass over."""
    odd = rng.random((70, 50)) < 0.0005
    odd[:20] = False
    rewards = -1.0 * np.arange(70)[:, None] + np.where(odd, rng.choice([5, 1e-9, -np.inf], odd.shape), 0)

    def decide(held, move):
        return (held + 3 * move) % 50, rewards[move, held]

    return PostDecisionMDP(50, 70, decide, [None], 0.9, post_reward=rng.integers(1, 99, 50))


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("family", [inventory, battery, rental, spoilt])
def test_against_the_plain_scan(family, seed):
    rng = np.random.default_rng(seed)
    model = family(rng)
    operator = model.operator(Team())
    assert operator._maximisation._sliding
    policy = operator.first_policy()
    states = np.arange(model.n_states)
    for values in 0.0 * states, 10.0 * rng.integers(3, size=len(states)), 100 * rng.random(len(states)):
        found = np.empty(len(states))
        operator.greedy_backup(values, found, policy)
        table = model.action_values(values)
        allowance = operator.rounding.allowance(max(np.abs(found).max(), values.max()))
        assert allowance < 1e-9
        assert np.abs(found - table.max(axis=1)).max() <= allowance
        assert np.abs(table[states, policy] - found).max() <= allowance
        assert operator.greedy_backup(values, found, policy).switched == 0


def test_a_huge_linear_penalty_is_scanned():
    def decide(held, move):
        return np.minimum(held + move, 39), -1e15 * (40 - move) - 0 * held

    model = PostDecisionMDP(40, 41, decide, [None], 0.5, post_reward=np.full(40, 0.1))
    np.testing.assert_allclose(fastrl.solve(model, tol=1e-12).values, 0.2, rtol=1e-12)
