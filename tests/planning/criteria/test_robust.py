from fractions import Fraction

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, problems
from tests import exact
from tests.planning.criteria.test_periods import dense
from tests.planning.criteria.test_timing import fractions, solved


def worst_row(row, worths, radius):
    row = row.copy()
    worst, *others = sorted(np.flatnonzero(row), key=lambda successor: worths[successor])
    left = Fraction(radius) / 2
    for successor in reversed(others):
        taken = min(left, row[successor])
        row[successor] -= taken
        row[worst] += taken
        left -= taken
    return row


def exact_values(P, R, discount, radius, allowed):
    """Policy iteration for the chooser, around policy iteration for nature. R is by transition."""
    P, R, discount, size = fractions(P), fractions(R), Fraction(discount), len(P)
    P = P / P.sum(axis=2, keepdims=True)
    states, policy, values = np.arange(size), allowed.argmax(axis=1), fractions(np.zeros(size))
    while True:
        worths = R + discount * values
        worst = np.array([[worst_row(P[s, a], worths[s, a], radius[s, a]) for a in range(3)] for s in states])
        q = np.where(allowed, (worst * worths).sum(axis=2), -(10**30))
        if (q[states, policy] == values).all():
            if (q.max(axis=1) == values).all():
                return values
            policy = q.argmax(axis=1)
        rows = worst[states, policy]
        values = solved(np.eye(size, dtype=int) - discount * rows, (rows * R[states, policy]).sum(axis=1))


@pytest.mark.parametrize("seed", range(60))
def test_against_exact_fractions(seed):
    rng = np.random.default_rng(seed)
    P, R, _ = dense(seed)
    sign, discount = int(rng.choice([1, -1])), rng.choice([0, 0.5, 0.99])
    by_transition = np.round(rng.normal(size=P.shape) * (seed % 2) + R[..., None], seed % 3)
    radius = rng.choice([0, 0.1, 0.5, 2, 7], (5, 3) if seed % 4 else ()) * np.ones((5, 3))
    model = fastrl.SparseMDP.from_arrays(P, by_transition, discount, layout="SAS", minimize=sign < 0)
    found = fastrl.solve_robust(model, radius, tol=1e-9)
    given = rng.integers(3, size=5)
    evaluated = fastrl.solve_robust(model, radius, policy=given, tol=1e-9)
    for result, allowed in (found, np.ones((5, 3))), (found, np.eye(3)[found.policy]), (evaluated, np.eye(3)[given]):
        truth = sign * exact_values(P, sign * by_transition, discount, radius, allowed > 0)
        exact.assert_between(result.lower, truth, result.upper)
    assert np.array_equal(evaluated.policy, given)
    np.testing.assert_allclose(found.q_values()[np.arange(5), found.policy], found.values, atol=1e-6)


@pytest.mark.parametrize("is_by_pair", [False, True])
def test_long_shared_rows(is_by_pair):
    model = problems.car_rental(8)
    radius = np.random.default_rng(0).random((81, 11)) if is_by_pair else np.full((81, 11), 0.3)
    found = fastrl.solve_robust(model, radius)
    P, R, states, actions = model.to_sparse().to_arrays()
    rows = [worst_row(row, found.values, r) for row, r in zip(P.toarray(), radius[states, actions], strict=True)]
    backed_up = np.maximum.reduceat(R + 0.9 * np.array(rows) @ found.values, np.searchsorted(states, np.arange(81)))
    assert np.abs(backed_up - found.values).max() <= found.error_bound


def test_faults_are_named():
    with pytest.raises(ModelError, match="state 0, action 'wait': the radius is -1"):
        fastrl.solve_robust(problems.forest(), -1)
    with pytest.raises(ModelError, match="discount below 1"):
        fastrl.solve_robust(problems.gambler())


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("n_states", [1, 2])
def test_a_function_models_rewards_are_doubted_by_event(minimize, n_states):
    def step(state, action, event):
        return event % n_states, 0.5, 10.0 * event

    found = fastrl.solve_robust(fastrl.FunctionMDP(n_states, 1, 2, step, 0.9, minimize=minimize), 0.4)
    np.testing.assert_allclose(found.values, 70 if minimize else 30, rtol=1e-6)
    np.testing.assert_allclose(found.q_values()[:, 0], found.values, rtol=1e-6)
