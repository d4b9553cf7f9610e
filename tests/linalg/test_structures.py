"""The compiled data structures, against SciPy and NumPy."""

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.linalg.components import strong_components
from fastrl.linalg.csr import Rows
from fastrl.linalg.heap import new_heap, pop, raise_key


def random_chain(seed, size, width):
    rng = np.random.default_rng(seed)
    reach = [5, 40, size][seed % 3]
    targets = (np.arange(size)[:, None] + rng.integers(-reach, reach, (size, width))).clip(0, size - 1)
    weights = rng.dirichlet(np.ones(width), size)
    return Rows(width * np.arange(size + 1, dtype=np.uint32), targets.ravel().astype(np.uint32), weights.ravel())


@pytest.mark.parametrize("seed", range(9))
def test_components_match_scipy_and_follow_their_successors(seed):
    rows = random_chain(seed, 500, 1 + seed % 2)
    found, matrix = strong_components(rows), rows.to_scipy(500).tocoo()
    count, labels = csgraph.connected_components(matrix, connection="strong")
    assert len(found.first) - 1 == count == len(set(zip(labels, found.label, strict=True)))
    assert (found.label[matrix.col] <= found.label[matrix.row]).all()
    assert (found.label[found.members] == np.repeat(np.arange(count), np.diff(found.first))).all()


@pytest.mark.parametrize("seed", range(12))
def test_chain_solver_matches_lapack(seed):
    rows, rewards = random_chain(seed, 900, 2 + seed % 4), np.random.default_rng(seed).normal(size=900)
    values = np.zeros(900)
    ChainSolver(lambda: False).solve(Equations.of(rows, rewards, 0.9999), values, 1e-12)
    truth = np.linalg.solve((sparse.eye(900) - 0.9999 * rows.to_scipy(900)).toarray(), rewards)
    np.testing.assert_allclose(values, truth, atol=1e-7)


def test_the_heap_yields_states_by_their_highest_key():
    @numba.njit
    def drained(heap, states, keys):
        for index in range(len(states)):
            raise_key(heap, states[index], keys[index])
        return [pop(heap) for _ in range(heap.states[0])]

    rng = np.random.default_rng(0)
    states, keys, highest = rng.integers(300, size=900), rng.normal(size=900), np.full(300, -np.inf)
    np.maximum.at(highest, states, keys)
    assert drained(new_heap(300), states, keys) == np.argsort(-highest)[: len(set(states))].tolist()
