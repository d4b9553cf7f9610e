"""Many small models at once, and the one compiled call that solves each."""

import numpy as np
import pytest

import fastrl
from fastrl.planning import batch
from tests import exact
from tests.cases import allowed_errors, assert_proved, dense_optimum


def random_models(count, n_states, n_actions, seed=0):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(n_states, 0.3), (count, n_states, n_actions))
    return P, rng.normal(size=(count, n_states, n_actions))


def as_pairs(P, R):
    return [
        {"s": state, "a": action, "r": R[state, action], "next": list(enumerate(P[state, action]))}
        for state, action in np.argwhere(np.isfinite(R))
    ]


@pytest.mark.parametrize("minimize", [False, True])
def test_bounds_hold_the_exact_optimum_and_the_policys_worth(minimize):
    P, R = random_models(24, 3, 2)
    R *= np.tile([1.0, 1e-9, 1e7], 8)[:, None, None]
    R[::4] += 1e6 * np.abs(R[::4]).max(axis=(1, 2), keepdims=True)  # a level that hides the decision
    R[5, 1, 0] = np.inf if minimize else -np.inf
    P[5, 1, 0] = np.nan  # the row of an unavailable action may hold anything
    discounts = np.repeat([0.0, 0.5, 0.95, 0.99999], 6)
    found = fastrl.solve_batch(P, R, discounts, minimize=minimize)
    for index, discount in enumerate(discounts):
        pairs = as_pairs(P[index], R[index])
        truth = exact.optimum(pairs, 3, lambda chosen, d=discount: exact.discounted(chosen, d), minimize)
        assert exact.discounted(exact.taken(pairs, found.policy[index]), discount) == truth
        exact.assert_between(found.lower[index], truth, found.upper[index])
        widths = found.upper[index] - found.lower[index]
        assert (widths <= allowed_errors(np.array(truth, float))).all()
        assert widths.max() <= found.error_bound[index]


@pytest.mark.parametrize(("n_states", "discount"), [(1, 0.9), (16, 0.95), (60, 0.9999), (230, 0.999)])
def test_a_batch_a_single_call_and_the_general_loop_agree_with_lapack(n_states, discount):
    P, R = random_models(3, n_states, 3)
    P[1] = 0.01 * P[1] + 0.99 * np.eye(n_states)[:, None]  # too slow for sweeps
    found = fastrl.solve_batch(P, R, discount)
    for index in range(3):
        model = fastrl.SparseMDP.from_arrays(P[index], R[index], discount)
        truth = dense_optimum(model)
        np.testing.assert_allclose(found.values[index], truth, atol=1e-6 * np.abs(truth).max())
        for solution in fastrl.solve(model), fastrl.solve(model, max_iterations=1000):
            assert_proved(solution, truth, slack=1e-11)
            assert (solution.policy == found.policy[index]).all()


@pytest.mark.parametrize("discount", [0.5, 0.99])
def test_zeros_and_ties_are_proved_without_the_general_loop(discount, monkeypatch):
    rng = np.random.default_rng(0)
    P = np.eye(6)[rng.integers(6, size=(100, 6, 2))]
    costs = rng.integers(3, size=(100, 6, 2)).astype(float)
    by_loop = []
    monkeypatch.setattr(batch, "solve", lambda *model, **tol: by_loop.append(model) or fastrl.solve(*model, **tol))
    found = fastrl.solve_batch(P, costs, discount, minimize=True)
    assert len(by_loop) < 15
    for index in range(30):
        truth = exact.optimum(
            as_pairs(P[index], costs[index]), 6, lambda chosen: exact.discounted(chosen, discount), True
        )
        exact.assert_between(found.lower[index], truth, found.upper[index])
        assert (found.upper[index] - found.lower[index] <= allowed_errors(np.array(truth, float))).all()


def test_a_masked_array_is_refused_wherever_it_is_given():
    P, R = random_models(2, 3, 2)
    masked = np.ma.masked_less(R, 0)
    model = fastrl.SparseMDP.from_arrays(P[0], R[0], 0.9)
    for call in (
        lambda: fastrl.solve_batch(P, masked, 0.9),
        lambda: fastrl.SparseMDP.from_arrays(P[0], masked[0], 0.9),
        lambda: fastrl.SparseMDP.from_arrays(np.ma.masked_less(P[0], 0.2), R[0], 0.9),
        lambda: fastrl.SparseMDP(P[0, :, 0], np.ma.masked_equal([1, 2, 3], 2), [0, 1, 2], [0, 0, 0], 0.9),
        lambda: fastrl.evaluate_policy(model, np.ma.masked_equal([0, 1, 0], 1)),
        lambda: fastrl.solve(model, initial=np.ma.masked_equal([0.0, 1, 0], 1)),
        lambda: fastrl.PostDecisionMDP(3, 2, lambda s, a: (s, masked[0].T), [None], 0.9),
    ):
        with pytest.raises(fastrl.ModelError, match="masked"):
            call()


def test_one_array_may_serve_every_model_and_threads_change_nothing():
    P, R = random_models(400, 8, 3)
    repeated = fastrl.solve_batch(P[[0] * 400], R, 0.9, threads=1)
    shared = fastrl.solve_batch(P[0], R, 0.9, threads=3)
    assert (shared.lower == repeated.lower).all() and (shared.policy == repeated.policy).all()
    assert len(fastrl.solve_batch(P, R[0], 0.9)) == 400
    assert fastrl.solve_batch(P[:0], R[:0], 0.9).values.shape == (0, 8)


def test_discount_one_is_total_reward():
    wait_or_end = np.array([[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]])
    found = fastrl.solve_batch(wait_or_end, [[[0, 3], [0, 0]], [[1, 3], [0, 0]]], 1)
    np.testing.assert_allclose(found.values, [[6, 0], [np.inf, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("array", "where", "value", "message"),
    [
        ("P", (7, 2, 1, 0), -0.1, "model 7: state 2, action 1: negative"),
        ("P", (7, 2, 1), 0.1, "model 7: state 2, action 1: .*sum"),
        ("R", (3, 1, 0), np.nan, "model 3: state 1, action 0"),
        ("R", (3, 1, 0), np.inf, "model 3: state 1, action 0"),
        ("R", (4, 2), -np.inf, "model 4: state 2"),
        ("discount", 8, 1.5, "model 8: discount"),
    ],
)
def test_a_fault_names_its_model(array, where, value, message):
    P, R = random_models(9, 4, 2)
    arrays = {"P": P, "R": R, "discount": np.full(9, 0.9)}
    arrays[array][where] = value
    with pytest.raises(fastrl.ModelError, match=message):
        fastrl.solve_batch(**arrays)


def test_shapes_that_do_not_fit_are_refused():
    P, R = random_models(9, 4, 2)
    with pytest.raises(fastrl.ModelError, match="9 in P, 8 in R"):
        fastrl.solve_batch(P, R[1:], 0.9)
    with pytest.raises(fastrl.ModelError, match=r"must be \(N, S, A, S\)"):
        fastrl.solve_batch(P.swapaxes(1, 2), R, 0.9)
    with pytest.raises(fastrl.ModelError, match=r"must be \(N, 4, 2\)"):
        fastrl.solve_batch(P, R.swapaxes(1, 2), 0.9)
