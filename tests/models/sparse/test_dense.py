"""Models that keep a dense matrix."""

import numpy as np
import pytest
from scipy import sparse

import fastrl
from fastrl.models.structure import DenseStructure
from tests.cases import SOLVERS, assert_proved, dense_optimum

STATES, ACTIONS = np.divmod(np.arange(900), 3)


def arrays():
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(300), 900), rng.normal(size=900)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
def test_full_rows_stay_dense_and_are_a_copy(form):
    P, R = arrays()
    given = form(P)
    model = fastrl.SparseMDP(given, R, STATES, ACTIONS, 0.99)
    given *= 0.0
    assert isinstance(model.structure, DenseStructure)
    np.testing.assert_allclose(model.to_arrays()[0].toarray(), P, rtol=1e-14)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_method_solves_it_from_pairs_in_any_order(solver):
    P, R = arrays()
    R[::7] = -np.inf
    order = np.random.default_rng(1).permutation(900)
    model = fastrl.SparseMDP(P[order], R[order], STATES[order], ACTIONS[order], 0.9)
    solution = solver(model, max_iterations=10_000)
    assert_proved(solution, dense_optimum(model), slack=1e-12)
    np.testing.assert_allclose(solution.q_values().ravel(), R + 0.9 * P @ solution.values, rtol=1e-12)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("value", "cause"), [(-1e-3, "negative"), (np.nan, "NaN"), (0.5, "sum")])
def test_a_faulty_row_is_named(form, value, cause):
    P, R = arrays()
    P[3 * 211 + 2, 17] = value
    with pytest.raises(fastrl.ModelError, match=f"state 211, action 2: .*{cause}"):
        fastrl.SparseMDP(form(P), R, STATES, ACTIONS, 0.9)
