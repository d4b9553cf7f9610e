"""The preconditioned solver of a whole chain, against LAPACK."""

import numpy as np
import pytest

from fastrl.linalg.csr import ALL, Rows
from fastrl.linalg.splitting import SplitSolver

SIZE = 600


def chain(steps, seed):
    rng = np.random.default_rng(seed)
    targets = (np.arange(SIZE)[:, None] + steps).clip(0, SIZE - 1)
    weights = rng.dirichlet(np.full(len(steps), 5), SIZE)
    starts = len(steps) * np.arange(SIZE + 1, dtype=np.uint32)
    return Rows(starts, targets.ravel().astype(np.uint32), weights.ravel())


@pytest.mark.parametrize("is_reordered", [False, True])
def test_one_solver_serves_one_chain_after_another(is_reordered):
    rng = np.random.default_rng(0)
    order = rng.permutation(SIZE).astype(np.uint32) if is_reordered else ALL
    solver = SplitSolver(SIZE, lambda: False, order)
    for seed, steps in enumerate([[-25, -1, 1, 25], [-7, 0, 0, 1, 3, 40], [2]]):
        rows = chain(steps, seed)
        right = rng.normal(size=SIZE)
        truth = np.linalg.solve(np.eye(SIZE) - 0.99 * rows.to_scipy(SIZE).toarray(), right)
        assert np.ptp(solver.solve(rows, 0.99, right, 1e-12, 1000).step - truth) < 1e-8  # the level is left open


def test_a_birth_death_chain_takes_one_step():
    rows = chain([-1, 0, 1], 0)
    right = np.sin(np.arange(SIZE))
    found = SplitSolver(SIZE, lambda: False).solve(rows, 0.9999, right, 1e-9, 1000)
    assert found.products == 2
    assert np.ptp(found.step - 0.9999 * (rows.to_scipy(SIZE) @ found.step) - right) < 1e-9
