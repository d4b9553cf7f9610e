from fractions import Fraction

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, problems
from tests import exact
from tests.models.post_decision.test_budgets import pair_of_models


def dense(seed, size=5, actions=3, discount=0.9, **options):
    rng = np.random.default_rng(seed)
    P = rng.integers(0, 3, (size, actions, size)) * (rng.random((size, actions, size)) < 0.4) * 1.0
    P[np.arange(size), :, rng.integers(size, size=size)] += 1
    P /= P.sum(axis=2, keepdims=True)
    R = rng.normal(size=(size, actions))
    return P, R, fastrl.SparseMDP.from_arrays(P, R, discount, layout="SAS", **options)


def exact_table(P, R, discount, later):
    """None stands for an infinitely bad value."""

    def value(state, action):
        row = [(Fraction(p), v) for p, v in zip(P[state, action], later, strict=True) if p]
        if any(v is None for _, v in row):
            return None
        mean = sum(p * v for p, v in row) / sum(p for p, _ in row)
        return Fraction(R[state, action]) + Fraction(np.broadcast_to(discount, R.shape)[state, action]) * mean

    return [[value(state, action) for action in range(R.shape[1])] for state in range(len(R))]


@pytest.mark.parametrize("seed", range(60))
def test_against_exact_fractions(seed):
    rng = np.random.default_rng(seed)
    minimize, is_given, is_by_pair = seed % 2, seed % 3 == 0, seed % 5 == 0
    discounts = rng.choice([0, 0.5, 1], (4, 5, 3)) if is_by_pair else rng.choice([0, 0.9, 1, 1.7], 4)
    own = discounts if is_by_pair else [0.3] * 4
    periods = [dense([seed, time], discount=own[time], minimize=minimize) for time in range(4)]
    worst = np.inf if minimize else -np.inf
    terminal = np.where(rng.random(5) < 0.2 * (seed % 4), worst, rng.normal(size=5))
    policy = rng.integers(3, size=(4, 5)) if is_given else None
    options = {"discount": None if is_by_pair else discounts, "policy": policy}
    plan = fastrl.solve_finite([model for _, _, model in periods], terminal=terminal, **options)

    later = [Fraction(value) if np.isfinite(value) else None for value in terminal]
    for time in reversed(range(4)):
        table = exact_table(*periods[time][:2], discounts[time], later)
        chosen = [row[action] for row, action in zip(table, plan.policy[time], strict=True)]
        best = [(min if minimize else max)((q for q in row if q is not None), default=None) for row in table]
        later = chosen if is_given else best
        for truth in later, chosen:
            exact.assert_between(plan.lower[time], [worst if v is None else v for v in truth], plan.upper[time])
        np.testing.assert_allclose(
            plan.q_values(time), [[worst if q is None else float(q) for q in row] for row in table]
        )
    assert plan.error_bound < 1e-12 * max(1, np.prod(np.maximum(discounts.reshape(4, -1).max(axis=1), 1)))

    shares = np.eye(5)[2]
    for time, (P, _, _) in enumerate(periods):
        shares = shares @ P[np.arange(5), plan.policy[time]]
    np.testing.assert_allclose(plan.distributions(2)[-1], shares, atol=1e-15)


@pytest.mark.parametrize("seed", range(30))
def test_forbidden_endings_with_a_budget_or_a_table(seed):
    searched, scanned = pair_of_models(seed)
    rng = np.random.default_rng(seed)
    terminal = np.where(rng.random((searched.shape[0], 1)) < 0.2 + seed / 40, -np.inf, np.zeros(searched.shape))
    expected = fastrl.solve_finite(scanned.to_sparse(), 3, terminal)
    for model in searched, scanned:
        plan = fastrl.solve_finite(model, 3, terminal)
        np.testing.assert_allclose(plan.values, expected.values, atol=1e-12)
        np.testing.assert_allclose(fastrl.solve_finite(model, 3, terminal, policy=plan).values, plan.values, atol=1e-12)


def test_the_least_chance_of_a_forbidden_ending_counts():
    def decide(state, action):
        return action, 1.0 * action

    model = fastrl.PostDecisionMDP(2, 2, decide, [[[1, 0], [1, 1e-100]]], 1)
    assert fastrl.solve_finite(model, 1, [0, -np.inf]).policy.tolist() == [[0, 0]]


def test_a_constant_in_each_periods_rewards_changes_no_choice():
    periods = [dense(time) for time in range(5)]
    shifted = [
        model.with_rewards(np.round(R * 64) / 2**30 + 2**16 * (time + 1)) for time, (_, R, model) in enumerate(periods)
    ]
    plain = [model.with_rewards(np.round(R * 64)) for _, R, model in periods]
    assert np.array_equal(fastrl.solve_finite(shifted).policy, fastrl.solve_finite(plain).policy)


def test_a_mixed_policy_and_resuming():
    periods = [dense(time)[2] for time in range(4)]
    mixed = np.full((5, 3), 1 / 3)
    whole = fastrl.solve_finite(periods, policy=mixed)
    P, R, _ = dense(3)
    np.testing.assert_allclose(whole.values[3], R.mean(axis=1))
    np.testing.assert_allclose(whole.distributions(0)[4], whole.distributions(0)[3] @ P.mean(axis=1))
    with pytest.raises(fastrl.ConvergenceError) as stopped:
        fastrl.solve_finite(periods, policy=mixed, max_iterations=1)
    np.testing.assert_allclose(stopped.value.solution.q_values(0), R)
    resumed = fastrl.solve_finite(periods[:3], terminal=stopped.value.solution, policy=mixed)
    np.testing.assert_allclose(resumed.values[0], whole.values[0])


def test_a_function_that_has_changed_is_noticed():
    seeds = [0, 1, 2]
    plan = fastrl.solve_finite(lambda time: dense(seeds[time])[2], 3)
    assert plan.distributions(0).shape == (4, 5)
    seeds[1] = 7
    with pytest.raises(ModelError, match="no longer gives the model that was solved for period 1"):
        plan.distributions(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": [problems.forest(), problems.forest(4)]}, "period 1 differs from period 0 in its states"),
        ({"model": [problems.forest()], "horizon": 2}, "1 models for 2 periods"),
        ({"model": lambda time: None, "horizon": 2}, "period 0 is a NoneType"),
        ({"model": problems.forest(), "horizon": 2, "discount": [1, -1]}, "discount must be"),
        ({"model": problems.forest(), "horizon": 2, "discount": [1, 1, 1]}, "one for each of 2 periods"),
        (
            {"model": problems.forest(), "horizon": 2, "terminal": np.inf},
            "terminal must be a finite number, or -inf to forbid",
        ),
        ({"model": problems.forest(), "horizon": 2, "policy": [[0, 0, 0], [0, 5, 0]]}, "period 1: state 1"),
    ],
)
def test_faults_are_named(arguments, message):
    with pytest.raises(ModelError, match=message):
        fastrl.solve_finite(**arguments)
