"""Rates, durations, and a discount by pair."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, SparseMDP, learning
from tests import exact
from tests.planning.criteria.test_periods import dense

STATES, ACTIONS = np.divmod(np.arange(8), 2)
POLICIES = [2 * np.arange(4) + choice for choice in itertools.product(range(2), repeat=4)]


def fractions(array):
    return np.vectorize(Fraction, otypes=[object])(array)


def stochastic(P):
    P = fractions(P.reshape(8, 4))
    return P / P.sum(axis=1, keepdims=True)


def solved(matrix, right):
    return np.array(exact.solve_linear(matrix.tolist(), right.tolist()))


@pytest.mark.parametrize("seed", range(40))
def test_a_discount_by_pair_against_exact_fractions(seed):
    rng = np.random.default_rng(seed)
    P, R, _ = dense(seed, 4, 2)
    P = 0.9 * P + 0.025
    discounts = rng.choice([0, 0.3, 0.9, 0.99999, 1.0 if seed % 2 else 0.5], 8)
    discounts[:2] = 0.5  # so that every policy ends
    order = rng.permutation(8)
    model = SparseMDP(
        P.reshape(8, 4)[order],
        R.ravel()[order],
        STATES[order],
        ACTIONS[order],
        discounts[order],
        minimize=seed % 3 == 0,
    )
    weighted, rewards = fractions(discounts)[:, None] * stochastic(P), fractions(R.ravel())
    worths = [solved(np.eye(4, dtype=int) - weighted[pairs], rewards[pairs]) for pairs in POLICIES]
    solution = fastrl.solve(model, tol=1e-9, initial=np.ones(4), callback=lambda progress: progress.values().reshape(4))
    exact.assert_between(solution.lower, (np.min if model.minimize else np.max)(worths, axis=0), solution.upper)
    np.testing.assert_allclose(solution.q_values().ravel(), R.ravel() + discounts * (P @ solution.values).ravel())

    mixing = fractions(np.kron(np.eye(4), [0.25, 0.75]))
    mixed = fastrl.evaluate_policy(model, np.tile([0.25, 0.75], (4, 1)), tol=1e-9)
    exact.assert_between(mixed.lower, solved(np.eye(4, dtype=int) - mixing @ weighted, mixing @ rewards), mixed.upper)


def visits(chain):
    """The stationary distribution of an irreducible chain."""
    balance = (np.eye(4, dtype=int) - chain).T
    balance[0] = Fraction(1)
    return solved(balance, np.array([1, 0, 0, 0]))


@pytest.mark.parametrize("seed", range(30))
def test_durations_against_exact_fractions(seed):
    P, R, _ = dense(seed, 4, 2)
    P = 0.9 * P + 0.025
    durations = 10.0 ** np.random.default_rng(seed).uniform(-2, 3, (4, 2))
    model = SparseMDP.from_arrays(P, R, 1, durations=durations)
    chain, rewards, times = stochastic(P), fractions(R.ravel()), fractions(durations.ravel())
    gains = [visits(chain[pairs]) @ rewards[pairs] / (visits(chain[pairs]) @ times[pairs]) for pairs in POLICIES]
    solution = fastrl.solve_average(model)
    exact.assert_between(solution.lower, [max(gains)] * 4, solution.upper)
    np.testing.assert_allclose(solution.q_values().max(axis=1), solution.bias, atol=1e-4 * np.abs(solution.bias).max())

    mixing = fractions(np.kron(np.eye(4), [0.25, 0.75]))
    shares = visits(mixing @ chain)
    policy = np.tile([0.25, 0.75], (4, 1))
    mixed = fastrl.solve_average(model, policy=policy)
    exact.assert_between(mixed.lower, [shares @ mixing @ rewards / (shares @ mixing @ times)] * 4, mixed.upper)
    in_time = (shares * (mixing @ times)).astype(float)
    np.testing.assert_allclose(fastrl.state_distribution(model, policy), in_time / in_time.sum(), atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_rates_against_exact_fractions(seed):
    rng = np.random.default_rng(seed)
    rates, R, interest = 10.0 ** rng.uniform(-2, 2, (8, 4)), rng.normal(size=8), 10.0 ** rng.uniform(-6, 2)
    rates[np.arange(8), STATES] = 0
    generator = fractions(rates)
    generator[np.arange(8), STATES] = -generator.sum(axis=1)
    given = generator.astype(float) if seed % 2 else rates
    model = SparseMDP.from_rates(given, 0 * R, STATES, ACTIONS, interest).with_rewards(R)
    rewards = fractions(R)
    worths = [
        solved(Fraction(interest) * np.eye(4, dtype=int) - generator[pairs], rewards[pairs]) for pairs in POLICIES
    ]
    solution = fastrl.solve(model)
    exact.assert_between(solution.lower, np.max(worths, axis=0), solution.upper)
    gain = max(visits(np.eye(4, dtype=int) + generator[pairs]) @ rewards[pairs] for pairs in POLICIES)
    for form in model, SparseMDP.from_rates(given, R, STATES, ACTIONS):
        average = fastrl.solve_average(form)
        exact.assert_between(average.lower, [gain] * 4, average.upper)


def test_the_total_of_a_process_in_continuous_time():
    assert fastrl.solve(SparseMDP.from_rates([[0, 0.25], [0, 0]], [3, 0], [0, 1], [0, 0])).values == pytest.approx(
        [12, 0]
    )


SWAP = [[0, 1], [1, 0]], [1, 2], [0, 1], [0, 0]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: SparseMDP(*SWAP, [0.5, 1.5]), "state 1, action 0: discount is 1.5"),
        (lambda: SparseMDP(*SWAP, 1, durations=[1, 0]), "state 1, action 0: durations is 0"),
        (lambda: SparseMDP.from_rates([[0, -1], [1, 0]], *SWAP[1:]), "a rate is -1"),
        (lambda: SparseMDP.from_rates([[-1, 2], [1, -2]], *SWAP[1:]), "transpose"),
        (lambda: SparseMDP([[0, 2.5], [1, 0]], *SWAP[1:], 0.9), "from_rates"),
        (lambda: fastrl.solve(SparseMDP(*SWAP, 0.9, durations=[1, 2])), r"d \*\* durations"),
        (lambda: fastrl.solve_finite(SparseMDP.from_rates(*SWAP), 3), "given by rates"),
        (lambda: fastrl.solve_logit(SparseMDP.from_rates(*SWAP, 0.1)), "given by rates"),
        (lambda: fastrl.solve_robust(SparseMDP(*SWAP, [0.5, 0.6])), "discount by pair"),
        (lambda: learning.q_learning(SparseMDP(*SWAP, [0.5, 0.6], start=0), steps=5), "discount by pair"),
    ],
)
def test_faults_are_named(job, message):
    with pytest.raises(ModelError, match=message):
        job()


def test_one_very_short_step():
    model = SparseMDP([[0, 1], [1, 0]], [1, 2], [0, 1], [0, 0], [1 - 1e-12, 0.5])
    np.testing.assert_allclose(fastrl.solve(model).values, [6, 5], rtol=1e-6)


def test_rates_in_pandas_and_no_other_discount():
    import pandas as pd

    rates = pd.DataFrame([[0, 0.1], [0.4, 0]], index=["a", "b"])
    machine = SparseMDP.from_rates(rates, pd.Series({"b": -5, "a": 10}), [0, 1], [0, 0])
    np.testing.assert_allclose(fastrl.solve_average(machine).gain, 7, rtol=1e-6)
    with pytest.raises(ModelError, match="another interest"):
        machine.with_discount(0.9)


def test_a_finite_horizon_refuses_one_discount_for_steps_of_different_durations():
    model = fastrl.SparseMDP([[0, 1], [1, 0]], [1, 2], [0, 1], [0, 0], 0.9, durations=[1, 2])
    with pytest.raises(fastrl.ModelError, match="different durations"):
        fastrl.solve_finite(model, 2)
    assert fastrl.solve_finite(model, 2, discount=1).values[0].tolist() == [3, 3]
