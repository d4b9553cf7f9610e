"""Long-run and discounted distributions, against closed forms and exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse, special

import fastrl
from fastrl import problems
from fastrl.linalg import occupancy, power_iteration
from fastrl.linalg.chain_steps import steps_of_matrix
from tests import exact
from tests.cases import from_pairs


def chain(P):
    states = np.arange(P.shape[0])
    return fastrl.SparseMDP(P, 0.0 * states, states, 0 * states, 1), 0 * states


def birth_death(up, down):
    """The matrix, and its stationary distribution by detailed balance."""
    P = sparse.diags_array([up[:-1], down[1:]], offsets=[1, -1])
    logarithms = np.append(0, np.cumsum(np.log(up[:-1] / down[1:])))
    return P + sparse.diags_array(np.maximum(1 - P.sum(axis=1), 0)), special.softmax(logarithms)


def two_wells(size):
    up = np.where(np.arange(size) < size // 2, 0.3, 0.7)
    up[-2] = 0.8
    return birth_death(up, 1 - up)


@pytest.mark.parametrize("size", [10, 100, 5000])
def test_two_wells_however_deep_the_valley_between_them(size):
    P, truth = two_wells(size)
    order = np.random.default_rng(0).permutation(size)
    found = fastrl.state_distribution(*chain(P.tocsr()[order][:, order]), tol=1e-9)
    assert np.abs(found - truth[order]).sum() < 1e-9


def test_two_wells_in_two_dimensions():
    (P, first), (Q, second) = two_wells(120), birth_death(np.full(40, 0.4), np.full(40, 0.5))
    found = fastrl.state_distribution(*chain(sparse.kronsum(Q, P) / 2))
    assert np.abs(found - np.kron(first, second)).sum() < 1e-9


def test_a_rare_escape_decides_where_the_chain_ends():
    P = [[0, 1, 1e-14, 0], [1, 0, 0, 3e-14], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert fastrl.state_distribution(*chain(np.array(P)), 0) == pytest.approx([0, 0, 0.25, 0.75], abs=1e-12)


def test_what_cannot_be_proved_raises(monkeypatch):
    monkeypatch.setattr(occupancy, "_CHEAP", -np.inf)
    monkeypatch.setattr(occupancy, "_MOST_MULTIPLICATIONS", 0)
    with pytest.raises(fastrl.ConvergenceError, match="too rarely"):
        fastrl.state_distribution(*chain(two_wells(100)[0]))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("by_iteration", [False, True])
def test_against_exact_fractions(seed, by_iteration, monkeypatch):
    if by_iteration:
        monkeypatch.setattr(occupancy, "_CHEAP", -np.inf)
        monkeypatch.setattr(occupancy, "_MOST_MULTIPLICATIONS", -1)
    pairs, size = exact.random_pairs(seed)
    chosen = next(exact.policies(pairs, size))
    backwards = np.array([exact.row(pair, size) for pair in chosen], object).T
    start = np.random.default_rng(seed).dirichlet(np.ones(size))
    for discount, near in (0.9, Fraction(0.9)), (1, 1 - Fraction(1, 10**60)):
        truth = exact.chain_values(backwards, [(1 - near) * Fraction(share) for share in start], near)
        policy = [pair["a"] for pair in chosen]
        found = fastrl.state_distribution(from_pairs(pairs, size, 1), policy, start, discount=discount, tol=1e-9)
        assert np.abs(found - np.array(truth, float)).sum() < 1e-9


def test_a_chain_too_tangled_to_eliminate():
    model = problems.garnet(20_000, 1, 5)
    P, truth = fastrl.markov_chain(model, np.zeros(20_000)), np.full(20_000, 1 / 20_000)
    for _ in range(200):
        truth = truth @ P
    assert np.abs(fastrl.state_distribution(model, np.zeros(20_000)) - truth).sum() < 1e-9


@pytest.mark.parametrize("discount", [0.9, 1.0])
@pytest.mark.parametrize("branching", [1, 2, 6])
def test_distributions_against_lapack(discount, branching):
    model, weights = problems.garnet(400, 2, branching), np.tile([1.0, 0.0] if branching == 1 else [0.3, 0.7], (400, 1))
    P, start = fastrl.markov_chain(model, weights).toarray(), np.eye(400)[7]
    np.testing.assert_allclose(
        P, (weights.ravel()[:, None] * model.to_arrays()[0].toarray()).reshape(400, 2, 400).sum(axis=1)
    )
    if discount < 1:
        truth = np.linalg.solve((np.eye(400) - discount * P).T, (1 - discount) * start)
    else:
        truth = start @ np.linalg.matrix_power((np.eye(400) + P) / 2, 2**16)
    np.testing.assert_allclose(fastrl.state_distribution(model, weights, 7, discount=discount), truth, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_error_bound_of_power_iteration_holds(seed):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(30, 0.5), 30)
    P = 0.1 * seed * np.kron(np.eye(2), np.full((15, 15), 1 / 15)) + (1 - 0.1 * seed) * P  # two clusters
    found = power_iteration.stationary_by_iteration(steps_of_matrix(sparse.csr_array(P), 1e-14), 1e-3)
    assert np.abs(found.by_state - np.linalg.matrix_power(P, 4096)[0]).sum() <= found.error <= 1e-3
    start = np.eye(30)[0]
    found = power_iteration.discounted_by_iteration(steps_of_matrix(sparse.csr_array(P), 1e-14), start, 0.9, 1e-3)
    assert np.abs(found.by_state - np.linalg.solve(np.eye(30) - 0.9 * P.T, 0.1 * start)).sum() <= found.error <= 1e-3


def test_power_iteration_claims_nothing_for_two_closed_classes():
    P = sparse.csr_array(np.kron(np.eye(2), np.full((15, 15), 1 / 15)))
    assert power_iteration.stationary_by_iteration(steps_of_matrix(P, 1e-14), 1e-3) is None


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize("discount", [1, 0.95])
def test_a_post_decision_model_lists_nothing(discount, is_mixed, monkeypatch):
    model = fastrl.problems.car_rental(30)
    policy = np.eye(model.n_actions)[fastrl.solve(model).policy]
    if is_mixed:
        policy = 0.7 * policy + 0.3 * np.eye(model.n_actions)[5]
    P = fastrl.markov_chain(model, policy).toarray()
    truth = np.linalg.matrix_power(P, 2**12)[0] if discount == 1 else 0.05 * np.linalg.inv(np.eye(len(P)) - 0.95 * P)[0]
    monkeypatch.setattr(type(model), "listed_pairs", None)
    assert np.abs(fastrl.state_distribution(model, policy, (0, 0), discount=discount) - truth).sum() < 1e-6


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_function_model_lists_only_the_policy(is_mixed, monkeypatch):
    def step(stock, order, demand):
        if not 1 <= stock + order <= 9:
            return stock, 0.0, -np.inf
        return max(stock + order - demand, 0), 1 / 3 if stock % 3 <= demand < stock % 3 + 3 else 0.0, 1.0 * order

    stored, recomputed = (fastrl.FunctionMDP(10, 5, 6, step, 0.9, store=store) for store in (True, False))
    policy = np.eye(5)[[1, 2, 3, 4, 0, 1, 2, 0, 1, 0]]
    policy[1:5] = 0.2 if is_mixed else policy[1:5]
    chances = policy[:, :, None] * np.ones(6)
    expected = np.zeros((10, 10))
    for (stock, order, demand), chance in np.ndenumerate(chances):
        after, probability, _ = step(stock, order, demand)
        expected[stock, after] += chance * probability
    np.testing.assert_allclose(fastrl.solve(recomputed).values, fastrl.solve(stored).values, rtol=2e-6)
    monkeypatch.setattr(fastrl.FunctionMDP, "to_sparse", None)
    np.testing.assert_allclose(fastrl.markov_chain(recomputed, policy).toarray(), expected, atol=1e-15)
