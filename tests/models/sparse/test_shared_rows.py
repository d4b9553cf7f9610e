"""Pairs with the same row of probabilities share it."""

import numpy as np
import pytest
from scipy import sparse

from fastrl import SparseMDP


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("width", [1, 3, 60])
def test_equal_rows_are_stored_once_and_near_twins_are_not_merged(shuffle, width):
    rng = np.random.default_rng(width)
    distinct = np.zeros((400, 500))
    for index, row in enumerate(distinct):
        row[index // 2 + 1 : index // 2 + 1 + width] = 1 / width
        row[min(2, width - 1) + index // 2 + 1] += (index % 2) * 1e-13
    chosen = rng.integers(400, size=100_000)
    pairs = rng.permutation(100_000) if shuffle else np.arange(100_000)
    given = sparse.csr_array(distinct)[chosen]
    model = SparseMDP(given, np.ones(100_000), *np.divmod(pairs, 200), 0.9)
    assert len(model.pairs.rows.starts) - 1 == 400
    expected = sparse.csr_array(distinct / distinct.sum(axis=1, keepdims=True))[chosen[np.argsort(pairs)]]
    assert abs(model.to_arrays()[0] - expected).max() < 1e-15
