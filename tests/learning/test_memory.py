"""Reserving a learner's arrays, and allocating them."""

import pickle
from typing import NamedTuple

import numpy as np

from fastrl.learning.memory import Layout


class Parts(NamedTuple):
    counts: np.ndarray
    pair: tuple
    shared: np.ndarray


def test_each_copy_has_its_own_arrays_and_outputs_come_first():
    layout = Layout()
    extra = layout.floats(2, fill=7.0)
    weights = layout.output(2, 2, fill=np.array([[1.0], [2.0]]))
    parts = Parts(layout.integers(3), (weights, extra, weights, layout.scratch(5, dtype=np.uint64)), np.ones(1))
    layout, parts = pickle.loads(pickle.dumps((layout, parts)))

    one, memory = layout.allocate(parts)
    other, _ = layout.allocate(parts)
    assert memory.initial.tolist() == [1, 1, 2, 2, 7, 7]
    assert memory.n_weights == 4
    memory.floats[:] = range(6)
    assert one.pair[0].tolist() == [[0, 1], [2, 3]]
    assert one.pair[1].tolist() == [4, 5]
    assert one.pair[2] is one.pair[0]
    assert one.pair[3].dtype == np.uint64
    assert np.shares_memory(one.counts, memory.integers)
    for mine, theirs in zip((one.counts, *one.pair), (other.counts, *other.pair), strict=True):
        assert not np.shares_memory(mine, theirs)
    assert one.shared is other.shared


def test_outputs_are_returned_by_run():
    layout = Layout()
    layout.output(1, 1)
    layout.output(1, 2)
    first, second = layout.split_outputs(np.arange(6.0).reshape(2, 3))
    assert first.tolist() == [[[0]], [[3]]]
    assert second.tolist() == [[[1, 2]], [[4, 5]]]
